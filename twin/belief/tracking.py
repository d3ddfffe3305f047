"""A belief about the channel at the time of use, from each UE's history of reports.

Powers are in units of the noise power, and vectors are on the ports.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Real, power, unit
from twin.channel.world import World
from twin.nr.pilots import same_pilots
from twin.nr.report import Feedback, Report
from twin.parts import Belief, Context, Decision, Estimate, Request

_PRIOR_REPORTS = 0.5  # a white covariance counts as much as this many reports
_COARSE_ERROR = 0.2  # a report that misses this much or more is coarse
_COARSE_WEIGHT = 0.3  # of a precise report, for the covariance
_QUANTISATION = 0.03  # the share of a report's power that is quantisation error
_NOVELTY = 0.03  # the share of it that may lie where the covariance has nothing
_UNREPORTED = 0.5  # a UE reports its strongest directions, so the others have less than usual
_UNSEEN = 0.2  # of a port's power, in each direction that a UE's own pilots miss
_PERSISTENCE_STEP = 0.03


def _outer(vectors: Complex) -> Complex:
    return vectors[..., :, None] * vectors[..., None, :].conj()


def _trace(matrices: Complex) -> Real:
    return np.einsum("uii->u", matrices).real


class Tracking(Belief):
    """Tracks each UE's covariance over the ports, and conditions it on the latest report.

    A report fades into the covariance as it ages, at a pace learned from successive reports.
    How far a fresh one is off is learned from the rates that it delivered.
    """

    memory_slots: float = Field(60, ge=1)
    """Time constant of the covariance."""
    error: float = Field(0.15, ge=0.005, le=2)
    """The share of the channel's power that a fresh report is first taken to miss."""
    calibration: float = Field(0.01, ge=0, le=1)
    """How fast that share follows the delivered rates; 0 keeps it fixed."""
    persistence: float | None = Field(None, ge=0, le=1)
    """The share of a report that still holds a slot later. Left out, it is learned for each UE."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        values = world.ues.count * world.cell.subbands * world.cell.ports**2
        slots = feedback.waiting_slots(world.slots) + 1
        yield "kind or feedback.delay_slots, which keeps moments", 16 * slots * values

    def start(self, context: Context) -> None:
        ues, ports = context.ues, context.cell.ports
        self._eye, self._noise_power = np.eye(ports), context.cell.noise_power
        self._delay = context.feedback.delay_slots
        # An ACK says less than a rate does, and link adaptation has its own loop for it.
        self._calibration = 0 if context.coded else self.calibration
        self._pilots = context.pilots
        self._sum, self._covariance, self._error_covariance = np.zeros(
            (3, ues, ports, ports), complex
        )
        self._mean, self._eigenvector = np.zeros((2, ues, context.cell.subbands, ports), complex)
        self._measured, self._target = np.zeros((2, ues), int)
        self._known, self._precise = np.zeros((2, ues), bool)
        self._count, self._error = np.zeros(ues), np.full(ues, self.error)
        self._persistence = np.full(ues, 0.4 if self.persistence is None else self.persistence)

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._follow_pilots(report)
            ues, precise = report.ues, report.error < _COARSE_ERROR
            snr = np.maximum(report.snr, 1e-9)
            reported = report.vectors * np.sqrt(report.subband_snr + 1e-9)[..., None]
            if precise and self.persistence is None:
                self._learn_persistence(report)
            self._mean[ues], self._error_covariance[ues] = self._conditioned(report, reported, snr)
            self._learn_covariance(report, reported, 1 if precise else _COARSE_WEIGHT)
            self._eigenvector[ues], self._known[ues], self._precise[ues] = (
                self._mean[ues],
                True,
                precise,
            )
            self._measured[ues], self._target[ues] = report.slot, report.target_slot

    def _follow_pilots(self, report: Report) -> None:
        """Carry what is known over to the report's Q, as far as the two overlap."""
        pilots = report.pilots
        if pilots.ndim == 3:  # only these UEs' pilots are known to have changed
            pilots = np.broadcast_to(self._pilots, (len(self._known), *pilots.shape[1:])).copy()
            pilots[report.ues] = report.pilots
        if same_pilots(pilots, self._pilots):
            return
        rotation, self._pilots = self._pilots.swapaxes(-1, -2) @ pilots.conj(), pilots
        self._mean, self._eigenvector = self._mean @ rotation, self._eigenvector @ rotation
        for matrices in self._sum, self._covariance, self._error_covariance:
            matrices[:] = rotation.swapaxes(-1, -2) @ matrices @ rotation.conj()

    def _conditioned(self, report: Report, reported: Complex, snr: Real) -> tuple[Complex, Complex]:
        """The Gaussian's mean and covariance, given its noisy part along the report's beams."""
        span, level, share = report.scheme.span(report.payload), snr[:, None, None], _QUANTISATION
        if span is None:
            span, share = np.tile(self._eye, (len(snr), 1, 1)), max(report.error, _QUANTISATION)
        ports, rank, beams = len(self._eye), span.shape[1], span.swapaxes(1, 2)
        inside = beams @ span.conj()
        novel = self._eye / ports + (self._eye - inside) / max(ports - rank, 1)
        prior, quantisation_noise = (
            self._covariance[report.ues] + _NOVELTY * level * novel,
            share * level / rank,
        )
        cross = span.conj() @ prior
        gain = np.linalg.solve(cross @ beams + quantisation_noise * np.eye(rank), cross)
        error_covariance = prior - cross.conj().swapaxes(1, 2) @ gain + quantisation_noise * inside
        return reported @ beams.conj() @ gain.conj(), _UNREPORTED * error_covariance

    def _learn_covariance(self, report: Report, reported: Complex, weight: float) -> None:
        ues = report.ues
        kept = np.exp((self._measured[ues] - report.slot) / self.memory_slots)
        total = self._sum[ues] = self._sum[ues] * kept[:, None, None] + weight * _outer(
            reported
        ).mean(axis=1)
        count = self._count[ues] = self._count[ues] * kept + weight
        white = (_PRIOR_REPORTS * _trace(total) / count / len(self._eye))[:, None, None] * self._eye
        self._covariance[ues] = (total + white) / (count + _PRIOR_REPORTS)[:, None, None]

    def _learn_persistence(self, report: Report) -> None:
        """A gradient step on how alike this report and the last were expected to be."""
        ues, gap = report.ues, np.maximum(report.target_slot - self._target[report.ues], 1)
        covariance, before, old = (
            self._covariance[ues],
            unit(self._mean[ues]),
            self._persistence[ues],
        )
        likeness = power((before.conj() * report.vectors).sum(axis=2)).mean(axis=1)
        chance = (before.conj() @ covariance * before).sum(axis=2).real.mean(axis=1)
        chance /= _trace(covariance) + 1e-300
        kept = old**gap
        surprise = likeness - kept * (1 - 2 * _QUANTISATION) - (1 - kept) * chance
        step = _PERSISTENCE_STEP * self._precise[ues] * surprise * kept / old * np.sqrt(gap)
        self._persistence[ues] = np.clip(old + step * (1.1 - old), 0.1, 0.999)

    def estimate(self, request: Request) -> Estimate:
        kept = (self._persistence ** np.abs(request.slot - self._target))[:, None, None]
        unexplained = 1 - kept + kept * self._error[:, None, None]
        spread = kept * self._error_covariance + unexplained * self._covariance
        moment = kept[..., None] * _outer(self._mean) + spread[:, None]
        for _ in range(2):  # power iteration, from the last slot's answer or the new report
            self._eigenvector = (moment @ unit(self._eigenvector)[..., None])[..., 0]
        principal = (
            self._eigenvector
            / (power(self._eigenvector).sum(axis=2, keepdims=True) + 1e-300) ** 0.25
        )
        total = np.einsum("utii->u", moment).real + 1e-300
        error = (1 - power(principal).sum(axis=(1, 2)) / total).clip(1e-3, 0.99)
        principal, moment, basis = (
            principal * self._noise_power**0.5,
            moment * self._noise_power,
            self._pilots,
        )
        if basis.ndim == 3:
            principal = principal @ basis.swapaxes(1, 2)
            beams, level = basis.conj().swapaxes(1, 2), _trace(self._covariance) * self._noise_power
            missed = np.eye(basis.shape[1]) - basis @ beams
            unseen = (_UNSEEN * level / len(self._eye))[:, None, None] * missed
            moment = basis[:, None] @ moment @ beams[:, None] + unseen[:, None]
        age_slots = request.slot - self._measured
        return Estimate(
            self._known.copy(),
            principal,
            basis=basis if basis.ndim == 2 else None,
            age_slots=age_slots,
            moment=moment,
            error=error,
        )

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        """An outer loop: trust a UE's fresh reports less while they deliver less than expected."""
        estimate = decision.estimate
        if not self._calibration or estimate.moment is None:
            return
        signal, rest = estimate.expected_powers(decision.precoder)
        expected = np.log2(1 + signal / (rest + self._noise_power)).mean(axis=1)
        telling = (estimate.age_slots == self._delay) & (expected > 0.5)
        self._error = np.clip(
            self._error * np.exp(self._calibration * telling * (expected - rates)), 0.005, 2
        )
