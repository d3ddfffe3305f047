"""The part of a comparison that one figure shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from twin.analysis.collect import Group, Series, common_seeds
from twin.analysis.comparison import Comparison, Runs, compare
from twin.analysis.course import Course
from twin.analysis.style import colours
from twin.analysis.verdict import counted
from twin.errors import InputError, suggest

Source = Comparison | Runs
Point = int | Mapping[str, Any]
Names = Sequence[str] | None


class View:
    """The chosen policies in one world, on the seeds that all of them ran if there are any."""

    def __init__(
        self, source: Source, point: Point = 0, policies: Names = None, baseline: str | None = None
    ) -> None:
        self.comparison = source if isinstance(source, Comparison) else compare(source)
        self.policies, groups = policies, self.comparison.groups
        if isinstance(point, Mapping):
            matching = [group for group in groups if point.items() <= group.keys.items()]
        else:
            matching = groups[point:]
        if not matching:
            raise InputError(
                f"there is no point {point}; the points are {[g.keys for g in groups[:20]]}"
            )
        self.group: Group = matching[0]
        self.baseline = baseline or self.comparison.baseline
        for name in [*(policies or ()), self.baseline]:
            if name not in (known := self.comparison.policies):
                raise InputError(f"there is no policy {name!r}; {suggest(name, known)}")
        self.series = self.chosen_in(self.group)
        other = self.group.series.get(self.baseline)
        self.rivals = [
            series
            for series in self.series
            if other and series.name != other.name and series.shared_seeds(other)
            if policies or not series.is_oracle
        ]
        """Those that can be paired with the baseline. An oracle counts only if it is named."""

    @property
    def colours(self) -> dict[str, str]:
        return colours(self.comparison.policies)

    @property
    def title(self) -> str:
        counts = {len(series.results) for series in self.series}
        seeds = counted(min(counts), "seed") if common_seeds(self.series) else "different seeds"
        return "; ".join(filter(None, [self.group.label, seeds]))

    def chosen_in(self, group: Group) -> list[Series]:
        chosen = [s for s in group.series.values() if not self.policies or s.name in self.policies]
        seeds = common_seeds(chosen)
        return [series.on(seeds) for series in chosen] if seeds else chosen

    def leads(self) -> list[tuple[Series, Course]]:
        """Each rival's rate less the baseline's."""
        return [(s, self.group.lead(s, self.group.series[self.baseline])) for s in self.rivals]
