"""A channel file as the world's channel."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Index, Real
from twin.channel.generated import without_system_keys
from twin.channel.models import ChannelModel
from twin.channel.traces.reader import TraceReader
from twin.channel.traces.settings import TraceFile
from twin.channel.ues import MOST_UES
from twin.errors import InputError
from twin.files import digest, file_stamp
from twin.streams import Streams

if TYPE_CHECKING:
    from twin.channel.world import World

_MOST_VALUES = 2**36
_MOST_SUBBANDS = 275
_MEAN_POWERS: dict[str, Real] = {}  # so that a sweep reads each file through only once


class Trace(ChannelModel, TraceFile):
    """A channel read from a file."""

    random: ClassVar[bool] = False

    mean_power: list[Annotated[float, Field(gt=0)]] | None = None
    """Under `cell.snr_db`, what each UE's power is divided by. Left out: its mean over the file."""

    _switchable = model_validator(mode="before")(without_system_keys)

    def fit(self, world: "World") -> None:
        reader, cell = TraceReader(self, world.cell), world.cell
        available = reader.slots - self.first_slot
        if "slots" not in world.model_fields_set:
            world.slots = max(available, 1)
        if "count" not in world.ues.model_fields_set:
            world.ues.count = sum(group.count for group in world.ues.groups) or reader.ues
        if "subbands" not in cell.model_fields_set:
            cell.subbands = reader.subbands
        if world.slots > available:
            raise InputError(
                f"slots: the run needs {world.slots} slots from channel.first_slot = "
                f"{self.first_slot}, but {self.path} has only {reader.slots}"
            )
        if world.ues.count > min(reader.ues, MOST_UES):
            raise InputError(
                f"ues.count: is {world.ues.count}; {self.path} has {reader.ues} UEs, "
                f"and the limit is {MOST_UES}"
            )
        if cell.subbands != reader.subbands or reader.subbands > _MOST_SUBBANDS:
            raise InputError(
                f"cell.subbands: is {cell.subbands}; {self.path} has {reader.subbands}, and the "
                f"limit is {_MOST_SUBBANDS}. channel.select.subband takes a single one"
            )
        if reader.slots * reader.ues * reader.subbands * cell.antennas > _MOST_VALUES:
            raise InputError(
                f"channel.path: {self.path} is past the limit of {_MOST_VALUES} values"
            )
        self._fit_scale(world, self._mean_powers(reader)[: world.ues.count])

    def _fit_scale(self, world: "World", measured: Real) -> None:
        if not measured.all():
            raise InputError(
                f"channel.path: UE {measured.argmin()} of {self.path} is zero throughout"
            )
        if world.cell.snr_db is None:
            if measured.min() > 1e-2:
                raise InputError(
                    f"cell.snr_db: missing; {self.path} has a mean gain of "
                    f"{10 * np.log10(measured.mean()):.0f} dB, so it holds no path loss for a "
                    "link budget"
                )
        elif self.mean_power is None:
            self.mean_power = measured.tolist()
        elif len(self.mean_power) < len(measured):
            raise InputError(f"channel.mean_power: needs one value for each of {len(measured)} UEs")

    def _mean_powers(self, reader: TraceReader) -> Real:
        """Each UE's mean power per antenna. Finding it also checks every value of the file."""
        described = self.model_dump(include=set(TraceFile.model_fields))
        key = digest([described, file_stamp(Path(self.path))])
        if key not in _MEAN_POWERS:
            total = np.zeros(reader.ues)
            for first, values in reader.slabs():
                parts = values.real, values.imag
                powers = sum(np.einsum("suta,suta->su", x, x, dtype=float) for x in parts)
                if len(bad := np.argwhere(~np.isfinite(powers))):
                    raise InputError(
                        f"channel.path: {self.path} holds NaN or infinity, first at slot "
                        f"{first + bad[0, 0]}, UE {bad[0, 1]}"
                    )
                total += np.sum(powers, axis=0) / values[0, 0].size
            _MEAN_POWERS[key] = total / reader.slots
        return _MEAN_POWERS[key]

    def start(self, world: "World", streams: Streams) -> None:
        self._reader, self._ues = TraceReader(self, world.cell), world.ues.count
        normalised = world.cell.snr_db is not None and self.mean_power
        self._scale = np.array(normalised or [1.0] * self._ues)[: self._ues, None, None] ** -0.5

    def respond(self, slots: Index) -> Complex:
        first = self.first_slot + int(slots[0])
        return self._reader.read(first, first + len(slots))[:, : self._ues] * self._scale
