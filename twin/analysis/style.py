"""The look that all figures share."""

import textwrap
from collections.abc import Sequence
from itertools import compress, product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure

from twin.errors import InputError
from twin.files import replacing

FORMATS = ["png", "svg", "pdf"]

_PRESET_COLOURS = {
    "oracle": "#666666",
    "type1-ezf": "#CC79A7",
    "type1-wmmse": "#E69F00",
    "type1-stochastic": "#56B4E9",
    "type2-wmmse": "#00B5A0",
    "paper-offline": "#9966EE",
    "paper-online": "#FF66DD",
    "tracked-type1": "#999933",
    "tracked": "#117733",
    "tracked-elevation": "#55CC44",
    "mixture": "#774411",
    "offline-cvae": "#0072B2",
    "online-cvae": "#E0301E",
    "finetuned-cvae": "#AA1166",
    "adaptive": "#332288",
    "adaptive-learned": "#000000",
}
# Okabe and Ito's, which colour-blind readers can tell apart.
_FIRST_CHOICES = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00"]
_LEAST_DISTANCE = 0.3
_LEVELS = np.linspace(0, 0.9, 10)
_BRIGHTNESS = np.array([0.3, 0.59, 0.11])  # of red, green and blue
_DARKEST, _LIGHTEST = 0.2, 0.62


def colours(policies: Sequence[str]) -> dict[str, str]:
    """A colour for each policy. One that is named after a preset has the same in every run, and
    each other takes one that is far from those before it."""
    found = {name: _PRESET_COLOURS[name] for name in policies if name in _PRESET_COLOURS}
    spare = np.array(list(product(_LEVELS, repeat=3)))
    spare = spare[(spare @ _BRIGHTNESS > _DARKEST) & (spare @ _BRIGHTNESS < _LIGHTEST)]
    for name in (name for name in policies if name not in _PRESET_COLOURS):
        taken = to_rgba_array(["white", *found.values()])[:, None, :3]
        farthest = to_hex(spare[((spare - taken) ** 2 @ _BRIGHTNESS).min(axis=0).argmax()])
        apart = np.linalg.norm(to_rgba_array(_FIRST_CHOICES)[:, :3] - taken, axis=2).min(axis=0)
        found[name] = next(compress(_FIRST_CHOICES, apart > _LEAST_DISTANCE), farthest)
    return {name: found[name] for name in policies}


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes(
    ax: Axes | None, x_label: str, y_label: str, title: str = "", height_in: float = 3.6
) -> Axes:
    """Labelled axes: the caller's, or those of a new figure that needs no display."""
    ax = ax or Figure(figsize=(7, height_in), layout="constrained").subplots()
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    if title:
        ax.set_title(literal(textwrap.fill(title, 70, max_lines=2)), fontsize="medium", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, str]]) -> Axes:
    """A legend beside the axes. Left to find its entries, it would hide names such as _a."""
    if entries:
        labels = [literal(textwrap.fill(name, 36, max_lines=3)) for _, name in entries]
        handles = [handle for handle, _ in entries]
        ax.legend(
            handles,
            labels,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
            handlelength=3,
            ncols=1 + len(labels) // 17,
        )
    return ax


def save(ax: Axes, path: str | Path) -> Path:
    """Write a figure as PNG, SVG or PDF, with fonts that publishers accept."""
    path = Path(path)
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path} must end in one of {', '.join(FORMATS)}")
    figure = ax.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"pdf.fonttype": 42}), replacing(path) as draft:
        figure.savefig(draft, dpi=200)
    return path
