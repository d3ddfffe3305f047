"""Stochastic WMMSE: 32 antennas, 10 UEs and 100 samples."""

import numpy as np
import torch

from benchmarks import batched
from benchmarks.measure import Row, seconds
from tests import textbook
from twin.kernels.principal import principal_components
from twin.precoding import start_point, stochastic_wmmse

NOISE = 0.1


def problem(seed, antennas=32):
    """The samples, the start, and held-out draws to score on."""
    rng = np.random.default_rng(seed)
    draws = textbook.uncertain_channels(rng, 2100, 10, antennas).astype(np.complex64)
    return draws[:100].copy(), start_point(principal_components(draws[:100]), NOISE), draws[100:]


def textbook_s(antennas):
    samples, start, _ = problem(7, antennas)
    return seconds(lambda: textbook.stochastic_wmmse(samples, NOISE, start), calls=5)


def rows(scratch):
    samples, starts, held_out = zip(*map(problem, range(64)), strict=True)
    stacked = torch.from_numpy(np.stack(samples, axis=1)), torch.from_numpy(np.stack(starts))
    pairs = list(zip(samples, starts, strict=True))
    ways = {
        "twin": lambda: [stochastic_wmmse(h, NOISE, start=v) for h, v in pairs],
        "textbook NumPy": lambda: [textbook.stochastic_wmmse(h, NOISE, v) for h, v in pairs],
        "torch over 64 slots": lambda: batched.stochastic_wmmse(stacked[0], NOISE, stacked[1]),
    }

    def rates(precoders):
        scored = zip(held_out, np.asarray(precoders), strict=True)
        return np.array([textbook.sum_rate(h, v, NOISE) for h, v in scored])

    ours, own_rates = seconds(ways["twin"], calls=3) / 64, rates(ways["twin"]())
    for name, target in ("textbook NumPy", "≥ 60"), ("torch over 64 slots", "≥ 5"):
        slow, their_rates = seconds(ways[name], 3) / 64, rates(ways[name]())
        yield Row(
            f"stochastic WMMSE; rate at least {min(own_rates / their_rates):.4f} of the "
            f"baseline's, which is at least {min(their_rates / rates(starts)):.2f} of the start's",
            f"{ours * 1e3:.3f} ms",
            f"{name}, {slow * 1e3:.2f} ms",
            slow / ours,
            target,
        )
