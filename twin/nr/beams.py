"""What Type II and enhanced Type II share: L orthogonal beams of one rotated grid."""

from itertools import combinations

import numpy as np

from twin.arrays import Complex, Real, Records, power
from twin.kernels.principal import principal_components
from twin.kernels.projection import by_polarisation, matched_filters
from twin.nr.codebook import Codebook, field_bits


class BeamCombination(Codebook):
    """A codebook that combines L orthogonal beams of one rotated grid."""

    def __init__(self, n1: int, n2: int, beams: int) -> None:
        super().__init__(n1, n2)
        if not 2 <= beams <= n1 * n2:
            raise ValueError(f"{self.ports} ports cannot combine {beams} beams")
        self.beams = beams
        q1, q2, up, across = np.indices((self.o1, self.o2, n2, n1))
        grids = self.beam(self.o1 * across + q1, self.o2 * up + q2) / np.sqrt(n1 * n2)
        # (rotation q1 O2 + q2, beam N1 n2 + n1, port of one polarisation)
        self._grids = grids.reshape(self.o1 * self.o2, n1 * n2, -1).astype(np.complex64)
        self._filters = matched_filters(self._grids.reshape(-1, n1 * n2))
        # i12 counts the sets of beams in reverse lexicographic order.
        self._sets = np.array(list(combinations(range(n1 * n2), beams))[::-1])
        self._i12_of_mask = np.zeros(1 << n1 * n2, np.int64)
        self._i12_of_mask[(1 << self._sets).sum(axis=1)] = np.arange(len(self._sets))
        self._beam_bits = [field_bits(size) for size in (self.o1, self.o2, len(self._sets))]

    def _error_beyond_beams(self) -> float:
        """The share of a typical channel's power that the L beams and their weights miss."""
        return 0.02 + 0.04 * float(np.log2(self.n1 * self.n2 / self.beams))

    @staticmethod
    def _targets(snapshots: Complex) -> Real:
        """What a search fits: each UE's principal component, ready to be projected."""
        return by_polarisation(
            snapshots[0] if len(snapshots) == 1 else principal_components(snapshots)
        )

    def _chosen(self, pmi: Records) -> Complex:
        """The (ue, L, port of one polarisation) beams that each PMI names."""
        return self._grids[(pmi["q1"] * self.o2 + pmi["q2"])[:, None], self._sets[pmi["i12"]]]

    def span(self, pmi: Records) -> Complex:
        chosen, rows = (
            self._chosen(pmi),
            np.zeros((len(pmi), 2 * self.beams, self.ports), np.complex64),
        )
        rows[:, : self.beams, : self.ports // 2] = rows[:, self.beams :, self.ports // 2 :] = chosen
        return rows

    def _combine(self, pmi: Records, weights: Complex) -> Complex:
        """Unit vectors from (ue, subband, 2 L) weights on the beams that each PMI names."""
        chosen = self._chosen(pmi)
        norm = np.sqrt(power(weights).sum(axis=-1, keepdims=True))
        scaled = (weights / np.maximum(norm, 1e-9)).astype(np.complex64)
        return (scaled.reshape(len(pmi), -1, self.beams) @ chosen).reshape(*weights.shape[:2], -1)
