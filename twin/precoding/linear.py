"""Regularised zero forcing, and the SINR that any precoder delivers.

Throughout this package a channel is (ue, antenna) and its precoder (antenna, ue). A precoder
also takes (ue, subband, antenna), and then gives (subband, antenna, ue). Noise powers and weights
are one number or one for each UE. A UE whose channel is zero gets no power.
"""

import numpy as np

from twin.arrays import Complex, Real, power
from twin.kernels.inner import inner
from twin.kernels.jit import kernel

PerUe = float | Real


def sinr(channel: Complex, precoder: Complex, noise_power: PerUe) -> Real:
    """Linear SINR of each UE, with interference treated as noise: UE i receives h_i^H v_l.

    The channel may have leading axes, such as draws, which the result keeps.
    """
    received = power(np.asarray(channel, np.complex128).conj() @ precoder)
    own = np.eye(received.shape[-1], dtype=bool)
    return received[..., own] / (received.sum(axis=-1, where=~own) + noise_power)


def inverse_noise(noise_power: PerUe, ues: int) -> Real:
    """The factor on each UE's channel that brings its noise power to 1."""
    noise = np.full(ues, noise_power, np.float64)
    if not all(0 < each < np.inf for each in noise.tolist()):
        raise ValueError(f"noise_power must be positive and finite, not {noise_power}")
    return noise**-0.5


def rzf(channel: Complex, noise_power: PerUe, *, weights: PerUe = 1.0) -> Complex:
    """Regularised zero forcing, with the power shared in proportion to the weights."""
    ues, rows = len(channel), np.ascontiguousarray(channel, np.complex128)
    by_subband = rows.reshape(ues, -1, rows.shape[-1])
    found = _rzf(by_subband, inverse_noise(noise_power, ues), np.full(ues, weights, np.float64))
    return found.reshape(*rows.shape[1:], ues)


@kernel
def _rzf(channel: Complex, scale: Real, weights: Real) -> Complex:
    """(H H^H + n I)^-1 H for the n UEs that are served, through the smaller of its two systems."""
    ues, subbands, antennas = channel.shape
    precoder = np.zeros((subbands, antennas, ues), np.complex64)
    h, gains = np.empty((ues, antennas), np.complex128), np.empty(ues)
    for t in range(subbands):
        for i in range(ues):
            for a in range(antennas):
                h[i, a] = channel[i, t, a] * scale[i]
            gains[i] = inner(h[i], h[i]).real
        if not gains.sum() < np.inf:
            precoder[t].fill(np.nan)
            continue
        shares = (gains > 0) * weights
        system = h @ h.conj().T if ues < antennas else h.T @ h.conj()
        # The floor keeps equal channels solvable however small the noise.
        loading = max(np.count_nonzero(shares), 1e-13 * gains.max(), 1.0)
        for a in range(len(system)):
            system[a, a] += loading
        beams = np.linalg.solve(system, h) if ues < antennas else np.linalg.solve(system, h.T).T
        for i in range(ues):
            size = np.sqrt(shares[i] / (shares.sum() * inner(beams[i], beams[i]).real + 1e-300))
            for a in range(antennas):
                precoder[t, a, i] = beams[i, a] * size
    return precoder
