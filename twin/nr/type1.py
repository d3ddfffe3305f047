"""The Type I single-panel codebook (TS 38.214 clause 5.2.2.2.1)."""

from functools import cache
from math import log2
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real, Records
from twin.jit import kernel
from twin.nr.codebook import Codebook, field_bits
from twin.nr.projection import by_polarisation, matched_filters, project
from twin.simd import LANES, first_greatest, load, maximum, round_up, splat, store, zeros

_ROWS = 24  # projected together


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
        _search(channels, self._filters, self._groups, self._shape[1], flat)
        return flat.view(_record(phases))[:, 0]

    def vectors(self, pmi: Records) -> Complex:
        return self._words.reshape(*self._shape, -1)[
            pmi["i11"][:, None], pmi["i12"][:, None], pmi["i2"]
        ]

    def error(self, subbands: int) -> float:
        return 0.11 * log2(2 * self.n1) + 0.05 * (subbands > 1)

    def most_bits(self, subbands: int) -> int:
        return sum(self._widths[:2]) + self._widths[2] * (subbands if self.per_subband else 1)

    def bits(self, pmi: Records) -> Index:
        return np.full(len(pmi), self.most_bits(pmi["i2"].shape[1]))


@cache
def _record(subbands: int) -> np.dtype[Any]:
    return np.dtype([("i11", np.int16), ("i12", np.int16), ("i2", np.int16, (subbands,))])


@kernel
def _search(channels: Real, filters: Real, groups: int, heights: int, out: Index) -> None:
    """Fill in rows of i11, i12 and i2.

    With a beam's projections a and b of the two polarisations, the co-phase j^n gains
    |a|^2 + |b|^2 + 2 Re(j^-n conj(a) b). So all four follow from one product.
    """
    bands, width, padded = out.shape[1] - 2, filters.shape[1], round_up(groups, LANES)
    ues, rows, _ = channels.shape
    half, shifts, together = width // 2, width // 2 // padded, max(_ROWS // rows, 1)
    projected, totals = zeros(together * rows, width), np.empty(padded, np.float32)
    terms = zeros(3 * bands, half)  # half the energy, and the product's two parts
    every_row, summed, first = channels.reshape(ues * rows, -1), rows // 2 // bands, 0
    for ue in range(ues):
        if ue in (0, first + together):
            first = ue
            project(every_row[ue * rows : (ue + together) * rows], filters, projected)
        for group in range(0, padded, LANES):
            total = splat(0)
            for band in range(bands):
                best = splat(0)
                for shift in range(shifts):
                    energy = real = imag = splat(0)
                    beam = shift * padded + group
                    for k in range(summed):
                        at = ((ue - first) * rows + 2 * (k * bands + band)) * width + beam
                        ar, ai = load(projected, at), load(projected, at + half)
                        br, bi = load(projected, at + width), load(projected, at + width + half)
                        energy = energy + (ar * ar + ai * ai + br * br + bi * bi) * splat(0.5)
                        real, imag = real + ar * br + ai * bi, imag + ar * bi - ai * br
                    for row, term in enumerate((energy, real, imag)):
                        store(terms, (3 * band + row) * half + beam, term)
                    best = maximum(best, maximum(energy + real, energy - real))
                    best = maximum(best, maximum(energy + imag, energy - imag))
                total = total + best
            store(totals, group, total)

        chosen = first_greatest(totals)
        out[ue, 0], out[ue, 1] = divmod(np.uint32(chosen), np.uint32(heights))
        for band in range(bands):
            i2, most = 0, np.float32(-1)
            for shift in range(shifts):
                beam = np.uintp(shift * padded + chosen)
                level, x, y = (
                    terms[3 * band, beam],
                    terms[3 * band + 1, beam],
                    terms[3 * band + 2, beam],
                )
                upright = abs(y) > abs(x)
                n, gain = upright + 2 * ((y if upright else x) < 0), level + max(abs(x), abs(y))
                i2, most = i2 + (gain > most) * (4 * shift + n - i2), max(gain, most)
            out[ue, 2 + band] = i2
