"""Transport blocks: from the queues, over the true channel, and back as ACKs."""

from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass

import numpy as np
import simpy

from twin.arrays import Index, Mask, Real
from twin.errors import PartError
from twin.exchange import Decision
from twin.mac.traffic import Queue, Segments
from twin.nr.mcs import CRC_BITS, EFFICIENCY, MODULATION_BITS, block_sizes
from twin.parts import Adapter
from twin.phy.blocks import block_error_rate, effective_sinr, information
from twin.scenario.schema import Scenario
from twin.sim.console import Console
from twin.sim.queues import Queues

_LAYERS_ON_A_DMRS_SYMBOL = {0: 4, 4: 4, 8: 4, 6: 6, 12: 6, 16: 8, 24: 12}  # by `cell.max_layers`


@dataclass(eq=False)
class _Block:
    ue: int
    queue: Queue
    mcs: int
    layers: int
    bits: int
    segments: Segments
    """The bytes that it has yet to deliver."""
    transmissions: int = 0
    combined_sinr: Real | float = 0.0
    """In the UE's soft buffer."""
    decoded: bool = False


class Transport:
    """A scheduled UE is sent one block over the band and its layers: one that failed, or a new one.

    The base station's side sees the channel only through the ACKs that `acknowledge` is handed.
    """

    def __init__(
        self, scenario: Scenario, queues: Queues, ues: Index, adapter: Adapter, console: Console
    ) -> None:
        """`ues` holds the network's number of each of the cell's UEs, as they come and go."""
        assert scenario.link
        self._link, self._adapter, self._console = scenario.link, adapter, console
        self._queues, self._ues, cell = queues, ues, scenario.cell
        self._to_resend: list[deque[_Block]] = [deque() for _ in ues]
        self._open: list[list[_Block]] = [[] for _ in ues]
        self._in_flight: deque[list[_Block]] = deque()
        self._shares, self._prbs = cell.subband_shares(), cell.prbs
        self._nr_slots = round(scenario.slot_ms * (cell.subcarrier_khz or 15) / 15)
        self._layers_on_a_symbol = _LAYERS_ON_A_DMRS_SYMBOL[cell.max_layers]

    def waiting(self) -> Mask:
        """The UEs that have something to be sent, and a HARQ process for it."""
        queues, most = self._queues.of_ue, self._link.harq_processes
        each = zip(self._ues.tolist(), self._to_resend, self._open, strict=True)
        return np.array(
            [
                bool(again) or (ue >= 0 and queues[ue].has_data and len(blocks) < most)
                for ue, again, blocks in each
            ]
        )

    def release(self, ue: int) -> None:
        """A UE leaves. What it has not decoded goes back to its queue, for its next cell."""
        for block in reversed(self._open[ue]):
            block.queue.put_back(block.segments)
        self._open[ue], self._to_resend[ue] = [], deque()
        for blocks in self._in_flight:
            blocks[:] = [block for block in blocks if block.ue != ue]

    def send(
        self, decision: Decision, sinr: Real, pilot_ports: int
    ) -> Generator[simpy.Event, None, Mapping[str, Real]]:
        """Send this slot's blocks at their true (row, subband) SINRs; return the log's columns."""
        choices = np.asarray(
            (yield from self._console.ask("adaptation", self._adapter.choose, decision))
        )
        if (
            choices.shape != self._ues.shape
            or choices.dtype.kind != "i"
            or choices.max() >= len(EFFICIENCY)
        ):
            raise PartError(
                f"{type(self._adapter).__name__} must give each UE an MCS from -1 to 27"
            )
        ues = np.flatnonzero(decision.scheduled & (choices >= 0)).tolist()
        ranks = np.maximum(decision.ranks, 1)
        elements = self._data_elements(int(ranks[ues].sum()), pilot_ports)
        mcs, transmission, error = np.full((3, len(ranks)), np.nan)
        blocks = [
            block
            for ue in ues
            if (block := self._next_block(ue, int(choices[ue]), int(ranks[ue]), elements))
        ]
        if blocks:
            self._receive(blocks, decision, sinr)
        for block in blocks:
            ue = block.ue
            mcs[ue], transmission[ue], error[ue] = block.mcs, block.transmissions, not block.decoded
        self._in_flight.append(blocks)
        return {"mcs": mcs, "transmission": transmission, "block_error": error}

    def _receive(self, blocks: list[_Block], decision: Decision, sinr: Real) -> None:
        """A block's SINRs count as equal ones on as many layers as it first had."""
        ues, layers, mcs = np.array([(b.ue, b.layers, b.mcs) for b in blocks]).T[..., None]
        modulation, rows = MODULATION_BITS[mcs], decision.powered
        own = (decision.estimate.owners[rows] == ues)[..., None]
        bits = information(sinr[rows], modulation[..., None]).sum(axis=1, where=own)
        combined = 2 ** (bits / layers) - 1
        for block, each in zip(blocks, combined, strict=True):
            each += block.combined_sinr
            block.combined_sinr, block.transmissions = each, block.transmissions + 1
        flat_db = 10 * np.log10(effective_sinr(combined, self._shares, modulation) + 1e-30)
        for block, sinr_db in zip(blocks, flat_db.tolist(), strict=True):
            draw = self._queues.draws[self._ues[block.ue]]
            block.decoded = draw >= block_error_rate(block.mcs, sinr_db, block.bits)
            if block.decoded:
                block.queue.deliver(block.segments)
                block.segments = []

    def acknowledge(self, slot: int) -> Real:
        """Take in the oldest slot's ACKs, and return the bit/s/Hz that each UE's stands for."""
        blocks, rates = self._in_flight.popleft(), np.zeros(len(self._ues))
        for block in blocks:
            rates[block.ue] = EFFICIENCY[block.mcs] * block.layers * block.decoded
            if block.decoded or block.transmissions == self._link.transmissions:
                self._open[block.ue].remove(block)
                block.queue.put_back(block.segments)
            else:
                self._to_resend[block.ue].append(block)
        firsts = np.array(
            [(block.ue, block.decoded) for block in blocks if block.transmissions == 1], int
        ).reshape(-1, 2)
        self._adapter.hear(slot, *firsts.T)
        return rates

    def _data_elements(self, layers: int, pilot_ports: int) -> float:
        """What control and reference signals leave of a resource block in one of NR's slots."""
        symbols = 14 - self._link.control_symbols - min(-(-layers // self._layers_on_a_symbol), 4)
        return max(12 * symbols - pilot_ports / self._nr_slots - self._link.other_elements, 0)

    def _next_block(self, ue: int, mcs: int, layers: int, elements: float) -> _Block | None:
        if self._to_resend[ue]:
            return self._to_resend[ue].popleft()
        sizes = self._nr_slots * block_sizes(self._prbs, elements, layers)
        if not sizes[mcs]:
            return None
        queue = self._queues.of_ue[self._ues[ue]]
        segments = queue.take(int(sizes[mcs]) // 8)
        # A block that is not full is sent at the lowest MCS that still holds it.
        mcs = int(np.argmax(sizes >= 8 * sum(size for _, size in segments)))
        block = _Block(ue, queue, mcs, layers, int(sizes[mcs]) + CRC_BITS, segments)
        self._open[ue].append(block)
        return block
