"""Figures of a measure against feedback, a swept key or the epochs of training."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from twin.analysis.figures.view import Names, Point, Source, View
from twin.analysis.metrics import METRICS
from twin.analysis.style import axes, legend, literal
from twin.errors import InputError, suggest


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
        for result in series.results.values():
            starts = sorted({row["slot"] for row in result.training} - {None})
            numbers = {None: -1} | {slot: k for k, slot in enumerate(starts)}
            for row in result.training:
                if row["losses"]:
                    jobs[numbers[row["slot"]]].append(row["losses"])
        done, line = 0, None
        for number in sorted(jobs):
            losses = pd.DataFrame(jobs[number]).mean()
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
