"""The precoders as parts of a policy."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from twin import precoding
from twin.arrays import Complex, Real
from twin.parts import Estimate, Precoder, Request


class PerSubband(Precoder):
    """Solves each subband for the scheduled UEs, in the coordinates of the estimate."""

    noise_factor: float = Field(1, ge=1e-6, le=1e9)
    """The noise assumed, over the true noise. More makes up for errors in the belief."""

    def precode(self, estimate: Estimate, request: Request) -> Complex:
        ues, subbands, size = estimate.principal.shape
        served = slice(None) if request.active.all() else request.active
        noise, weights = request.noise_power[served] * self.noise_factor, request.weights[served]
        samples = None if estimate.samples is None else estimate.samples[:, served]
        principal = estimate.principal[served]
        precoder = np.zeros((subbands, size, ues), np.complex64)
        precoder[..., served] = self.solve(principal, samples, noise, weights)
        return precoder if estimate.basis is None else estimate.basis @ precoder

    @abstractmethod
    def solve(
        self, principal: Complex, samples: Complex | None, noise: Real, weights: Real
    ) -> Complex:
        """(subband, antenna, ue) from (ue, subband, antenna) components, and draws of those."""


class Ezf(PerSubband):
    """Eigen zero forcing, with water-filling at the assumed noise."""

    def solve(
        self, principal: Complex, samples: Complex | None, noise: Real, weights: Real
    ) -> Complex:
        return precoding.ezf(principal, noise, weights=weights)


class Rzf(PerSubband):
    """Regularised zero forcing, with power in proportion to the weights."""

    def solve(
        self, principal: Complex, samples: Complex | None, noise: Real, weights: Real
    ) -> Complex:
        return precoding.rzf(principal, noise, weights=weights)


class Wmmse(PerSubband):
    """WMMSE, taking each UE's principal component for its channel."""

    iterations: int = Field(30, ge=1, le=10_000)
    """Steps from the RZF start."""

    def solve(
        self, principal: Complex, samples: Complex | None, noise: Real, weights: Real
    ) -> Complex:
        return precoding.wmmse(principal, noise, weights=weights, iterations=self.iterations)


class MomentWmmse(Wmmse):
    """WMMSE on the belief's second moments, or those of all its samples at once."""

    iterations: int = Field(12, ge=1, le=10_000)
    """Steps from the RZF start."""
    doubt: float = Field(0.5, ge=0, le=1)
    """The share of a UE's signal beyond its principal component that is not counted on."""

    def precode(self, estimate: Estimate, request: Request) -> Complex:
        moment = estimate.moment
        if moment is None and estimate.samples is not None:
            draws = estimate.samples.transpose(1, 2, 3, 0)
            moment = draws @ draws.conj().swapaxes(2, 3) / draws.shape[3]
        if moment is None:
            return super().precode(estimate, request)
        noise, weights = request.noise_power * self.noise_factor, request.weights * request.active
        precoder = precoding.moment_wmmse(
            estimate.principal,
            moment,
            noise,
            weights=weights,
            iterations=self.iterations,
            doubt=self.doubt,
        )
        return precoder if estimate.basis is None else estimate.basis @ precoder


class StochasticWmmse(PerSubband):
    """Stochastic WMMSE, one step for each of the belief's samples; WMMSE if it has none."""

    rho: float = Field(0.01, ge=0, le=1e6)
    """Weight of the pull towards the previous step."""
    start_from: Literal["wmmse", "rzf"] = "wmmse"
    """The precoder, on the principal components, that the steps start from."""

    def solve(
        self, principal: Complex, samples: Complex | None, noise: Real, weights: Real
    ) -> Complex:
        if samples is None:
            return precoding.wmmse(principal, noise, weights=weights)
        first = precoding.wmmse if self.start_from == "wmmse" else precoding.start_point
        start = first(principal, noise, weights=weights)
        return precoding.stochastic_wmmse(
            samples, noise, weights=weights, start=start, rho=self.rho
        )
