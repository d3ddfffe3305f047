"""The part of a comparison that one figure shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from twin.analysis import intervals
from twin.analysis.collect import Group, Series
from twin.analysis.comparison import Comparison, Runs, compare
from twin.analysis.style import axes, colours
from twin.arrays import Real
from twin.errors import InputError, suggest

Source = Comparison | Runs
Point = int | Mapping[str, Any]
Names = Sequence[str] | None
_POINTS_IN_A_LINE = 500


class View:
    """The chosen policies in one world."""

    def __init__(self, source: Source, point: Point, policies: Names) -> None:
        self.comparison = source if isinstance(source, Comparison) else compare(source)
        self.colours, groups = colours(self.comparison.policies), self.comparison.groups
        if isinstance(point, Mapping):
            matching = [group for group in groups if point.items() <= group.keys.items()]
        else:
            matching = groups[point:]
        if not matching:
            raise InputError(
                f"there is no point {point}; the points are {[g.keys for g in groups[:20]]}"
            )
        self.group: Group = matching[0]
        for name in policies or ():
            if name not in self.colours:
                raise InputError(f"there is no policy {name!r}; {suggest(name, self.colours)}")
        self.series = [s for s in self.group.series.values() if not policies or s.name in policies]

    def axes(self, ax: Axes | None, x_label: str, y_label: str) -> Axes:
        return axes(ax, x_label, y_label, self.group.label)

    def curve(self, ax: Axes, series: Series, by_seed: Real) -> tuple[Any, str]:
        """The mean of (seed, slot) values over time, with its 95% band if the seeds are drops."""
        slots = np.unique(np.linspace(0, by_seed.shape[1] - 1, _POINTS_IN_A_LINE).astype(int))
        time_s, values, colour = (
            slots * self.group.slot_s,
            by_seed[:, slots],
            self.colours[series.name],
        )
        mean = values.mean(axis=0)
        if len(values) > 1 and not self.group.point.one_drop:
            half = intervals.over_seeds(values)
            ax.fill_between(
                time_s,
                mean - half,
                mean + half,
                color=colour,
                alpha=0.3 / (1 + len(self.series)),
                linewidth=0,
            )
        return ax.plot(time_s, mean, color=colour, linewidth=1.4)[0], series.name

    def mark_events(self, ax: Axes) -> None:
        for slot in sorted({slot for slot, _ in self.group.point.events})[:30]:
            kinds = dict.fromkeys(kind for at, kind in self.group.point.events if at == slot)
            time_s = slot * self.group.slot_s
            ax.axvline(time_s, color="0.3", linestyle="--", linewidth=0.8)
            ax.text(
                time_s,
                0.99,
                ", ".join(kinds),
                transform=ax.get_xaxis_transform(),
                rotation=90,
                ha="right",
                va="top",
                fontsize="x-small",
                color="0.3",
            )
        ax.margins(x=0)
