"""The integer clock, which fixes the order of things within a slot."""

from collections.abc import Generator
from enum import IntEnum
from typing import Any

import simpy

Process = Generator[simpy.Event, Any]


class Phase(IntEnum):
    """Each slot runs through these in order."""

    WORLD = 0
    MOVE = 1
    ARRIVE = 2
    MEASURE = 3
    DELIVER = 4
    TRAIN = 5
    TRANSMIT = 6
    RECEIVE = 7


PHASES = len(Phase)


class Clock(simpy.Environment):
    """One tick is one phase."""

    def at(self, slot: int, phase: Phase) -> simpy.Timeout:
        """Wait for a phase of a slot. SimPy refuses one that has passed."""
        return simpy.Timeout(self, slot * PHASES + phase - self._now)

    @property
    def slot(self) -> int:
        return int(self.now) // PHASES
