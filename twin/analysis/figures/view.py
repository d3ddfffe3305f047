"""The part of a comparison that one figure shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from twin.analysis.collect import Group, Series
from twin.analysis.comparison import Comparison, Runs, compare
from twin.analysis.course import Course
from twin.analysis.style import axes, colours
from twin.errors import InputError, suggest

Source = Comparison | Runs
Point = int | Mapping[str, Any]
Names = Sequence[str] | None


class View:
    """The chosen policies in one world."""

    def __init__(
        self, source: Source, point: Point, policies: Names, baseline: str | None = None
    ) -> None:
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
        self.baseline = baseline or self.comparison.baseline
        for name in [*(policies or ()), self.baseline]:
            if name not in self.colours:
                raise InputError(f"there is no policy {name!r}; {suggest(name, self.colours)}")
        self.series = [s for s in self.group.series.values() if not policies or s.name in policies]
        other = self.group.series.get(self.baseline)
        self.rivals = [
            series
            for series in self.series
            if other and series is not other and series.shared_seeds(other)
            if policies or series.belief != "oracle"
        ]
        """Those that can be paired with the baseline. An oracle counts only if it is named."""

    def leads(self) -> list[tuple[Series, Course]]:
        """Each rival's rate less the baseline's."""
        return [(s, self.group.lead(s, self.group.series[self.baseline])) for s in self.rivals]

    def axes(self, ax: Axes | None, x_label: str, y_label: str) -> Axes:
        return axes(ax, x_label, y_label, self.group.label)
