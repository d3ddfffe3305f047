"""The precoders as parts of a policy."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from twin import precoding
from twin.arrays import Complex, Index, Mask, Real
from twin.exchange import Estimate, Request
from twin.parts import Precoder


class PerSubband(Precoder):
    """Solves each subband for the UEs that are worth a stream, in the estimate's coordinates."""

    uses_samples: ClassVar[bool] = False
    handles_layers: ClassVar[bool] = True

    noise_factor: float | None = Field(None, ge=1e-6, le=1e9)
    """Solve for all scheduled UEs, at this many times the true noise. Left out, the streams and
    the noise follow from the belief's error."""

    def precode(self, estimate: Estimate, request: Request) -> Complex:
        if self.noise_factor is not None:
            return self._beams(estimate, request, request.noise_power * self.noise_factor)
        return self._with_best_streams(estimate, request)

    def _with_best_streams(self, estimate: Estimate, request: Request) -> Complex:
        def beams_for(ues: Mask) -> Complex:
            served = request.only(ues)
            return self._beams(estimate, served, self._assumed_noise(estimate, served))

        def rate(precoder: Complex) -> float:
            return float(request.weights @ precoding.expected_rates(estimate, request, precoder))

        chosen, promised = request.active, request.promised_rate
        if promised is None:
            chosen, promised = precoding.worth_serving(estimate, request)
        # On a known channel the solver's own choice of UEs is mostly better than the greedy one.
        is_exact = not np.count_nonzero(estimate.error)
        best = beams_for(request.active if is_exact else chosen)
        if (reached := rate(best)) >= promised:
            return best
        alone, rate_alone = precoding.worth_serving(estimate, request, most_ues=1)
        others = [chosen] * is_exact + [alone] * (rate_alone > reached)
        return max(best, *map(beams_for, others), key=rate) if others else best

    def _assumed_noise(self, estimate: Estimate, request: Request) -> Real:
        """(ue,): the noise and what leaks from the others' beams, over the share that is signal."""
        own = np.bincount(estimate.owners, request.active)[estimate.owners]
        others = 1 - own / (np.count_nonzero(request.active) or 1)
        rows = estimate.principal.reshape(len(request.active), -1)
        gain = np.vecdot(rows, rows).real / estimate.principal.shape[1]
        return (request.noise_power + request.leakage * gain * others) / (1 - estimate.error)

    def _beams(self, estimate: Estimate, request: Request, noise: Real) -> Complex:
        ues, subbands, size = estimate.principal.shape
        precoder = np.zeros((subbands, size, ues), np.complex64)
        (served,) = request.active.nonzero()
        if len(served):
            precoder[..., served] = self._solve_for(
                served, estimate, noise[served], request.weights[served]
            )
        return precoder if estimate.basis is None else estimate.basis @ precoder

    def _solve_for(self, ues: Index, estimate: Estimate, noise: Real, weights: Real) -> Complex:
        samples = None if estimate.samples is None else estimate.samples[:, ues]
        return self.solve(estimate.principal[ues], samples, noise, weights)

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

    def _with_best_streams(self, estimate: Estimate, request: Request) -> Complex:
        """It gives every scheduled UE a stream."""
        return self._beams(estimate, request, self._assumed_noise(estimate, request))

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

    def _assumed_noise(self, estimate: Estimate, request: Request) -> Real:
        if estimate.moment is None:
            return super()._assumed_noise(estimate, request)
        return request.noise_power

    def _solve_for(self, ues: Index, estimate: Estimate, noise: Real, weights: Real) -> Complex:
        if estimate.moment is not None:
            moment = estimate.moment[ues]
        elif estimate.samples is not None:
            draws = estimate.samples[:, ues].transpose(1, 2, 3, 0)
            moment = draws @ draws.conj().mT / draws.shape[3]
        else:
            return super()._solve_for(ues, estimate, noise, weights)
        return precoding.moment_wmmse(
            estimate.principal[ues],
            moment,
            noise,
            weights=weights,
            iterations=self.iterations,
            doubt=self.doubt,
        )


class StochasticWmmse(PerSubband):
    """Stochastic WMMSE, one step for each of the belief's samples; WMMSE if it has none."""

    uses_samples: ClassVar[bool] = True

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
