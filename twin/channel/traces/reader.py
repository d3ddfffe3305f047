"""Reading a stored array as h, with axes (slot, ue, subband, rx, antenna)."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from twin.arrays import Complex
from twin.channel.traces.formats import Stored, arrays_in, reading
from twin.channel.traces.settings import LAYOUTS, OWN_LAYOUT, TraceFile
from twin.errors import InputError
from twin.world.cell import Panel

_KEPT = ("slot", "ue", "subband", "rx", "antenna")
_REAL_NAMES = {"real": "imag", "re": "im", "r": "i"}
_READ_AT_ONCE = 2**19
_MOST_AT_ONCE = 2**25
_LARGEST_SLOT = 2**28
_NO_SLAB: tuple[int, Complex] = -1, np.empty(0, np.complex64)


class TraceReader:
    """Works out which array and which axes are meant, or says what would settle it."""

    def __init__(self, settings: TraceFile, panel: Panel) -> None:
        self._settings, self._panel, self._path = settings, panel, Path(settings.path)
        self._layout = LAYOUTS[settings.layout] if settings.layout else OWN_LAYOUT
        self._arrays = arrays_in(self._path)
        self._name, self._real, self._imag = self._choose_arrays()
        self._axes = self._name_axes(self._real.shape)
        self._sizes = dict(zip(self._axes, self._real.shape, strict=True))
        unread = "slot", *settings.select
        self._slot_values = math.prod(n for axis, n in self._sizes.items() if axis not in unread)
        self._check_sizes()
        self.slots, self.ues = self._sizes.get("slot", 1), self._sizes.get("ue", 1)
        self.subbands = 1 if "subband" in settings.select else self._sizes.get("subband", 1)
        self.receivers = 1 if "rx" in settings.select else self._sizes.get("rx", 1)
        self._slab_slots, self._slab = self._choose_slab(), _NO_SLAB

    def read(self, first: int, last: int) -> Complex:
        """Slots first..last of the file, in its own precision."""
        step, pieces = self._slab_slots, []
        for at in range(first // step * step, last, step):
            if self._slab[0] != at:
                self._slab = _NO_SLAB  # its memory is freed first
                self._slab = at, self._read(at, min(at + step, self.slots))
            pieces.append(self._slab[1][max(first - at, 0) : last - at])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def slabs(self) -> Iterator[tuple[int, Complex]]:
        """The whole file, in pieces with their first slots."""
        for first in range(0, self.slots, self._slab_slots):
            yield first, self._read(first, min(first + self._slab_slots, self.slots))

    def _choose_slab(self) -> int:
        """The slots to read at once: whole chunks, or each would be unpacked many times over."""
        chunk = dict(zip(self._axes, self._real.chunks or (), strict=False)).get("slot", 1)
        wanted = -(-max(_READ_AT_ONCE // self._slot_values, 1) // chunk) * chunk
        return min(wanted, max(_MOST_AT_ONCE // self._slot_values, 1))

    def _read(self, first: int, last: int) -> Complex:
        settings, panel = self._settings, self._panel
        picks: dict[str, slice | int] = {"bs": 0, "batch": 0, "slot": slice(first, last)}
        picks |= {str(axis): index for axis, index in settings.select.items()}
        selection = tuple(picks.get(axis, slice(None)) for axis in self._axes)
        axes = [a for a, pick in zip(self._axes, selection, strict=True) if isinstance(pick, slice)]
        with reading(self._path):
            values = self._real.read(selection)
            if self._imag:
                values = values + 1j * self._imag.read(selection)
        if "complex" in axes:
            real, imag = np.moveaxis(values, axes.index("complex"), 0)
            values = real + 1j * imag
            axes.remove("complex")
        if "path" in axes:
            values = values.sum(axis=axes.index("path"))
            axes.remove("path")
        missing = [axis for axis in _KEPT if axis not in axes]
        values = values.reshape(values.shape + (1,) * len(missing))
        values = values.transpose([(axes + missing).index(axis) for axis in _KEPT])

        order = settings.antenna_order or self._layout.antenna_order
        reverse = self._layout.reverse if settings.reverse is None else settings.reverse
        sizes = {"pol": panel.polarisations, "column": panel.columns, "row": panel.rows}
        index = np.arange(panel.antennas).reshape([sizes[name] for name in order])
        index = np.flip(index, tuple(order.index(name) for name in set(reverse)))
        index = index.transpose([order.index(name) for name in OWN_LAYOUT.antenna_order])
        values = values.take(index.ravel(), axis=-1)
        return np.conjugate(values, out=values) if settings.convention == "Hx" else values

    def _problem(self, key: str, cause: str) -> InputError:
        held = "; ".join(f"{name}: {stored}" for name, stored in list(self._arrays.items())[:20])
        return InputError(f"{key}: {cause}. {self._path} holds {held or 'no numeric array'}")

    def _choose_arrays(self) -> tuple[str, Stored, Stored | None]:
        settings, arrays = self._settings, self._arrays
        name, imag_name = settings.variable, settings.imag_variable
        packed = "complex" in (settings.axes or ())
        if name is None:
            whole = [
                n for n, a in arrays.items() if a.is_complex != packed and math.prod(a.shape) > 1
            ]
            pairs = [n for n in arrays if self._partner(n)]
            candidates = (
                [n for n in whole if n == self._layout.variable] or whole + pairs or list(arrays)
            )
            if len(candidates) != 1:
                raise self._problem("channel.variable", "missing; set it to the channel's name")
            name = candidates[0]
        imag_name = imag_name or (self._partner(name) if name in arrays else None)
        for key, wanted in ("variable", name), ("imag_variable", imag_name):
            if wanted is not None and wanted not in arrays:
                raise self._problem(f"channel.{key}", f"there is no array {wanted!r}")
        real, imag = arrays[name], arrays[imag_name] if imag_name else None
        if imag and (imag.shape != real.shape or imag.is_complex or real.is_complex):
            raise self._problem("channel.imag_variable", "the two must be real and of one shape")
        if real.is_complex + packed + (imag is not None) != 1:
            raise self._problem(
                "channel.variable",
                f"{name} must be complex, or real with its imaginary parts either in "
                'channel.imag_variable or along an axis named "complex" in channel.axes',
            )
        return name, real, imag

    def _partner(self, name: str) -> str | None:
        """The array of imaginary parts whose name matches this one's, as H_im does H_re."""
        spellings = {
            (name[: found.start()] + imag + name[found.end() :]).lower()
            for real, imag in _REAL_NAMES.items()
            for found in re.finditer(f"^{real}|{real}$", name, re.IGNORECASE)
        }
        others = [other for other in self._arrays if other.lower() in spellings]
        return others[0] if others and not self._arrays[name].is_complex else None

    def _name_axes(self, shape: tuple[int, ...]) -> list[str]:
        settings = self._settings
        axes: list[str] = list(settings.axes or self._layout.axes)
        if not settings.axes and not settings.layout and len(shape) in (4, 5):
            axes = [axis for axis in _KEPT if axis != "rx" or len(shape) == 5]
        optional = 0 if settings.axes else self._layout.optional
        if self._real.from_matlab and (settings.axes or settings.layout):
            optional = len(axes)  # MATLAB drops trailing axes of length 1
        if not len(axes) - optional <= len(shape) <= len(axes):
            raise self._problem(
                "channel.axes",
                f"{self._name} has {len(shape)} axes, not the {len(axes)} of {axes}; name them in "
                f"channel.axes, or set channel.layout to one of {', '.join(LAYOUTS)}",
            )
        return axes[: len(shape)]

    def _check_sizes(self) -> None:
        sizes, panel, settings = self._sizes, self._panel, self._settings
        reading_as = ", ".join(f"{axis} {size}" for axis, size in sizes.items())
        if 0 in sizes.values() or sizes.get("complex", 2) != 2:
            raise self._problem("channel.axes", f"{self._name} cannot be read as ({reading_as})")
        if sizes.get("antenna", 1) != panel.antennas:
            raise self._problem(
                "channel.axes",
                f"{self._name} reads as ({reading_as}), but the cell has {panel.antennas} "
                "antennas; "
                "set channel.axes or channel.layout, or cell.columns, rows and polarisations",
            )
        if not settings.axes and not settings.layout and sizes["ue"] > sizes["slot"]:
            raise self._problem(
                "channel.axes",
                f"{self._name} reads as ({reading_as}), with more UEs than slots; "
                f"set channel.axes to {self._axes} if that is right, or else to the true order",
            )
        if self._slot_values > _LARGEST_SLOT:
            raise self._problem(
                "channel.axes",
                f"{self._name} reads as ({reading_as}), past the limit of {_LARGEST_SLOT} values "
                "in one slot",
            )
        for axis, kept in ("rx", (1, 2, 4)), ("bs", (1,)), ("batch", (1,)):
            if sizes.get(axis, 1) not in kept and axis not in settings.select:
                raise self._problem(
                    "channel.select",
                    f"{self._name} reads as ({reading_as}); choose one {axis} with "
                    f"channel.select.{axis} = 0",
                )
        for axis, index in settings.select.items():
            if index >= sizes.get(axis, 1):
                raise self._problem(f"channel.select.{axis}", f"{index} is past ({reading_as})")
