"""Coding what is new in a precoder, given what both ends remember of the earlier ones.

A precoder x is (subband, port), and is described as

    y = rho p + sum over stages of sqrt(e_s) g_s[i_s] + sum over paths of a_m b_m

p is the last description. Each stage adds one of some fixed Gaussian vectors g, in the basis of
delay taps and of the UE's own eigenvectors, with the variances e that reverse water-filling gives
to its bits. A path is one beam on one tap, by which the ends learn of a direction that is new.

Arrays have a first axis of rows, and no row's decoding depends on the others, even by rounding.
"""

from dataclasses import dataclass

import numpy as np

from twin import kernels
from twin.arrays import Complex, Index, Real, power, unit
from twin.nr.codebook import field_bits
from twin.streams import complex_normal, stream

_KEPT = np.array([0, 0.7, 0.85, 0.95], np.float32)  # rho
_NARROW_KEPT = np.array([0, 0.75], np.float32)
_AMPLITUDES = np.array([0.11, 0.19, 0.33, 0.6], np.float32)
_WEIGHTS = np.outer(_AMPLITUDES, np.exp(0.25j * np.pi * np.arange(8))).ravel().astype(np.complex64)
_UNSEEN = 0.05  # of the power, spread over all coordinates
_FLATTENING = 0.6  # an exponent, since what is new is spread wider than what is known
_ACHIEVED = 0.85  # of the variance that an ideal code would take from the error
_SOFTNESS = 0.3  # of each variance that is always sent, where no paths find new directions
_CARRIED = 8
_OPTIMISM = 0.05
_TURNS = 61  # of the Gaussian vectors, so that successive reports have other errors


@dataclass
class Memory:
    """What both ends know of some rows."""

    last: Complex
    """(row, subband, port), with a power of 1 in all."""
    covariances: Complex
    """(row, tap, port, port): fading sums over the descriptions."""
    basis: Complex
    """(row, port, port): the eigenvectors of their sum over the taps."""
    variances: Real
    """(row, coordinate): of the strongest pairs of a tap and an eigenvector, falling."""
    coordinates: Index
    count: Index

    def rows(self, index: Index) -> Memory:
        return Memory(*(values[index] for values in vars(self).values()))

    def put(self, index: Index, other: Memory) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[index] = values


class Coder:
    """Its fields are rho and the number of paths; then each stage's vector, and each path."""

    def __init__(self, layout: tuple[int, int], subbands: int, bits: int, reports: float) -> None:
        """`reports` is the time constant of the covariances."""
        self._shape, self._fading = (subbands, 2 * layout[0] * layout[1]), 1 - 1 / reports
        self._to_taps = np.fft.fft(np.eye(subbands), norm="ortho").astype(np.complex64)
        self._beams = _beams(layout)
        self._kept, self._softness = (_KEPT, 0.0) if subbands > 1 else (_NARROW_KEPT, _SOFTNESS)
        self.header = [field_bits(len(self._kept)), 2 * (subbands > 1)]
        rest, widest = bits - sum(self.header), 8 if subbands > 1 else 11
        stages = -(-rest // widest)
        self._stage_bits = (rest + np.arange(stages)[::-1]) // stages
        self._path_bits = field_bits(subbands * len(self._beams) * len(_WEIGHTS))
        most = rest // self._path_bits * (subbands > 1)
        self._paths = np.minimum([0, 1, 2, most], most)[: 2 ** self.header[1]]
        self._stages = self._stage_bits.cumsum().searchsorted(
            rest - self._paths * self._path_bits, "right"
        )
        self._size = min(subbands * self._shape[1], 24 + 8 * stages)
        rng = stream("innovations")  # part of the scheme's design, so the same in every run
        self._vectors = [complex_normal(rng, self._size, 2**b) for b in self._stage_bits.tolist()]
        self._parts = [each.T.copy().view(np.float32).T.copy() for each in self._vectors]
        self._powers = [power(vectors) for vectors in self._vectors]
        self._turns = unit(complex_normal(rng, _TURNS, self._size, 1))[..., 0]

    def blank(self, rows: int) -> Memory:
        nothing = np.zeros((rows, *self._shape), np.complex64)
        covariances = nothing[..., None] * nothing[..., None, :]
        return self._analysed(nothing, covariances, np.zeros(rows, int))

    def widths(self, header: Index) -> Index:
        """Those of the fields that follow (row, 2) headers."""
        stages = np.arange(len(self._stage_bits)) < self._stages[header[:, 1:]]
        paths = np.arange(self._paths[-1]) < self._paths[header[:, 1:]]
        return np.hstack([stages * self._stage_bits, paths * self._path_bits])

    def encode(self, precoders: Complex, memory: Memory) -> Index:
        """Greedily: the stages first, and then paths in the place of the last of them."""
        x, stages = unit(precoders) / np.float32(self._shape[0] ** 0.5), len(self._stage_bits)
        likeness = abs(np.vecdot(memory.last, x)).sum(axis=1)
        fields = np.zeros((len(x), 2 + stages + self._paths[-1]), int)
        fields[:, 0] = self._kept.searchsorted(likeness + _OPTIMISM) - 1
        if self._shape[0] > 1:  # each subband's phase is free
            strongest = (
                np.linalg.eigh(x.mT @ x.conj())[1][:, None, :, -1] if not memory.count.all() else 0
            )
            x = _turned(x, np.where(memory.count[:, None, None], memory.last, strongest))
        found, options = self._search(x, memory, fields[:, 0]), []
        for option, (paths, stages) in enumerate(zip(self._paths, self._stages, strict=True)):
            own, target, (choices, added) = fields.copy(), x, found[stages]
            own[:, 1], own[:, 2 : 2 + stages] = option, choices
            if len(self._paths) == 1:
                return own
            y = self._described(memory, fields[:, 0], added)
            for place in 2 + len(self._stage_bits) + np.arange(paths):
                own[:, place] = self._strongest_path((target := _turned(target, y)) - y)
                y = y + self._path(own[:, place])
            options.append((power(np.vecdot(unit(y), x)).sum(axis=1), own))
        fits, candidates = map(np.array, zip(*options, strict=True))
        return candidates[fits.argmax(axis=0), np.arange(len(x))]

    def decode(self, fields: Index, memory: Memory) -> Memory:
        """The memory after these reports, whose `last` is what they describe."""
        sizes, added = (
            self._sizes(memory, fields[:, 0]),
            np.zeros(memory.variances.shape, np.complex64),
        )
        for stage, (vectors, size) in enumerate(zip(self._vectors, sizes, strict=True)):
            added += size * vectors.T[fields[:, 2 + stage]] * (stage < self._stages[fields[:, 1:2]])
        y = self._described(memory, fields[:, 0], added)
        for number, paths in enumerate(fields[:, 2 + len(sizes) :].T):
            y += self._path(paths) * (number < self._paths[fields[:, 1, None, None]])
        y = unit(y.reshape(len(y), -1)).reshape(y.shape)
        taps = self._to_taps @ y
        fresh = taps[..., None] * taps[..., None, :].conj()
        return self._analysed(y, self._fading * memory.covariances + fresh, memory.count + 1)

    def _analysed(self, last: Complex, covariances: Complex, count: Index) -> Memory:
        basis = np.linalg.eigh(covariances.sum(axis=1))[1]
        seen = np.vecdot(basis.mT[:, None], (covariances @ basis[:, None]).mT).real
        seen = seen.reshape(len(last), -1).clip(1e-9)
        spread = (seen / seen.sum(axis=1, keepdims=True) + _UNSEEN / seen.shape[1]) ** _FLATTENING
        order = np.argsort(-spread, kind="stable")[:, : self._size]
        variances = np.take_along_axis(spread, order, 1) / spread.sum(axis=1, keepdims=True)
        return Memory(last, covariances, basis, variances, order, count)

    def _sizes(self, memory: Memory, kept: Index) -> list[Complex]:
        """Each stage's (row, coordinate) sqrt(e), with phases that change from report to report."""
        variances, sizes = memory.variances * (1 - self._kept[kept, None] ** 2), []
        turns, counts = (
            self._turns[memory.count % _TURNS],
            np.arange(1, self._size + 1, dtype=np.float32),
        )
        for bits in self._stage_bits.tolist():
            level = 2 ** ((np.log2(variances).cumsum(axis=1) - bits) / counts).max(axis=1)
            excess = np.maximum(variances - level[:, None], self._softness * variances)
            variances = variances - _ACHIEVED * excess
            sizes.append(np.sqrt(excess) * turns)
        return sizes

    def _search(self, x: Complex, memory: Memory, kept: Index) -> list[tuple[Index, Complex]]:
        """After each stage, the vectors with the highest |x^H y|^2 / |y|^2, and their sum.

        A few of the best sums are carried from one stage to the next.
        """
        start, rows = self._kept[kept, None, None] * memory.last, np.arange(len(x))[:, None]
        y, target = (self._coordinates(each, memory)[:, None] for each in (start, x))
        overlap, first = np.vecdot(x, start).sum(axis=1)[:, None], y
        length, choices = power(start).sum(axis=(1, 2))[:, None], np.zeros((len(x), 1, 0), int)
        found: list[tuple[Index, Complex]] = [(choices[:, 0], (y - first)[:, 0])]
        for vectors, parts, powers, size in zip(
            self._vectors, self._parts, self._powers, self._sizes(memory, kept), strict=True
        ):
            added, own = (target[:, 0].conj() * size) @ vectors, power(size) @ powers
            cross = np.tensordot((y * size[:, None].conj()).view(np.float32), parts, 1)  # Re y^H g
            count = min(_CARRIED, cross[0].size)
            best = kernels.shortlist.best_sums(overlap, length, added, own, cross, count)
            before, vector = best.transpose(2, 0, 1)
            overlap = overlap[rows, before] + added[rows, vector]
            length = length[rows, before] + own[rows, vector] + 2 * cross[rows, before, vector]
            y = y[rows, before] + size[:, None] * vectors.T[vector]
            choices = np.concatenate([choices[rows, before], vector[..., None]], axis=2)
            found.append((choices[:, 0], (y - first)[:, 0]))
        return found

    def _coordinates(self, precoders: Complex, memory: Memory) -> Complex:
        every = (self._to_taps @ precoders @ memory.basis.conj()).reshape(len(precoders), -1)
        return np.take_along_axis(every, memory.coordinates, 1)

    def _described(self, memory: Memory, kept: Index, coordinates: Complex) -> Complex:
        every = np.zeros(memory.last.shape, np.complex64)
        np.put_along_axis(every.reshape(len(every), -1), memory.coordinates, coordinates, 1)
        new = self._to_taps.conj() @ every @ memory.basis.mT
        return self._kept[kept, None, None] * memory.last + new

    def _strongest_path(self, error: Complex) -> Index:
        weights = (self._to_taps @ error @ self._beams.conj().T).reshape(len(error), -1)
        place = power(weights).argmax(axis=1)
        nearest = abs(weights[np.arange(len(error)), place, None] - _WEIGHTS).argmin(axis=1)
        return place * len(_WEIGHTS) + nearest

    def _path(self, paths: Index) -> Complex:
        tap, beam, weight = np.unravel_index(
            paths, (self._shape[0], len(self._beams), len(_WEIGHTS))
        )
        return (_WEIGHTS[weight, None] * self._to_taps[tap].conj())[..., None] * self._beams[
            beam, None
        ]


def _beams(layout: tuple[int, int]) -> Complex:
    """(beam, port): each polarisation's DFT beams, oversampled twice."""
    across, up = (np.fft.ifft(np.eye(2 * n if n > 1 else 1))[:, :n] for n in layout)
    return unit(np.kron(np.eye(2), np.kron(across, up))).astype(np.complex64)


def _turned(x: Complex, guide: Complex) -> Complex:
    """x with each subband's common phase set to the guide's."""
    return x * unit(np.vecdot(x, guide)[..., None] + np.float32(1e-12))
