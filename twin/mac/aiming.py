"""Spending a cell's few pilot ports where the UEs' channels lie.

Half of the ports always carry the vertical polarisation, each summed over its rows of antennas. The
other half carry either the horizontal polarisation, or the difference between the upper and the
lower rows. That difference tells UEs apart by their elevation and, as in a monopulse radar, its
ratio to the sum says where to tilt.
"""

import numpy as np

from twin.arrays import Complex, Mask, Real
from twin.exchange import Context
from twin.nr.report import Report
from twin.world.pilots import pilot_matrix, row_offsets

_TRIAL = 24  # occasions of the pilots
_LEAST_REPORTS = 1.5  # each adds 1 to the trace
# Elevation is chosen even at this share of the horizontal power, since it differs more between UEs.
_ELEVATION_WORTH = 0.5


class Aim:
    """Each period starts with a trial of both uses of the second half, and keeps the stronger.

    Arrays have a row for each UE if each has its own pilots, and else a single row.
    """

    def __init__(self, context: Context, period_slots: int, each_ue: bool, turned: bool) -> None:
        self._cell, self._every = context.cell, context.pilot_period_slots
        self._each_ue, self._turned = each_ue, turned and context.cell.polarisations == 2
        offsets = row_offsets(context.cell)
        self._slope = 1j * offsets[:, None] / (offsets.std() or 1)
        self._decided_at = 2 * (_TRIAL + max(-(-context.feedback.delay_slots // self._every), 1))
        period = max(-(-period_slots // self._every), 2 * self._decided_at)
        self._period = period if period_slots and offsets.any() else 0
        rows = context.ues if each_ue else 1
        self._sines = np.full(rows, np.sin(np.radians(context.cell.tilt_deg or 0)))
        self._by_elevation = np.zeros(rows, bool)
        self._products: Complex = np.zeros((2, rows, 2, 2), complex)
        """(use, row, half, half): the sum of the products of the reports' two halves."""
        self._current = self._pilots(self._by_elevation)

    def pilots(self, occasion: int) -> Complex:
        phase = occasion % self._period if self._period else -1
        if phase == _TRIAL:
            self._current = self._pilots(~self._by_elevation)
        elif phase == self._decided_at:
            self._decide()
            self._current = self._pilots(self._by_elevation)
        return self._current

    def observe(self, report: Report) -> None:
        if self._period and (phase := report.slot // self._every % self._period) < 2 * _TRIAL:
            rows = report.ues * self._each_ue
            use = self._by_elevation[rows] ^ (phase >= _TRIAL)
            halves = report.layers.reshape(len(rows), -1, 2, self._cell.ports // 2)
            products = (halves @ halves.conj().mT).mean(axis=1)
            np.add.at(self._products, (use.astype(int), rows), products)

    def _decide(self) -> None:
        """The stronger eigenvector of the sum and the difference points at the mean elevation.
        The weaker one's power is what a new tilt alone would miss."""
        by_polarisation, by_elevation = np.linalg.eigvalsh(self._products)
        heard = self._products.trace(0, 2, 3).real >= _LEAST_REPORTS
        stronger = (
            by_elevation[:, 0] * by_polarisation[:, 1]
            > _ELEVATION_WORTH * by_polarisation[:, 0] * by_elevation[:, 1]
        )
        self._by_elevation = np.where(heard.all(axis=0), stronger, self._by_elevation)
        (of_sum, cross), (_, of_difference) = self._products[1].real.transpose(1, 2, 0)
        phase = np.arctan2(2 * cross, of_sum - of_difference) / 2  # at the rows' RMS height
        height = self._cell.row_spacing / np.diff(self._slope[:2, 0].imag)
        self._sines = np.clip(self._sines + heard[1] * phase / (2 * np.pi * height), -1, 1)
        self._products.fill(0)

    def _pilots(self, by_elevation: Mask) -> Complex:
        tilts_deg: Real = np.degrees(np.arcsin(self._sines))
        each = [*map(self._at_tilt, tilts_deg.tolist(), by_elevation, strict=True)]
        return np.stack(each) if self._each_ue else each[0]

    def _at_tilt(self, tilt_deg: float, by_elevation: bool) -> Complex:
        """Turned ports leave half the coefficients of a vertical UE antenna small, which Type II
        sends more exactly and in fewer bits."""
        plain = pilot_matrix(self._cell.model_copy(update={"tilt_deg": tilt_deg}))
        first, second = np.hsplit(plain, 2)
        if self._turned or by_elevation:
            first, second = (first + second) / 2**0.5, (first - second) / 2**0.5
        second = self._slope * first if by_elevation else second
        return np.hstack([first, second]).astype(np.complex64)
