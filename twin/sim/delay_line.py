"""Delayed messages between the UEs and the base station."""

from collections import deque
from collections.abc import Callable

from twin.sim.clock import Clock, Phase


class DelayLine[Message]:
    """Hands what is sent about a slot to its receiver a fixed number of slots later."""

    def __init__(
        self,
        clock: Clock,
        delay_slots: int,
        receive: Callable[[int, Message], None],
        phase: Phase = Phase.DELIVER,
    ) -> None:
        self._phase = phase
        self._clock, self._delay_slots, self._receive = clock, delay_slots, receive
        self._in_flight: deque[tuple[int, Message]] = deque()

    def send(self, slot: int, message: Message) -> None:
        self._in_flight.append((slot, message))
        self._clock.at(slot + self._delay_slots, self._phase).callbacks.append(self._arrive)

    def _arrive(self, _event: object) -> None:
        self._receive(*self._in_flight.popleft())
