"""The world: everything that the policies of a run have in common, apart from feedback."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import Field, field_validator, model_validator

from twin.arrays import Complex
from twin.channel.generated import Cdl, SystemLevel
from twin.channel.models import ChannelModel
from twin.channel.neighbours import Neighbours
from twin.channel.traced.model import RayTraced
from twin.channel.traces.model import Trace
from twin.choices import OneOf
from twin.errors import InputError, PartError
from twin.settings import SLOT_MS, merged
from twin.streams import Streams, stream
from twin.world.events import (
    EVENTS,
    Block,
    Event,
)
from twin.world.scene import USUAL_SLOT_MS, Scene
from twin.world.script import Script

CHANNELS = OneOf(
    ChannelModel,
    dict.fromkeys(["uma", "umi", "rma"], SystemLevel)
    | dict.fromkeys([f"cdl-{letter}" for letter in "abcde"], Cdl)
    | {"trace": Trace, "ray-traced": RayTraced},
    key="model",
)

_FIRST_EDGES = 16, 256  # so that the first slots of a short episode come at once


class World(Scene):
    """The cell, its UEs, their channel and what happens to them."""

    channel: Annotated[ChannelModel, CHANNELS] = Field(default_factory=SystemLevel)
    neighbours: Neighbours | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _know_the_slot_length(cls, table: Any, validate: Any) -> Any:
        if isinstance(table, dict):
            table = cls._over_what_the_channel_describes(table)
        given = table.get("slot_ms", USUAL_SLOT_MS) if isinstance(table, dict) else None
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

    def fitted(self) -> Self:
        """A copy with every key filled in and checked, input files included."""
        world = self.model_copy(deep=True)
        world.cell.fit(world.slot_ms)
        if world.network:
            world._check_network()
        world.channel.fit(world)
        world.cell.tilt_deg = world.cell.tilt_deg or 0.0
        world.check_sizes()
        if world.neighbours:
            world.neighbours.fit(world, world.channel)
        for number, event in enumerate(world.events):
            if not (event.applies_to_any_channel or world.channel.plays(world, event)):
                raise InputError(
                    f"events.{number}: only a built-in channel can change its speed or environment"
                )
        return world

    def _check_network(self) -> None:
        if not self.channel.has_cells:
            raise InputError("network: needs the path loss of uma, umi, rma or ray-traced")
        if self.cell.snr_db is not None:
            raise InputError("network: needs a link budget; remove cell.snr_db")
        for number, event in enumerate(self.events):
            if type(event) not in EVENTS.built_in.values():
                raise InputError(f"events.{number}: a network plays only the built-in events")


class Playback:
    """One pass through a fitted world, with its events applied."""

    def __init__(self, world: World, streams: Streams) -> None:
        self._world, self.model = world, world.channel.model_copy(deep=True)
        self.model.start(world, streams)
        timeline = [
            timed for timed in world.timeline(Event) if not self.model.plays(world, timed[1])
        ]
        self.script = Script(timeline, world.ues.count, world.slot_s, streams)

    def blocks(self, block_slots: int | None = None, start_small: bool = False) -> Iterator[Block]:
        """The whole run. The size of the blocks changes nothing but the memory needed."""
        world = self._world
        size = block_slots or world.block_slots
        small = [edge for edge in _FIRST_EDGES if start_small and edge < min(size, world.slots)]
        for first, end in pairwise([0, *small, *range(size, world.slots, size), world.slots]):
            slots = np.arange(first, end)
            channel = np.asarray(self.model.respond(slots), np.complex64, order="C")
            self._check(channel, (len(slots), *world.shape), first)
            block = self.script.play(slots, channel)
            if (present := self.model.present(channel)) is not None:
                block.present &= present
            yield block

    def _check(self, channel: Complex, shape: tuple[int, ...], first: int) -> None:
        name = type(self.model).__name__
        if channel.shape != shape:
            axes = "slot, ue, subband, " + "rx, " * (len(shape) == 5) + "antenna"
            raise PartError(f"{name} gave shape {channel.shape}, not ({axes}) = {shape}")
        if not np.isfinite(channel.view(np.float32)).all():
            raise PartError(f"{name} gave NaN or infinite values in the block from slot {first}")


def by_receiver(channel: Complex) -> Complex:
    """A block's channel as (slot, ue, subband, rx, antenna), even if UEs have one antenna."""
    return channel.reshape(*channel.shape[:3], -1, channel.shape[-1])


def generate(seed: int = 1, *, block_slots: int | None = None, **settings: Any) -> Complex:
    """The whole channel h of a world, as (slot, ue, subband, antenna), for y = h^H v.

    With several UE antennas, their axis comes fourth.
    The keyword arguments are a scenario's: slots, slot_ms, cell, ues, channel and events.
    """
    world = World.parse(settings).fitted()
    channel = np.empty((world.slots, *world.shape), np.complex64)
    for block in Playback(world, partial(stream, seed)).blocks(block_slots):
        channel[block.slots[0] : block.slots[-1] + 1] = block.channel
    return channel
