"""Scripted events. They change the world, and nothing tells the base station."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Index, Mask, from_db
from twin.choices import OneOf, Part
from twin.settings import KeyProblem
from twin.streams import Streams

Number = Annotated[int, Field(ge=0)]
Numbers = Annotated[list[Number], Field(min_length=1)]


@dataclass
class Block:
    """Consecutive slots of the world."""

    slots: Index
    channel: Complex
    """(slot, ue, subband, [rx,] antenna), for y = h^H v. It is zero where a UE is absent."""
    present: Mask
    """(slot, ue)."""


class Event(Part):
    """Something that happens at a slot."""

    applies_to_any_channel: ClassVar[bool] = True
    """Whether `apply` is all of it. If not, the channel model must play it."""

    slot: int | None = Field(None, ge=0)
    """When it happens."""
    time_s: float | None = Field(None, ge=0)
    """When it happens, instead of `slot`."""

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        if (self.slot is None) == (self.time_s is None):
            raise KeyProblem("slot", "give either slot or time_s")
        return self

    def start_slot(self, slot_s: float) -> int:
        return round((self.time_s or 0) / slot_s) if self.slot is None else self.slot

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        """Change a block in place. `since_s` is each slot's time since the event."""


class UeEvent(Event):
    ue: Number | Numbers | None = None
    """The UE or list of UEs, from 0. Left out: all."""

    def ues(self, count: int) -> list[int]:
        return list(range(count)) if self.ue is None else sorted(set(np.ravel(self.ue).tolist()))

    def cells(self, block: Block, during: Mask) -> tuple[Index, list[int]]:
        """The index of these UEs, in some slots of a block."""
        return np.flatnonzero(during)[:, None], self.ues(block.present.shape[1])


class Join(UeEvent):
    """UEs appear. One whose first event of these two is `join` is absent until then."""

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        block.present[self.cells(block, since_s >= 0)] = True


class Leave(UeEvent):
    """UEs fall silent and receive nothing."""

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        block.present[self.cells(block, since_s >= 0)] = False


class Speed(UeEvent):
    """UEs go on along their routes at another speed."""

    applies_to_any_channel: ClassVar[bool] = False

    speed_kmh: float = Field(ge=0, le=500)
    """The new speed."""


class Blockage(UeEvent):
    """Every path to these UEs is weakened."""

    loss_db: float = Field(20, ge=0, le=100)
    """By how much."""
    duration_s: float | None = Field(None, gt=0)
    """For how long. Left out: to the end."""

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        during = (since_s >= 0) & (since_s < (self.duration_s or np.inf) - 1e-9)
        block.channel[self.cells(block, during)] *= from_db(-self.loss_db / 2)


class NewEnvironment(Event):
    """All scatterers are drawn anew. The base station and the UEs stay where they are."""

    applies_to_any_channel: ClassVar[bool] = False

    model: Literal["uma", "umi", "rma"] | None = None
    """The new model. Left out: as before."""
    los: Literal["auto", "los", "nlos"] | None = None
    """The new LOS state. Left out: as before."""
    release: Literal[16, 19] | None = None
    """The new parameter set. Left out: as before."""


class AntennaEvent(Event):
    antennas: Numbers | None = None
    """The antenna indices. Left out: all."""


class AntennaFailure(AntennaEvent):
    """Antenna elements stop radiating."""

    antennas: Numbers
    """The antenna indices."""

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        block.channel[np.searchsorted(since_s, 0) :, ..., self.antennas] = 0


class PhaseDrift(AntennaEvent):
    """Antenna elements lose their calibration: each one's phase turns at its own steady rate."""

    rate_deg_per_s: float = Field(10, ge=0)
    """The standard deviation of those rates."""
    duration_s: float | None = Field(None, gt=0)
    """How long they turn, after which the errors stay. Left out: to the end."""
    group: int | None = Field(None, ge=1)
    """This many successive antennas share a phase; `cell.rows` gives one to each column and
    polarisation. Left out: 1."""

    def apply(self, block: Block, since_s: np.ndarray, streams: Streams) -> None:
        rates = np.radians(self.rate_deg_per_s) * streams().standard_normal(block.channel.shape[-1])
        rates = rates[np.arange(len(rates)) // (self.group or 1)]
        if self.antennas:
            rates *= np.isin(np.arange(len(rates)), self.antennas)
        turn = np.exp(1j * np.outer(np.clip(since_s, 0, self.duration_s), rates))
        block.channel *= np.expand_dims(
            turn.astype(np.complex64), tuple(range(1, block.channel.ndim - 1))
        )


EVENTS = OneOf(
    Event,
    {
        "join": Join,
        "leave": Leave,
        "speed": Speed,
        "block": Blockage,
        "environment": NewEnvironment,
        "antenna-failure": AntennaFailure,
        "phase-drift": PhaseDrift,
    },
)
