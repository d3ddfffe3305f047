"""A UE's arrivals and its queue."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from twin.mac.settings import Traffic


@dataclass(eq=False)
class Packet:
    slot: int
    size: int
    unsent: int
    delivered: int = 0
    dropped: int = 0


Segments = list[tuple[Packet | None, int]]
"""The bytes of each packet in a transport block. A full buffer's belong to no packet."""


def arrival_slots(traffic: Traffic, slot_s: float, rng: np.random.Generator) -> Iterator[int]:
    """When each of a UE's packets arrives, without end."""
    gap_slots, phase = 1 / ((traffic.packets_per_s or 1) * slot_s), rng.random()
    time_slots = 0.0
    for number in count():
        time_slots = (
            time_slots + rng.exponential(gap_slots)
            if traffic.model == "ftp3"
            else (number + phase) * gap_slots
        )
        yield int(time_slots)


class Queue:
    """First in, first out. `offered`, `delivered` and `dropped` count bytes since slot 0."""

    def __init__(
        self,
        traffic: Traffic,
        slot_s: float,
        rng: np.random.Generator,
        on_end: Callable[[Packet], None],
    ) -> None:
        self._traffic, self._on_end, self._endless = traffic, on_end, traffic.model == "full-buffer"
        self._arrivals = arrival_slots(traffic, slot_s, rng)
        self._next_slot = next(self._arrivals)
        self._waiting: deque[Packet] = deque()
        self.open: dict[Packet, None] = {}
        """The packets of which some bytes are neither delivered nor dropped, oldest first."""
        self.unsent = self.offered = self.delivered = self.dropped = 0

    @property
    def has_data(self) -> bool:
        return self._endless or self.unsent > 0

    def arrive(self, slot: int, present: bool) -> None:
        while not self._endless and self._next_slot <= slot:
            self._next_slot, size = next(self._arrivals), self._traffic.packet_bytes or 1
            if not present:
                continue
            packet = Packet(slot, size, size)
            self.open[packet], self.offered = None, self.offered + size
            if self.unsent + size > self._traffic.queue_bytes:
                self.settle([(packet, size)], delivered=False)
            else:
                self._waiting.append(packet)
                self.unsent += size

    def take(self, room: int) -> Segments:
        """Up to this many bytes, for a new transport block."""
        if self._endless:
            self.offered += room
            return [(None, room)]
        segments: Segments = []
        while room and self._waiting:
            packet = self._waiting[0]
            size = min(room, packet.unsent)
            packet.unsent, self.unsent, room = packet.unsent - size, self.unsent - size, room - size
            segments.append((packet, size))
            if not packet.unsent:
                self._waiting.popleft()
        return segments

    def settle(self, segments: Segments, delivered: bool) -> None:
        """Count a block's bytes as delivered, or as lost for good."""
        for packet, size in segments:
            good, bad = (size, 0) if delivered else (0, size)
            self.delivered, self.dropped = self.delivered + good, self.dropped + bad
            if packet is not None:
                packet.delivered, packet.dropped = packet.delivered + good, packet.dropped + bad
                if packet.delivered + packet.dropped == packet.size:
                    del self.open[packet]
                    self._on_end(packet)
