"""Figures. Each takes a run, its folder or a comparison, and returns matplotlib axes.

Pass `ax` to draw into a figure of your own. Where a figure shows one world, `point` chooses it
among those of a sweep, by its place or its swept values; the default is the first.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from twin.analysis.collect import Series
from twin.analysis.comparison import Comparison
from twin.analysis.digest import ANGLE_STEP_DEG, ANGLES_DEG, RATE_STEP, RATES, bin_edges
from twin.analysis.metrics import METRICS, ratio, user_means
from twin.analysis.style import axes, legend, literal, save
from twin.analysis.timing import moving_mean
from twin.analysis.view import Names, Point, Source, View
from twin.arrays import Real
from twin.errors import InputError, suggest

__all__ = [
    "angle_cdf",
    "cumulative_gain",
    "every_figure",
    "packet_cdf",
    "rate_against_bits",
    "rate_cdf",
    "rate_over_time",
    "save",
    "sweep_curves",
    "training_curves",
    "ue_heat_map",
]

_PACKET_LABELS = {"throughput_mbps": "User throughput (Mbit/s)", "delay_ms": "Packet delay (ms)"}


def rate_over_time(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The smoothed sum rate or goodput, with model swaps and scripted events.

    Unless `policies` names it, an oracle is given in the legend only, to keep the rest legible.
    """
    view = View(source, point, policies)
    ax, window = (
        view.axes(ax, "Time (s)", METRICS[view.group.measure].heading),
        view.comparison.window_slots(view.group),
    )
    entries, marks = [], []
    bounds = [s for s in view.series if s.belief == "oracle" and not policies]
    for series in view.series:
        if series in bounds and len(bounds) < len(view.series):
            entries.append(
                (
                    ax.plot([], [], " ")[0],
                    f"{series.name}: {series.sum_rates().mean():.1f}, not drawn",
                )
            )
            continue
        smooth = moving_mean(series.sum_rates(), window)
        entries.append(view.curve(ax, series, smooth))
        rows = (row for result in series.results.values() for row in result.training)
        if swaps := sorted(
            {row["ready_slot"] for row in rows if row["deployed"] and row["slot"] is not None}
        ):
            time_s, colour = np.array(swaps) * view.group.slot_s, view.colours[series.name]
            marks += ax.plot(
                time_s,
                smooth[:, swaps].mean(axis=0),
                "v",
                color=colour,
                markeredgecolor="k",
                markeredgewidth=0.5,
                markersize=5,
                zorder=3,
            )
    view.mark_events(ax)
    ax.set_ylim(bottom=max(ax.get_ylim()[0], 0))
    return legend(ax, entries + [(mark, "model swap") for mark in marks[:1]])


def cumulative_gain(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """What each policy has delivered beyond the baseline. An oracle is drawn only if named."""
    view = View(source, point, policies)
    name = view.comparison.baseline
    ax, baseline = (
        view.axes(
            ax,
            "Time (s)",
            f"Gain over {name[:30]} ({'Mbit' if view.group.point.coded else 'bit/Hz'})",
        ),
        view.group.series.get(name),
    )
    entries = []
    for series in view.series:
        seeds = series.shared_seeds(baseline) if baseline else []
        if (
            baseline
            and seeds
            and series is not baseline
            and (policies or series.belief != "oracle")
        ):
            lead = series.sum_rates(seeds) - baseline.sum_rates(seeds)
            entries.append(
                view.curve(ax, series, lead.cumsum(axis=1, dtype=float) * view.group.slot_s)
            )
    ax.axhline(0, color=view.colours[name], linewidth=1)
    view.mark_events(ax)
    return legend(ax, entries)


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
        if len(means := _user_means(series, column)):
            line = ax.ecdf(means, color=view.colours[series.name], linewidth=1.4)
            entries.append((line, series.name))
    return legend(ax, entries)


def _user_means(series: Series, column: str) -> Real:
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


def _error_bars(
    ax: Axes, x: Any, rows: pd.DataFrame, metric: str, colour: str, **style: Any
) -> Any:
    half = (rows[f"{metric}_high"] - rows[metric]).fillna(0)
    return ax.errorbar(
        x,
        rows[metric],
        half,
        color=colour,
        marker="o",
        markersize=4,
        capsize=2,
        linewidth=1.2,
        **style,
    )


def rate_against_bits(source: Source, *, policies: Names = None, ax: Axes | None = None) -> Axes:
    """Sum rate or goodput against feedback, with a mark for each policy at each point."""
    view = View(source, 0, policies)
    ax, entries = (
        axes(ax, METRICS["feedback_bits"].heading, METRICS[view.group.measure].heading),
        [],
    )
    for name, rows in view.comparison.summary.groupby("policy", sort=False):
        if not policies or name in policies:
            rows = rows.sort_values("feedback_bits")
            line = "-" if np.ptp(rows["feedback_bits"]) > 1 else ""
            entries.append(
                (
                    _error_bars(
                        ax,
                        rows["feedback_bits"],
                        rows,
                        view.group.measure,
                        view.colours[name],
                        linestyle=line,
                    ),
                    name,
                )
            )
    return legend(ax, entries)


def training_curves(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The loss of each epoch, job after job, as the mean over UEs and seeds."""
    view = View(source, point, policies)
    ax, entries = view.axes(ax, "Epoch, job after job", "Training loss"), []
    for series in view.series:
        jobs = defaultdict(list)
        for row in (row for result in series.results.values() for row in result.training):
            if row["losses"]:
                jobs[-1 if row["slot"] is None else row["slot"]].append(row["losses"])
        done, line = 0, None
        for start in sorted(jobs):
            losses = pd.DataFrame(jobs[start]).mean()
            (line,) = ax.plot(
                done + 1 + losses.index,
                losses,
                ".-",
                color=view.colours[series.name],
                linewidth=1.2,
                markersize=3,
            )
            done += len(losses)
        entries += [(line, series.name)] if line else []
    return legend(ax, entries)


def sweep_curves(
    source: Source,
    key: str | None = None,
    *,
    metric: str | None = None,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """A measure against a swept key (by default the first), with a line for each other setting."""
    view = View(source, 0, policies)
    summary = view.comparison.summary
    keys = list(summary.columns[: summary.columns.get_loc("policy")])
    if not keys:
        raise InputError("nothing was swept in this run")
    key, metric = key or keys[0], metric or view.group.measure
    for word, known in (key, keys), (metric, list(METRICS)):
        if word not in known:
            raise InputError(f"{word!r} is unknown; {suggest(word, known)}")
    ax, entries, others = axes(ax, key, METRICS[metric].heading), [], [k for k in keys if k != key]
    numeric = summary[key].dtype.kind in "if" and not np.isinf(summary[key]).any()
    for name, own in summary.groupby("policy", sort=False):
        lines = own.groupby(others, sort=False, dropna=False) if others else [((), own)]
        for k, (values, rows) in enumerate(lines if not policies or name in policies else ()):
            rows = rows.sort_values(key) if numeric else rows
            x = rows[key] if numeric else rows[key].map(literal)
            bars = _error_bars(
                ax, x, rows, metric, view.colours[name], linestyle=["-", "--", ":", "-."][k % 4]
            )
            entries.append(
                (
                    bars,
                    ", ".join(
                        [
                            name,
                            *(
                                f"{o.rpartition('.')[2]} {v}"
                                for o, v in zip(others, values, strict=True)
                            ),
                        ]
                    ),
                )
            )
    return legend(ax, entries)


def every_figure(
    comparison: Comparison, point: Point = 0
) -> Iterator[tuple[str, Callable[[], Axes]]]:
    """The name of each figure that has something to show, and the call that draws it."""
    view = View(comparison, point, None)
    for k, key in enumerate(view.group.keys):
        yield f"sweep-{k + 1}", partial(sweep_curves, comparison, key)
    drawn: dict[str, Callable[..., Axes]] = {"rate-over-time": rate_over_time}
    if (
        sum(series.belief != "oracle" for series in view.series) > 1
        and comparison.baseline in view.group.series
    ):
        drawn["cumulative-gain"] = cumulative_gain
    drawn |= {"rate-cdf": rate_cdf, "angle-cdf": angle_cdf, "ue-heat-map": ue_heat_map}
    if any(result.training for series in view.series for result in series.results.values()):
        drawn["training-curves"] = training_curves
    if any(len(_user_means(series, "delay_ms")) for series in view.series):
        drawn |= {"throughput-cdf": packet_cdf, "delay-cdf": partial(packet_cdf, column="delay_ms")}
    for name, draw in drawn.items():
        yield name, partial(draw, comparison, point=point)
    yield "rate-against-bits", partial(rate_against_bits, comparison)
