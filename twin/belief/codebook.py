"""Beliefs that rest on each UE's latest report."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from twin import kernels
from twin.arrays import Complex, Index, Real
from twin.channel.world import World
from twin.exchange import Context, Estimate, Request
from twin.feedback.layers import Layers
from twin.nr.cqi import subband_snr
from twin.nr.report import Feedback, Report
from twin.parts import Belief
from twin.streams import complex_normal
from twin.world.pilots import same_pilots


class LatestReports:
    """Each UE's newest codeword and CQI, and the pilots that they refer to."""

    def __init__(self, context: Context) -> None:
        from twin.belief.ageing import Ageing

        self.layers, self.ageing = Layers(context), Ageing(context)
        self.snr: Real = np.zeros((context.ues, 1))
        """(ue, subband): by the CQI alone."""
        self._gains = np.ones((context.ues, 1, context.max_rank))
        self.words: Complex = np.zeros((*self._gains.shape, context.cell.ports), np.complex64)
        """(ue, subband, layer, port)."""
        self.pilots = context.pilots
        """(antenna, port) while all reports were on the cell's Q, and then (ue, antenna, port)."""

    @property
    def vectors(self) -> Complex:
        """The codewords as (row, subband, port)."""
        return self.words[self.layers.places]

    def add(self, report: Report) -> None:
        ues, rank, snr = report.ues, report.rank, subband_snr(report.cqi, report.subband_cqi)
        if (subbands := max(report.layers.shape[1], snr.shape[1])) > self.words.shape[1]:
            self.words = np.repeat(self.words, subbands, axis=1)
            self.snr = np.repeat(self.snr, subbands, axis=1)
        self.words[ues, :, :rank], self._gains[ues, 0, :rank] = report.layers, report.gains
        self.snr[ues] = snr
        self.layers.follow(report, keep_higher=False)
        self.ageing.observe(report)
        if self.pilots.ndim == 2 and not same_pilots(report.pilots, self.pilots):
            self.pilots = np.repeat(self.pilots[None], len(self.snr), axis=0)
        if self.pilots.ndim == 3:
            self.pilots[ues] = report.pilots

    def estimate(
        self,
        request: Request,
        samples: Complex | None = None,
        principal: Complex | None = None,
        model_version: Index | int = 0,
    ) -> Estimate:
        """The codewords, or (sample, row, subband, port or antenna) samples in their place, whose
        principal components may be known already.

        Either is taken to have power 1, and gets the gain that the CQI reports.
        """
        if principal is None:
            principal = (
                self.vectors if samples is None else kernels.principal.principal_components(samples)
            )
        rows = self.layers.of_rows
        gain = (self.snr * request.noise_power[:, None])[rows] * self._gains[self.layers.places]
        size = np.sqrt(gain, dtype=np.float32)[..., None]
        basis = self.pilots if principal.shape[-1] == self.words.shape[-1] else None

        def scaled(vectors: Complex) -> Complex:
            on_own_pilots = basis is not None and basis.ndim == 3
            return vectors * size @ self.pilots[rows].mT if on_own_pilots else vectors * size

        return Estimate(
            principal=scaled(principal),
            samples=None if samples is None else scaled(samples),
            basis=basis if self.pilots.ndim == 2 else None,
            model_version=model_version,
            error=self.ageing.error(request.slot)[rows],
            **self.layers.facts(request.slot),
        )


class Codeword(Belief):
    """Takes the latest codeword, at the gain of its CQI, for the channel."""

    handles_layers: ClassVar[bool] = True

    def start(self, context: Context) -> None:
        self._latest = LatestReports(context)

    def release(self, ue: int) -> Any:
        self._latest.layers.forget(ue)
        return self._latest.ageing.release(ue)

    def admit(self, ue: int, learned: Any) -> None:
        self._latest.layers.forget(ue)
        self._latest.words[ue] = 0
        self._latest.ageing.admit(ue, learned)

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._latest.add(report)

    def estimate(self, request: Request) -> Estimate:
        return self._latest.estimate(request)


class Sampling(Codeword):
    """A belief that draws fresh samples in every slot."""

    samples: int = Field(100, ge=1, le=10_000)
    """Samples in a slot."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        ues, subbands = world.ues.count * world.ues.antennas, world.cell.subbands
        values = (
            self.samples * ues * self._drawn_size(world) * (subbands if feedback.subband_cqi else 1)
        )
        slots = feedback.waiting_slots(world.slots) + 1
        yield "samples or feedback.delay_slots", 8 * slots * values

    def _drawn_size(self, world: World) -> int:
        return world.cell.ports

    def start(self, context: Context) -> None:
        super().start(context)
        self._rng = context.streams("samples")


class NoisyCodeword(Sampling):
    """The latest codeword plus white Gaussian noise on the ports (Li et al., equation 20)."""

    spread: float = Field(0.1, ge=0, le=100)
    """The noise's expected norm, against the codeword's norm of 1."""

    def estimate(self, request: Request) -> Estimate:
        return self._latest.estimate(request, self._noisy_codewords())

    def _noisy_codewords(self) -> Complex:
        vectors = self._latest.vectors
        noise = complex_normal(self._rng, self.samples, *vectors.shape)
        scale = (1 + self.spread**2) ** -0.5
        return vectors * scale + noise * (scale * self.spread / vectors.shape[-1] ** 0.5)
