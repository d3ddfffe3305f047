"""Which policies lead in one world, as far as the evidence tells."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from twin.analysis.collect import Group, Series, common_seeds
from twin.analysis.intervals import Interval
from twin.analysis.metrics import METRICS
from twin.analysis.statistics import DECIDING, Statistics

# A policy can speed up most users by abandoning the slowest. To win, its unfinished share must be
# within this of the least, which allows for the few packets that any run's end cuts short.
_UNFINISHED_MARGIN = 0.05


@dataclass
class Standing:
    """Policies are ranked on the seeds that all of them ran. An oracle is a bound, and is ranked
    only among oracles."""

    comparison: Statistics
    group: Group

    def __post_init__(self) -> None:
        everyone = list(self.group.series.values())
        rivals = [series for series in everyone if not series.is_oracle] or everyone
        self.seeds = common_seeds(rivals)
        self.means = {series.name: self.means_of(series) for series in rivals}
        self.measure = next(
            name
            for name in DECIDING
            if all(np.isfinite(own[name].mean) for own in self.means.values())
        )
        self.metric = METRICS[self.measure]
        ranked = sorted(self.means, key=lambda name: -self.level(name)) if self.seeds else []
        unfinished = {name: own["unfinished_share"].mean for name, own in self.means.items()}
        most = min(unfinished.values()) + _UNFINISHED_MARGIN
        self.passed_over = list(takewhile(lambda name: unfinished[name] > most, ranked))
        """Those that would rank first, but leave too many packets unfinished."""
        self.ranked = ranked[len(self.passed_over) :]

    def means_of(self, series: Series) -> dict[str, Interval]:
        seeds = [seed for seed in self.seeds if seed in series.results]
        return self.comparison.estimate(self.group, series.on(seeds) if seeds else series)

    def level(self, name: str) -> float:
        return self.means[name][self.measure].mean

    def lead(self, name: str, other: str) -> Interval | None:
        """One policy less another on the seeds that both ran, or None if there are none."""
        both = [self.group.series[each] for each in (name, other) if each in self.group.series]
        if len(both) < 2 or not common_seeds(both):
            return None
        return self.comparison.estimate(self.group, *both)[self.measure]

    @cached_property
    def margins(self) -> dict[str, Interval]:
        """The first policy's lead over each of the others."""
        chosen = [self.group.series[name].on(self.seeds) for name in self.ranked]
        return {
            series.name: self.comparison.estimate(self.group, chosen[0], series)[self.measure]
            for series in chosen[1:]
        }

    @cached_property
    def leaders(self) -> list[str]:
        """The first policy and those not clearly behind it; none if nothing was delivered."""
        if not self.ranked or round(self.level(self.ranked[0]), self.metric.decimals) == 0:
            return []
        return [self.ranked[0], *(name for name, lead in self.margins.items() if lead.sign <= 0)]
