"""A channel file as the world's channel."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, cast

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Index, Mask, Real, power
from twin.channel.generated import without_system_keys
from twin.channel.models import ChannelModel
from twin.channel.traces.looks import Look
from twin.channel.traces.reader import TraceReader
from twin.channel.traces.settings import TraceFile
from twin.channel.traces.sidecar import Sidecar, is_sidecar
from twin.errors import InputError, within
from twin.files import digest, file_stamp
from twin.streams import Streams
from twin.world.cell import Cell
from twin.world.events import EVENTS, Event
from twin.world.scene import Scene
from twin.world.ues import MOST_UES

_MOST_VALUES = 2**36
_MOST_SUBBANDS = 275
_MEAN_POWERS: dict[str, Real] = {}  # so that a sweep reads each file through only once


class Trace(ChannelModel, TraceFile):
    """A channel read from a file."""

    random: ClassVar[bool] = False
    recorded: ClassVar[bool] = True

    mean_power: list[Annotated[float, Field(gt=0)]] | None = None
    """Under `cell.snr_db`, what each UE's power is divided by. Left out: its mean over the file,
    or for an export the level that it had before any event."""
    sidecar_path: str | None = None
    """The settings of an export. Left out: the .json that `twin channel` wrote beside it."""

    _switchable = model_validator(mode="before")(without_system_keys)

    def _sidecar(self) -> Sidecar | None:
        beside = _beside(self.path)
        if self.sidecar_path is None and beside and is_sidecar(beside):
            self.sidecar_path = str(beside)
        with within("channel.sidecar_path", ": "):
            return None if self.sidecar_path is None else Sidecar.read(Path(self.sidecar_path))

    def described(self) -> dict[str, Any]:
        sidecar = self._sidecar()
        if sidecar:
            return sidecar.settings(whole_band="subband" not in self.select)
        return {"cell": {"polarisations": 1}} if self._is_deepmimo else {}

    @property
    def _is_deepmimo(self) -> bool:
        return str(self.layout).startswith("deepmimo")

    def stand_in(self) -> dict[str, Any]:
        sidecar = self._sidecar()
        source = sidecar.scenario["channel"] if sidecar else {"model": "trace"}
        built_in = source["model"] not in ("trace", "ray-traced") and ":" not in source["model"]
        return source if built_in else super().stand_in()

    def plays(self, world: Scene, event: Event) -> bool:
        sidecar = self._sidecar()
        shown = [_timed(*timed) for timed in sidecar.timeline()] if sidecar else []
        return _timed(self.first_slot + event.start_slot(world.slot_s), event) in shown

    def fit(self, world: Scene) -> None:
        if sidecar := self._sidecar():
            self._check_keys(world, sidecar)
        if self._is_deepmimo and not {"columns", "rows"} <= world.cell.model_fields_set:
            raise InputError(
                "cell.columns: missing; DeepMIMO's files do not hold their panel, so give its "
                "bs_antenna.shape as cell.columns and cell.rows. It has one polarisation"
            )
        reader, cell = self._reader_for(world), world.cell
        available = reader.slots - self.first_slot
        if reader.slots == available == 1:  # a snapshot is held
            available = world.slots
        if "slots" not in world.model_fields_set:
            world.slots = max(available, 1)
        if "count" not in world.ues.model_fields_set:
            world.ues.count = sum(group.count for group in world.ues.groups) or reader.ues
        if "subbands" not in cell.model_fields_set:
            cell.subbands = reader.subbands
        if "antennas" not in world.ues.model_fields_set:
            world.ues.antennas = cast(Any, reader.receivers)
        if world.ues.antennas != reader.receivers:
            raise InputError(
                f"ues.antennas: is {world.ues.antennas}; {self.path} has {reader.receivers}. "
                "channel.select.rx takes a single one"
            )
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
                f"limit is {_MOST_SUBBANDS}. A smaller number thins the subcarriers"
            )
        if (
            reader.slots * reader.ues * reader.subbands * reader.receivers * cell.antennas
            > _MOST_VALUES
        ):
            raise InputError(
                f"channel.path: {self.path} is past the limit of {_MOST_VALUES} values"
            )
        measured = self._mean_powers(reader, world.cell)
        if self.layout == "deepmimo":
            self._check_is_ofdm(reader, world)
        if sidecar:
            self._check_array(reader, measured, sidecar)
            if cell.snr_db is not None and self.mean_power is None:
                self.mean_power = sidecar.unscripted(measured, reader.chosen)[
                    : world.ues.count
                ].tolist()
        else:
            self._fit_scale(world, measured[: world.ues.count])
        if cell.snr_db is not None and len(self.mean_power or ()) < world.ues.count:
            raise InputError(
                f"channel.mean_power: needs one value for each of {world.ues.count} UEs"
            )

    def _is_as_exported(self) -> bool:
        return self.sidecar_path is not None and _beside(self.path) == Path(self.sidecar_path)

    def _reader_for(self, world: Scene) -> TraceReader:
        sidecar = self._sidecar() if self._is_as_exported() and not self.layout else None
        settings = self.model_copy(update={"axes": sidecar.axes}) if sidecar else self
        return TraceReader(settings, world.cell, may_thin=self.sidecar_path is None)

    def _check_keys(self, world: Scene, sidecar: Sidecar) -> None:
        stored = sidecar.model_dump(include={"axes", "convention", "antenna_order"})
        stored |= {"reverse": []} | dict.fromkeys(["layout", "panels", "permutation", "fft_size"])
        wrong = [
            (f"channel.{key}", getattr(self, key), value)
            for key, value in stored.items()
            if self._is_as_exported() and getattr(self, key) not in (None, value)
        ]
        if fact := wrong[0] if wrong else sidecar.contradiction(world):
            key, found, true = fact
            raise InputError(
                f"{key}: is {found!r}, but {self.sidecar_path} says that the channel was exported "
                f"with {true!r}; remove the key"
            )

    def _check_array(self, reader: TraceReader, measured: Real, sidecar: Sidecar) -> None:
        same = reader.slots == sidecar.shape[0] and (
            reader.ues == sidecar.shape[1] or "ue" in self.select
        )
        if same and sidecar.power and not self.select:
            same = np.allclose(measured, sidecar.power, rtol=1e-3, atol=0)
        if not same:
            raise InputError(
                f"channel.path: {self.path} has changed since it was exported with "
                f"{self.sidecar_path}; delete that file, and describe the array in the scenario"
            )

    def _fit_scale(self, world: Scene, measured: Real) -> None:
        if not measured.any():
            raise InputError(f"channel.path: every UE of {self.path} is zero throughout")
        if world.cell.snr_db is None:
            if measured[measured > 0].min() > 1e-2:
                raise InputError(
                    f"cell.snr_db: missing; {self.path} has a mean gain of "
                    f"{10 * np.log10(measured.mean()):.0f} dB, so it holds no path loss for a "
                    "link budget"
                )
        elif self.mean_power is None:
            self.mean_power = np.where(measured > 0, measured, 1).tolist()

    def _check_is_ofdm(self, reader: TraceReader, world: Scene) -> None:
        """Paths have the same shape as subcarriers, but fall in power, and end in zeros."""
        powers = power(reader.read(0, 1)[0]).sum(axis=(2, 3))
        powers = powers[powers.any(axis=1)]
        falls = (np.diff(powers) <= 0).all() and (powers[:, -1] < 0.1 * powers[:, 0]).any()
        if not powers.all() or (falls and powers.size > 8):
            raise InputError(f'channel.layout: {self.path} holds paths; set it to "deepmimo-paths"')
        if world.cell.snr_db is None and not self.fft_size:
            raise InputError(
                "channel.fft_size: missing; a link budget needs DeepMIMO's ofdm.subcarriers (512 "
                "unless you changed it), by whose root it has divided the channel"
            )

    def look(self, world: Scene) -> Look:
        """What the array of a fitted world shows of its panel and its UEs."""
        return Look.of(self._reader_for(world), world)

    def _mean_powers(self, reader: TraceReader, cell: Cell) -> Real:
        """Each UE's mean power per antenna. Finding it also checks every value of the file."""
        described = self.model_dump(include=set(TraceFile.model_fields))
        stamps = [file_stamp(Path(path)) for path in (self.path, self.delay_path) if path]
        key = digest([described, stamps, reader.subbands > 1 and cell.document()])
        if key not in _MEAN_POWERS:
            total = np.zeros(reader.ues)
            for first, values in reader.slabs():
                parts = values.real, values.imag
                powers = sum(np.einsum("sutra,sutra->su", x, x, dtype=float) for x in parts)
                if len(bad := np.argwhere(~np.isfinite(powers))):
                    raise InputError(
                        f"channel.path: {self.path} holds NaN or infinity, first at slot "
                        f"{first + bad[0, 0]}, UE {bad[0, 1]}"
                    )
                total += np.sum(powers, axis=0) / values[0, 0].size
            _MEAN_POWERS[key] = total / reader.slots
        return _MEAN_POWERS[key]

    def start(self, world: Scene, streams: Streams) -> None:
        self._reader, self._ues, self._shape = self._reader_for(world), world.ues.count, world.shape
        normalised = world.cell.snr_db is not None and self.mean_power
        self._scale = np.array(normalised or [1.0] * self._ues)[: self._ues] ** -0.5

    def respond(self, slots: Index) -> Complex:
        first = self.first_slot + int(slots[0])
        if self._reader.slots == 1:
            values = self._reader.read(0, 1)[:, : self._ues].repeat(len(slots), axis=0)
        else:
            values = self._reader.read(first, first + len(slots))[:, : self._ues]
        return (values * self._scale[:, None, None, None]).reshape(len(slots), *self._shape)

    def present(self, channel: Complex) -> Mask | None:
        """An export holds zeros where a UE is absent."""
        return (
            np.asarray(channel.any(axis=(*range(2, channel.ndim),))) if self.sidecar_path else None
        )


def _beside(path: str) -> Path | None:
    return Path(path).with_suffix(".json") if Path(path).suffix.lower() == ".npy" else None


def _timed(slot: int, event: Event) -> dict[str, Any]:
    return EVENTS.document(event) | {"slot": slot, "time_s": None}
