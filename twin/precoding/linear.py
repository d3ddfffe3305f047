"""Closed-form precoders, and the SINR that any precoder delivers.

A channel is (ue, antenna) and a precoder (antenna, ue). Noise powers and weights are one number
or one for each UE. A UE whose channel is zero gets no power.
"""

import numpy as np

from twin.arrays import Complex, Real, power, unit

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
    ues, antennas = channel.shape
    columns = channel.T * inverse_noise(noise_power, ues)
    gains = power(columns).sum(axis=0)
    shares = (gains > 0) * np.asarray(weights, np.float64)
    if not shares.any():
        return np.zeros((antennas, ues), np.complex64)
    # The floor keeps equal channels solvable however small the noise.
    loading = max(np.count_nonzero(shares), 1e-13 * gains.max())
    if ues < antennas:
        directions = columns @ np.linalg.inv(columns.conj().T @ columns + loading * np.eye(ues))
    else:
        covariance = columns @ columns.conj().T + loading * np.eye(antennas)
        directions = np.linalg.solve(covariance, columns)
    return (unit(directions, axis=0) * np.sqrt(shares / shares.sum())).astype(np.complex64)


def ezf(channel: Complex, noise_power: PerUe, *, weights: PerUe = 1.0) -> Complex:
    """Eigen zero forcing with weighted water-filling. `channel` holds principal components.

    UEs that water-filling leaves dry are dropped one by one, and need no null. So are those whose
    nulls are impossible, as with equal channels or more UEs than antennas.
    """
    ues, antennas = channel.shape
    columns = channel.T * inverse_noise(noise_power, ues)
    norms, weights = power(columns).sum(axis=0), np.full(ues, weights, np.float64)
    precoder, served = np.zeros((antennas, ues), np.complex64), np.flatnonzero(norms * weights > 0)
    directions = unit(columns, axis=0)
    while len(served):
        own, worth = directions[:, served], weights[served]
        inverse = np.linalg.inv(own.conj().T @ own + 1e-12 * np.eye(len(served)))
        floor = inverse.diagonal().real / norms[served]  # one over each UE's gain
        depth = worth * (1 + floor.sum()) / worth.sum() - floor
        if len(served) == 1 or (depth.min() > 0 and inverse.real.max() < 1e9):
            shares = depth / depth.sum() if len(served) > 1 else 1
            precoder[:, served] = unit(own @ inverse, axis=0) * np.sqrt(shares)
            break
        served = np.delete(served, (floor / worth).argmax())
    return precoder
