"""Charts of how a quantity is spread. Each steps where something was observed, and counts it."""

from collections.abc import Callable

import numpy as np

from twin.analysis.charts.chart import Chart, Curve
from twin.analysis.charts.view import View
from twin.analysis.collect import Result, Series
from twin.analysis.digest import ANGLE_STEP_DEG, ANGLES_DEG, RATE_STEP, RATES, Totals
from twin.analysis.metrics import RANKS, packet_counts, ue_efficiency, user_means
from twin.analysis.networks import SINR_STEP_DB, SINRS_DB, Spread
from twin.analysis.verdict import counted
from twin.arrays import Real
from twin.errors import InputError, suggest

_PACKET_LABELS = {"throughput_mbps": "User throughput (Mbit/s)", "delay_ms": "Packet delay (ms)"}
_MOST_MARKED = 30
_SHOWN_SHARE = 0.9995


def rate_cdf(view: View) -> Chart:
    chart = Chart("UE rate in a slot (bit/s/Hz)", "CDF", view.title)
    return _of_bins(view, chart, RATES + RATE_STEP, lambda result: result.digest.rate_counts)


def angle_cdf(view: View) -> Chart:
    chart, edges = (
        Chart("Principal angle (deg)", "CDF", view.title),
        ANGLES_DEG + ANGLE_STEP_DEG / 2,
    )
    return _of_bins(view, chart, edges, lambda result: result.digest.totals.angles.sum(axis=0))


def sinr_cdf(view: View) -> Chart:
    chart = Chart("SINR of a served UE (dB)", "CDF", view.title)
    return _of_bins(view, chart, SINRS_DB + SINR_STEP_DB, lambda r: spread_of(r).sinr_counts)


def packet_cdf(view: View, column: str = "throughput_mbps") -> Chart:
    if column not in _PACKET_LABELS:
        raise InputError(f"{column!r} is unknown; {suggest(column, _PACKET_LABELS)}")
    chart = Chart(_PACKET_LABELS[column], "CDF over users", view.title)
    _of_values(view, chart, "user", lambda result: user_means(_whole_run(result), column)[0])
    for curve in chart.curves:
        (series,) = (series for series in view.series if series.name == curve.policy)
        packets = _summed(series, lambda result: packet_counts(result.digest.totals)).sum()
        curve.note += f", {counted(int(packets), 'packet')}"
    return chart


def efficiency_cdf(view: View, of_cells: bool = False) -> Chart:
    def values(result: Result) -> Real:
        cells = spread_of(result).cell_efficiency
        return cells if of_cells else ue_efficiency(_whole_run(result))[0]

    whose = "cell" if of_cells else "UE"
    chart = Chart(f"A {whose}'s spectral efficiency (bit/s/Hz)", f"CDF over {whose}s", view.title)
    return _of_values(view, chart, whose, values)


def rank_shares(view: View) -> Chart:
    chart = Chart("Rank", "Share of transmissions", view.title, ticks=[*map(str, RANKS)])
    for series in view.series:
        counts = rank_counts(series)
        shares, note = counts / (counts.sum() or 1), f"n = {counts.sum():,.0f}"
        chart.curves.append(Curve(series.name, np.arange(4.0), shares, shape="bars", note=note))
    return chart


def rank_counts(series: Series) -> Real:
    return _summed(series, lambda result: result.digest.totals.ranks.sum(axis=0))


def spread_of(result: Result) -> Spread:
    if result.spread is None:
        raise InputError("this figure needs a scenario with a [network]")
    return result.spread


def _whole_run(result: Result) -> Totals:
    return result.digest.totals.weighted(np.ones((1, len(result.digest.totals.slots))))


def _summed(series: Series, counts_of: Callable[[Result], np.ndarray]) -> Real:
    return np.sum([*map(counts_of, series.results.values())], axis=0, dtype=float)


def _steps(series: Series, values: Real, counts: Real, note: str) -> Curve:
    x, y = np.append(values[0], values), np.append(0, counts.cumsum() / counts.sum())
    few = bool(counts.sum() <= _MOST_MARKED)
    return Curve(series.name, x, y, shape="steps", is_marked=few, note=note)


def _of_bins(
    view: View, chart: Chart, edges: Real, counts_of: Callable[[Result], np.ndarray]
) -> Chart:
    """From histograms with these upper edges. The axis leaves out the farthest of the tail."""
    for series in view.series:
        if (counts := _summed(series, counts_of)).any():
            note = f"n = {counts.sum():,.0f}"
            chart.curves.append(_steps(series, edges[counts > 0], counts[counts > 0], note))
    if chart.curves:
        reach = max(curve.x[curve.y.searchsorted(_SHOWN_SHARE)] for curve in chart.curves)
        first = min(0, *(curve.x[0] for curve in chart.curves))
        chart.x_range = first, reach + 0.02 * (reach - first) + 1e-3
    return chart


def _of_values(view: View, chart: Chart, noun: str, values_of: Callable[[Result], Real]) -> Chart:
    """Those of all seeds are pooled."""
    for series in view.series:
        values = np.hstack([*map(values_of, series.results.values())])
        if len(values := np.sort(values[np.isfinite(values)])):
            note = counted(len(values), noun)
            chart.curves.append(_steps(series, values, np.ones(len(values)), note))
    return chart
