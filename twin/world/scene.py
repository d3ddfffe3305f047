"""The scene: the cell, its UEs and what happens to them, which a channel model is shown."""

from typing import Annotated

import numpy as np
from pydantic import Field

from twin.errors import InputError
from twin.settings import Settings
from twin.world.cell import Cell
from twin.world.events import EVENTS, AntennaEvent, Event, UeEvent
from twin.world.location import Location
from twin.world.network import Deployment
from twin.world.ues import Ues

MOST_SLOTS = 100_000_000
USUAL_SLOT_MS = 5.0
_LARGEST_SLOT = 2**22  # values in `shape`
_BLOCK = 2**19


class Scene(Settings):
    """A world without its channel."""

    slots: int = Field(10_000, ge=1, le=MOST_SLOTS)
    """Length of the run. A trace gives it itself."""
    slot_ms: float = Field(USUAL_SLOT_MS, ge=0.01, le=1000)
    """Length of a slot."""
    cell: Cell = Field(default_factory=Cell)
    site: Location | None = None
    ues: Ues = Field(default_factory=Ues)
    network: Deployment | None = None
    events: list[Annotated[Event, EVENTS]] = Field([], max_length=10_000)

    @property
    def slot_s(self) -> float:
        return self.slot_ms / 1000

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one slot's channel: (ue, subband, antenna), with any rx axis third."""
        rx = (self.ues.antennas,) * (self.ues.antennas > 1)
        return self.ues.count, self.cell.subbands, *rx, self.cell.antennas

    @property
    def block_slots(self) -> int:
        """Slots that are made at once: few enough to stay in cache, but enough for each UE."""
        values = int(np.prod(self.shape))
        return max(_BLOCK // values, min(16 * _LARGEST_SLOT // values, 64))

    def timeline[E: Event](self, kind: type[E]) -> list[tuple[int, E]]:
        """The events of a kind, each with its slot, in order of time."""
        timed = [(e.start_slot(self.slot_s), e) for e in self.events if isinstance(e, kind)]
        return sorted(timed, key=lambda pair: pair[0])

    def check_events_end_by(self, slots: int) -> None:
        for number, event in enumerate(self.events):
            if (slot := event.start_slot(self.slot_s)) >= slots:
                raise InputError(
                    f"events.{number}: happens at slot {slot}, but there are only {slots} slots"
                )

    def check_sizes(self) -> None:
        """Once all keys are filled in: refuse a slot too large, and events out of its range."""
        ues, *_, antennas = self.shape
        if (values := np.prod(self.shape)) > _LARGEST_SLOT:
            raise InputError(
                f"ues.count: UEs x subbands x antennas at both ends is {values}; the limit "
                f"is {_LARGEST_SLOT}"
            )
        self.check_events_end_by(self.slots)
        for number, event in enumerate(self.events):
            key = f"events.{number}"
            if isinstance(event, UeEvent) and max(event.ues(ues)) >= ues:
                raise InputError(f"{key}.ue: is {event.ue}, but the UEs are 0 to {ues - 1}")
            if isinstance(event, AntennaEvent) and max(event.antennas or [0]) >= antennas:
                raise InputError(f"{key}.antennas: the antennas are 0 to {antennas - 1}")
