"""Regularised zero forcing, and the SINR that any precoder delivers.

Throughout this package a channel is (ue, antenna) and its precoder (antenna, ue). A precoder
also takes (ue, subband, antenna), and then gives (subband, antenna, ue). Noise powers and weights
are one number or one for each UE. A UE whose channel is zero gets no power.
"""

import numpy as np

from twin.arrays import Complex, Real, power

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
    ues, antennas = len(channel), channel.shape[-1]
    columns = channel.swapaxes(0, -2).mT * inverse_noise(noise_power, ues)
    gains = power(columns).sum(axis=-2, keepdims=True)
    shares = (gains > 0) * np.asarray(weights, np.float64)
    # The floor keeps equal channels solvable however small the noise.
    floor = np.maximum(1e-13 * gains.max(axis=-1, keepdims=True), 1)
    loading = np.maximum((shares > 0).sum(axis=-1, keepdims=True), floor)
    if ues < antennas:
        directions = columns @ np.linalg.inv(columns.conj().mT @ columns + loading * np.eye(ues))
    else:
        covariance = columns @ columns.conj().mT + loading * np.eye(antennas)
        directions = np.linalg.solve(covariance, columns)
    powers = power(directions).sum(axis=-2, keepdims=True)
    total = shares.sum(axis=-1, keepdims=True)
    return (directions * np.sqrt(shares / (total * powers + 1e-300))).astype(np.complex64)
