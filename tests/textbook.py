"""Slow, plain versions of the algorithms, against which the tests and benchmarks measure."""

import numpy as np


def sum_rate(channels, precoder, noise, weights=1.0):
    """Mean weighted sum rate over (draw, ue, antenna) channels."""
    received = np.abs(channels.conj() @ precoder) ** 2
    signal = np.einsum("dii->di", received)
    rates = np.log2(1 + signal / (received.sum(axis=2) - signal + noise))
    return (weights * rates).sum(axis=1).mean()


def stochastic_wmmse(samples, noise, start, rho=0.01, weights=1.0, remember=True):
    """An eigendecomposition and 30 bisection steps for each sample, in complex128."""
    v = start.astype(complex)
    eye = np.eye(len(v))
    a, b = 0, 0
    for h in samples.astype(complex):
        g = h.conj() @ v
        u = g.diagonal() / ((np.abs(g) ** 2).sum(axis=1) + noise)
        w = weights / (1 - (u.conj() * g.diagonal()).real)
        a = remember * a + rho * eye + (h.T * (w * np.abs(u) ** 2)) @ h.conj()
        b = remember * b + rho * v + h.T * (w * u)
        values, vectors = np.linalg.eigh(a)
        rotated = vectors.conj().T @ b
        energy = (np.abs(rotated) ** 2).sum(axis=1)
        low, high = 0.0, np.sqrt(energy.sum())
        for _ in range(30):
            mu = (low + high) / 2
            if (energy / (values + mu) ** 2).sum() > 1:
                low = mu
            else:
                high = mu
        v = vectors @ (rotated / (values + high)[:, None])
    return v


def wmmse(channel, noise, start, iterations, weights=1.0):
    repeated = np.repeat(channel[None], iterations, axis=0)
    return stochastic_wmmse(repeated, noise, start, 0.0, weights, remember=False)


def ezf(channel, noise, weights):
    """A fresh inverse after each UE that is dropped, in enough precision for any rank."""
    served, precoder = np.arange(len(channel)), np.zeros(channel.T.shape, complex)
    while True:
        norms, worth = np.linalg.norm(channel[served], axis=1), weights[served]
        own = channel[served].T / norms
        _, values, rows = np.linalg.svd(own)
        values = np.pad(values, (0, len(served) - len(values)))
        inverse = rows.conj().T / (values**2 + 1e-12) @ rows
        floor = inverse.diagonal().real * noise / norms**2
        depth = worth * (1 + floor.sum()) / worth.sum() - floor
        if len(served) == 1 or (depth.min() > 0 and inverse.real.max() < 1e9):
            beams = own @ inverse
            precoder[:, served] = beams / np.linalg.norm(beams, axis=0) * np.sqrt(depth)
            return precoder
        served = np.delete(served, (floor / worth).argmax())


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def uncertain_channels(rng, draws, ues, antennas, spread=0.7, rank=3):
    """Draws about a mean, with errors that lie in a few directions for each UE."""
    mean, directions = gaussian(rng, ues, antennas), gaussian(rng, ues, rank, antennas)
    errors = np.einsum("dur,ura->dua", gaussian(rng, draws, ues, rank), directions)
    return (mean + spread * errors / np.sqrt(rank)) / np.sqrt(1 + spread**2)
