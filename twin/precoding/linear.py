"""Regularised zero forcing, and the SINR that any precoder delivers.

Throughout this package a channel is (ue, antenna) and its precoder (antenna, ue). A precoder
also takes (ue, subband, antenna), and then gives (subband, antenna, ue). Noise powers and weights
are one number or one for each UE. A UE whose channel is zero gets no power.
"""

import numpy as np

from twin.arrays import Complex, Real, power
from twin.kernels.jit import inline, kernel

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
    precoder, h = (
        np.zeros((subbands, antennas, ues), np.complex64),
        np.empty((ues, antennas), channel.dtype),
    )
    for t in range(subbands):
        served, total, strongest = 0, 1e-300, 0.0
        for i in range(ues):
            for a in range(antennas):
                h[i, a] = channel[i, t, a] * scale[i]
            gain = _power(h[i])
            served, total = served + (gain * weights[i] > 0), total + (gain > 0) * weights[i]
            strongest = max(strongest, gain)
        if not _power(h.ravel()) < np.inf:
            precoder[t].fill(np.nan)
            continue
        system = h @ h.conj().T if ues < antennas else h.T @ h.conj()
        for a in range(len(system)):  # the floor keeps equal channels solvable at any noise
            system[a, a] += max(served, 1e-13 * strongest, 1.0)
        beams = np.linalg.solve(system, h) if ues < antennas else np.linalg.solve(system, h.T).T
        for i in range(ues):
            size = np.sqrt(weights[i] / (total * _power(beams[i]))) if _power(h[i]) else 0.0
            for a in range(antennas):
                precoder[t, a, i] = beams[i, a] * size
    return precoder


@inline
def _power(vector: Complex) -> float:
    total = 0.0
    for x in vector:
        total += x.real**2 + x.imag**2
    return total
