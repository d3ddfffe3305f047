"""Where each of twin's antennas lies in a file."""

from collections.abc import Iterable, Sequence

import numpy as np

from twin.arrays import Index
from twin.channel.traces.settings import LAYOUTS, OWN_LAYOUT, TraceFile
from twin.errors import InputError
from twin.world.cell import Panel


def in_own_order(
    shape: Sequence[int],
    order: Sequence[str],
    reverse: Iterable[str] = (),
    panels: Sequence[int] = (1, 1),
) -> Index:
    """The (pol, column, row) indices of an array of this shape that is stored in another order."""
    (pols, columns, rows), (across, up) = shape, panels
    sizes = {"pol": pols, "column": columns // across, "row": rows // up}
    index = np.arange(pols * columns * rows).reshape(across, up, *(sizes[name] for name in order))
    pol, column, row = (2 + order.index(name) for name in OWN_LAYOUT.antenna_order)
    index = index.transpose(pol, 0, column, 1, row).reshape(shape)
    return np.flip(index, tuple(map(OWN_LAYOUT.antenna_order.index, set(reverse))))


def antenna_indices(settings: TraceFile, panel: Panel, is_own_form: bool) -> Index:
    """Only twin's own form of an array has an order that goes without saying."""
    shape, panels = (panel.polarisations, panel.columns, panel.rows), settings.panels or (1, 1)
    if settings.permutation:
        if sorted(settings.permutation) != [*range(panel.antennas)]:
            raise InputError(f"channel.permutation: must hold 0 to {panel.antennas - 1} once each")
        return np.array(settings.permutation)
    if panel.columns % panels[0] or panel.rows % panels[1]:
        raise InputError(
            f"channel.panels: {panels} do not divide cell.columns and cell.rows, which count the "
            "antennas of all the panels"
        )
    layout, order = LAYOUTS.get(settings.layout or "", OWN_LAYOUT), settings.panel_axes
    if not (
        order
        or settings.antenna_order
        or settings.layout
        or is_own_form
        or max(shape) == panel.antennas
    ):
        raise InputError(
            "channel.antenna_order: missing, and a wrong one would give plausible rates. Set "
            f"channel.layout to the tool that wrote the file ({', '.join(LAYOUTS)}), or give the "
            'order, such as ["pol", "column", "row"], with channel.reverse for any that run back'
        )
    order = [*dict.fromkeys([*order, *(settings.antenna_order or layout.antenna_order)])]
    reverse = layout.reverse if settings.reverse is None else settings.reverse
    return in_own_order(shape, order, reverse, panels).ravel()
