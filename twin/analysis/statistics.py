"""Comparing policies: summaries, paired differences, crossings and recoveries."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from twin.analysis import intervals, learners, stories
from twin.analysis.collect import Group, Result, Series, collect, common_seeds
from twin.analysis.intervals import Interval
from twin.analysis.logged import Logged
from twin.analysis.metrics import (
    CELL_METRICS,
    METRICS,
    PACKET_METRICS,
    USUAL_METRICS,
    packet_counts,
    ratio,
)
from twin.analysis.stories import Row
from twin.arrays import Real
from twin.errors import InputError, suggest

DECIDING = "user_throughput_mbps", "spectral_efficiency", "goodput_mbps", "sum_rate"
"""With packets, what matters is how fast they get through, and not how much was offered."""
_USUAL_BASELINE = "type1-wmmse"
_WINDOWS_IN_A_RUN = 20
_LEAST_PACKETS = 20  # for an interval
_FROM_PACKETS = np.array([name in PACKET_METRICS or "user_throughput" in name for name in METRICS])
_LEAST, _MOST = np.array([(metric.least, metric.most) for metric in METRICS.values()]).T


class Statistics:
    """Four tables with a column for each swept key. `_low` and `_high` bound 95% intervals."""

    def __init__(
        self,
        runs: Sequence[Logged],
        baseline: str | None = None,
        window_s: float | None = None,
        policies: Sequence[str] = (),
    ) -> None:
        if window_s is not None and not 0 < window_s < np.inf:
            raise InputError(f"the window must be a positive number of seconds, not {window_s}")
        chosen = [*policies, baseline] if policies and baseline is not None else policies
        self.runs, self.groups, self._window_s = runs, collect(runs, chosen), window_s
        series = [each for group in self.groups for each in group.series.values()]
        self.policies = list(dict.fromkeys(each.name for each in series))
        if baseline is not None and baseline not in self.policies:
            raise InputError(
                f"there is no policy {baseline!r} to be the baseline; "
                f"{suggest(baseline, self.policies)}"
            )
        usual = sorted(series, key=lambda s: (s.name != _USUAL_BASELINE, s.is_oracle))
        self.baseline = baseline or usual[0].name
        self._measured: dict[tuple[int, bool], Real] = {}

    @property
    def coded(self) -> bool:
        """Whether every world has a [link], so that goodput is what counts."""
        return all(group.point.coded for group in self.groups)

    @cached_property
    def deciding(self) -> str:
        """The first of DECIDING that every policy has in every world."""
        return next(name for name in DECIDING if self.summary[name].notna().all())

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
        if any(len({frozenset(s.results) for s in g.series.values()}) > 1 for g in self.groups):
            notes.append(
                "The policies did not all run the same seeds. Each mean in the summary is over the "
                "policy's own, so compare them only by the paired differences."
            )
        if self.summary["packets"].between(1, _LEAST_PACKETS - 1).any():
            notes.append(f"A measure of fewer than {_LEAST_PACKETS} packets gets no interval.")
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

    def estimate(
        self, group: Group, series: Series, other: Series | None = None
    ) -> dict[str, Interval]:
        """Each measure's mean over seeds, less the other's on the same seeds if it is given.

        A seed without a value, as for want of packets, is left out of that measure.
        """
        seeds, both = common_seeds([series, other or series]), [series, *filter(None, [other])]
        one_drop = _sampling(group, seeds)["interval"] == "blocks"
        values, *others = (
            np.stack([self._measure(each.results[seed], one_drop) for seed in seeds])
            for each in both
        )
        values = values - sum(others)
        known = np.isfinite(values)
        means = ratio(values.sum(axis=0, where=known), known.sum(axis=0))
        if one_drop:
            stretches = len(series.results[seeds[0]].digest.totals.slots)
            half = np.array([intervals.over_blocks(row, stretches) for row in means])
        else:
            half = intervals.over_seeds(values[..., 0])
        if min(_packets(each.on(seeds)).sum() for each in both) < _LEAST_PACKETS:
            half[_FROM_PACKETS] = np.nan
        possible = (_LEAST - _MOST, _MOST - _LEAST) if other else (_LEAST, _MOST)
        ends = np.clip([means[:, 0] - half, means[:, 0] + half], *possible)
        return dict(zip(METRICS, map(Interval, means[:, 0], *ends, strict=True), strict=True))

    def _summary_rows(self, group: Group) -> Iterator[Row]:
        for series in group.series.values():
            row: Row = {"policy": series.name}
            for name, (mean, low, high) in self.estimate(group, series).items():
                row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
            results = series.results.values()
            reports = sum(result.digest.cqi_reports for result in results)
            saturated = sum(result.digest.cqi_saturated for result in results)
            costs = pd.DataFrame([_training_cost(result, group) for result in results]).mean()
            row |= {"cqi_saturated": saturated / reports if reports else np.nan, **costs}
            row |= _sampling(group, list(series.results)) | learners.summarise(series.learning())
            packets = _packets(series)
            yield row | {"packets": int(packets.sum()), "users": np.count_nonzero(packets)}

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
            seeds = series.shared_seeds(baseline)
            levels = self.estimate(group, baseline.on(seeds))
            always = USUAL_METRICS if group.point.coded else CELL_METRICS
            for name, (mean, low, high) in self.estimate(group, series, baseline).items():
                if name in always or not np.isnan(mean):
                    level = levels[name].mean
                    row = {"policy": series.name, "baseline": baseline.name, "metric": name}
                    yield (
                        row
                        | _sampling(group, seeds)
                        | {
                            "difference": mean,
                            "low": low,
                            "high": high,
                            "percent": 100 * mean / level if level > 1e-9 else np.nan,
                        }
                    )

    def _crossing_rows(self, group: Group) -> Iterator[Row]:
        online, offline = group.learners()

        def rivals(series: Series) -> list[str]:
            return [self.baseline, *(each.name for each in offline if series in online)]

        for series, other in self._pairs(group, rivals):
            yield stories.crossing_row(group, series, other, self.window_slots(group))

    def _recovery_rows(self, group: Group) -> Iterator[Row]:
        for series in group.series.values() if group.events else ():
            yield from stories.recovery_rows(group, series, self.window_slots(group))


def _sampling(group: Group, seeds: Sequence[int]) -> Row:
    one_drop = group.point.one_drop or len(seeds) == 1
    return {"seeds": len(seeds), "interval": "blocks" if one_drop else "seeds"}


def _packets(series: Series) -> Real:
    """(seed, ue): how many there were."""
    return np.array([packet_counts(result.digest.totals) for result in series.results.values()])


def _training_cost(result: Result, group: Group) -> Row:
    jobs = {(row["slot"], row["ready_slot"]) for row in result.training if row["slot"] is not None}
    return {
        "training_jobs": len(jobs),
        "training_s": sum(ready - start for start, ready in jobs) * group.slot_s,
        "online_steps": sum(row["steps"] for row in result.training if row["slot"] is not None),
        "offline_steps": sum(row["steps"] for row in result.training if row["slot"] is None),
    }
