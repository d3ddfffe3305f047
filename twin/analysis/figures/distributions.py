"""Figures of how a quantity is spread over slots and UEs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from twin.analysis.collect import Series
from twin.analysis.digest import ANGLE_STEP_DEG, ANGLES_DEG, RATE_STEP, RATES, bin_edges
from twin.analysis.figures.view import Names, Point, Source, View
from twin.analysis.metrics import RANKS, ratio, user_means
from twin.analysis.style import axes, legend
from twin.arrays import Real
from twin.errors import InputError, suggest

_PACKET_LABELS = {"throughput_mbps": "User throughput (Mbit/s)", "delay_ms": "Packet delay (ms)"}


def _cdfs(view: View, ax: Axes, edges: Real, counts_of: Callable[[Any], Real]) -> Axes:
    entries, reach = [], 0.0
    for series in view.series:
        counts = np.sum(
            [counts_of(result.digest) for result in series.results.values()], axis=0, dtype=float
        )
        if counts.any():
            share = counts.cumsum() / counts.sum()
            entries.append(
                (
                    ax.plot(
                        [0, *edges], [0, *share], color=view.colours[series.name], linewidth=1.4
                    )[0],
                    series.name,
                )
            )
            reach = max(reach, edges[share.searchsorted(0.9995)])
    ax.set(xlim=(0, reach or 1), ylim=(0, 1.01))
    return legend(ax, entries)


def rate_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of a UE's rate in a slot, unscheduled slots included."""
    view = View(source, point, policies)
    ax = view.axes(ax, "UE rate in a slot (bit/s/Hz)", "CDF")
    return _cdfs(view, ax, RATES + RATE_STEP, lambda digest: digest.rate_counts)


def angle_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of the angle between the true channel and the belief."""
    view = View(source, point, policies)
    ax = view.axes(ax, "Principal angle (deg)", "CDF")
    return _cdfs(
        view, ax, ANGLES_DEG + ANGLE_STEP_DEG / 2, lambda digest: digest.totals.angles.sum(axis=0)
    )


def rank_shares(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """How often a UE that is served is sent 1, 2, 3 or 4 layers."""
    view = View(source, point, policies)
    ax, entries = view.axes(ax, "Rank", "Share of transmissions"), []
    width = 0.8 / max(len(view.series), 1)
    for k, series in enumerate(view.series):
        counts = rank_counts(series)
        places = np.array(RANKS) - 0.4 + width * (k + 0.5)
        bars = ax.bar(places, counts / max(counts.sum(), 1), width, color=view.colours[series.name])
        entries.append((bars, series.name))
    ax.set_xticks(RANKS)
    return legend(ax, entries)


def rank_counts(series: Series) -> Real:
    return np.sum([result.digest.totals.ranks for result in series.results.values()], axis=(0, 1))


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
    if column not in _PACKET_LABELS:
        raise InputError(f"{column!r} is unknown; {suggest(column, _PACKET_LABELS)}")
    view = View(source, point, policies)
    ax, entries = view.axes(ax, _PACKET_LABELS[column], "CDF over users"), []
    for series in view.series:
        if len(means := packet_means(series, column)):
            line = ax.ecdf(means, color=view.colours[series.name], linewidth=1.4)
            entries.append((line, series.name))
    return legend(ax, entries)


def packet_means(series: Series, column: str) -> Real:
    by_seed = (result.digest.totals for result in series.results.values())
    whole_runs = (totals.weighted(np.ones((1, len(totals.slots)))) for totals in by_seed)
    means = np.hstack([user_means(totals, column) for totals in whole_runs])
    return means[np.isfinite(means)]


def ue_heat_map(
    source: Source,
    policy: str | None = None,
    *,
    seed: int | None = None,
    point: Point = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each UE's rate over time, for one policy (by default the last) and one seed (the first)."""
    view = View(source, point, [policy] if policy else None)
    results = view.series[-1].results if view.series else {}
    if not results or seed not in (None, *results):
        raise InputError(
            f"{policy or 'the last policy'} has seeds {list(results)} here, not {seed}"
        )
    seed = next(iter(results)) if seed is None else seed
    totals, point_record = results[seed].digest.totals, view.group.point
    title = ", ".join(filter(None, [view.series[-1].name, f"seed {seed}", view.group.label]))
    ax = axes(ax, "Time (s)", "UE", title)
    ax.grid(False)
    time_s, ues = (
        bin_edges(point_record.slots) * view.group.slot_s,
        np.arange(point_record.ues + 1) - 0.5,
    )
    mesh = ax.pcolormesh(
        time_s, ues, ratio(totals.rates, totals.present).T, vmin=0, rasterized=True
    )
    ax.locator_params(axis="y", integer=True)
    ax.figure.colorbar(mesh, ax=ax, label="Rate (bit/s/Hz)")
    return ax
