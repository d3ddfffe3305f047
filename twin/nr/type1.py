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
from twin.nr.type1_powers import CodewordPowers

_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]])  # (layer, block)


class Type1(Codebook):
    """PMI fields: i11, i12, above rank 1 i13, and i2 (subband, if `per_subband`).

    Each column of a codeword repeats one beam over two or four blocks of ports, with some phases.
    """

    name = "type1"

    def __init__(
        self, n1: int, n2: int, mode: int = 1, per_subband: bool = False, rank: int = 1
    ) -> None:
        self.max_rank = min(2 * n1 * n2, 4)
        super().__init__(n1, n2, rank)
        if mode not in (1, 2) or (mode == 2 and self.ports == 2):
            raise ValueError(f"{self.ports} ports have no Type I mode {mode}")
        self.mode, self.per_subband = mode, per_subband
        indices, precoders = self.codewords()
        fields = [0, 1, 3] if rank == 1 else [0, 1, 2, 3]
        self._shape = tuple((indices[-1, fields] + 1).tolist())
        self._widths = [field_bits(size) for size in self._shape]
        words = (precoders.swapaxes(1, 2) * rank**0.5).astype(np.complex64)
        self._words = words.reshape(*self._shape, *[rank] * (rank > 1), self.ports)
        if rank > 1:
            self._powers = CodewordPowers(*self._columns(rank)[1:])
            return
        # i2 is a shift of the beam, in mode 2, times four co-phases.
        beams = words[::4, 0, : self.ports // 2].reshape(-1, mode**2, self.ports // 2)
        self._groups, padding = len(beams), -len(beams) % LANES
        by_shift = np.pad(beams.swapaxes(0, 1), ((0, 0), (0, padding), (0, 0)))
        self._filters = matched_filters(by_shift.reshape(-1, self.ports // 2))

    def codewords(self, rank: int | None = None) -> tuple[Index, Complex]:
        """Every (i11, i12, i13, i2) in lexicographic order, and its (port, layer) precoder."""
        rank = rank or self.rank
        indices, beams, which, phases = self._columns(rank)
        columns = phases[..., None] * beams[which][:, :, None]
        return indices, columns.reshape(len(indices), rank, -1).mT / np.sqrt(rank * self.ports)

    def _columns(self, rank: int) -> tuple[Index, Complex, Index, Complex]:
        """The indices, all beams, and each (codeword, layer)'s beam and phase on each block."""
        across, up = self.n1 * self.o1, self.n2 * self.o2
        beams = self.beam(*np.indices((across, up)).reshape(2, -1))
        if rank > 2 and self.ports >= 16:  # half beams (Tables 5.2.2.2.1-7 and -8)
            i11, i12, i13, i2 = indices = np.indices((across // 2, up, 4, 2)).reshape(4, -1)
            halves = beams.reshape(across, up, -1)[::2, :, : self.ports // 4]
            theta, phi = np.exp(0.25j * np.pi * i13), 1j**i2
            phases = np.stack([theta**0, theta, phi, phi * theta], axis=1)[:, None] * _SIGNS[:rank]
            which = np.repeat((i11 * up + i12)[:, None], rank, axis=1)
            return indices.T, halves.reshape(-1, self.ports // 4), which, phases
        offsets, turns = self._second_beams(rank), 4 if rank == 1 else 2
        step = self.mode if rank <= 2 else 1
        shape = across // step, max(up // step, 1), len(offsets), turns * step**2
        i11, i12, i13, i2 = indices = np.indices(shape).reshape(4, -1)
        shift, n = np.divmod(i2, turns)
        column = step * i11 + (shift % 2 if self.n2 > 1 else shift)
        row = step * i12 + shift // 2 * (self.n2 > 1)
        k1, k2 = offsets[i13].T[..., None] * (np.arange(rank) % 2)
        which = (column[:, None] + k1) % across * up + (row[:, None] + k2) % up
        second = (1j**n)[:, None] * ([1, -1] if rank == 2 else [1, 1, -1, -1][:rank])
        return indices.T, beams, which, np.stack([second**0, second], axis=-1)

    def _second_beams(self, rank: int) -> Index:
        """(k1, k2) for each i13 (Tables 5.2.2.2.1-3 and -4)."""
        if rank == 1:
            steps = [(0, 0)]
        elif self.n2 == 1:
            steps = [(k, 0) for k in range(rank > 2, self.n1)][:4]
        elif rank == 2:
            steps = [(0, 0), (1, 0), (0, 1), (1, 1) if self.n1 == self.n2 else (2, 0)]
        else:
            steps = [(1, 0), (0, 1), (1, 1), (2, 0)][: self.n1 + 1]
        return np.array(steps) * (self.o1, self.o2)

    def search(self, snapshots: Complex) -> Records:
        """The codeword W with the greatest tr(W^H R W) (Li et al., equation 16)."""
        count, ues, subbands, ports = snapshots.shape
        phases = subbands if self.per_subband else 1
        flat = np.empty((ues, len(self._shape) - 1 + phases), np.int16)
        if self.rank == 1:
            rows = by_polarisation(snapshots.swapaxes(0, 1).reshape(ues, count * subbands, ports))
            type1_search.search(rows, self._filters, self._groups, self._shape[1], flat)
        else:
            wideband, flat[:, 3:] = self._powers.best(snapshots, phases, self._shape[-1])
            flat[:, :3] = np.transpose(np.unravel_index(wideband, self._shape[:-1]))
        return flat.view(_record(phases, self.rank > 1))[:, 0]

    def vectors(self, pmi: Records) -> Complex:
        i13 = [pmi["i13"][:, None]] if self.rank > 1 else []
        return self._words[pmi["i11"][:, None], pmi["i12"][:, None], *i13, pmi["i2"]]

    def error(self, subbands: int) -> float:
        return 0.11 * log2(2 * self.n1) + 0.02 * log2(self.n2) + 0.05 * (subbands > 1)

    def pack(self, pmi: Records) -> Index:
        return np.ascontiguousarray(pmi).view(np.int16).reshape(len(pmi), -1)

    def unpack(self, payload: Index) -> Records:
        subbands = payload.shape[1] - len(self._shape) + 1
        return payload.astype(np.int16).view(_record(subbands, self.rank > 1))[:, 0]

    def fixed_bits(self, subbands: int) -> list[int]:
        return self._widths[:-1] + self._widths[-1:] * (subbands if self.per_subband else 1)

    def subbands(self, pmi: Records) -> int:
        return pmi["i2"].shape[1]


@cache
def _record(subbands: int, has_i13: bool) -> np.dtype[Any]:
    wideband = [(name, np.int16) for name in ("i11", "i12", "i13")[: 2 + has_i13]]
    return np.dtype([*wideband, ("i2", np.int16, (subbands,))])
