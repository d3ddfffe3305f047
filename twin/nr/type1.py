"""The Type I single-panel codebook (TS 38.214 clause 5.2.2.2.1)."""

from functools import cache
from math import log2
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Records
from twin.kernels import type1_search
from twin.kernels.projection import by_polarisation, matched_filters
from twin.kernels.simd import LANES
from twin.nr.codebook import Codebook, field_bits


class Type1(Codebook):
    """A UE has one antenna, so it reports rank 1. `codewords` also lists rank 2.

    PMI fields: i11, i12, and i2 (subband), which has one entry unless `per_subband`.
    """

    name = "type1"

    def __init__(self, n1: int, n2: int, mode: int = 1, per_subband: bool = False) -> None:
        super().__init__(n1, n2)
        if mode not in (1, 2) or (mode == 2 and self.ports == 2):
            raise ValueError(f"{self.ports} ports have no Type I mode {mode}")
        self.mode, self.per_subband = mode, per_subband
        indices, precoders = self.codewords()
        self._shape = tuple((indices[-1, [0, 1, 3]] + 1).tolist())

        self._words = precoders[..., 0].astype(np.complex64)
        # i2 is a shift of the beam, in mode 2, times four co-phases.
        beams = self._words[::4, : self.ports // 2].reshape(-1, mode**2, self.ports // 2)
        self._groups, padding = len(beams), -len(beams) % LANES
        by_shift = np.pad(beams.swapaxes(0, 1), ((0, 0), (0, padding), (0, 0)))
        self._filters = matched_filters(by_shift.reshape(-1, self.ports // 2))
        self._widths = [field_bits(size) for size in self._shape]

    def codewords(self, rank: int = 1) -> tuple[Index, Complex]:
        """Every (i11, i12, i13, i2) in lexicographic order, and its (port, layer) precoder."""
        offsets = self._second_beams() if rank == 2 else np.zeros((1, 2), int)
        phases, step = 4 // rank, self.mode
        shape = (
            self.n1 * self.o1 // step,
            max(self.n2 * self.o2 // step, 1),
            len(offsets),
            phases * step**2,
        )
        i11, i12, i13, i2 = indices = np.indices(shape).reshape(4, -1)
        shift, n = np.divmod(i2, phases)
        across = step * i11 + (shift % 2 if self.n2 > 1 else shift)
        up = step * i12 + shift // 2 * (self.n2 > 1)
        phase = (1j**n)[:, None]
        first, second = (
            self.beam(across, up),
            self.beam(across + offsets[i13, 0], up + offsets[i13, 1]),
        )
        layers = [np.hstack([first, phase * first]), np.hstack([second, -phase * second])]
        return indices.T, np.stack(layers[:rank], axis=-1) / np.sqrt(rank * self.ports)

    def _second_beams(self) -> Index:
        """(k1, k2) for each i13 (Table 5.2.2.2.1-3)."""
        if self.n2 == 1:
            steps = [(k, 0) for k in range(min(self.n1, 4))]
        else:
            steps = [(0, 0), (1, 0), (0, 1), (1, 1) if self.n1 == self.n2 else (2, 0)]
        return np.array(steps) * (self.o1, self.o2)

    def search(self, snapshots: Complex) -> Records:
        """The codeword a with the greatest a^H R a (Li et al., equation 16)."""
        count, ues, subbands, ports = snapshots.shape
        channels = by_polarisation(snapshots.swapaxes(0, 1).reshape(ues, count * subbands, ports))
        phases = subbands if self.per_subband else 1
        flat = np.empty((ues, 2 + phases), np.int16)
        type1_search.search(channels, self._filters, self._groups, self._shape[1], flat)
        return flat.view(_record(phases))[:, 0]

    def vectors(self, pmi: Records) -> Complex:
        return self._words.reshape(*self._shape, -1)[
            pmi["i11"][:, None], pmi["i12"][:, None], pmi["i2"]
        ]

    def error(self, subbands: int) -> float:
        return 0.11 * log2(2 * self.n1) + 0.02 * log2(self.n2) + 0.05 * (subbands > 1)

    def pack(self, pmi: Records) -> Index:
        return np.ascontiguousarray(pmi).view(np.int16).reshape(len(pmi), -1)

    def unpack(self, payload: Index) -> Records:
        return payload.astype(np.int16).view(_record(payload.shape[1] - 2))[:, 0]

    def fixed_bits(self, subbands: int) -> list[int]:
        return self._widths[:2] + self._widths[2:] * (subbands if self.per_subband else 1)

    def subbands(self, pmi: Records) -> int:
        return pmi["i2"].shape[1]


@cache
def _record(subbands: int) -> np.dtype[Any]:
    return np.dtype([("i11", np.int16), ("i12", np.int16), ("i2", np.int16, (subbands,))])
