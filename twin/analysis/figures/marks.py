"""Scripted events above the curves of a figure against time, and learners' decisions beneath."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from twin.analysis.collect import Series
from twin.analysis.figures.view import View
from twin.analysis.learners import Learning
from twin.analysis.style import literal

_INK, _FALLBACK_COLOUR = "0.15", "0.8"
# Each decision's label, marker, size and fill (None for the policy's colour).
_MARKERS = {
    "training": ("training starts", "|", 4, None),
    "rejected": ("model rejected", "v", 4, "white"),
    "swap": ("model swap", "v", 4.5, None),
    "diverged": ("diverged", "x", 4, _INK),
    "drift": ("drift detected", "D", 3.2, "#FFDD33"),
    "fallback": ("falls back", "s", 3.5, _INK),
    "restored": ("model restored", "o", 4, "white"),
}
_FONT_PT, _TEXT_ROW_PT, _SEED_ROW_PT = 7, 10, 6.5
_MOST_SEED_ROWS = 15
_MOST_LABEL_ROWS = 3
_MARKS_IN_A_ROW = 80
_GAP = 0.008
# Of the axes' size before layout, what is left beside the legend and the labels.
_LAID_OUT_WIDTH = 0.85


class Marks:
    """A learner has a row for each seed, or one for them all if there would be too many."""

    def __init__(self, view: View, policies: Sequence[Series]) -> None:
        self._view = view
        units = {series.name: series.learning() for series in policies}
        units = {name: own for name, own in units.items() if any(map(_has_a_story, own))}
        apart = sum(map(len, units.values())) <= _MOST_SEED_ROWS
        self._lanes = {
            name: [[unit] for unit in own] if apart else [own] for name, own in units.items()
        }
        self._lanes_pt = sum(
            _TEXT_ROW_PT + _SEED_ROW_PT * (len(rows) + 0.5) for rows in self._lanes.values()
        )
        self.height_in = self._lanes_pt / 72

    def draw(self, ax: Axes) -> list[tuple[Any, str]]:
        """Make room around the curves, draw in it, and return the legend's entries."""
        group = self._view.group
        width_pt, height_pt = np.multiply(ax.bbox.size, 72 / ax.figure.dpi)
        labels = self._place_labels(width_pt * _LAID_OUT_WIDTH)
        labels_pt = _TEXT_ROW_PT * max((row + 1 for *_, row in labels), default=0)
        point = 1 / max(height_pt, 1.6 * (self._lanes_pt + labels_pt))  # as a share of the axes
        below, above = self._lanes_pt * point, labels_pt * point

        low, high = ax.get_ylim()
        ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
        span = (high - low) / (1 - below - above)
        ax.set(xlim=(0, group.point.slots * group.slot_s))
        ax.set_ylim(low - below * span, high + above * span)
        if self._lanes:
            ax.set_yticks(ticks)
            ax.spines["left"].set_bounds(low, high + above * span)
            ax.yaxis.label.set_y((1 + below) / 2)

        for slot in group.events:
            ax.axvline(slot * group.slot_s, color="0.35", linestyle="--", linewidth=0.7, zorder=1)
        for x, side, text, row in labels:
            _write(ax, x, 1 - (row + 0.5) * _TEXT_ROW_PT * point, text, "0.25", side)
        return self._draw_lanes(ax, below, point)

    def _place_labels(self, width_pt: float) -> list[tuple[float, str, str, int]]:
        """Each label's place, alignment, text and row. One that fits in no row is left out."""
        group, placed, ends = self._view.group, [], [-np.inf] * _MOST_LABEL_ROWS
        for slot, text in group.events.items():
            width, at = 0.6 * _FONT_PT * len(text) / width_pt, slot / group.point.slots
            side, x = ("left", at + _GAP) if at + width < 1 or at < 0.5 else ("right", at - _GAP)
            left = x - width * (side == "right")
            if free := [row for row, end in enumerate(ends) if end < left]:
                ends[free[0]] = left + width
                placed.append((x, side, text, free[0]))
        return placed

    def _draw_lanes(self, ax: Axes, y: float, point: float) -> list[tuple[Any, str]]:
        keys: dict[str, Any] = {}
        for name, rows in self._lanes.items():
            seeds = sum(map(len, rows))
            title = f"{name[:40]}, {'by seed' if len(rows) > 1 else f'all {seeds} seeds'}"
            colour = self._view.colours[name]
            _write(ax, _GAP, y - 0.6 * _TEXT_ROW_PT * point, title if seeds > 1 else name, colour)
            y -= _TEXT_ROW_PT * point
            for units in rows:
                y -= _SEED_ROW_PT * point
                keys |= self._draw_row(ax, units, y + _SEED_ROW_PT * point / 3, colour)
            y -= _SEED_ROW_PT * point / 2
        order = [*(label for label, *_ in _MARKERS.values()), "fallback serves"]
        return [(keys[label], label) for label in order if label in keys]

    def _draw_row(self, ax: Axes, units: list[Learning], y: float, colour: str) -> dict[str, Any]:
        """Returns a key for the legend under each label that it needs."""
        group = self._view.group
        keys: dict[str, Any] = {}
        place: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "scalex": False,
            "scaley": False,
        }
        ax.plot([0, group.point.slots * group.slot_s], [y, y], color=colour, linewidth=0.5, **place)
        shares = [unit.fallback for unit in units if unit.fallback is not None]
        if shares and (mostly := np.mean(shares, axis=0) > 0.5).any():
            spans = np.flatnonzero(np.diff(mostly, prepend=False, append=False)).reshape(-1, 2)
            time_s = np.insert(spans * group.slot_s, 2, np.nan, axis=1).ravel()
            bar: dict[str, Any] = {
                "color": _FALLBACK_COLOUR,
                "linewidth": 3.5,
                "solid_capstyle": "butt",
            }
            ax.plot(time_s, np.full(len(time_s), y), **bar, **place)
            keys["fallback serves"] = Line2D([], [], **bar)
        for kind, (label, *_) in _MARKERS.items():
            slots = np.array(sorted(slot for unit in units for slot in unit.decisions[kind]), int)
            if len(slots):
                _, distinct = np.unique(slots * _MARKS_IN_A_ROW // group.point.slots, True)
                time_s = slots[distinct] * group.slot_s
                ax.plot(time_s, np.full(len(time_s), y), **_style(kind, colour), **place)
                keys[label] = Line2D([], [], **_style(kind, "0.4"))
        return keys


def _has_a_story(unit: Learning) -> bool:
    return any(unit.decisions.values()) or bool(unit.shortfall)


def _style(kind: str, colour: str) -> dict[str, Any]:
    _, marker, size, fill = _MARKERS[kind]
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
