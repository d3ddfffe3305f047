"""Tracking each UE's elevation too, from how its reported power changes with the pilots' tilt.

A port sums several rows of antennas. Given a UE's elevation, what is known on the ports extends to
the rows, which gives its beam more gain and tells it apart from UEs at other distances.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from twin.arrays import Complex, Index, Real, power
from twin.belief.tracking import Tracking
from twin.exchange import Context, Estimate, Request
from twin.learning.frame import Frame
from twin.nr.report import Report
from twin.world.pilots import row_offsets

# An elevation is the phase, against the cell's pilots, at the RMS height of a port's rows.
_ELEVATIONS = np.linspace(-1.5, 1.5, 41)
_BETWEEN_UES, _BETWEEN_PATHS = 0.3, 0.22  # standard deviations
_FADING = 0.6  # that of a log SNR
_OUTLIER = 2.5  # of those, beyond which interference is the likelier cause
_MEMORY_S, _LEVEL_MEMORY_S = 3.0, 0.8
_MOST_KNOWN_PILOTS = 16


class TrackingElevation(Tracking):
    """As `tracking`, with a posterior over each UE's elevation. It needs pilots that tilt."""

    learns_from_probes: ClassVar[bool] = True

    def start(self, context: Context) -> None:
        super().start(context)
        self._frame, self._slot_s = Frame(context), context.slot_s
        self._has_rows, offsets = self._frame.size > self._frame.ports, row_offsets(context.cell)
        phases = np.outer(_ELEVATIONS, offsets / (offsets.std() or 1))
        self._arrivals = np.exp(1j * phases)[..., None] * context.pilots
        blur = np.exp(-0.5 * (np.subtract.outer(_ELEVATIONS, _ELEVATIONS) / _BETWEEN_PATHS) ** 2)
        self._blur = blur / blur.sum(axis=1, keepdims=True)
        seen = (self._frame.basis.conj().T @ self._arrivals)[:, :: self._frame.ports, 0].real
        self._products = np.tensordot(self._blur, seen[:, :, None] * seen[:, None], 1)
        """(elevation, 2, 2): the mean products of a UE's amplitudes on the frame's two halves."""
        self._known_pilots: dict[int, tuple[Complex, Real, Complex | None]] = {}
        self._evidence: Real = np.zeros((context.ues, len(_ELEVATIONS)))
        self._levels: dict[int, tuple[Real, Real, Real]] = {}
        """By scheme: a fading sum of each UE's log SNRs, their number, and the newest's slot."""

    def admit(self, ue: int, learned: Any) -> None:
        super().admit(ue, learned)
        self._evidence[ue] = 0
        for sums, counts, _ in self._levels.values():
            sums[ue] = counts[ue] = 0

    def observe(self, reports: Sequence[Report]) -> None:
        super().observe([self._untilted(report) for report in reports])

    def estimate(self, request: Request) -> Estimate:
        """E (x) C on the ports and their change with tilt, with E a UE's mean products."""
        estimate, frame = super().estimate(request), self._frame
        if estimate.basis is None or estimate.moment is None or not self._has_rows:
            return estimate
        turn = frame.pilots.conj().T @ estimate.basis
        if power(turn).sum() < 0.999 * frame.ports:
            return estimate
        products = np.tensordot(self._posterior(estimate.owners), self._products, 1)
        products = (products / products[:, :1, :1]).astype(np.float32)
        moment = products[:, None, :, None, :, None] * estimate.moment[:, :, None, :, None]
        principal = products[:, None, 0, :, None] * estimate.principal[:, :, None]
        shape = *principal.shape[:2], frame.size
        return replace(
            estimate,
            principal=principal.reshape(shape),
            moment=moment.reshape(*shape, frame.size),
            basis=np.hstack([estimate.basis, frame.basis[:, frame.ports :] @ turn]),
        )

    def _posterior(self, ues: Index) -> Real:
        """(ue, elevation), up to a factor."""
        scores = self._evidence[ues] - 0.5 * (_ELEVATIONS / _BETWEEN_UES) ** 2
        return np.exp(scores - scores.max(axis=1, keepdims=True))

    def _untilted(self, report: Report) -> Report:
        """Learn from a report, and give it as it would have been at the cell's tilt."""
        if report.pilots.ndim == 3 or not self._has_rows:
            return report
        gains, pilots = self._of_pilots(report.pilots)
        if pilots is None:
            return report
        self._learn_elevation(report, gains)
        posterior = self._posterior(report.ues)
        factor = posterior @ self._products[:, 0, 0] / (posterior @ gains)
        return replace(report, pilots=pilots, gains=report.gains * factor[:, None])

    def _learn_elevation(self, report: Report, gains: Real) -> None:
        """At the right elevation, the SNR over the pilots' gain stays near its recent mean."""
        if id(report.scheme) not in self._levels:
            column = np.zeros((len(self._evidence), 1))
            self._levels[id(report.scheme)] = np.zeros_like(self._evidence), column, column.copy()
        sums, counts, slots = self._levels[id(report.scheme)]
        ues, level = report.ues, np.log((report.total_snr[:, None] + 1e-9) / gains)
        exact, gap_s = ~report.saturated[:, None], (report.slot - slots[ues]) * self._slot_s
        fading = np.exp(-gap_s / _LEVEL_MEMORY_S)
        total, count = fading * sums[ues], fading * counts[ues]
        misfit = np.minimum(abs(level - total / (count + 1e-9)) / _FADING, _OUTLIER) ** 2
        kept = np.exp((self._layers.slot[ues, None] - report.slot) * self._slot_s / _MEMORY_S)
        self._evidence[ues] = kept * self._evidence[ues] - exact * count / (count + 1) * misfit / 2
        sums[ues], counts[ues], slots[ues] = total + exact * level, count + exact, report.slot

    def _of_pilots(self, pilots: Complex) -> tuple[Real, Complex | None]:
        """Their gain at each elevation and, if they are the cell's but for a tilt and a turn, the
        same without the tilt."""
        if id(pilots) not in self._known_pilots:
            if len(self._known_pilots) == _MOST_KNOWN_PILOTS:
                self._known_pilots.clear()
            gains = power(pilots.conj().T @ self._arrivals).sum(axis=(1, 2)) / self._frame.ports
            left, sizes, right = np.linalg.svd(self._frame.pilots.conj().T @ pilots)
            untilted = self._frame.pilots @ left @ right if np.ptp(sizes) < 1e-3 else None
            self._known_pilots[id(pilots)] = pilots, self._blur @ gains, untilted
        return self._known_pilots[id(pilots)][1:]
