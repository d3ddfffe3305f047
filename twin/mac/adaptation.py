"""Link adaptation: choosing each UE's MCS from the base station's own belief."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from twin.arrays import Index, Real, from_db, power
from twin.exchange import Context, Decision
from twin.mac.leakage import dilution
from twin.nr.mcs import MODULATION_BITS
from twin.parts import Adapter
from twin.phy.blocks import THRESHOLDS_DB, information

_MODULATIONS = np.unique(MODULATION_BITS)
_MOST_OFFSET_DB = 30.0
_COMMON_STEP = 0.15  # of one UE's step, by which all the cell's offsets move with it
_LEAKED_SHARE = 0.05  # of a belief's error; the offsets correct it


class OuterLoop(Adapter):
    """The highest MCS that the believed SINR supports, after an offset that the ACKs steer.

    A UE has one offset for slots that it has to itself and one for those that it shares, since
    only in the latter does an error in the belief turn into interference. Each ACK also moves
    all the cell's offsets a little, so that a new UE starts from what the others have shown.
    """

    handles_layers: ClassVar[bool] = True

    target_error_rate: float = Field(0.1, gt=0, lt=1)
    """Of first transmissions."""
    step_db: float = Field(0.5, ge=0, le=10)
    """How far an offset falls on a NACK; 0 opens the loop."""
    first_offset_db: float = Field(-3, ge=-30, le=30)
    """Where the offsets start."""
    leakage: float | None = Field(None, ge=0, le=1)
    """Without moments: the share of a UE's power that escapes nulls. Left out: the belief's."""

    def start(self, context: Context) -> None:
        self._shares = context.cell.subband_shares()
        self._offsets_db = np.full((context.ues, 2), self.first_offset_db)
        self._cells_db = np.full(2, self.first_offset_db)
        self._leaked_share = _LEAKED_SHARE * dilution(context.cell.ports)
        self._shared: dict[int, int] = {}
        odds = self.target_error_rate / (1 - self.target_error_rate)
        self._rise_db = min(self.step_db * odds, _MOST_OFFSET_DB)

    def release(self, ue: int) -> Real:
        return self._offsets_db[ue].copy()

    def admit(self, ue: int, learned: Real | None) -> None:
        self._offsets_db[ue] = self._cells_db if learned is None else learned

    def choose(self, decision: Decision) -> Index:
        lit, (rows,) = decision.ranks > 0, decision.powered.nonzero()
        shared = self._shared[decision.served.slot] = int(lit.sum() > 1)
        ues = decision.estimate.owners[rows]
        sinr = self._believed_sinr(decision, rows) * from_db(self._offsets_db[ues, shared, None])
        sinr = np.broadcast_to(sinr, (len(sinr), len(self._shares)))
        bits = np.zeros((len(lit), len(_MODULATIONS)))
        np.add.at(bits, ues, information(sinr[:, None], _MODULATIONS[:, None]) @ self._shares)
        flat_db = 10 * np.log10(2 ** (bits / np.maximum(decision.ranks, 1)[:, None]) - 1 + 1e-30)
        supported = flat_db[:, MODULATION_BITS // 2 - 1] >= THRESHOLDS_DB
        mcs = (supported * np.arange(1, len(THRESHOLDS_DB) + 1)).max(axis=1) - 1
        # Without blocks there are no ACKs, so an offset that is too low could never recover.
        self._offsets_db[lit & (mcs < 0), shared] += self._rise_db / 4
        return np.where(lit, mcs, -1)

    def _believed_sinr(self, decision: Decision, rows: Index) -> Real:
        """(row, subband): the mean signal over the mean interference and noise."""
        estimate, v = decision.estimate, decision.precoder
        signal, rest = (each[rows] for each in estimate.expected_powers(v))
        rest = rest + decision.served.noise_power[rows, None]
        if estimate.moment is None:
            ues = estimate.owners[rows]
            others = np.maximum(1 - (ues[:, None] == ues) @ power(v[..., rows]).sum(axis=1).T, 0)
            leakage = self._leaked_share * estimate.error if self.leakage is None else self.leakage
            leakage = np.broadcast_to(leakage, len(estimate.known))[rows, None]
            rest = rest + leakage * power(estimate.principal[rows]).sum(axis=2) * others
        return signal / rest

    def hear(self, slot: int, ues: Index, decoded: Index) -> None:
        if slot not in self._shared:  # a caller chose in its place
            return
        shared, steps_db = self._shared.pop(slot), np.where(decoded, self._rise_db, -self.step_db)
        common_db = _COMMON_STEP * steps_db.sum()
        self._offsets_db[ues, shared] += steps_db
        for offsets_db in self._offsets_db[:, shared], self._cells_db[shared:][:1]:
            offsets_db[:] = np.clip(offsets_db + common_db, -_MOST_OFFSET_DB, _MOST_OFFSET_DB / 3)
