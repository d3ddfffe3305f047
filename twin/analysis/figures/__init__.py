"""Figures. Each takes a run, its folder or a comparison, and returns matplotlib axes.

Pass `ax` to draw into a figure of your own. Where a figure shows one world, `point` chooses it
among those of a sweep, by its place or its swept values; the default is the first.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from twin.analysis import charts
from twin.analysis.charts import curves, distributions, over_time
from twin.analysis.charts.chart import Chart
from twin.analysis.charts.view import Names, Point, Source, View
from twin.analysis.comparison import Comparison
from twin.analysis.figures.drawing import draw
from twin.analysis.figures.pictures import cell_map, ue_heat_map
from twin.analysis.style import save

__all__ = [
    "angle_cdf",
    "cell_map",
    "cumulative_gain",
    "efficiency_cdf",
    "every_figure",
    "packet_cdf",
    "paired_gain",
    "rank_shares",
    "rate_against_bits",
    "rate_cdf",
    "rate_over_time",
    "save",
    "sinr_cdf",
    "sweep_curves",
    "training_curves",
    "ue_heat_map",
]


def rate_over_time(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The smoothed sum rate or goodput, with scripted events and the learners' decisions.

    Unless `policies` names it, an oracle is given in the legend only, to keep the rest legible.
    """
    return _drawn(over_time.rate_over_time, View(source, point, policies), ax)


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
    return _drawn(over_time.paired_gain, View(source, point, policies, baseline), ax)


def cumulative_gain(
    source: Source,
    *,
    baseline: str | None = None,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """What each policy has delivered beyond the baseline. An oracle is drawn only if named."""
    return _drawn(over_time.cumulative_gain, View(source, point, policies, baseline), ax)


def sweep_curves(
    source: Source,
    key: str | None = None,
    *,
    metric: str | None = None,
    paired: bool = False,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """A measure against a swept key (by default the first), with a line for each other setting.

    With `paired`, it is each policy's difference from the baseline.
    """
    return _drawn(curves.sweep_curves, View(source, 0, policies), ax, key, metric, paired)


def rate_against_bits(source: Source, *, policies: Names = None, ax: Axes | None = None) -> Axes:
    """Sum rate or goodput against feedback, with a mark for each policy at each point."""
    return _drawn(curves.rate_against_bits, View(source, 0, policies), ax)


def training_curves(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The loss of each epoch, job after job, as the mean over UEs and seeds."""
    return _drawn(curves.training_curves, View(source, point, policies), ax)


def rate_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of a UE's rate in a slot, unscheduled slots included."""
    return _drawn(distributions.rate_cdf, View(source, point, policies), ax)


def angle_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of the angle between the true channel and the belief."""
    return _drawn(distributions.angle_cdf, View(source, point, policies), ax)


def packet_cdf(
    source: Source,
    column: str = "throughput_mbps",
    *,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution over users of their packets' mean "throughput_mbps" or "delay_ms".

    An unfinished packet counts until the run's end. The users of all seeds are pooled.
    """
    return _drawn(distributions.packet_cdf, View(source, point, policies), ax, column)


def rank_shares(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """How often a UE that is served is sent 1, 2, 3 or 4 layers."""
    return _drawn(distributions.rank_shares, View(source, point, policies), ax)


def sinr_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of a served UE's SINR after its receiver, in a network."""
    return _drawn(distributions.sinr_cdf, View(source, point, policies), ax)


def efficiency_cdf(
    source: Source,
    *,
    of_cells: bool = False,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of the UEs' or the cells' throughput over the bandwidth, in a network."""
    return _drawn(distributions.efficiency_cdf, View(source, point, policies), ax, of_cells)


def every_figure(
    comparison: Comparison, point: Point = 0
) -> Iterator[tuple[str, Callable[[], Axes]]]:
    """The name of each figure that has something to show, and the call that draws it."""
    view = View(comparison, point)
    drawn = charts.of_the_sweep(view) | charts.of_one_world(view)
    for name, chart in (drawn | {"rate-against-bits": curves.rate_against_bits}).items():
        yield name, partial(_drawn, chart, view, None)
    yield "ue-heat-map", partial(ue_heat_map, comparison, point=point)
    if view.group.point.network:
        yield "cell-map", partial(cell_map, comparison, point=point)


def _drawn(chart: Callable[..., Chart], view: View, ax: Axes | None, *settings: Any) -> Axes:
    return draw(chart(view, *settings), view.colours, ax)
