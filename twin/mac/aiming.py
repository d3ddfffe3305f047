"""Finding the tilt at which the pilots catch the most of the UEs' channels."""

import numpy as np

from twin.arrays import Complex, Real
from twin.exchange import Context
from twin.nr.report import Report
from twin.world.pilots import pilot_matrix

_OFFSETS = np.array([-2, -1, 0, 1, 2])
_ROUNDS = 8
_PROBES = len(_OFFSETS) * _ROUNDS
_STEP = 0.4  # of the sine of the tilt, times a subarray's height in wavelengths: about 2 dB


class Aim:
    """Now and then, tries five tilts in turn for a few rounds, and keeps the best by their CQIs."""

    def __init__(self, context: Context, period_slots: int, each_ue: bool, turned: bool) -> None:
        cell = context.cell
        rows = cell.rows // context.layout[1] if cell.pilots == "subarray" else 1
        self._cell, self._delay = (
            cell,
            max(-(-context.feedback.delay_slots // context.pilot_period_slots), 1),
        )
        self._every, period_slots = (
            context.pilot_period_slots,
            -(-period_slots // context.pilot_period_slots),
        )
        self._period = (
            max(period_slots, 2 * (_PROBES + self._delay)) if period_slots and rows > 1 else 0
        )
        self._step, self._each_ue = _STEP / (rows * cell.row_spacing), each_ue
        self._sines = np.full(context.ues if each_ue else 1, np.sin(np.radians(cell.tilt_deg or 0)))
        self._levels_db = np.full((_PROBES, context.ues), np.nan)
        # A vertical UE antenna then leaves half the coefficients small, which Type II sends
        # more exactly and in fewer bits.
        halves = (
            np.array([[1, 1], [1, -1]]) / 2**0.5
            if turned and cell.polarisations == 2
            else np.eye(2)
        )
        self._turn = np.kron(halves, np.eye(cell.ports // 2)).astype(np.complex64)
        self._current = self._tilted(self._sines) @ self._turn

    def pilots(self, occasion: int) -> tuple[Complex, int | None]:
        """The pilots of one of their occasions and, if it is a probe, its round.

        A round must poll the same UEs.
        """
        phase = occasion % self._period if self._period else -1
        if 0 <= phase < _PROBES:
            probe_round, place = divmod(phase, len(_OFFSETS))
            return self._tilted(self._sines + self._step * _OFFSETS[place]), probe_round
        if phase == _PROBES + 2 * self._delay - 1:  # the last probe's reports are in
            by_ue = self._levels_db.T.reshape(len(self._sines), -1, len(_OFFSETS))
            self._sines = np.clip(
                self._sines + self._step * np.array([*map(_best_offset, by_ue)]), -1, 1
            )
            self._current = self._tilted(self._sines) @ self._turn
            self._levels_db.fill(np.nan)
        return self._current, None

    def observe(self, report: Report) -> None:
        if self._period and (phase := report.slot // self._every % self._period) < _PROBES:
            self._levels_db[phase, report.ues] = 10 * np.log10(report.total_snr + 1e-9)

    def _tilted(self, sines: Real) -> Complex:
        tilts_deg = np.degrees(np.arcsin(np.clip(sines, -1, 1))).tolist()
        each = [
            pilot_matrix(self._cell.model_copy(update={"tilt_deg": tilt})) for tilt in tilts_deg
        ]
        return np.stack(each) if self._each_ue else each[0]


def _best_offset(rounds_db: Real) -> float:
    """From (round, offset) levels: the top of the parabola through the best and its neighbours."""
    whole = rounds_db[~np.isnan(rounds_db).any(axis=1)]
    if not len(whole):
        return 0.0
    level_db = whole.mean(axis=0)
    best = int(np.clip((level_db - 1e-6 * abs(_OFFSETS)).argmax(), 1, len(_OFFSETS) - 2))
    low, middle, high = level_db[best - 1 : best + 2]
    return float(
        _OFFSETS[best] + np.clip((high - low) / (2 * max(2 * middle - low - high, 0.5)), -1, 1)
    )
