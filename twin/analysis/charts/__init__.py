"""The curves of every figure, apart from how they are drawn."""

from collections.abc import Callable
from functools import partial

from twin.analysis.charts import curves, distributions, over_time
from twin.analysis.charts.chart import Chart
from twin.analysis.charts.view import View
from twin.analysis.metrics import packet_counts

Charts = dict[str, Callable[[View], Chart]]


def of_the_sweep(view: View) -> Charts:
    """By name, those that show every point against a swept key."""
    found: Charts = {}
    for number, key in enumerate(view.group.keys, 1):
        chart = partial(curves.sweep_curves, key=key, metric=view.comparison.deciding)
        found[f"sweep-{number}"] = chart
        if view.rivals:
            found[f"sweep-gain-{number}"] = partial(chart, paired=True)
    return found


def of_one_world(view: View) -> Charts:
    """By name, those that have something to show."""
    results = [result for series in view.series for result in series.results.values()]
    found: Charts = {"rate-over-time": over_time.rate_over_time}
    if view.rivals:
        found["paired-gain"] = over_time.paired_gain
        found["cumulative-gain"] = over_time.cumulative_gain
    if any(packet_counts(result.digest.totals).any() for result in results):
        found["throughput-cdf"] = distributions.packet_cdf
        found["delay-cdf"] = partial(distributions.packet_cdf, column="delay_ms")
    if view.group.point.network:
        found["sinr-cdf"] = distributions.sinr_cdf
        found["ue-efficiency-cdf"] = distributions.efficiency_cdf
        found["cell-efficiency-cdf"] = partial(distributions.efficiency_cdf, of_cells=True)
    found |= {"rate-cdf": distributions.rate_cdf, "angle-cdf": distributions.angle_cdf}
    if any(distributions.rank_counts(series)[1:].any() for series in view.series):
        found["rank-shares"] = distributions.rank_shares
    if any(result.training for result in results):
        found["training-curves"] = curves.training_curves
    return found
