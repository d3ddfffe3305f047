"""The place where a caller may stand in for a part of the policy."""

from collections.abc import Callable, Generator
from typing import Any

import simpy

from twin.sim.clock import Clock


class Console:
    """The processes call each part through `ask`, which can wait for the caller's decision."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.held: str | None = None
        """The part at which the clock is to stop."""
        self.inputs: tuple[Any, ...] | None = None
        """While it is stopped there, that part's arguments."""
        self.decisions: dict[str, Any] = {}
        """What the caller decided in this slot, by part."""
        self.asked: set[str] = set()
        """The parts that have decided in this slot."""

    def wants(self, part: str) -> bool:
        """Whether the caller waits for a part's turn."""
        return part == self.held

    def ask(
        self, part: str, decide: Callable[..., Any], *inputs: Any
    ) -> Generator[simpy.Event, None, Any]:
        """The caller's decision for a part, or else the part's own."""
        if self.wants(part):
            self.inputs = inputs
            yield self._clock.timeout(0)
        self.asked.add(part)
        return self.decisions[part] if part in self.decisions else decide(*inputs)
