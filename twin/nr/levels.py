"""L1-SINR and L1-RSRP (TS 38.214 clauses 5.2.1.4.3 and 4), which go on where the CQI saturates.

A UE's levels are a pair of 7-bit indices: its SINR on one port, and its RSRP if that SINR is
itself saturated. An index that is not sent is -1.
"""

import numpy as np

from twin.arrays import Complex, Index, Mask, Real, from_db, power
from twin.world.cell import Cell

BITS = 7
"""Of each index."""
NOT_SENT = -1
_LEAST_SINR_DB, _SINR_STEP_DB, _HIGHEST_SINR = -23, 0.5, 126
_LEAST_RSRP_DBM, _HIGHEST_RSRP = -140, 96
_PERIOD_S = 0.1


def _noise_dbm(cell: Cell) -> float:
    """The thermal noise in one resource element."""
    return -174 + cell.noise_figure_db + 10 * np.log10(1000 * (cell.subcarrier_khz or 15))


class LevelMeter:
    """At the UEs. One whose CQI is saturated adds its levels to a report, at most once a period."""

    def __init__(self, cell: Cell, ues: int, slot_s: float, period_slots: int | None) -> None:
        self._cell, self._due_slot = cell, np.zeros(ues, int)
        self._period = max(round(_PERIOD_S / slot_s), 1) if period_slots is None else period_slots

    def forget(self, ue: int) -> None:
        self._due_slot[ue] = 0

    def measure(
        self, slot: int, ues: Index, saturated: Mask, received: Complex, noise_rise: Real
    ) -> Index | None:
        """These UEs' (ue, 2) levels, or None if none of them sends any.

        `received` holds all UEs' (ue, subband, rx, port) pilots, and `noise_rise` their (ue,)
        interference plus noise over the noise.
        """
        if not np.count_nonzero(saturated):
            return None
        sending = saturated & (self._due_slot[ues] <= slot)
        if not (self._period and np.count_nonzero(sending)):
            return None
        self._due_slot[ues[sending]] = slot + self._period
        snr = (
            power(received[ues]).mean(axis=(1, 2, 3), dtype=float) / self._cell.noise_power + 1e-30
        )
        sinr = (10 * np.log10(snr / noise_rise[ues]) - _LEAST_SINR_DB) / _SINR_STEP_DB
        rsrp = 10 * np.log10(snr) + _noise_dbm(self._cell) - _LEAST_RSRP_DBM
        levels = np.stack([sinr, rsrp], axis=1).clip(0, [_HIGHEST_SINR, _HIGHEST_RSRP]).astype(int)
        levels[levels[:, 0] < _HIGHEST_SINR, 1] = levels[~sending] = NOT_SENT
        return levels


def port_snr(levels: Index, cell: Cell) -> Real:
    """The mean linear SINR on one port that each UE's (ue, 2) levels stand for."""
    sinr, rsrp = levels.T
    by_sinr_db = _LEAST_SINR_DB + _SINR_STEP_DB * (sinr + 0.5)
    by_rsrp_db = _LEAST_RSRP_DBM + rsrp + 0.5 - _noise_dbm(cell)
    return from_db(np.where(rsrp == NOT_SENT, by_sinr_db, np.maximum(by_sinr_db, by_rsrp_db)))
