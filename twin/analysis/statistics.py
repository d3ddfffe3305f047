"""Comparing policies: summaries, paired differences, crossings and recoveries."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from twin.analysis import intervals, learners, stories
from twin.analysis.collect import Group, Result, Series, collect
from twin.analysis.logged import Logged
from twin.analysis.metrics import CELL_METRICS, METRICS, USUAL_METRICS
from twin.analysis.stories import Row
from twin.arrays import Real
from twin.errors import InputError, suggest

_USUAL_BASELINE = "type1-wmmse"
_WINDOWS_IN_A_RUN = 20


class Statistics:
    """Four tables with a column for each swept key. `_low` and `_high` bound 95% intervals."""

    def __init__(
        self, runs: Sequence[Logged], baseline: str | None = None, window_s: float | None = None
    ) -> None:
        if window_s is not None and not 0 < window_s < np.inf:
            raise InputError(f"the window must be a positive number of seconds, not {window_s}")
        self.runs, self.groups, self._window_s = runs, collect(runs), window_s
        series = [each for group in self.groups for each in group.series.values()]
        self.policies = list(dict.fromkeys(each.name for each in series))
        if baseline is not None and baseline not in self.policies:
            raise InputError(
                f"there is no policy {baseline!r} to be the baseline; "
                f"{suggest(baseline, self.policies)}"
            )
        usual = sorted(series, key=lambda s: (s.name != _USUAL_BASELINE, s.belief == "oracle"))
        self.baseline = baseline or usual[0].name
        self._measured: dict[tuple[int, bool], Real] = {}

    @property
    def coded(self) -> bool:
        """Whether every world has a [link], so that goodput is what counts."""
        return all(group.point.coded for group in self.groups)

    def window_slots(self, group: Group) -> int:
        """Rates are smoothed over this many slots: a twentieth of the run unless set."""
        slots = group.point.slots
        wanted = (
            slots / _WINDOWS_IN_A_RUN if self._window_s is None else self._window_s / group.slot_s
        )
        return min(max(round(wanted), 1), slots)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each policy."""
        return self._table(self._summary_rows, [])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each policy and measure: policy less baseline, over the seeds that both ran."""
        columns = [
            "baseline",
            "metric",
            "difference",
            "low",
            "high",
            "percent",
            "seeds",
            "interval",
        ]
        return self._table(self._difference_rows, columns)

    @cached_property
    def crossings(self) -> pd.DataFrame:
        """Each policy against the baseline, and each online learner against each offline one."""
        return self._table(self._crossing_rows, stories.CROSSING_COLUMNS)

    @cached_property
    def recoveries(self) -> pd.DataFrame:
        """A row for each policy and each slot with scripted events."""
        return self._table(self._recovery_rows, stories.RECOVERY_COLUMNS)

    @cached_property
    def caveats(self) -> list[str]:
        """A sentence for each learner that never trained or deployed, or used its fallback."""
        units: dict[str, list[learners.Learning]] = {name: [] for name in self.policies}
        for series in (each for group in self.groups for each in group.series.values()):
            units[series.name] += series.learning()
        of = "seeds" if len(self.groups) == 1 else "units"
        return [text for name in units if (text := learners.caveat(name, units[name], of))]

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know to interpret the tables."""
        notes = list(self.caveats)
        for run in self.runs:
            if missing := sum(not unit.finished for unit in run.manifest.units):
                notes.append(
                    f"{run.path.name} is unfinished: {missing} of {len(run.manifest.units)} "
                    "units are left out."
                )
            if outdated := sum(bool(unit.successor) for unit in run.manifest.units):
                notes.append(
                    f"{run.path.name} is unfinished: {outdated} of {len(run.manifest.units)} "
                    "units are from before a change, and are still to be redone."
                )
        if any(group.mixes_code for group in self.groups):
            notes.append(
                "These results come from different code or data: twin, a library, or a file that "
                "a plug-in reads. That may be the cause of a difference between them."
            )
        if "run" in self.groups[0].keys:
            notes.append(
                "The runs were made in different worlds. Policies are paired only within a world."
            )
        if unpaired := [g.label for g in self.groups if self.baseline not in g.series]:
            notes.append(
                f"{self.baseline} did not run at {'; '.join(unpaired[:5])}, so nothing is "
                "paired there."
            )
        methods = set(self.summary["interval"]) | set(self.differences["interval"])
        if "seeds" in methods:
            notes.append("Intervals are 95%, from Student's t over seeds.")
        if any(group.point.one_drop for group in self.groups):
            notes.append(
                "Seeds on a trace share one channel, so the interval covers one drop: 95%, "
                "from a block bootstrap over time."
            )
        elif "blocks" in methods:
            notes.append(
                "With one seed the interval covers one drop: 95%, from a block bootstrap over time."
            )
        return notes

    def _table(self, rows_of: Callable[[Group], Iterator[Row]], columns: list[str]) -> pd.DataFrame:
        rows = [group.keys | row for group in self.groups for row in rows_of(group)]
        keys = list(dict.fromkeys(key for group in self.groups for key in group.keys))
        return pd.DataFrame(
            rows,
            columns=[
                *keys,
                "policy",
                *(columns or [k for k in rows[0] if k not in (*keys, "policy")]),
            ],
        )

    def _measure(self, result: Result, resampled: bool) -> Real:
        """(metric, resample): the run itself first, then the bootstrap's resamples if asked for."""
        key = id(result), resampled
        if key not in self._measured:
            totals = result.digest.totals
            weights = intervals.resampling_weights(len(totals.slots))
            totals = totals.weighted(weights if resampled else weights[:1])
            self._measured[key] = np.stack([metric.of(totals) for metric in METRICS.values()])
        return self._measured[key]

    def _estimate(
        self, group: Group, series: Series, other: Series | None = None
    ) -> tuple[Real, Real, Row]:
        """Each measure's mean over seeds, less the other's if given, and its half-width."""
        seeds = series.shared_seeds(other or series)
        one_drop = group.point.one_drop or len(seeds) == 1
        values = np.stack([self._measure(series.results[seed], one_drop) for seed in seeds])
        if other:
            values = values - [self._measure(other.results[seed], one_drop) for seed in seeds]
        mean = values.mean(axis=0)
        if one_drop:
            stretches = len(series.results[seeds[0]].digest.totals.slots)
            half = np.array([intervals.over_blocks(row, stretches) for row in mean])
        else:
            half = intervals.over_seeds(values[..., 0])
        return (
            mean[:, 0],
            half,
            {"seeds": len(seeds), "interval": "blocks" if one_drop else "seeds"},
        )

    def _summary_rows(self, group: Group) -> Iterator[Row]:
        for series in group.series.values():
            means, halves, how = self._estimate(group, series)
            row: Row = {"policy": series.name}
            for name, mean, half in zip(METRICS, means, halves, strict=True):
                row |= {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}
            results = series.results.values()
            reports = sum(result.digest.cqi_reports for result in results)
            saturated = sum(result.digest.cqi_saturated for result in results)
            costs = pd.DataFrame([_training_cost(result, group) for result in results]).mean()
            row |= {"cqi_saturated": saturated / reports if reports else np.nan, **costs}
            yield row | how | learners.summarise(series.learning())

    def _pairs(
        self, group: Group, rivals: Callable[[Series], list[str]]
    ) -> Iterator[tuple[Series, Series]]:
        for series in group.series.values():
            for name in dict.fromkeys(rivals(series)):
                other = group.series.get(name)
                if other and other is not series and series.shared_seeds(other):
                    yield series, other

    def _difference_rows(self, group: Group) -> Iterator[Row]:
        for series, baseline in self._pairs(group, lambda _: [self.baseline]):
            means, halves, how = self._estimate(group, series, baseline)
            shared = [baseline.results[seed] for seed in series.shared_seeds(baseline)]
            levels = np.mean([self._measure(result, False)[:, 0] for result in shared], axis=0)
            for name, mean, half, level in zip(METRICS, means, halves, levels, strict=True):
                if np.isnan(mean) and name not in (
                    USUAL_METRICS if group.point.coded else CELL_METRICS
                ):
                    continue
                percent = 100 * mean / level if level > 1e-9 else np.nan
                values = {
                    "difference": mean,
                    "low": mean - half,
                    "high": mean + half,
                    "percent": percent,
                }
                yield (
                    {"policy": series.name, "baseline": baseline.name, "metric": name}
                    | values
                    | how
                )

    def _crossing_rows(self, group: Group) -> Iterator[Row]:
        learning = {name: series.learning() for name, series in group.series.items()}
        online = {name for name, units in learning.items() if any(u.online for u in units)}
        offline = [name for name, units in learning.items() if units and name not in online]

        def rivals(series: Series) -> list[str]:
            return [self.baseline, *(offline if series.name in online else [])]

        for series, other in self._pairs(group, rivals):
            yield stories.crossing_row(group, series, other, self.window_slots(group))

    def _recovery_rows(self, group: Group) -> Iterator[Row]:
        for series in group.series.values() if group.events else ():
            yield from stories.recovery_rows(group, series, self.window_slots(group))


def _training_cost(result: Result, group: Group) -> Row:
    jobs = {(row["slot"], row["ready_slot"]) for row in result.training if row["slot"] is not None}
    return {
        "training_jobs": len(jobs),
        "training_s": sum(ready - start for start, ready in jobs) * group.slot_s,
        "online_steps": sum(row["steps"] for row in result.training if row["slot"] is not None),
        "offline_steps": sum(row["steps"] for row in result.training if row["slot"] is None),
    }
