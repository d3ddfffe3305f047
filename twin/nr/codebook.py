"""What the codebooks of TS 38.214 clause 5.2.2.2 have in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from twin.arrays import Complex, Index, Records
from twin.world.pilots import PORT_LAYOUTS


def field_bits(values: int) -> int:
    """The width of a field that takes this many values."""
    return (values - 1).bit_length()


class Codebook(ABC):
    """A single-panel codebook on (N1, N2) dual-polarised ports.

    A PMI is one record of a structured array, with the standard's indices as its fields. An
    object serves one rank. Above rank 1, its vectors have a layer axis before the ports.
    """

    name: ClassVar[str]

    max_rank: int = 1
    """The highest rank that it has with these parameters."""
    has_ordered_layers: ClassVar[bool] = False
    """Whether its layers are the channel's eigenvectors, strongest first."""

    def __init__(self, n1: int, n2: int, rank: int = 1) -> None:
        self.n1, self.n2, self.ports, self.rank = n1, n2, 2 * n1 * n2, rank
        if not 1 <= rank <= self.max_rank:
            raise ValueError(f"this codebook has ranks 1 to {self.max_rank}, not {rank}")
        if (n1, n2) not in PORT_LAYOUTS.get(self.ports, []):
            raise ValueError(f"(N1, N2) = {n1, n2} is not a standard port layout")
        self.o1, self.o2 = 4 if n1 > 1 else 1, 4 if n2 > 1 else 1

    def beam(self, across: Index, up: Index) -> Complex:
        """v(l, m), with the N1 N2 ports of one polarisation along a new last axis."""
        a, b = np.divmod(np.arange(self.n1 * self.n2), self.n2)
        turns = across[..., None] * a / (self.o1 * self.n1) + up[..., None] * b / (
            self.o2 * self.n2
        )
        return np.exp(2j * np.pi * turns)

    @abstractmethod
    def search(self, snapshots: Complex) -> Records:
        """Each UE's PMI for its (snapshot, ue, subband, port) estimates of Q^H h.

        Above rank 1 those are the channel's eigenmodes, strongest first.
        """

    @abstractmethod
    def vectors(self, pmi: Records) -> Complex:
        """The (ue, subband, [layer,] port) unit vectors of PMIs; one subband if wideband."""

    def span(self, pmi: Records) -> Complex | None:
        """(ue, k, port) orthonormal rows: the directions of which each PMI says something."""
        vectors = self.vectors(pmi)
        return vectors.reshape(len(pmi), -1, self.ports) if vectors.shape[1] == 1 else None

    @abstractmethod
    def error(self, subbands: int) -> float:
        """The share of a channel's power that its codeword typically misses, as fitted on UMa."""

    @abstractmethod
    def pack(self, pmi: Records) -> Index:
        """The (ue, field) values that are sent: first those of a fixed width, then the others."""

    @abstractmethod
    def unpack(self, payload: Index) -> Records:
        """The PMIs that `pack` made these values of."""

    @abstractmethod
    def fixed_bits(self, subbands: int) -> list[int]:
        """The width of each of the first fields."""

    def varying_bits(self, fixed: Index, subbands: int) -> Index | None:
        """The (ue, field) widths of the other fields, from the values of the first."""
        return None

    def most_bits(self, subbands: int) -> int:
        """The size of the largest PMI."""
        return sum(self.fixed_bits(subbands))

    @abstractmethod
    def subbands(self, pmi: Records) -> int:
        """How many precoders a PMI holds."""

    def bits(self, pmi: Records) -> Index:
        """The size of each PMI, with whatever Part 1 of the report must say about it."""
        fixed = self.fixed_bits(subbands := self.subbands(pmi))
        varying = self.varying_bits(self.pack(pmi)[:, : len(fixed)], subbands)
        return sum(fixed) + (np.zeros(len(pmi), int) if varying is None else varying.sum(axis=1))

    def __deepcopy__(self, _memo: object) -> Codebook:
        return self  # it never changes
