"""Scripted events above the curves of a figure against time, and learners' decisions beneath."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from twin.analysis.charts.chart import DECISION_LABELS, Chart, Row
from twin.analysis.style import literal

_INK = "0.15"
_FALLBACK: dict[str, Any] = {"color": "0.8", "linewidth": 3.5, "solid_capstyle": "butt"}
# Each decision's marker, size and fill (None for the policy's colour).
_MARKERS = {
    "training": ("|", 4, None),
    "rejected": ("v", 4, "white"),
    "swap": ("v", 4.5, None),
    "diverged": ("x", 4, _INK),
    "drift": ("D", 3.2, "#FFDD33"),
    "fallback": ("s", 3.5, _INK),
    "restored": ("o", 4, "white"),
}
_FONT_PT, _TEXT_ROW_PT, _SEED_ROW_PT = 7, 10, 6.5
_MOST_LABEL_ROWS = 3
_MOST_NUMBERED = 12
_GAP = 0.008
_LAID_OUT_WIDTH = 0.8  # of the axes' size before layout, beside the legend and the labels
Label = tuple[float, str, str, int]
"""Its place, alignment, text and row."""


def lanes_pt(chart: Chart) -> float:
    return sum(_TEXT_ROW_PT + _SEED_ROW_PT * (len(lane.rows) + 0.5) for lane in chart.lanes)


def draw(ax: Axes, chart: Chart, colours: dict[str, str]) -> list[tuple[Any, str]]:
    """Make room around the curves, draw in it, and return the legend's entries.

    If the events' words do not all fit, they get numbers, which the legend explains.
    """
    if not (chart.events or chart.lanes):
        return []
    width_pt, height_pt = np.multiply(ax.bbox.size, 72 / ax.figure.dpi)
    places = [time_s / ax.get_xlim()[1] for time_s, _ in chart.events]
    words, entries = [text for _, text in chart.events], []
    if len(labels := _placed(places, words, width_pt)) < len(words):
        labels = _placed(places, [str(k + 1) for k in range(len(words))], width_pt)
        numbered = enumerate(words[:_MOST_NUMBERED], 1)
        entries = [(Patch(visible=False), f"{number}: {text}") for number, text in numbered]
    labels_pt = _TEXT_ROW_PT * max((row + 1 for *_, row in labels), default=0)
    point = 1 / max(height_pt, 1.6 * (lanes_pt(chart) + labels_pt))  # as a share of the axes
    _make_room(ax, lanes_pt(chart) * point, labels_pt * point)
    for time_s, _ in chart.events:
        ax.axvline(time_s, color="0.35", linestyle="--", linewidth=0.7, zorder=1)
    for x, side, text, row in labels:
        _write(ax, x, 1 - (row + 0.5) * _TEXT_ROW_PT * point, text, "0.25", side)
    return [*_draw_lanes(ax, chart, colours, point), *entries]


def _make_room(ax: Axes, below: float, above: float) -> None:
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    span = (high - low) / (1 - below - above)
    ax.set_ylim(low - below * span, high + above * span)
    if below:
        ax.set_yticks(ticks)
        ax.spines["left"].set_bounds(low, high + above * span)
        ax.yaxis.label.set_y((1 + below) / 2)


def _placed(places: Sequence[float], texts: Sequence[str], width_pt: float) -> list[Label]:
    """Those that fit, beside their places, which are shares of the width."""
    placed, ends = [], [0.0] * _MOST_LABEL_ROWS
    for at, text in zip(places, texts, strict=True):
        width = 0.56 * _FONT_PT * len(text) / (width_pt * _LAID_OUT_WIDTH)
        side, x = ("left", at + _GAP) if at + width < 1 else ("right", at - _GAP)
        left = x - width * (side == "right")
        if free := [row for row, end in enumerate(ends) if end < left]:
            ends[free[0]] = left + width
            placed.append((x, side, text, free[0]))
    return placed


def _draw_lanes(
    ax: Axes, chart: Chart, colours: dict[str, str], point: float
) -> list[tuple[Any, str]]:
    y = lanes_pt(chart) * point
    for lane in chart.lanes:
        _write(ax, _GAP, y - 0.6 * _TEXT_ROW_PT * point, lane.title, colours[lane.policy])
        y -= _TEXT_ROW_PT * point
        for row in lane.rows:
            y -= _SEED_ROW_PT * point
            _draw_row(ax, row, y + _SEED_ROW_PT * point / 3, colours[lane.policy])
        y -= _SEED_ROW_PT * point / 2
    rows = [row for lane in chart.lanes for row in lane.rows]
    kinds = [kind for kind in DECISION_LABELS if any(kind in row.decisions_s for row in rows)]
    entries = [(Line2D([], [], **_style(kind, "0.4")), DECISION_LABELS[kind]) for kind in kinds]
    if any(len(row.fallback_s) for row in rows):
        entries.append((Line2D([], [], **_FALLBACK), "fallback serves"))
    return entries


def _draw_row(ax: Axes, row: Row, y: float, colour: str) -> None:
    def plot(time_s: Any, **style: Any) -> None:
        place = ax.get_xaxis_transform()
        ax.plot(time_s, [y] * len(time_s), transform=place, scalex=False, scaley=False, **style)

    plot(ax.get_xlim(), color=colour, linewidth=0.5)
    plot(np.insert(row.fallback_s, 2, np.nan, axis=1).ravel(), **_FALLBACK)
    for kind, time_s in row.decisions_s.items():
        plot(time_s, **_style(kind, colour))


def _style(kind: str, colour: str) -> dict[str, Any]:
    marker, size, fill = _MARKERS[kind]
    return {
        "linestyle": "",
        "marker": marker,
        "markersize": size,
        "markerfacecolor": fill or colour,
        "markeredgecolor": colour if kind in ("training", "swap", "rejected") else _INK,
        "markeredgewidth": 0.7,
    }


def _write(ax: Axes, x: float, y: float, text: str, colour: str, side: str = "left") -> None:
    ax.text(
        x,
        y,
        literal(text),
        transform=ax.transAxes,
        ha=side,
        va="center",
        fontsize=_FONT_PT,
        color=colour,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.4},
        in_layout=False,
    )
