"""A UE's arrivals and its queue."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from twin.mac.settings import Traffic
from twin.streams import Streams
from twin.world.scene import Scene


@dataclass(eq=False)
class Packet:
    slot: int
    size: int
    delivered: int = 0
    dropped: bool = False


Segments = list[tuple[Packet | None, int]]
"""The bytes of each packet in a transport block. A full buffer's belong to no packet."""


def arrival_slots(traffic: Traffic, world: Scene, streams: Streams, ue: int) -> Iterator[int]:
    """When each of a UE's packets arrives, without end."""
    gap_slots = 1 / ((traffic.packets_per_s or 1) * world.slot_s)
    if traffic.model == "ftp1":  # one process for all the cells, whose files go to the UEs in turn
        rng, ues = streams("traffic"), world.ues.count
        gap_slots /= len(world.network.cells()) if world.network else 1
        turn, time_slots = int(rng.permutation(ues)[ue]), 0.0
        while True:
            times = time_slots + rng.exponential(gap_slots, ues).cumsum()
            time_slots = times[-1]
            yield int(times[turn])
    rng, time_slots = streams("traffic", ue), 0.0
    phase = rng.random()
    for number in count():
        time_slots = (
            time_slots + rng.exponential(gap_slots)
            if traffic.model == "ftp3"
            else (number + phase) * gap_slots
        )
        yield int(time_slots)


class Queue:
    """First in, first out, and lossless once a packet is let in, like RLC in acknowledged mode.

    `offered`, `delivered` and `dropped` count bytes since slot 0.
    """

    def __init__(
        self,
        traffic: Traffic,
        arrivals: Iterator[int],
        on_end: Callable[[Packet], None],
    ) -> None:
        self._traffic, self._on_end, self._endless = traffic, on_end, traffic.model == "full-buffer"
        self._arrivals = arrivals
        self._next_slot = next(self._arrivals)
        self._waiting: deque[tuple[Packet | None, int]] = deque()
        self.open: dict[Packet, None] = {}
        """The packets that were let in and are not yet wholly delivered, oldest first."""
        self.unsent = self.offered = self.delivered = self.dropped = 0

    @property
    def has_data(self) -> bool:
        return self._endless or self.unsent > 0

    @property
    def is_busy(self) -> bool:
        """Whether any of its bytes are still to be delivered."""
        return self._endless or bool(self.open)

    def arrive(self, slot: int, present: bool) -> None:
        while not self._endless and self._next_slot <= slot:
            self._next_slot, size = next(self._arrivals), self._traffic.packet_bytes or 1
            if not present:
                continue
            self.offered += size
            if self.unsent + size > self._traffic.queue_bytes:
                self.dropped += size
                self._on_end(Packet(slot, size, dropped=True))
            else:
                packet = Packet(slot, size)
                self.open[packet] = None
                self._waiting.append((packet, size))
                self.unsent += size

    def take(self, room: int) -> Segments:
        """Up to this many bytes, for a new transport block."""
        segments: Segments = []
        while room and self._waiting:
            packet, size = self._waiting.popleft()
            if size > room:
                self._waiting.appendleft((packet, size - room))
                size = room
            segments.append((packet, size))
            self.unsent -= size
            room -= size
        if room and self._endless:
            self.offered += room
            segments.append((None, room))
        return segments

    def put_back(self, segments: Segments) -> None:
        """Return the bytes that HARQ gave up on to the head of the queue, however full it is."""
        self._waiting.extendleft(reversed(segments))
        self.unsent += sum(size for _, size in segments)

    def deliver(self, segments: Segments) -> None:
        """Count the bytes of a block that was decoded."""
        for packet, size in segments:
            self.delivered += size
            if packet is not None:
                packet.delivered += size
                if packet.delivered == packet.size:
                    del self.open[packet]
                    self._on_end(packet)
