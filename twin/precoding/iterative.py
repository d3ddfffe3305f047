"""WMMSE (Shi et al., 2011) and stochastic WMMSE (Razaviyayn et al., 2016)."""

import cmath

import numpy as np

from twin.arrays import Complex, unit
from twin.kernels.principal import principal_components
from twin.kernels.wmmse import iterate
from twin.precoding.linear import PerUe, inverse_noise, rzf

_FEW_ANTENNAS = 8  # solved sooner as they are than reduced


def start_point(principal: Complex, noise_power: PerUe, weights: PerUe = 1.0) -> Complex:
    """Where every iterative precoder starts: RZF on the (ue, antenna) principal components.

    The powers differ by a few percent, because UEs with equal channels and equal powers sit on
    a saddle point that the iteration cannot leave.
    """
    taper = 1 - 0.05 / len(principal) * np.arange(len(principal))
    return rzf(principal, noise_power, weights=weights * taper)


def wmmse(
    channel: Complex,
    noise_power: PerUe,
    *,
    weights: PerUe = 1.0,
    start: Complex | None = None,
    iterations: int = 30,
) -> Complex:
    """Maximise the weighted sum rate on a known channel: (ue, antenna) -> (antenna, ue)."""
    channel = _finite(_checked(channel, "channel", ()), "channel")
    if start is None:
        start = start_point(channel, noise_power, weights)
    channel = channel.swapaxes(0, -2)
    if channel.shape[-1] <= max(channel.shape[-2], _FEW_ANTENNAS):
        return _solve(channel[None], noise_power, weights, start, iterations, 0.0, False)
    # The answer lies in the span of the channels, which is the smaller problem.
    basis = np.linalg.qr(unit(channel).mT)[0]
    reduced, start = channel @ basis.conj(), basis.conj().mT @ start
    return basis @ _solve(reduced[None], noise_power, weights, start, iterations, 0.0, False)


def stochastic_wmmse(
    samples: Complex,
    noise_power: PerUe,
    *,
    weights: PerUe = 1.0,
    start: Complex | None = None,
    rho: float = 0.01,
) -> Complex:
    """Maximise the expected weighted sum rate, one step for each sample of the channel.

    samples is (sample, ue, antenna) and the result is (antenna, ue). `rho` weighs the pull
    towards the previous step (Li et al., equations 10 to 13).
    """
    samples = _checked(samples, "samples", ("sample",))
    if start is None:
        start = start_point(_finite(principal_components(samples), "samples"), noise_power, weights)
    # Any NaN reaches the result, which is far quicker to check than the samples are.
    found = _solve(samples.swapaxes(1, -2), noise_power, weights, start, len(samples), rho, True)
    return _finite(found, "samples")


def _checked(values: Complex, name: str, leading: tuple[str, ...]) -> Complex:
    values = np.asarray(values, np.complex64)
    if values.ndim - len(leading) not in (2, 3) or not values.size:
        axes = ", ".join([*leading, "ue", "[subband,] antenna"])
        raise ValueError(f"{name} must have axes ({axes}), not shape {values.shape}")
    return values


def _finite(values: Complex, name: str) -> Complex:
    if not cmath.isfinite(np.vdot(values, values)):
        raise ValueError(f"{name} holds NaN or infinite values")
    return values


def _solve(
    samples: Complex,
    noise_power: PerUe,
    weights: PerUe,
    start: Complex,
    steps: int,
    rho: float,
    remember: bool,
) -> Complex:
    """samples is (sample, [subband,] ue, antenna)."""
    count, *subbands, ues, antennas = samples.shape
    if start.shape != (wanted := (*subbands, antennas, ues)):
        raise ValueError(f"start must be (antenna, ue) = {wanted}, not {start.shape}")
    priorities = np.full(ues, weights, np.float64)
    if not all(weight >= 0 for weight in priorities.tolist()):
        raise ValueError(f"weights cannot be negative: {weights}")
    precoder = np.array(start, np.complex64, order="C")
    scale, samples = inverse_noise(noise_power, ues), samples.reshape(count, -1, ues, antennas)
    pairs = np.ascontiguousarray(samples.swapaxes(0, 1), np.complex64).view(np.float32)
    for own, v in zip(pairs, precoder.reshape(-1, antennas, ues), strict=True):
        iterate(own, scale, priorities, v, steps, float(rho), remember)
    return precoder
