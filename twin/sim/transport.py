"""Transport blocks: from the queues, over the true channel, and back as ACKs."""

from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import simpy

from twin.arrays import Mask, Real
from twin.errors import PartError
from twin.exchange import Decision
from twin.mac.settings import Link, Traffic
from twin.mac.traffic import Packet, Queue, Segments
from twin.nr.mcs import CRC_BITS, EFFICIENCY, MODULATION_BITS, block_sizes
from twin.parts import Adapter
from twin.phy.blocks import block_error_rate, effective_sinr, information
from twin.scenario.schema import Scenario
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.streams import Streams

_LAYERS_ON_A_DMRS_SYMBOL = {0: 4, 4: 4, 8: 4, 6: 6, 12: 6, 16: 8, 24: 12}  # by `cell.max_layers`


@dataclass(eq=False)
class _Block:
    ue: int
    mcs: int
    layers: int
    bits: int
    segments: Segments
    """The bytes that it has yet to deliver."""
    transmissions: int = 0
    combined_sinr: Real | float = 0.0
    """In the UE's soft buffer."""
    decoded: bool = False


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


class Transport:
    """A scheduled UE is sent one block over the band and its layers: one that failed, or a new one.

    The base station's side sees the channel only through the ACKs that `acknowledge` is handed.
    """

    def __init__(
        self, scenario: Scenario, link: Link, adapter: Adapter, streams: Streams, console: Console
    ) -> None:
        self._link, self._adapter, self._console = link, adapter, console
        self._slot_s, self._ended = scenario.slot_s, list[EndedPacket]()
        cell, ues, traffic = scenario.cell, range(scenario.ues.count), scenario.traffic or Traffic()
        self._queues = [
            Queue(traffic, self._slot_s, streams("traffic", ue), partial(self._end_packet, ue))
            for ue in ues
        ]
        self._rngs = [streams("block errors", ue) for ue in ues]
        self._to_resend: list[deque[_Block]] = [deque() for _ in ues]
        self._open: list[set[_Block]] = [set() for _ in ues]
        self._in_flight: deque[list[_Block]] = deque()
        self._shares, self._prbs = cell.subband_shares(), cell.prbs
        self._nr_slots = round(scenario.slot_ms * (cell.subcarrier_khz or 15) / 15)
        self._layers_on_a_symbol = _LAYERS_ON_A_DMRS_SYMBOL[cell.max_layers]
        self._totals, self._slot = np.zeros((3, len(ues))), 0

    def arrivals(self, clock: Clock, air: Air) -> Process:
        """Packets come at the start of a slot, for the UEs that are present."""
        for slot in count():
            yield clock.at(slot, Phase.MEASURE)
            self._slot = slot
            for queue, present in zip(self._queues, air.present.tolist(), strict=True):
                queue.arrive(slot, present)

    def waiting(self) -> Mask:
        """The UEs that have something to be sent, and a HARQ process for it."""
        free = [len(blocks) < self._link.harq_processes for blocks in self._open]
        return np.array(
            [
                bool(again) or (queue.has_data and room)
                for again, queue, room in zip(self._to_resend, self._queues, free, strict=True)
            ]
        )

    def send(
        self, decision: Decision, sinr: Real, pilot_ports: int
    ) -> Generator[simpy.Event, None, Mapping[str, Real]]:
        """Send this slot's blocks at their true (row, subband) SINRs; return the log's columns."""
        choices = np.asarray(
            (yield from self._console.ask("adaptation", self._adapter.choose, decision))
        )
        if (
            choices.shape != (len(self._queues),)
            or choices.dtype.kind != "i"
            or choices.max() >= len(EFFICIENCY)
        ):
            raise PartError(
                f"{type(self._adapter).__name__} must give each UE an MCS from -1 to 27"
            )
        ues = np.flatnonzero(decision.scheduled & (choices >= 0)).tolist()
        draws, ranks = [rng.random() for rng in self._rngs], np.maximum(decision.ranks, 1)
        elements = self._data_elements(int(ranks[ues].sum()), pilot_ports)
        mcs, transmission, error = np.full((3, len(draws)), np.nan)
        blocks = [
            block
            for ue in ues
            if (block := self._next_block(ue, int(choices[ue]), int(ranks[ue]), elements))
        ]
        for block in blocks:
            ue, layers = block.ue, decision.estimate.owners == block.ue
            self._receive(block, sinr[layers & decision.powered], draws[ue])
            mcs[ue], transmission[ue], error[ue] = block.mcs, block.transmissions, not block.decoded
        self._in_flight.append(blocks)
        return {"mcs": mcs, "transmission": transmission, "block_error": error, **self._bytes()}

    def _receive(self, block: _Block, sinr: Real, draw: float) -> None:
        """Its (layer, subband) SINRs count as equal ones on as many layers as it first had."""
        modulation = MODULATION_BITS[block.mcs]
        block.transmissions += 1
        block.combined_sinr += 2 ** (information(sinr, modulation).sum(axis=0) / block.layers) - 1
        flat = effective_sinr(np.asarray(block.combined_sinr), self._shares, modulation)
        block.decoded = draw >= block_error_rate(block.mcs, 10 * np.log10(flat + 1e-30), block.bits)
        if block.decoded:
            self._queues[block.ue].deliver(block.segments)
            block.segments = []

    def acknowledge(self, slot: int) -> Real:
        """Take in the oldest slot's ACKs, and return the bit/s/Hz that each UE's stands for."""
        blocks, rates = self._in_flight.popleft(), np.zeros(len(self._queues))
        for block in blocks:
            rates[block.ue] = EFFICIENCY[block.mcs] * block.layers * block.decoded
            if block.decoded or block.transmissions == self._link.transmissions:
                self._open[block.ue].remove(block)
                self._queues[block.ue].put_back(block.segments)
            else:
                self._to_resend[block.ue].append(block)
        firsts = np.array(
            [(block.ue, block.decoded) for block in blocks if block.transmissions == 1], int
        ).reshape(-1, 2)
        self._adapter.hear(slot, *firsts.T)
        return rates

    def _data_elements(self, layers: int, pilot_ports: int) -> float:
        """What control, DM-RS and the pilots leave of a resource block in one of NR's slots."""
        symbols = 14 - self._link.control_symbols - min(-(-layers // self._layers_on_a_symbol), 4)
        return max(12 * symbols - pilot_ports / self._nr_slots, 0)

    def _next_block(self, ue: int, mcs: int, layers: int, elements: float) -> _Block | None:
        if self._to_resend[ue]:
            return self._to_resend[ue].popleft()
        sizes = self._nr_slots * block_sizes(self._prbs, elements, layers)
        if not sizes[mcs]:
            return None
        segments = self._queues[ue].take(int(sizes[mcs]) // 8)
        # A block that is not full is sent at the lowest MCS that still holds it.
        mcs = int(np.argmax(sizes >= 8 * sum(size for _, size in segments)))
        block = _Block(ue, mcs, layers, int(sizes[mcs]) + CRC_BITS, segments)
        self._open[ue].add(block)
        return block

    def _bytes(self) -> dict[str, Any]:
        totals = np.array(
            [(queue.offered, queue.delivered, queue.dropped) for queue in self._queues], float
        ).T
        (offered, delivered, dropped), self._totals = totals - self._totals, totals
        in_harq = [
            sum(size for block in blocks for _, size in block.segments) for blocks in self._open
        ]
        return {
            "goodput_mbps": delivered * 8e-6 / self._slot_s,
            "offered_bytes": offered,
            "delivered_bytes": delivered,
            "dropped_bytes": dropped,
            "queued_bytes": np.add([queue.unsent for queue in self._queues], in_harq),
        }

    def ended_packets(self, is_last: bool) -> list[EndedPacket]:
        """Those that ended since the last call; after the last slot, also those cut short."""
        for ue, queue in enumerate(self._queues if is_last else ()):
            for packet in queue.open:
                self._end_packet(ue, packet)
        ended, self._ended = self._ended, []
        return ended

    def _end_packet(self, ue: int, packet: Packet) -> None:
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
