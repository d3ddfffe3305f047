"""Keeping the few best candidates of a search that goes stage by stage."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel


@inline
def insert(scores: Real, rows: Index, score: float, row: tuple[int, ...]) -> None:
    """Into a list that falls by score, in the place of its last."""
    place = len(scores) - 1
    while place and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for column in range(len(row)):
            rows[place, column] = rows[place - 1, column]
        place -= 1
    scores[place] = score
    for column in range(len(row)):
        rows[place, column] = row[column]


@kernel
def best_sums(
    overlap: Complex, length: Real, added: Complex, own: Real, cross: Real, count: int
) -> Index:
    """(row, count, 2): the pairs of a sum y and a vector g with the highest SGCS of y + g.

    That is |x^H y + x^H g|^2 / (|y|^2 + |g|^2 + 2 Re y^H g). `overlap` and `length` hold x^H y and
    |y|^2 by (row, y), `added` and `own` x^H g and |g|^2 by (row, g), and `cross` is (row, y, g).
    """
    rows, sums, vectors = cross.shape
    best, scores = np.zeros((rows, count, 2), np.int64), np.empty(count, np.float32)
    for row in range(rows):
        scores.fill(-1)
        for y in range(sums):
            for g in range(vectors):
                total = overlap[row, y] + added[row, g]
                caught = total.real * total.real + total.imag * total.imag
                size = length[row, y] + own[row, g] + np.float32(2) * cross[row, y, g]
                if caught > scores[-1] * size:
                    insert(scores, best[row], caught / size, (y, g))
    return best
