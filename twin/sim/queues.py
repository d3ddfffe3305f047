"""The traffic. Queues belong to UEs, and so follow them from cell to cell."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from twin.arrays import Mask, Real
from twin.mac.settings import Traffic
from twin.mac.traffic import Packet, Queue, arrival_slots
from twin.scenario.schema import Scenario
from twin.streams import Streams


@dataclass
class EndedPacket:
    """A row of the log of packets."""

    slot: int
    ue: int
    bytes: int
    delivered_bytes: int
    outcome: str
    delay_ms: float | None
    throughput_mbps: float


class Queues:
    """`awake` holds the UEs that have data or lately had, and `draws` a uniform value for each,
    which decides this slot's block error."""

    def __init__(self, scenario: Scenario, streams: Streams) -> None:
        self._traffic = traffic = scenario.traffic or Traffic()
        self._slot_s, self._ended, ues = scenario.slot_s, list[EndedPacket](), scenario.ues.count
        self.of_ue = [
            Queue(traffic, arrival_slots(traffic, scenario, streams, ue), partial(self._end, ue))
            for ue in range(ues)
        ]
        self._rngs = [streams("block errors", ue) for ue in range(ues)]
        self._totals, self._slot = np.zeros((3, ues)), 0
        self.awake, self._busy_slot = np.ones(ues, bool), np.full(ues, -np.inf)

    def arrive(self, slot: int, present: Mask) -> list[int]:
        """Take in this slot's packets for the present UEs. Returns those that are new users."""
        traffic, new_users = self._traffic, []
        self._slot, self.draws = slot, [rng.random() for rng in self._rngs]
        for ue, (queue, there) in enumerate(zip(self.of_ue, present.tolist(), strict=True)):
            was_idle = not queue.open
            queue.arrive(slot, there)
            if was_idle and queue.open and traffic.model == "ftp1":
                new_users.append(ue)
        if traffic.inactivity_slots is not None:
            self._busy_slot[[queue.is_busy for queue in self.of_ue]] = slot
            self.awake = slot - self._busy_slot <= traffic.inactivity_slots
        return new_users

    def columns(self) -> dict[str, Real]:
        """The log's counts of bytes, since the last call."""
        totals = np.array(
            [(queue.offered, queue.delivered, queue.dropped) for queue in self.of_ue], float
        ).T
        (offered, delivered, dropped), self._totals = totals - self._totals, totals
        return {
            "goodput_mbps": delivered * 8e-6 / self._slot_s,
            "offered_bytes": offered,
            "delivered_bytes": delivered,
            "dropped_bytes": dropped,
            "queued_bytes": totals[0] - totals[1] - totals[2],
        }

    def ended_packets(self, is_last: bool) -> list[EndedPacket]:
        """Those that ended since the last call; after the last slot, also those cut short."""
        for ue, queue in enumerate(self.of_ue if is_last else ()):
            for packet in queue.open:
                self._end(ue, packet)
        ended, self._ended = self._ended, []
        return ended

    def _end(self, ue: int, packet: Packet) -> None:
        taken_s = (self._slot + 1 - packet.slot) * self._slot_s
        whole = packet.delivered == packet.size
        ended = EndedPacket(
            packet.slot,
            ue=ue,
            bytes=packet.size,
            delivered_bytes=packet.delivered,
            outcome="delivered" if whole else "dropped" if packet.dropped else "unfinished",
            delay_ms=1000 * taken_s if whole else None,
            throughput_mbps=packet.delivered * 8e-6 / taken_s,
        )
        self._ended.append(ended)
