"""The Release 15 Type II codebook at rank 1 (TS 38.214 clause 5.2.2.2.3)."""

from functools import cache
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real, Records
from twin.jit import inline, kernel
from twin.nr.beams import BeamCombination, rank_rotations
from twin.nr.codebook import field_bits
from twin.nr.projection import project
from twin.simd import LANES, zeros

_AMPLITUDES = np.sqrt([0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
_STEPS = (_AMPLITUDES[1:] + _AMPLITUDES[:-1]) / 2
_HALF_POWER = 0.5**0.5
_EIGHTHS = np.exp(2j * np.pi * np.arange(8) / 8)


class Type2(BeamCombination):
    """PMI fields: q1, q2, i12, i13, k1 (2 L), and k2 and c (subband, 2 L).

    Values that are not sent are filled in: k1 = 7 for the strongest, and k2 = 1, c = 0.
    """

    name = "type2"

    def __init__(
        self,
        n1: int,
        n2: int,
        beams: int | None = None,
        psk: int = 8,
        subband_amplitude: bool = False,
    ) -> None:
        beams = beams or min(n1 * n2, 4)
        super().__init__(n1, n2, beams)
        if beams > 4 or psk not in (4, 8):
            raise ValueError(f"Type II has 2 to 4 beams and 4 or 8 phases, not {beams} and {psk}")
        self.psk, self.subband_amplitude = psk, subband_amplitude
        # K(2): how many coefficients get a subband amplitude and the fine phase.
        self._strong = (6 if beams == 4 else 4) if subband_amplitude else 2 * beams

    def dtype(self, subbands: int) -> np.dtype[Any]:
        """The record of one PMI."""
        return _record(subbands, 2 * self.beams)

    def search(self, snapshots: Complex) -> Records:
        """Quantise on the strongest beams of each rotation, and keep the best fit."""
        channels, dtype = self._targets(snapshots), self.dtype(snapshots.shape[2])
        flat = np.zeros((len(channels), dtype.itemsize // 2), np.int16)
        settings = self.beams, self.psk, self._strong, self.subband_amplitude, self.o2
        _search(channels, self._filters, *settings, len(self._grids), self._i12_of_mask, flat)
        return flat.view(dtype)[:, 0]

    def vectors(self, pmi: Records) -> Complex:
        k1, k2, c = (np.ascontiguousarray(pmi[name]) for name in ("k1", "k2", "c"))
        return self._combine(pmi, _weights(k1, k2, c, pmi["i13"].copy(), self.psk, self._strong))

    def most_bits(self, subbands: int) -> int:
        fullest = np.zeros(1, self.dtype(subbands))
        fullest["k1"] = 7
        return int(self.bits(fullest)[0])

    def bits(self, pmi: Records) -> Index:
        count, subbands = 2 * self.beams, pmi["c"].shape[1]
        nonzero = (pmi["k1"] > 0).sum(axis=1)
        strong = np.minimum(nonzero, self._strong)
        each = (strong - 1) * (field_bits(self.psk) + self.subband_amplitude) + 2 * (
            nonzero - strong
        )
        indicator = field_bits(count - 1)  # Part 1 says how many are not zero
        return indicator + self._beam_bits + field_bits(count) + 3 * (count - 1) + subbands * each


@cache
def _record(subbands: int, count: int) -> np.dtype[Any]:
    wideband = [(name, np.int16) for name in ("q1", "q2", "i12", "i13")]
    each = [(name, np.int16, (subbands, count)) for name in ("k2", "c")]
    return np.dtype([*wideband, ("k1", np.int16, (count,)), *each])


@inline
def _strong_ones(k1: Index, strongest: int, strong: int) -> int:
    """The bit mask of the first `strong` coefficients, by falling k1 and then rising index."""
    if strong >= len(k1):
        return -1
    mask = 1 << strongest
    for i in range(len(k1)):
        ahead = 0
        for j in range(len(k1)):
            ahead += (j == strongest) | (k1[j] > k1[i]) | ((k1[j] == k1[i]) & (j < i))
        mask |= (ahead < strong) << i
    return mask


@kernel
def _weights(k1: Index, k2: Index, c: Index, i13: Index, psk: int, strong: int) -> Complex:
    weights = np.empty(c.shape, np.complex64)
    for ue in range(len(k1)):
        mask = _strong_ones(k1[ue], i13[ue], strong)
        for i in range(k1.shape[1]):
            step = 8 // psk if mask >> i & 1 else 2
            for t in range(c.shape[1]):
                size = _AMPLITUDES[k1[ue, i]] * (1 if k2[ue, t, i] else _HALF_POWER)
                weights[ue, t, i] = size * _EIGHTHS[step * c[ue, t, i] & 7]
    return weights


@kernel
def _search(
    channels: Real,
    filters: Real,
    beams: int,
    psk: int,
    strong: int,
    fine: bool,
    o2: int,
    rotations: int,
    i12: Index,
    out: Index,
) -> None:
    subbands, size, half = channels.shape[1] // 2, len(filters) // 2, filters.shape[1] // 2
    projected, energy = zeros(2 * subbands, 2 * half), np.zeros(half + LANES, np.float32)
    x, trial = np.empty((subbands, 2 * beams), np.complex128), np.empty(out.shape[1], np.int16)
    chosen, ranking = np.zeros((rotations, beams), np.uintp), np.empty((rotations, 3))
    sizes, to_imag = np.empty(2 * beams), np.uintp(half)
    for ue in range(len(channels)):
        project(channels[ue], filters, projected)
        rank_rotations(projected, size, energy, chosen, ranking)
        best = -1.0
        for place in range(rotations):
            if ranking[place, 0] <= best:
                break
            rotation, mask = int(ranking[place, 1]), int(ranking[place, 2])
            for row in range(2 * subbands):
                for k in range(beams):
                    beam = chosen[rotation, k]
                    value = complex(projected[row, beam], projected[row, to_imag + beam])
                    x[row >> 1, np.uintp((row & 1) * beams + k)] = value
            fit = _quantise(x, psk, strong, fine, sizes, trial)
            if fit > best:
                best, trial[2], (trial[0], trial[1]) = fit, i12[mask], divmod(rotation, o2)
                for k in range(len(trial)):
                    out[ue, k] = trial[k]


@inline
def _quantise(x: Complex, psk: int, strong: int, fine: bool, sizes: Real, pmi: Index) -> float:
    """Fill in i13, k1, k2 and c for (subband, 2 L) coefficients; return the energy captured."""
    subbands, count = x.shape
    k1, k2, c = pmi[4 : 4 + count], pmi[4 + count :], pmi[4 + count + subbands * count :]
    strongest = 0
    for i in range(count):
        size = 0.0
        for t in range(subbands):
            size += _power(x[t, i])
        sizes[i] = size
        strongest = i if size > sizes[strongest] else strongest
    for i in range(count):
        level = 0
        for step in _STEPS:
            level += sizes[i] > step**2 * sizes[strongest]
        k1[i] = level
    pmi[3], k1[strongest], fit = strongest, 7, 0.0
    mask = _strong_ones(k1, strongest, strong)
    for t in range(subbands):
        reference = x[t, strongest].conjugate()
        match, norm = 0j, 0.0
        for i in range(count):
            at, is_strong = np.uintp(t * count + i), mask >> i & 1
            amplitude = _AMPLITUDES[np.uint8(k1[i])]
            coarse = (psk == 4) | (is_strong == 0)
            eighth = _nearest_eighth(x[t, i] * reference, coarse) * (k1[i] > 0)
            middle = amplitude * (1 + _HALF_POWER) / 2
            halved = fine & is_strong & (_power(x[t, i]) < middle**2 * _power(reference))
            k2[at], c[at] = 1 - halved, eighth >> coarse
            amplitude *= _HALF_POWER if halved else 1.0
            match += amplitude * x[t, i] * _EIGHTHS[np.uintp(eighth)].conjugate()
            norm += amplitude**2
        fit += _power(match) / norm
    return fit


@inline
def _power(value: complex) -> float:
    return value.real**2 + value.imag**2


@inline
def _nearest_eighth(value: complex, even: bool) -> int:
    """The nearest of the eighths of a turn, or of the even ones, without an arc tangent."""
    slope, x, y = 1.0 if even else np.tan(np.pi / 8), abs(value.real), abs(value.imag)
    eighth = int(y > slope * x) + int(slope * y > x)
    eighth += (value.real < 0) * (4 - 2 * eighth)
    return (eighth - (value.imag < 0) * 2 * eighth) & 7
