"""What Type II and enhanced Type II share: L orthogonal beams of one rotated grid."""

from abc import abstractmethod
from itertools import combinations
from typing import ClassVar

import numpy as np

from twin.arrays import Complex, Index, Real, Records, power
from twin.kernels.principal import principal_components
from twin.kernels.projection import by_polarisation, matched_filters
from twin.nr.codebook import Codebook, field_bits


class BeamCombination(Codebook):
    """A codebook that combines L orthogonal beams of one rotated grid.

    Above rank 1, PMIs are (ue, layer) records. The fields that the layers share stand in each of
    them, and are sent once. `highest_rank` is the highest that the UE may report, which sets the
    size of the count of coefficients in Part 1.
    """

    has_ordered_layers: ClassVar[bool] = True
    _shared: ClassVar[int]
    """How many of a layer's first fields are shared."""

    def __init__(self, n1: int, n2: int, beams: int, rank: int, highest_rank: int | None) -> None:
        super().__init__(n1, n2, rank)
        self.highest_rank = min(highest_rank or rank, self.max_rank)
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

    def _targets(self, snapshots: Complex) -> Real:
        """What a search fits, ready to be projected: each UE's layers, one after the other."""
        if self.rank == 1:
            one = snapshots[0] if len(snapshots) == 1 else principal_components(snapshots)
            return by_polarisation(one)
        layers = snapshots[: self.rank].swapaxes(0, 1)
        return by_polarisation(layers.reshape(len(layers), -1, self.ports))

    def _by_ue(self, layers: Records) -> Records:
        return layers if self.rank == 1 else layers.reshape(-1, self.rank)

    def vectors(self, pmi: Records) -> Complex:
        found = self._combine(pmi.ravel(), self._weights(pmi.ravel()))
        return found if self.rank == 1 else found.reshape(*pmi.shape, -1, self.ports).swapaxes(1, 2)

    def pack(self, pmi: Records) -> Index:
        """The shared fields, each layer's others of a fixed width, and then each layer's rest."""
        layers = self._pack_layers(pmi.ravel())
        if self.rank == 1:
            return layers
        edges = [self._shared, len(self._layer_bits())]
        shared, *own = np.split(layers.reshape(*pmi.shape, -1), edges, axis=2)
        return np.hstack([shared[:, 0], *(part.reshape(len(pmi), -1) for part in own)])

    def unpack(self, payload: Index) -> Records:
        return self._by_ue(self._unpack_layers(self._each_layer(payload)))

    def fixed_bits(self, subbands: int) -> list[int]:
        bits = self._layer_bits()
        return bits[: self._shared] + bits[self._shared :] * self.rank

    def varying_bits(self, fixed: Index, subbands: int) -> Index:
        return self._varying_layer_bits(self._each_layer(fixed), subbands).reshape(len(fixed), -1)

    def _each_layer(self, payload: Index) -> Index:
        """A payload, or its first fields, with a whole row for each layer."""
        if self.rank == 1:
            return payload
        shared, *own = np.split(payload, [self._shared, len(self.fixed_bits(1))], axis=1)
        rows = len(payload) * self.rank
        own = [part.reshape(rows, part.shape[1] // self.rank) for part in own]
        return np.hstack([shared.repeat(self.rank, axis=0), *own])

    @abstractmethod
    def _weights(self, layers: Records) -> Complex:
        """(layer, subband, 2 L) on the beams."""

    @abstractmethod
    def _pack_layers(self, layers: Records) -> Index: ...

    @abstractmethod
    def _unpack_layers(self, payload: Index) -> Records: ...

    @abstractmethod
    def _layer_bits(self) -> list[int]: ...

    @abstractmethod
    def _varying_layer_bits(self, fixed: Index, subbands: int) -> Index: ...

    def _chosen(self, pmi: Records) -> Complex:
        """The (ue, L, port of one polarisation) beams that each PMI names."""
        return self._grids[(pmi["q1"] * self.o2 + pmi["q2"])[:, None], self._sets[pmi["i12"]]]

    def span(self, pmi: Records) -> Complex:
        chosen = self._chosen(pmi.ravel()[:: self.rank])
        rows = np.zeros((len(pmi), 2 * self.beams, self.ports), np.complex64)
        rows[:, : self.beams, : self.ports // 2] = rows[:, self.beams :, self.ports // 2 :] = chosen
        return rows

    def _combine(self, pmi: Records, weights: Complex) -> Complex:
        """Unit vectors from (ue, subband, 2 L) weights on the beams that each PMI names."""
        chosen = self._chosen(pmi)
        norm = np.sqrt(power(weights).sum(axis=-1, keepdims=True))
        scaled = (weights / np.maximum(norm, 1e-9)).astype(np.complex64)
        return (scaled.reshape(len(pmi), -1, self.beams) @ chosen).reshape(*weights.shape[:2], -1)
