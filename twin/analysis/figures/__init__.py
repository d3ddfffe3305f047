"""Figures. Each takes a run, its folder or a comparison, and returns matplotlib axes.

Pass `ax` to draw into a figure of your own. Where a figure shows one world, `point` chooses it
among those of a sweep, by its place or its swept values; the default is the first.
"""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.axes import Axes

from twin.analysis.comparison import Comparison
from twin.analysis.figures.curves import rate_against_bits, sweep_curves, training_curves
from twin.analysis.figures.distributions import (
    angle_cdf,
    packet_cdf,
    packet_means,
    rank_counts,
    rank_shares,
    rate_cdf,
    ue_heat_map,
)
from twin.analysis.figures.networks import cell_map, efficiency_cdf, sinr_cdf
from twin.analysis.figures.over_time import cumulative_gain, paired_gain, rate_over_time
from twin.analysis.figures.view import Point, View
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


def every_figure(
    comparison: Comparison, point: Point = 0
) -> Iterator[tuple[str, Callable[[], Axes]]]:
    """The name of each figure that has something to show, and the call that draws it."""
    view = View(comparison, point, None)
    for k, key in enumerate(view.group.keys):
        yield f"sweep-{k + 1}", partial(sweep_curves, comparison, key)
    drawn: dict[str, Callable[..., Axes]] = {"rate-over-time": rate_over_time}
    if view.group.point.network:
        drawn |= {"cell-map": cell_map, "sinr-cdf": sinr_cdf, "ue-efficiency-cdf": efficiency_cdf}
        drawn["cell-efficiency-cdf"] = partial(efficiency_cdf, of_cells=True)
    if view.rivals:
        drawn |= {"paired-gain": paired_gain, "cumulative-gain": cumulative_gain}
    drawn |= {"rate-cdf": rate_cdf, "angle-cdf": angle_cdf, "ue-heat-map": ue_heat_map}
    if any(rank_counts(series)[1:].any() for series in view.series):
        drawn["rank-shares"] = rank_shares
    if any(result.training for series in view.series for result in series.results.values()):
        drawn["training-curves"] = training_curves
    if any(len(packet_means(series, "delay_ms")) for series in view.series):
        drawn |= {"throughput-cdf": packet_cdf, "delay-cdf": partial(packet_cdf, column="delay_ms")}
    for name, draw in drawn.items():
        yield name, partial(draw, comparison, point=point)
    yield "rate-against-bits", partial(rate_against_bits, comparison)
