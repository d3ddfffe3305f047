"""Figures against time. A smoothed curve shows at each time the window that ends there."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from twin.analysis.collect import Series
from twin.analysis.course import window_means
from twin.analysis.figures.marks import Marks
from twin.analysis.figures.view import Names, Point, Source, View
from twin.analysis.metrics import METRICS
from twin.analysis.style import axes, legend
from twin.arrays import Real

_POINTS_IN_A_LINE = 500


class _Plot:
    """Curves that end at the run's last slot, with their bands, events and decisions."""

    def __init__(
        self, view: View, ax: Axes | None, y_label: str, window: int | None, marked: list[Series]
    ) -> None:
        self._view, self._marks = view, Marks(view, marked)
        smoothing = f"; trailing mean over {window * view.group.slot_s:.4g} s" if window else ""
        height_in = 3.6 + self._marks.height_in
        self.ax = axes(ax, f"Time (s){smoothing}", y_label, view.group.label, height_in)
        self.entries: list[tuple[Any, str]] = []

    def curve(self, series: Series, mean: Real, band: Real | None, ink: float) -> None:
        """All bands together get about as much opacity as `ink`."""
        group, colour = self._view.group, self._view.colours[series.name]
        kept = np.unique(np.linspace(0, len(mean) - 1, _POINTS_IN_A_LINE).astype(int))
        time_s = (kept + group.point.slots - len(mean)) * group.slot_s
        if band is not None:
            alpha = ink / (1 + len(self._view.series))
            low, high = (mean - band)[kept], (mean + band)[kept]
            self.ax.fill_between(time_s, low, high, color=colour, alpha=alpha, linewidth=0)
        (line,) = self.ax.plot(time_s, mean[kept], color=colour, linewidth=1.5)
        self.entries.append((line, series.name))

    def zero(self) -> None:
        name = self._view.baseline
        self.entries.append((self.ax.axhline(0, color=self._view.colours[name], linewidth=1), name))

    def finish(self, bands: str) -> Axes:
        if self.ax.collections:
            self.entries.append((Patch(color="0.5", alpha=0.25, linewidth=0), bands))
        return legend(self.ax, self.entries + self._marks.draw(self.ax))


def rate_over_time(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The smoothed sum rate or goodput, with scripted events and the learners' decisions.

    Unless `policies` names it, an oracle is given in the legend only, to keep the rest legible.
    """
    view = View(source, point, policies)
    window = view.comparison.window_slots(view.group)
    drawn = [s for s in view.series if policies or s.belief != "oracle"] or view.series
    plot = _Plot(view, ax, METRICS[view.group.measure].heading, window, drawn)
    for series in view.series:
        rate = view.group.course(series.sum_rates())
        if series in drawn:
            band = rate.band(window) if rate.drops > 1 else None
            plot.curve(series, window_means(rate.mean, window), band, 0.3)
        else:
            label = f"{series.name}: {rate.mean.mean():.1f}, not drawn"
            plot.entries.append((Patch(visible=False), label))
    plot.ax.set_ylim(bottom=max(plot.ax.get_ylim()[0], 0))
    return plot.finish("95% over seeds")


def paired_gain(
    source: Source,
    *,
    baseline: str | None = None,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Each policy's smoothed rate less the baseline's. An oracle is drawn only if named.

    A band is the 95% interval of that difference: over seeds, or over time on one drop.
    """
    view = View(source, point, policies, baseline)
    window, unit = view.comparison.window_slots(view.group), METRICS[view.group.measure].unit
    plot = _Plot(view, ax, f"Gain over {view.baseline[:30]}\n({unit})", window, view.rivals)
    for series, lead in view.leads():
        plot.curve(series, window_means(lead.mean, window), lead.band(window), 0.8)
    plot.zero()
    return plot.finish("95%, paired")


def cumulative_gain(
    source: Source,
    *,
    baseline: str | None = None,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """What each policy has delivered beyond the baseline. An oracle is drawn only if named."""
    view = View(source, point, policies, baseline)
    slot_s, unit = view.group.slot_s, "Mbit" if view.group.point.coded else "bit/Hz"
    plot = _Plot(view, ax, f"Gain over {view.baseline[:30]} ({unit})", None, [])
    for series, lead in view.leads():
        plot.curve(series, lead.mean.cumsum() * slot_s, lead.cumulative_band() * slot_s, 0.8)
    plot.zero()
    return plot.finish("95%, paired")
