"""How much of a belief's error turns into interference, learned from one ACK a transmission."""

import numpy as np

from twin.arrays import Index, Mask, Real, from_db
from twin.exchange import Decision, Estimate
from twin.kernels.jit import kernel
from twin.precoding.selection import expected_rates

_FIRST_SHARE = 0.025  # low, since only a slot that is shared can correct it
_FIRST_STEP_DB, _LAST_STEP_DB = 5.0, 0.5
_MOST_OFFSET_DB = 15.0
_CELL_STEP = 0.15  # of a UE's step
_RETRY_DB = 0.02  # in each slot that is not shared
_MEMORY_SLOTS = 500
_TOLERANCE = 0.98  # so that a UE at the highest MCS meets what was expected of it


def dilution(ports: int) -> float:
    """On more ports than 8, an error spreads over more directions, so a beam catches less."""
    return min(8 / ports, 1)


class LeakageLoop:
    """An outer loop on the share of each UE's error that another UE's beam catches.

    When a UE shares a slot, that share rises if it got less than the rate expected of it, and else
    it falls. So the loop needs one bit of each transmission, and works for any belief.
    """

    def __init__(self, ues: int, ports: int) -> None:
        self._first_share = _FIRST_SHARE * dilution(ports)
        # The last entry is the whole cell's, which also moves the UEs that were not yet served.
        self._offsets_db, self._heard = np.zeros((2, ues + 1))

    def leakage(self, estimate: Estimate) -> Real:
        """(ue,): the share of its believed power that reaches a UE from a beam that nulls it."""
        offsets_db = self._offsets_db[estimate.owners] + self._offsets_db[-1]
        return self._first_share * estimate.error * from_db(offsets_db)

    def release(self, ue: int) -> tuple[float, float]:
        return self._offsets_db[ue], self._heard[ue]

    def admit(self, ue: int, learned: tuple[float, float] | None) -> None:
        self._offsets_db[ue], self._heard[ue] = learned or (0, 0)

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        expected = expected_rates(decision.estimate, decision.served, decision.precoder)
        acks = rates >= _TOLERANCE * decision.by_ue(expected)
        _step(self._offsets_db, self._heard, decision.eligible, decision.ranks, acks)


@kernel
def _step(offsets_db: Real, heard: Real, eligible: Mask, ranks: Index, acks: Mask) -> None:
    def move(k: int, sign: float) -> None:
        heard[k] += 1
        offsets_db[k] += sign * max(_FIRST_STEP_DB / heard[k] ** 0.75, _LAST_STEP_DB)

    served = np.flatnonzero(ranks)
    if len(served) > 1:
        balance = 0
        for ue in served:
            sign = -1 if acks[ue] else 1
            move(int(ue), sign)
            balance += sign
        move(-1, _CELL_STEP * balance / len(served))
    elif eligible.sum() > 1:
        offsets_db[-1] -= _RETRY_DB
    for k, offset_db in enumerate(offsets_db):
        faded_db = offset_db * (1 - 1 / _MEMORY_SLOTS)
        offsets_db[k] = min(max(faded_db, -_MOST_OFFSET_DB), _MOST_OFFSET_DB)
