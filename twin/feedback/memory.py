"""A feedback scheme whose two ends remember each UE, and how they stay in step."""

from typing import Any

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index
from twin.exchange import Context
from twin.feedback.innovation import Coder, Memory
from twin.nr.codebook import field_bits
from twin.nr.report import Occasion
from twin.parts import FeedbackScheme


class WithMemory(FeedbackScheme):
    """Sends only what is new since a UE's last report, in the basis that both ends learned for it.

    Where reports can be lost, each carries a short count of those before it. The base station keeps
    what it had until the count fits again, and the UE goes back to that when it hears of the loss.
    """

    bits: int | None = Field(None, ge=6, le=1000)
    """For each layer. Left out: 60, or 22 on a single subband."""
    memory_reports: float = Field(20, ge=1)
    """Time constant of the covariance that gives the basis."""

    def start(self, context: Context) -> None:
        feedback = context.feedback
        self._subbands, self._ports = context.cell.subbands, context.cell.ports
        self._bits = self.bits or (60 if self._subbands > 1 else 22)
        self._coder = Coder(context.layout, self._subbands, self._bits, self.memory_reports)
        self._layers, self._memory = (
            context.max_rank,
            self._coder.blank(context.ues * context.max_rank),
        )
        self._round_trip = feedback.delay_slots + max(feedback.delay_slots, 1)
        in_flight = -(-self._round_trip // context.pilot_period_slots)
        self._count_bits = field_bits(in_flight) if feedback.loss else 0
        self._can_be_lost = feedback.loss > 0
        self._counts = np.zeros(context.ues, int)
        self._undo: dict[int, dict[int, tuple[int, Memory]]] = {}
        """At the UEs, by slot and UE: its count and memory before that slot's report."""

    def max_rank(self) -> int:
        return self._layers

    def field_bits(self) -> list[int]:
        return [self._count_bits, *self._coder.header * self.rank]

    def more_field_bits(self, first: Index) -> Index:
        return self._coder.widths(first[:, 1:].reshape(-1, 2)).reshape(len(first), -1)

    def most_bits(self) -> int:
        return self._count_bits + self._bits * self.rank

    def error(self) -> float:
        """As fitted on UMa."""
        if self._subbands > 1:
            return min(0.03 + 0.9 / self._bits**0.5, 0.9)
        return 0.02 + 0.5 * 2 ** (-self._bits / (0.7 * self._ports))

    def encode(self, channel: Complex, occasion: Occasion) -> Index:
        ues = occasion.ues
        if self._can_be_lost:
            self._keep_for_undoing(ues, occasion.slot)
        layers = channel if self.rank == 1 else channel.swapaxes(1, 2)
        memory = self._memory.rows(self._rows(ues, self.rank))
        fields = self._coder.encode(layers.reshape(-1, self._subbands, self._ports), memory)
        parts = (part.reshape(len(ues), -1) for part in (fields[:, :2], fields[:, 2:]))
        return np.column_stack([self._counts[ues] % 2**self._count_bits, *parts])

    def decode(self, payload: Index, occasion: Occasion) -> Complex:
        ues, (count, headers, rest) = (
            occasion.ues,
            np.split(payload, [1, 1 + 2 * self.rank], axis=1),
        )
        fits = count[:, 0] == self._counts[ues] % 2**self._count_bits
        if len(rows := self._rows(ues[fits], self.rank)):
            fields = np.hstack([part[fits].reshape(len(rows), -1) for part in (headers, rest)])
            self._memory.put(rows, self._coder.decode(fields, self._memory.rows(rows)))
            self._counts[ues[fits]] += 1
        layers = self._memory.last[self._rows(ues, self.rank)]
        return (
            layers
            if self.rank == 1
            else layers.reshape(len(ues), self.rank, self._subbands, -1).swapaxes(1, 2)
        )

    def lost(self, occasion: Occasion) -> None:
        for ue in occasion.ues.tolist():
            if before := self._undo.get(occasion.slot, {}).get(ue):
                self._counts[ue] = before[0]
                self._memory.put(self._rows(np.array([ue]), self._layers), before[1])
                self._forget_undoing(ue)

    def admit(self, ue: int, learned: Any) -> None:
        """Both ends start afresh, since a basis is of one cell's ports."""
        self._memory.put(self._rows(np.array([ue]), self._layers), self._coder.blank(self._layers))
        self._counts[ue] = 0
        self._forget_undoing(ue)

    def _rows(self, ues: Index, rank: int) -> Index:
        return (ues[:, None] * self._layers + np.arange(rank)).ravel()

    def _keep_for_undoing(self, ues: Index, slot: int) -> None:
        for old in [old for old in self._undo if old < slot - self._round_trip]:
            del self._undo[old]
        for ue in ues.tolist():
            memory = self._memory.rows(self._rows(np.array([ue]), self._layers))
            self._undo.setdefault(slot, {})[ue] = int(self._counts[ue]), memory

    def _forget_undoing(self, ue: int) -> None:
        for kept in self._undo.values():
            kept.pop(ue, None)
