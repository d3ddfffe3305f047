"""The Release 15 Type II codebook at rank 1 (TS 38.214 clause 5.2.2.2.3)."""

from itertools import combinations
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Records
from twin.jit import kernel
from twin.nr.codebook import Codebook, field_bits
from twin.principal import principal_components

_AMPLITUDES = np.sqrt([0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
_STEPS = (_AMPLITUDES[1:] + _AMPLITUDES[:-1]) / 2
_HALF_POWER = 0.5**0.5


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
        self._matched = np.ascontiguousarray(self._grids.reshape(-1, n1 * n2).conj().T)
        # i12 counts the sets of beams in reverse lexicographic order.
        self._sets = np.array(list(combinations(range(n1 * n2), beams))[::-1])
        self._i12_of_mask = np.zeros(1 << n1 * n2, np.int64)
        self._i12_of_mask[(1 << self._sets).sum(axis=1)] = np.arange(len(self._sets))
        self._beam_bits = field_bits(self.o1 * self.o2) + field_bits(len(self._sets))

    def _project(self, snapshots: Complex) -> Complex:
        """(ue, subband, pol, rotation, beam) coefficients of each UE's principal component."""
        target = snapshots[0] if len(snapshots) == 1 else principal_components(snapshots)
        halves = np.ascontiguousarray(target, np.complex64).reshape(-1, self.ports // 2)
        return (halves @ self._matched).reshape(*target.shape[:2], 2, *self._grids.shape[:2])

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
        norm = np.sqrt((weights.real**2 + weights.imag**2).sum(axis=-1, keepdims=True))
        scaled = (weights / np.maximum(norm, 1e-9)).astype(np.complex64)
        return (scaled.reshape(len(pmi), -1, self.beams) @ chosen).reshape(*weights.shape[:2], -1)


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
        count = 2 * self.beams
        wideband = [(name, np.int16) for name in ("q1", "q2", "i12", "i13")]
        each = [(name, np.int16, (subbands, count)) for name in ("k2", "c")]
        return np.dtype([*wideband, ("k1", np.int16, (count,)), *each])

    def search(self, snapshots: Complex) -> Records:
        """Quantise on the strongest beams of each rotation, and keep the best fit."""
        coefficients = self._project(snapshots)
        dtype = self.dtype(coefficients.shape[1])
        flat = np.zeros((len(coefficients), dtype.itemsize // 2), np.int16)
        settings = self.beams, self.psk, self._strong, self.subband_amplitude, self.o2
        _search(coefficients, *settings, self._i12_of_mask, flat)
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


@kernel
def _is_strong(k1: Index, strongest: int, i: int, strong: int) -> bool:
    """Whether coefficient i is among the first `strong`, by falling k1 and then rising index."""
    ahead = 0
    for j in range(len(k1)):
        ahead += j == strongest or k1[j] > k1[i] or (k1[j] == k1[i] and j < i)
    return i == strongest or ahead < strong


@kernel
def _weights(k1: Index, k2: Index, c: Index, i13: Index, psk: int, strong: int) -> Complex:
    weights = np.empty(c.shape, np.complex64)
    for ue in range(len(k1)):
        for i in range(k1.shape[1]):
            step = 2 * np.pi / (psk if _is_strong(k1[ue], i13[ue], i, strong) else 4)
            for t in range(c.shape[1]):
                size = _AMPLITUDES[k1[ue, i]] * (1 if k2[ue, t, i] else _HALF_POWER)
                angle = step * c[ue, t, i]
                weights[ue, t, i] = complex(size * np.cos(angle), size * np.sin(angle))
    return weights


@kernel
def strongest_beams(energy: Any, beams: int) -> int:
    """The bit mask of the beams with the most energy."""
    mask = 0
    for _ in range(beams):
        best = -1
        for beam in range(len(energy)):
            if not mask >> beam & 1 and (best < 0 or energy[beam] > energy[best]):
                best = beam
        mask |= 1 << best
    return mask


@kernel
def gather_beams(coefficients: Complex, rotation: int, out: Complex) -> int:
    """Copy the strongest beams' (subband, pol, rotation, beam) coefficients into (subband, 2 L).

    Returns the beams' bit mask.
    """
    subbands, _, _, size = coefficients.shape
    beams, energy = out.shape[1] // 2, np.zeros(size)
    for t in range(subbands):
        for pol in range(2):
            for beam in range(size):
                value = coefficients[t, pol, rotation, beam]
                energy[beam] += np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
    mask, place = strongest_beams(energy, beams), 0
    for beam in range(size):
        if mask >> beam & 1:
            for t in range(subbands):
                out[t, place] = coefficients[t, 0, rotation, beam]
                out[t, beams + place] = coefficients[t, 1, rotation, beam]
            place += 1
    return mask


@kernel
def _search(
    coefficients: Complex,
    beams: int,
    psk: int,
    strong: int,
    fine: bool,
    o2: int,
    i12: Index,
    out: Index,
) -> None:
    ues, subbands, _, rotations, _ = coefficients.shape
    x, trial = np.empty((subbands, 2 * beams), np.complex128), np.empty(out.shape[1], np.int16)
    for ue in range(ues):
        best = -1.0
        for rotation in range(rotations):
            trial[0], trial[1] = divmod(rotation, o2)
            trial[2] = i12[gather_beams(coefficients[ue], rotation, x)]
            fit = _quantise(x, psk, strong, fine, trial)
            if fit > best:
                best = fit
                for k in range(len(trial)):
                    out[ue, k] = trial[k]


@kernel
def _quantise(x: Complex, psk: int, strong: int, fine: bool, pmi: Index) -> float:
    """Fill in i13, k1, k2 and c for (subband, 2 L) coefficients; return the energy captured."""
    subbands, count = x.shape
    k1, k2, c = pmi[4 : 4 + count], pmi[4 + count :], pmi[4 + count + subbands * count :]
    size, strongest = np.zeros(count), 0
    for i in range(count):
        for t in range(subbands):
            size[i] += x[t, i].real ** 2 + x[t, i].imag ** 2
        strongest = i if size[i] > size[strongest] else strongest
    for i in range(count):
        ratio, k1[i] = np.sqrt(size[i] / max(size[strongest], 1e-300)), 0
        for step in _STEPS:
            k1[i] += ratio > step
    pmi[3], k1[strongest], fit = strongest, 7, 0.0
    for t in range(subbands):
        reference = x[t, strongest].conjugate()
        match, norm = 0j, 0.0
        for i in range(count):
            at, is_strong = t * count + i, _is_strong(k1, strongest, i, strong)
            k2[at], c[at] = 1, 0
            if k1[i] == 0:
                continue
            levels, amplitude = psk if is_strong else 4, _AMPLITUDES[k1[i]]
            turned = x[t, i] * reference
            phase = np.rint(np.arctan2(turned.imag, turned.real) * levels / (2 * np.pi))
            c[at] = int(phase) % levels
            middle = amplitude * (1 + _HALF_POWER) / 2
            if fine and is_strong and abs(x[t, i]) < middle * abs(reference):
                k2[at], amplitude = 0, amplitude * _HALF_POWER
            match += amplitude * x[t, i] * _EIGHTHS[c[at] * 8 // levels].conjugate()
            norm += amplitude**2
        fit += (match.real**2 + match.imag**2) / norm
    return fit


_EIGHTHS = np.exp(2j * np.pi * np.arange(8) / 8)
