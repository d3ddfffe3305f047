"""Samples from the paper's decoders, kept for the reports that come again."""

from typing import Any

import numpy as np

from twin import kernels, learning
from twin.arrays import Complex, Index, Real
from twin.exchange import Context
from twin.learning.models.paper.architecture import Architecture
from twin.learning.store import Weights

_SETS = 4  # for each decoder, codeword and CQI
_MOST_BYTES = 64e6  # in all cells


class Draws:
    """A decoder is conditioned on a report alone, and there are few different reports. So each has
    a few independent sets of samples, made when first needed, of which a slot takes one at random.
    """

    def __init__(
        self, architecture: Architecture, decoders: int, count: int, context: Context
    ) -> None:
        self._decoders, self._count = learning.Decoders(architecture, decoders), count
        self._nothing = np.zeros((count + 1, architecture.size), np.complex64)
        self._most = _MOST_BYTES / context.cells / self._nothing.nbytes
        self._sets: dict[Any, Complex] = {}
        """Each is its samples, and then their principal component."""

    def load(self, decoder: int, weights: Weights) -> None:
        self._decoders.load(decoder, weights)
        self._sets.clear()

    def take(
        self, which: Index, coarse: Complex, snr: Real, rng: np.random.Generator
    ) -> tuple[Complex, Complex]:
        """(sample, row, size) unit vectors from the decoders `which[row]`, or zero where that is
        -1; and their (row, size) principal components."""
        if len(self._sets) > self._most:
            self._sets.clear()
        turns = (_SETS * rng.random(len(which))).astype(int).tolist()
        keys = list(zip(which.tolist(), map(bytes, coarse), snr.tolist(), turns, strict=True))
        if new := {key: k for k, key in enumerate(keys) if key[0] >= 0 and key not in self._sets}:
            rows = list(new.values())
            drawn = self._decoders.sample(which[rows], coarse[rows], snr[rows], self._count, rng)
            drawn = np.vstack([drawn, kernels.principal.principal_components(drawn)[None]])
            self._sets.update(zip(new, drawn.swapaxes(0, 1).copy(), strict=True))
        found = np.array([self._sets.get(key, self._nothing) for key in keys]).swapaxes(0, 1)
        return found[:-1], found[-1]
