"""The autoencoder's search for the atoms whose sum has the highest SGCS."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.shortlist import insert

PHASES = np.array([1, 1j, -1, -1j], np.complex64)
_CURVATURE = 0.8  # of the SGCS along an atom, over that of a least-squares fit
_TRIED = 6  # atoms that are scored exactly, for each sum that is carried
_TINY = np.float32(1e-9)


@kernel
def search(x: Complex, spatial: Complex, spectral: Complex, starts: Index, carried: int) -> Index:
    """(row, stage, 3) indices of u, f and the phase, for (row, subband, port) unit vectors.

    Stage k owns the rows from starts[k] to starts[k + 1] of the two tables. The best `carried` sums
    go on from each stage to the next.
    """
    (rows, subbands, ports), stages = x.shape, len(starts) - 1
    found = np.empty((rows, stages, 3), np.int64)
    conjugate, lengths = spatial.conj(), (spatial * spatial.conj()).sum(axis=1).real
    vectors = np.empty((1 + carried, subbands, ports), np.complex64)  # x, and then each sum y
    for row in range(rows):
        vectors[0], codes = x[row], np.zeros((carried, stages, 3), np.int64)
        for stage in range(stages):
            (u0, f0), (u1, f1) = starts[stage], starts[stage + 1]
            known = vectors[: 1 + carried * (stage > 0)].reshape(-1, ports)
            along = (known @ conjugate[u0:u1].T).reshape(-1, subbands, u1 - u0)
            if stage == 0:
                best = _first(along[0], lengths[u0:u1], carried)
                vectors[1:] = 0
            else:
                best = _next(vectors, along, lengths[u0:u1], spectral[f0:f1])
            before, codes = vectors.copy(), codes[best[:, 0]]
            for place, (parent, u, f, phase) in enumerate(best):
                codes[place, stage] = u0 + u, f0 + f, phase
                for s in range(subbands):
                    factor = spectral[f0 + f, s] * PHASES[phase]
                    for p in range(ports):
                        added = factor * spatial[u0 + u, p]
                        vectors[1 + place, s, p] = before[1 + parent, s, p] + added
        found[row] = codes[0]
    return found


@kernel
def _first(along: Complex, lengths: Real, count: int) -> Index:
    """Rows of (0, u, 0, 0) with the highest sum of |u^H x|^2 / |u|^2."""
    scores, best = np.full(count, -np.inf, np.float32), np.zeros((count, 4), np.int64)
    for u, length in enumerate(lengths):
        score = np.float32(0)
        for value in along[:, u]:
            score += _power(value) / (length + _TINY)
        if score > scores[-1]:
            insert(scores, best, score, (0, u, 0, 0))
    return best


@kernel
def _next(vectors: Complex, along: Complex, lengths: Real, spectral: Complex) -> Index:
    """Rows of (sum, u, f, phase) with the highest SGCS, from u^H x and each u^H y in `along`.

    All are ranked by a second-order expansion around y, and the most promising are scored exactly.
    """
    carried, (subbands, count) = len(vectors) - 1, along.shape[1:]
    overlaps = np.zeros((carried, subbands), np.complex64)
    powers = np.full((carried, subbands), _TINY, np.float32)
    guesses = np.full(_TRIED * carried, -np.inf, np.float32)
    tried = np.zeros((len(guesses), 4), np.int64)
    gradient, conjugate = np.empty((subbands, count), np.complex64), spectral.conj()
    for y in range(carried):
        for s, p in np.ndindex(vectors.shape[1:]):
            overlaps[y, s] += vectors[0, s, p].conjugate() * vectors[1 + y, s, p]
            powers[y, s] += _power(vectors[1 + y, s, p])
        sgcs = (overlaps[y].real ** 2 + overlaps[y].imag ** 2) / powers[y]
        for s in range(subbands):
            inverse = np.float32(1) / powers[y, s]
            towards, away = overlaps[y, s] * inverse, sgcs[s] * inverse
            for u in range(count):
                gradient[s, u] = towards * along[0, s, u] - away * along[1 + y, s, u]
        slopes, total = conjugate @ gradient, sgcs.sum()
        for f in range(len(spectral)):
            bend = np.float32(0)
            for s in range(subbands):
                bend += np.float32(_CURVATURE) * _power(spectral[f, s]) * sgcs[s] / powers[y, s]
            for u in range(count):
                real, imag = slopes[f, u].real, slopes[f, u].imag
                guess = total + np.float32(2) * max(abs(real), abs(imag)) - bend * lengths[u]
                if guess > guesses[-1]:
                    phase = 2 * (real < 0) if abs(real) > abs(imag) else 1 + 2 * (imag < 0)
                    insert(guesses, tried, guess, (y, u, f, phase))
    scores, best = np.full(carried, -np.inf, np.float32), np.zeros((carried, 4), np.int64)
    for y, u, f, phase in tried:
        score = np.float32(0)
        for s in range(subbands):
            factor = spectral[f, s] * PHASES[phase]
            grown = 2 * (factor * along[1 + y, s, u].conjugate()).real + _power(factor) * lengths[u]
            overlap = overlaps[y, s] + factor * along[0, s, u].conjugate()
            score += _power(overlap) / max(powers[y, s] + grown, _TINY)
        if score > scores[-1]:
            insert(scores, best, score, (y, u, f, phase))
    return best


@inline
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag
