"""Reading a stored array as h, with axes (slot, ue, subband, rx, antenna)."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from twin.arrays import Complex, Index
from twin.channel.traces.antennas import antenna_indices
from twin.channel.traces.delays import find_delays
from twin.channel.traces.formats import Stored, arrays_in, reading
from twin.channel.traces.settings import LAYOUTS, OWN_LAYOUT, TraceFile
from twin.errors import InputError
from twin.world.cell import Cell

_KEPT = ("slot", "ue", "subband", "rx", "antenna")
_REAL_NAMES = {"real": "imag", "re": "im", "r": "i"}
_PANEL_KEYS = {"pol": "polarisations", "column": "columns", "row": "rows"}
_LONGEST_DELAY_S = 1e-3
_READ_AT_ONCE = 2**19
_MOST_AT_ONCE = 2**25
_LARGEST_SLOT = 2**28
_NO_SLAB: tuple[int, Complex] = -1, np.empty(0, np.complex64)


class TraceReader:
    """Works out which array and which axes are meant, or says what would settle it."""

    def __init__(self, settings: TraceFile, cell: Cell, may_thin: bool = True) -> None:
        """A cell that leaves its panel or its subbands to the file gets them."""
        self._settings, self._cell, self._path = settings, cell, Path(settings.path)
        self._layout = LAYOUTS[settings.layout] if settings.layout else OWN_LAYOUT
        self._arrays = arrays_in(self._path)
        self._name, self._real, self._imag = self._choose_arrays()
        self._axes = self._name_axes(self._real.shape)
        self._sizes = sizes = dict(zip(self._axes, self._real.shape, strict=True))
        self._picks = {str(axis): at for axis, at in settings.select.items() if axis != "ue"}
        unread = "slot", *self._picks
        self._slot_values = math.prod(n for axis, n in sizes.items() if axis not in unread)
        self._take_the_panel()
        self._check_sizes()
        axes = [axis for axis in self._axes if axis != "complex"]
        is_own_form = axes in [[*_KEPT[:count], "antenna"] for count in (2, 3, 4)]
        self.antennas = antenna_indices(settings, cell, is_own_form)
        self.chosen = np.atleast_1d(settings.select.get("ue", np.arange(sizes.get("ue", 1))))
        self.slots, self.ues = sizes.get("slot", 1), len(self.chosen)
        self.receivers = 1 if "rx" in settings.select else sizes.get("rx", 1)
        self._choose_subbands(may_thin)
        self._slab_slots, self._slab = self._choose_slab(), _NO_SLAB

    def _take_the_panel(self) -> None:
        for axis, key in _PANEL_KEYS.items() if self._settings.panel_axes else ():
            size = self._sizes.get(axis, 1)
            if key in self._cell.model_fields_set and getattr(self._cell, key) != size:
                raise self._problem(f"cell.{key}", f"the file's {axis} axis has a length of {size}")
            if axis == "pol" and size > 2:
                raise self._problem("channel.axes", f"there cannot be {size} polarisations")
            setattr(self._cell, key, size)

    def _choose_subbands(self, may_thin: bool) -> None:
        """Of more subcarriers, the one at the centre of each subband."""
        cell = self._cell
        self._subcarriers: Index | None = None
        self._delays: tuple[Stored, list[str]] | None = None
        self.subbands = held = 1 if "subband" in self._picks else self._sizes.get("subband", 1)
        if may_thin and "subbands" in cell.model_fields_set and cell.subbands < held:
            shares = cell.subband_shares()
            self._subcarriers = ((shares.cumsum() - shares / 2) * held + 1e-6).astype(int)
            self.subbands = cell.subbands
        elif "path" in self._sizes and held == 1 < cell.subbands:
            self._delays, self.subbands = find_delays(self._settings, self._sizes), cell.subbands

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
        values = self._part(self._real, self._axes, first, last)
        if self._imag:
            values = values + 1j * self._part(self._imag, self._axes, first, last)
        values = values[0] + 1j * values[1] if len(values) == 2 else values[0]
        if self._delays:
            delays_s = np.nan_to_num(self._part(*self._delays, first, last)[0])
            if np.abs(delays_s * (values != 0)).max() > _LONGEST_DELAY_S:
                raise InputError("channel.delay_variable: must be in seconds, and below 1 ms")
            turns = (-1e6 * mhz * delays_s for mhz in self._cell.subband_offsets_mhz())
            each = [(values * np.exp(2j * np.pi * own)).sum(axis=0) for own in turns]
            values = np.concatenate(each, axis=2)
        else:
            values = values.sum(axis=0) if len(values) > 1 else values[0]
        if self._subcarriers is not None:
            values = values[:, :, self._subcarriers]
        values = values.take(self.antennas, axis=-1)
        if self._settings.fft_size:
            values *= self._settings.fft_size**0.5
        return np.conjugate(values, out=values) if self._settings.convention == "Hx" else values

    def _part(self, stored: Stored, axes: list[str], first: int, last: int) -> np.ndarray:
        """Some slots of an array, as (complex, path, slot, ue, subband, rx, antenna)."""
        picks: dict[str, Any] = {"bs": 0, "batch": 0, "slot": slice(first, last)} | self._picks
        selection = tuple(picks.get(axis, slice(None)) for axis in axes)
        with reading(self._path):
            values = stored.read(selection)
        axes = [axis for axis, pick in zip(axes, selection, strict=True) if isinstance(pick, slice)]
        if "ue" in axes and "ue" in self._settings.select:
            values = values.take(self.chosen, axis=axes.index("ue"))
        wanted = ["complex", "path", *_KEPT[:-1], *(self._settings.panel_axes or ["antenna"])]
        missing = [axis for axis in wanted if axis not in axes]
        values = values.reshape(values.shape + (1,) * len(missing))
        values = values.transpose([(axes + missing).index(axis) for axis in wanted])
        return values.reshape(*values.shape[:6], -1)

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
                [n for n in whole if n.rpartition(".")[2] == self._layout.variable]
                or whole + pairs
                or list(arrays)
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
        if not settings.axes and axes[0] == "batch" and len(shape) == len(axes) - 1:
            del axes[0]  # Sionna RT has none
        optional = 0 if settings.axes else self._layout.optional
        if self._real.from_matlab and (settings.axes or settings.layout):
            optional = len(axes)  # MATLAB drops trailing axes of length 1
        if not len(axes) - optional <= len(shape) <= len(axes):
            raise self._problem(
                "channel.axes",
                f"{self._name} has {len(shape)} axes, not the {len(axes)} of {axes}; set "
                f"channel.layout to one of {', '.join(LAYOUTS)}, or name them in channel.axes",
            )
        if self._real.cells and settings.layout and not settings.axes and axes[-1] == "ue":
            return [*axes[: len(shape) - 1], "ue"]
        return axes[: len(shape)]

    def _check_sizes(self) -> None:
        sizes, panel, settings = self._sizes, self._cell, self._settings
        reading_as = ", ".join(f"{axis} {size}" for axis, size in sizes.items())
        if 0 in sizes.values() or sizes.get("complex", 2) != 2:
            raise self._problem("channel.axes", f"{self._name} cannot be read as ({reading_as})")
        if not settings.panel_axes and sizes.get("antenna", 1) != panel.antennas:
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
        if uneven := [self._axes[k] for k in self._real.uneven if self._axes[k] != "path"]:
            raise self._problem(
                "channel.variable", f"the cells of {self._name} differ in the length of {uneven[0]}"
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
            if np.max(index) >= sizes.get(axis, 1):
                raise self._problem(f"channel.select.{axis}", f"{index} is past ({reading_as})")
