"""The power that each Type I codeword of several layers catches, without forming any of them."""

import numpy as np

from twin.arrays import Complex, Index
from twin.kernels.jit import kernel

_AT_ONCE = 2**15  # projections, which then stay in the cache


class CodewordPowers:
    """A column with phases c on the blocks of a beam catches |c^H p|^2 = c^H (p p^H) c, where p
    holds the blocks' projections on that beam. So all the codewords follow from each beam's p p^H.

    `beams` is (beam, port of a block), `which` (codeword, layer) and `phases` (codeword, layer,
    block). The even layers of a codeword share one beam, and the odd ones another.
    """

    def __init__(self, beams: Complex, which: Index, phases: Complex) -> None:
        self._matched = np.ascontiguousarray(beams.conj().T, np.complex64)
        outer = phases[..., :, None] * phases[..., None, :].conj()
        sides = [slice(None)] if (which == which[:, :1]).all() else [slice(k, 4, 2) for k in (0, 1)]
        weights = np.stack([outer[:, side].sum(axis=1) for side in sides], axis=1).round(6) + 0
        kinds, kind = np.unique(weights.reshape(-1, *outer.shape[2:]), axis=0, return_inverse=True)
        self._pairs = np.argwhere(np.triu(kinds.any(axis=0)))
        i, j = self._pairs.T
        doubled = np.ascontiguousarray(kinds[:, i, j] * (1 + (i != j)), np.complex64)
        self._weights = doubled.view(np.float32)
        self._places = kind.reshape(len(which), -1) * len(beams) + which[:, : len(sides)]

    def best(self, snapshots: Complex, bands: int, choices: int) -> tuple[Index, Index]:
        """For (snapshot, ue, subband, port): each UE's best run of `choices` codewords, and the
        (ue, band) best one within it. One band stands for all the subbands."""
        (_, ues, _, ports), (size, beams) = snapshots.shape, self._matched.shape
        rows = snapshots.transpose(1, 2, 0, 3).reshape(ues, bands, -1, ports // size, size)
        found, step = (
            np.empty((ues, 1 + bands), np.intp),
            max(_AT_ONCE // (rows[0].size // size * beams), 1),
        )
        for first in range(0, ues, step):
            some = rows[first : first + step]
            projected = (some.reshape(-1, size) @ self._matched).reshape(*some.shape[:-1], beams)
            powers = self._weights @ _products(projected, self._pairs)
            _choose(powers.reshape(len(some), bands, -1), self._places, choices, found[first:])
        return found[:, 0], found[:, 1:]


@kernel
def _products(projected: Complex, pairs: Index) -> np.ndarray:
    """(ue, band, real and imaginary part of each pair of blocks, beam), summed over the rows."""
    ues, bands, rows, _, beams = projected.shape
    sums = np.zeros((ues, bands, 2 * len(pairs), beams), np.float32)
    for ue, band, row, pair in np.ndindex(ues, bands, rows, len(pairs)):
        p, q = projected[ue, band, row, pairs[pair, 0]], projected[ue, band, row, pairs[pair, 1]]
        real, imag = sums[ue, band, 2 * pair], sums[ue, band, 2 * pair + 1]
        for beam in range(beams):
            product = p[beam] * q[beam].conjugate()
            real[beam] += product.real
            imag[beam] += product.imag
    return sums


@kernel
def _choose(powers: np.ndarray, places: Index, choices: int, found: Index) -> None:
    ues, bands, _ = powers.shape
    picks = np.empty(bands, np.intp)
    for ue in range(ues):
        most = np.float64(-np.inf)
        for run in range(len(places) // choices):
            total = np.float64(0)
            for band in range(bands):
                top, pick = np.float32(-np.inf), 0
                for choice in range(choices):
                    word = np.uintp(run * choices + choice)
                    first, second = np.uintp(places[word, 0]), np.uintp(places[word, -1])
                    caught = powers[ue, band, first] + powers[ue, band, second]
                    top, pick = max(top, caught), choice if caught > top else pick
                total, picks[band] = total + top, pick
            if total > most:
                most, found[ue, 0], found[ue, 1:] = total, run, picks
