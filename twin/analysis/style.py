"""The look that all figures share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from twin.errors import InputError
from twin.files import replacing

FORMATS = ["png", "svg", "pdf"]

# Okabe and Ito's palette, which colour-blind readers can tell apart, and then Tol's.
_PRESET_COLOURS = {
    "paper-offline": "#9999DD",
    "paper-online": "#EE9988",
    "mixture": "#774411",
    "tracked": "#117733",
    "tracked-elevation": "#66AA55",
    "finetuned-cvae": "#AA1166",
    "tracked-type1": "#999933",
    "oracle": "#555555",
    "type1-ezf": "#CC79A7",
    "type1-wmmse": "#E69F00",
    "type1-stochastic": "#56B4E9",
    "type2-wmmse": "#009E73",
    "offline-cvae": "#0072B2",
    "online-cvae": "#D55E00",
    "adaptive": "#332288",
    "adaptive-learned": "#000000",
}
_MORE_COLOURS = ["#44AA99", "#AA4499", "#661100"]


def colours(policies: Sequence[str]) -> dict[str, str]:
    """A colour for each policy. One that is named after a preset has the same in every run."""
    unused = [colour for name, colour in _PRESET_COLOURS.items() if name not in policies]
    spare = [*unused[::-1], *_MORE_COLOURS]
    spare += [to_hex(matplotlib.colormaps["turbo"](k * 0.618 % 1)) for k in range(len(policies))]
    return {name: _PRESET_COLOURS.get(name) or spare.pop(0) for name in policies}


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
        ax.set_title(literal(title), fontsize="medium", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, str]]) -> Axes:
    """A legend beside the axes. Left to find its entries, it would hide names such as _a."""
    if entries:
        labels = [literal(name if len(name) <= 40 else name[:39] + "…") for _, name in entries]
        handles = [handle for handle, _ in entries]
        ax.legend(
            handles,
            labels,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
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
