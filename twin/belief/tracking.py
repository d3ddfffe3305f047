"""A belief about the channel at the time of use, from each UE's history of reports.

Powers are in units of the noise power, and vectors are on the ports.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from twin import kernels
from twin.arrays import Complex, Real, power, unit
from twin.channel.world import World
from twin.exchange import Context, Decision, Estimate, Request
from twin.feedback.layers import Layers
from twin.nr.cqi import level_change
from twin.nr.report import Feedback, Report
from twin.parts import Belief
from twin.world.pilots import same_pilots

_PRIOR_REPORTS = 0.5  # a white covariance counts as much as this many reports
_COARSE_ERROR = 0.2  # a report that misses this much or more is coarse
_COARSE_WEIGHT = 0.3  # of a precise report, for the covariance
_QUANTISATION = 0.03  # the share of a report's power that is quantisation error
_NOVELTY = 0.03  # the share of it that may lie where the covariance has nothing
_UNREPORTED = 0.5  # a UE reports its strongest directions, so the others have less than usual
_UNSEEN = 0.2  # of a port's power, in each direction that a UE's own pilots miss
_MEMORY_S = 0.3
_FIRST_PERSISTENCE = 0.4  # over 5 ms
_PERSISTENCE_STEP = 0.03


def _trace(matrices: Complex) -> Real:
    return np.einsum("uii->u", matrices).real


class Tracking(Belief):
    """Tracks each UE's covariance over the ports, and conditions it on the latest report.

    A report fades into the covariance as it ages, at a pace learned from successive reports.
    How far a fresh one is off is learned from whether it delivered the rate expected.
    """

    handles_layers: ClassVar[bool] = True

    memory_slots: float | None = Field(None, ge=1)
    """Time constant of the covariance. Left out: 300 ms."""
    error: float = Field(0.15, ge=0.005, le=2)
    """The share of the channel's power that a fresh report is first taken to miss."""
    calibration: float = Field(0.01, ge=0, le=1)
    """How fast that share follows the ACKs of the rates that it expected; 0 keeps it fixed."""
    persistence: float | None = Field(None, ge=0, le=1)
    """The share of a report that still holds a slot later. Left out: 0.4 for 5 ms, and then learned
    for each UE from its successive precise reports."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        values = math.prod(world.shape[:-1]) * world.cell.ports**2
        slots = feedback.waiting_slots(world.slots) + 1
        yield "kind or feedback.delay_slots, which keeps moments", 16 * slots * values

    def start(self, context: Context) -> None:
        ues, ports = context.ues, context.cell.ports
        self._eye, self._noise_power = np.eye(ports), context.cell.noise_power
        self._delay, self._has_neighbours = context.feedback.delay_slots, context.has_neighbours
        # An ACK says less than a rate does, and link adaptation has its own loop for it.
        self._calibration = 0 if context.coded else self.calibration
        self._pilots = context.pilots
        self._sum, self._covariance, self._error_covariance = np.zeros(
            (3, ues, ports, ports), complex
        )
        self._mean = np.zeros((ues, context.cell.subbands, context.max_rank, ports), complex)
        self._layers = Layers(context)
        self._target, self._precise = np.zeros(ues, int), np.zeros(ues, bool)
        self._count, self._error = np.zeros(ues), np.full(ues, self.error)
        first = _FIRST_PERSISTENCE ** (context.slot_s / 0.005)
        self._first_persistence = first if self.persistence is None else self.persistence
        self._persistence = np.full(ues, self._first_persistence)
        self._memory_slots = self.memory_slots or max(_MEMORY_S / context.slot_s, 1)

    def release(self, ue: int) -> tuple[float, float]:
        self._layers.forget(ue)
        return self._persistence[ue], self._error[ue]

    def admit(self, ue: int, learned: tuple[float, float] | None) -> None:
        self._layers.forget(ue)
        self._sum[ue] = self._covariance[ue] = self._count[ue] = self._precise[ue] = 0
        self._persistence[ue], self._error[ue] = learned or (self._first_persistence, self.error)

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._follow_pilots(report)
            if self._has_neighbours:
                self._follow_level(report)
            ues, precise = report.ues, report.error < _COARSE_ERROR
            reported = report.modes
            if precise and self.persistence is None and self._precise[ues].any():
                self._learn_persistence(report)
            self._condition(report, reported)
            self._learn_covariance(report, reported, 1.0 if precise else _COARSE_WEIGHT)
            self._precise[ues], self._target[ues] = precise, report.target_slot
            self._layers.follow(report)

    def _follow_pilots(self, report: Report) -> None:
        """Carry what is known over to the report's Q, as far as the two overlap."""
        pilots = report.pilots
        if pilots.ndim == 3:  # only these UEs' pilots are known to have changed
            pilots = np.broadcast_to(self._pilots, (len(self._target), *pilots.shape[1:])).copy()
            pilots[report.ues] = report.pilots
        if same_pilots(pilots, self._pilots):
            return
        rotation, self._pilots = self._pilots.swapaxes(-1, -2) @ pilots.conj(), pilots
        self._mean = self._mean @ rotation[..., None, :, :]
        for matrices in self._sum, self._covariance, self._error_covariance:
            matrices[:] = rotation.swapaxes(-1, -2) @ matrices @ rotation.conj()

    def _follow_level(self, report: Report) -> None:
        factor = level_change(report.total_snr, _trace(self._covariance[report.ues]))[:, None, None]
        self._sum[report.ues] *= factor
        self._covariance[report.ues] *= factor

    def _condition(self, report: Report, reported: Complex) -> None:
        """A Gaussian's mean m and error covariance P, given its noisy part along some beams.

        With the report's beams as the columns of B, and C the covariance plus some novelty:

            G = C B (B^H C B + n I)^-1,    m = G B^H reported,    P = C - G B^H C + n B B^H
        """
        span, share = report.span, _QUANTISATION
        if span is None:
            span, share = np.tile(self._eye, (len(reported), 1, 1)), max(report.error, share)
        snr, state = report.total_snr + 1e-9, (self._covariance, self._mean, self._error_covariance)
        span, noise = span.astype(np.complex64), share / span.shape[1] * snr
        kernels.tracking.condition(report.ues, reported, span, _NOVELTY * snr, noise, *state)

    def _learn_covariance(self, report: Report, reported: Complex, weight: float) -> None:
        """C = (S + n_0 tr(S) / (n ports) I) / (n + n_0), for a fading sum S of n reports."""
        kept = np.exp((self._layers.slot[report.ues] - report.slot) / self._memory_slots)
        state = self._sum, self._count, self._covariance
        kernels.tracking.accumulate(report.ues, reported, weight, kept, _PRIOR_REPORTS, *state)

    def _learn_persistence(self, report: Report) -> None:
        """A gradient step on how alike this report and the last were expected to be."""
        ues, gap = report.ues, np.maximum(report.target_slot - self._target[report.ues], 1)
        covariance, before, old = (
            self._covariance[ues],
            unit(self._mean[ues, :, 0]),
            self._persistence[ues],
        )
        likeness = power(np.vecdot(before[:, :, None], report.layers)).sum(axis=2).mean(axis=1)
        chance = (before.conj() @ covariance * before).sum(axis=2).real.mean(axis=1)
        chance = np.minimum(report.rank * chance / (_trace(covariance) + 1e-300), 1)
        kept = old**gap
        surprise = likeness - kept * (1 - 2 * _QUANTISATION) - (1 - kept) * chance
        step = _PERSISTENCE_STEP * self._precise[ues] * surprise * old ** (gap - 1) * np.sqrt(gap)
        self._persistence[ues] = np.clip(old + step * (1.1 - old), 0.1, 0.999)

    def estimate(self, request: Request) -> Estimate:
        """E[h h^H] = k (m m^H + P / 2) + (1 - k + k error) C, where k of the report is kept."""
        ues = np.flatnonzero(self._layers.ranks * request.active)
        subbands, basis = self._mean.shape[1], self._pilots
        kept = self._persistence ** np.abs(request.slot - self._target)
        matrices = kernels.tracking.blend(
            ues,
            *(self._mean, kept),
            *(self._error_covariance, _UNREPORTED * kept),
            *(self._covariance, 1 - kept + kept * self._error),
        )
        gains = np.full(len(matrices), self._noise_power, np.float32)
        found = self._layers.of_moments(matrices, gains, ues, subbands)
        estimate = Estimate(**found, **self._layers.facts(request.slot), basis=basis)
        return estimate if basis.ndim == 2 else self._on_antennas(estimate)

    def _on_antennas(self, estimate: Estimate) -> Estimate:
        """From each UE's own pilots, with some power in the directions that they miss."""
        rows = self._layers.of_rows
        basis, level = self._pilots[rows], _trace(self._covariance)[rows] * self._noise_power
        beams = basis.conj().mT
        missed = np.eye(basis.shape[1]) - basis @ beams
        unseen = (_UNSEEN * level / len(self._eye))[:, None, None] * missed
        moment = basis[:, None] @ estimate.moment @ beams[:, None] + unseen[:, None]
        return replace(estimate, principal=estimate.principal @ basis.mT, moment=moment, basis=None)

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        """An outer loop: trust a UE's fresh reports less while they deliver less than expected."""
        estimate = decision.estimate
        if not self._calibration or estimate.moment is None or estimate.age_slots is None:
            return
        signal, rest = estimate.expected_powers(decision.precoder)
        expected = decision.by_ue(np.log2(1 + signal / (rest + self._noise_power)).mean(axis=1))
        telling = (estimate.age_slots == self._delay)[: len(rates)] & (expected > 0.5)
        self._error = np.clip(
            self._error * np.exp(self._calibration * telling * np.sign(expected - rates)), 0.005, 2
        )
