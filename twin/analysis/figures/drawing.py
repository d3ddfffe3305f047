"""Drawing a chart with matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from twin.analysis.charts.chart import Chart, Curve
from twin.analysis.figures import marks
from twin.analysis.style import axes, legend, literal

_MARKERS = "osD^vPX<>*"
_LETTERS_ON_AN_AXIS = 50


def draw(chart: Chart, colours: dict[str, str], ax: Axes | None) -> Axes:
    height_in = 3.6 + marks.lanes_pt(chart) / 72
    ax = axes(ax, chart.x_label, chart.y_label, chart.title, height_in)
    settings = list(dict.fromkeys(_setting(curve) for curve in chart.curves))
    keys: dict[str, Any] = {}
    for place, curve in enumerate(chart.curves):
        look = _look(settings.index(_setting(curve))) | {"color": colours[curve.policy]}
        label = curve.policy + f" ({curve.note})" * bool(curve.note)
        keys.setdefault(label, _draw_curve(ax, chart, curve, place, look))
    entries = [(handle, label) for label, handle in keys.items()]
    if len(settings) > 1:
        entries += [(Line2D([], [], color="0.3", **_look(k)), at) for k, at in enumerate(settings)]
    entries += [(Patch(visible=False), words) for words in chart.not_drawn]
    if chart.baseline is not None:
        entries.append((ax.axhline(0, color=colours[chart.baseline], linewidth=1), chart.baseline))
    if chart.band and ax.collections:
        entries.append((Patch(color="0.5", alpha=0.25, linewidth=0), chart.band))
    _set_scales(ax, chart)
    return legend(ax, entries + marks.draw(ax, chart, colours))


def _setting(curve: Curve) -> str:
    return ", ".join(f"{key.rpartition('.')[2]} {value}" for key, value in curve.at.items())


def _look(number: int) -> dict[str, Any]:
    """The binary digits of a line's number are its long and short dashes, so no two are alike."""
    dashes = [size for digit in f"{number:b}" for size in (4 if digit == "1" else 1, 1.2)]
    style = (0, (*dashes[:-1], 2.6)) if number else "-"
    return {"linestyle": style, "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}


def _draw_curve(ax: Axes, chart: Chart, curve: Curve, place: int, look: dict[str, Any]) -> Any:
    """Returns its key for the legend."""
    if curve.shape == "bars":
        width = 0.8 / len(chart.curves)
        return ax.bar(curve.x - 0.4 + width * (place + 0.5), curve.y, width, color=look["color"])
    look |= {"linewidth": 1.4} | ({} if curve.is_marked else {"marker": "None"})
    if curve.shape == "steps":
        look |= {"drawstyle": "steps-post", "markevery": slice(1, None)}
    if curve.shape == "none":
        look["linestyle"] = ""
    (line,) = ax.plot(curve.x, curve.y, **look)
    if curve.low is not None and curve.high is not None:
        if curve.is_marked:
            ax.vlines(curve.x, curve.low, curve.high, look["color"], linewidth=1)
        else:  # all bands together get about the same ink, however many there are
            alpha = (0.3 if chart.baseline is None else 0.8) / (1 + len(chart.curves))
            ax.fill_between(curve.x, curve.low, curve.high, color=look["color"], alpha=alpha, lw=0)
    return line


def _set_scales(ax: Axes, chart: Chart) -> None:
    if chart.x_range:
        ax.set_xlim(chart.x_range)
    if chart.ticks:
        is_crowded = len(chart.ticks) * max(map(len, chart.ticks)) > _LETTERS_ON_AN_AXIS
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
        ax.set_xticks(range(len(chart.ticks)), [*map(literal, chart.ticks)], **slant)
    never_negative = not any(np.any(curve.y < 0) for curve in chart.curves)
    if chart.baseline is None and never_negative:
        ax.set_ylim(bottom=max(ax.get_ylim()[0], 0))
