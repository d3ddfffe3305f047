"""The world: everything that the policies of a run have in common, apart from feedback."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self, TypeVar, cast

import numpy as np
from pydantic import Field, field_validator, model_validator

from twin.arrays import Complex
from twin.channel.cell import Cell
from twin.channel.events import (
    EVENTS,
    AntennaEvent,
    Block,
    Event,
    NewEnvironment,
    Speed,
    UeEvent,
)
from twin.channel.generated import Cdl, Moving, SystemLevel
from twin.channel.models import ChannelModel
from twin.channel.neighbours import Neighbours
from twin.channel.script import Script
from twin.channel.traces.model import Trace
from twin.channel.ues import Ues
from twin.choices import OneOf
from twin.errors import InputError, PartError
from twin.settings import SLOT_MS, Settings, merged
from twin.streams import Streams, stream

CHANNELS = OneOf(
    ChannelModel,
    dict.fromkeys(["uma", "umi", "rma"], SystemLevel)
    | dict.fromkeys([f"cdl-{letter}" for letter in "abcde"], Cdl)
    | {"trace": Trace},
    key="model",
)
MOST_SLOTS = 100_000_000
_LARGEST_SLOT = 2**22  # UEs x subbands x antennas
_BLOCK = 2**19
_SLOT_MS = 5.0

E = TypeVar("E", bound=Event)


class World(Settings):
    """The cell, its UEs, their channel and what happens to them."""

    slots: int = Field(10_000, ge=1, le=MOST_SLOTS)
    """Length of the run. A trace gives it itself."""
    slot_ms: float = Field(_SLOT_MS, ge=0.01, le=1000)
    """Length of a slot."""
    cell: Cell = Field(default_factory=Cell)
    ues: Ues = Field(default_factory=Ues)
    channel: Annotated[ChannelModel, CHANNELS] = Field(default_factory=SystemLevel)
    events: list[Annotated[Event, EVENTS]] = Field([], max_length=10_000)
    neighbours: Neighbours | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _know_the_slot_length(cls, table: Any, validate: Any) -> Any:
        if isinstance(table, dict):
            table = cls._over_what_the_channel_describes(table)
        given = table.get("slot_ms", _SLOT_MS) if isinstance(table, dict) else None
        token = SLOT_MS.set(given.item() if isinstance(given, np.generic) else given)
        try:
            return validate(table)
        finally:
            SLOT_MS.reset(token)

    @classmethod
    def _over_what_the_channel_describes(cls, table: dict[str, Any]) -> dict[str, Any]:
        described = {}
        with suppress(ValueError):  # whatever is wrong with the channel is reported later
            described = cast(ChannelModel, CHANNELS.build(table.get("channel"))).described()
        return merged({k: v for k, v in described.items() if k in cls.model_fields}, table)

    @field_validator("channel", mode="before")
    @classmethod
    def _uma_unless_named(cls, table: Any) -> Any:
        return {"model": "uma"} | table if isinstance(table, dict) else table

    @property
    def slot_s(self) -> float:
        return self.slot_ms / 1000

    @property
    def shape(self) -> tuple[int, int, int]:
        """The (ue, subband, antenna) shape of one slot's channel."""
        return self.ues.count, self.cell.subbands, self.cell.antennas

    @property
    def block_slots(self) -> int:
        """Slots that are made at once: few enough to stay in cache, but enough for each UE."""
        values = int(np.prod(self.shape))
        return max(_BLOCK // values, min(16 * _LARGEST_SLOT // values, 64))

    def timeline(self, kind: type[E]) -> list[tuple[int, E]]:
        """The events of a kind, each with its slot, in order of time."""
        timed = [(e.start_slot(self.slot_s), e) for e in self.events if isinstance(e, kind)]
        return sorted(timed, key=lambda pair: pair[0])

    def fitted(self) -> Self:
        """A copy with every key filled in and checked, input files included."""
        world = self.model_copy(deep=True)
        world.cell.fit(world.slot_ms)
        world.channel.fit(world)
        world.cell.tilt_deg = world.cell.tilt_deg or 0.0
        if np.prod(world.shape) > _LARGEST_SLOT:
            raise InputError(
                f"ues.count: UEs x subbands x antennas is {np.prod(world.shape)}; "
                f"the limit is {_LARGEST_SLOT}"
            )
        if world.neighbours:
            world.neighbours.fit(world)
        for number, event in enumerate(world.events):
            world._check_event(f"events.{number}", event)
        return world

    def _check_event(self, key: str, event: Event) -> None:
        ues, _, antennas = self.shape
        if (slot := event.start_slot(self.slot_s)) >= self.slots:
            raise InputError(
                f"{key}: happens at slot {slot}, but there are only {self.slots} slots"
            )
        if isinstance(event, UeEvent) and max(event.ues(ues)) >= ues:
            raise InputError(f"{key}.ue: is {event.ue}, but the UEs are 0 to {ues - 1}")
        if isinstance(event, AntennaEvent) and max(event.antennas or [0]) >= antennas:
            raise InputError(f"{key}.antennas: the antennas are 0 to {antennas - 1}")
        possible = isinstance(self.channel, Moving) or self.channel.shows(slot, event)
        if isinstance(event, Speed | NewEnvironment) and not possible:
            raise InputError(f"{key}: only a built-in channel can change its speed or environment")


class Playback:
    """One pass through a fitted world, with its events applied."""

    def __init__(self, world: World, streams: Streams) -> None:
        self._world, self.model = world, world.channel.model_copy(deep=True)
        self.model.start(world, streams)
        timeline = [timed for timed in world.timeline(Event) if not self.model.shows(*timed)]
        self._script = Script(timeline, world.ues.count, world.slot_s, streams)

    def blocks(self, block_slots: int | None = None) -> Iterator[Block]:
        """The whole run. The size of the blocks changes nothing but the memory needed."""
        world = self._world
        size = block_slots or world.block_slots
        for first in range(0, world.slots, size):
            slots = np.arange(first, min(first + size, world.slots))
            channel = np.asarray(self.model.respond(slots), np.complex64, order="C")
            self._check(channel, (len(slots), *world.shape), first)
            block = self._script.play(slots, channel)
            if (present := self.model.present(channel)) is not None:
                block.present &= present
            yield block

    def _check(self, channel: Complex, shape: tuple[int, ...], first: int) -> None:
        name = type(self.model).__name__
        if channel.shape != shape:
            raise PartError(
                f"{name} gave shape {channel.shape}, not (slot, ue, subband, antenna) = {shape}"
            )
        if not np.isfinite(channel.view(np.float32)).all():
            raise PartError(f"{name} gave NaN or infinite values in the block from slot {first}")


def generate(seed: int = 1, *, block_slots: int | None = None, **settings: Any) -> Complex:
    """The whole channel h of a world, as (slot, ue, subband, antenna), for y = h^H v.

    The keyword arguments are a scenario's: slots, slot_ms, cell, ues, channel and events.
    """
    world = World.parse(settings).fitted()
    channel = np.empty((world.slots, *world.shape), np.complex64)
    for block in Playback(world, partial(stream, seed)).blocks(block_slots):
        channel[block.slots[0] : block.slots[-1] + 1] = block.channel
    return channel
