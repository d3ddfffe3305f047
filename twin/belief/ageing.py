"""How far a UE's latest codeword is off, from how much its successive codewords differ."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.exchange import Context
from twin.kernels.jit import kernel
from twin.nr.report import Report

_REPORTS_IN_A_MEAN = 20
_FIRST_LIKENESS = 0.5
_LEAST_KEPT = 0.2  # an old codeword still points at the UE's scatterers
_PREDICTED_AGE = 0.1  # of the slots that a prediction bridges
_QUANTISATION_SHARE = 0.3  # of the codebook's typical error; a UE in line of sight has no more


class Ageing:
    """Takes a codeword to keep `likeness ** sqrt(age / gap)` of the channel's power.

    The likeness is the mean squared overlap of a UE's successive codewords, `gap` slots apart. Of
    several layers it is that of the spaces that they span.
    """

    def __init__(self, context: Context) -> None:
        ues, cell = context.ues, context.cell
        self._vectors: Complex = np.zeros(
            (ues, cell.subbands, context.max_rank, cell.ports), np.complex64
        )
        self._likeness, self._gap_slots, self._fresh_share = (
            np.full(ues, _FIRST_LIKENESS),
            *np.ones((2, ues)),
        )
        self._reports, self._target_slot = np.zeros((2, ues))
        self._lead_slots = 0

    def observe(self, report: Report) -> None:
        means = self._likeness, self._gap_slots, self._reports, self._target_slot
        _follow(report.ues, report.layers, report.target_slot, self._vectors, *means)
        self._fresh_share[report.ues] = 1 - _QUANTISATION_SHARE * report.error
        self._lead_slots = report.target_slot - report.slot

    def release(self, ue: int) -> tuple[float, ...]:
        return self._likeness[ue], self._gap_slots[ue], self._reports[ue]

    def admit(self, ue: int, learned: tuple[float, ...] | None) -> None:
        """Its next codeword will be on other pilots, and is not compared with the last."""
        self._likeness[ue], self._gap_slots[ue], self._reports[ue] = learned or (
            _FIRST_LIKENESS,
            1,
            0,
        )
        self._target_slot[ue] = 2**53

    def error(self, slot: int) -> Real:
        """(ue,): the share of the channel's power in this slot that the latest codeword misses."""
        age_slots = np.abs(slot - self._target_slot) + _PREDICTED_AGE * self._lead_slots
        kept = self._likeness ** np.sqrt(age_slots / self._gap_slots)
        return 1 - self._fresh_share * np.maximum(kept, _LEAST_KEPT)


@kernel
def _follow(
    ues: Index,
    new: Complex,
    slot: int,
    old: Complex,
    likeness: Real,
    gap_slots: Real,
    reports: Real,
    last_slot: Real,
) -> None:
    """Move each reporting UE's means towards this report's likeness and gap."""
    (_, subbands, most, ports), (_, given, rank, _) = old.shape, new.shape
    for row, ue in enumerate(ues):
        alike = 0.0
        for t in range(subbands):
            words, shared, old_rank = new[row, min(t, given - 1)], 0.0, 0
            for j in range(most):
                old_rank += old[ue, t, j].any()
                for k in range(rank):
                    overlap = 0j
                    for port in range(ports):
                        overlap += old[ue, t, j, port].conjugate() * words[k, port]
                    shared += overlap.real**2 + overlap.imag**2
                for port in range(ports):
                    old[ue, t, j, port] = words[j, port] if j < rank else 0
            alike += min(shared / max(min(rank, old_rank), 1), 1) / subbands
        if reports[ue] and slot > last_slot[ue]:
            step = 1 / min(reports[ue], _REPORTS_IN_A_MEAN)
            likeness[ue] += step * (alike - likeness[ue])
            gap_slots[ue] += step * (slot - last_slot[ue] - gap_slots[ue])
        reports[ue], last_slot[ue] = reports[ue] + 1, slot
