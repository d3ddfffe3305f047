"""Linear estimators of h from y = h + noise. Noise power is a number, or one for each track."""

import numpy as np

from twin.arrays import Complex, Real, power

Noise = float | Real
_POWER_STEPS = 4


def _per_track(noise_power: Noise, axes: int) -> Real:
    return np.reshape(np.maximum(noise_power, 1e-12), (-1,) + (1,) * axes)


def space_covariance(h: Complex) -> Complex:
    """The (bin, bin) sample covariance of (track, snapshot, bin) channels, whose mean is zero."""
    rows = h.reshape(-1, h.shape[-1]).astype(complex)
    return rows.T @ rows.conj() / len(rows)


def time_correlation(h: Complex) -> Complex:
    """The (snapshot, snapshot) sample correlation, with a mean of 1 on its diagonal."""
    covariance = space_covariance(h.swapaxes(1, 2))
    return covariance / covariance.diagonal().real.mean()


def lmmse(y: Complex, covariance: Complex, noise_power: Noise) -> Complex:
    """C (C + noise I)^-1 y, for (track, bin) observations of one snapshot."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 0)
    return (y @ vectors.conj() * (values / (values + _per_track(noise_power, 1)))) @ vectors.T


def wiener(y: Complex, correlation: Complex, noise_power: Noise) -> Complex:
    """The last snapshot's (track, bin) channel, from a Wiener filter over time in each bin.

    Each bin's power is not known, so it is estimated from the track itself by expectation
    maximisation. The filter thereby finds the few directions that a track has.
    """
    count, noise = y.shape[1], _per_track(noise_power, 2)
    values, vectors = np.linalg.eigh(correlation[-count:, -count:])
    values = np.maximum(values, 1e-12)[:, None]
    modes = vectors.conj().T @ y
    energy = power(modes)
    level = np.maximum(energy.mean(axis=(1, 2), keepdims=True) - noise, 0.1 * noise)
    for _ in range(_POWER_STEPS):
        gain = level * values / (level * values + noise)
        # Each mode tells of the level in proportion to how well it is heard.
        level = (gain**2 * energy / values).sum(axis=1, keepdims=True) / gain.sum(
            axis=1, keepdims=True
        )
        level = (
            0.8 * level
            + 0.1 * (np.roll(level, 1, axis=2) + np.roll(level, -1, axis=2))
            + 1e-6 * noise
        )
    return vectors[-1] @ (level * values / (level * values + noise) * modes)


def causal_lmmse(y: Complex, covariance: Complex, noise_power: float) -> Complex:
    """Each snapshot of one (snapshot, bin) track, from itself and those before it.

    `covariance` is that of the whole track, flattened. This equals a Kalman filter that knows it.
    """
    from scipy.linalg import cholesky, solve_triangular

    snapshots, bins = y.shape
    root = cholesky(covariance + noise_power * np.eye(y.size), lower=True, check_finite=False)
    innovations = solve_triangular(root, y.ravel(), lower=True, check_finite=False)
    blocks = np.einsum("iaib->iba", root.reshape(snapshots, bins, snapshots, bins)).conj()
    return (
        y - noise_power * np.linalg.solve(blocks, innovations.reshape(snapshots, bins, 1))[..., 0]
    )
