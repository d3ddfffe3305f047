"""Complex products and triangular solves, four rows at a time in registers.

A complex matrix is one float32 matrix: the real parts' rows, then the imaginary parts' rows.
Rows are padded with zeros to a multiple of four, and columns to whole vectors. A `Pair` is the
real and imaginary parts of a number or of a vector, and `Four` is a vector from each of four rows.
"""

from typing import Any

import numpy as np

from twin.arrays import Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import LANES, load, repeat, splat, store

Pair = tuple[Any, Any]
Four = tuple[Pair, Pair, Pair, Pair]


@inline
def get(matrix: Real, at: int) -> Pair:
    return load(matrix, at), load(matrix, at + matrix.size // 2)


@inline
def put(matrix: Real, at: int, row: Pair) -> None:
    store(matrix, at, row[0])
    store(matrix, at + matrix.size // 2, row[1])


@inline
def scaled(row: Pair, factor: float) -> Pair:
    return row[0] * splat(factor), row[1] * splat(factor)


@inline
def get_four(matrix: Real, at: int, step: int) -> Four:
    return (
        get(matrix, at),
        get(matrix, at + step),
        get(matrix, at + 2 * step),
        get(matrix, at + 3 * step),
    )


@inline
def put_four(matrix: Real, at: int, step: int, rows: Four) -> None:
    put(matrix, at, rows[0])
    put(matrix, at + step, rows[1])
    put(matrix, at + 2 * step, rows[2])
    put(matrix, at + 3 * step, rows[3])


@inline
def _add_multiple(total: Pair, factor: float, row: Pair) -> Pair:
    return total[0] + splat(factor) * row[0], total[1] + splat(factor) * row[1]


@inline
def add_multiples(totals: Four, factor: float, rows: Four) -> Four:
    return (
        _add_multiple(totals[0], factor, rows[0]),
        _add_multiple(totals[1], factor, rows[1]),
        _add_multiple(totals[2], factor, rows[2]),
        _add_multiple(totals[3], factor, rows[3]),
    )


@inline
def _add(total: Pair, factors: Real, at: int, signs: tuple[int, int], row: Pair) -> Pair:
    """total + factors[at] * row, with `signs` on the factor's real and imaginary parts."""
    a = repeat(factors, at) * splat(signs[0])
    b = repeat(factors, at + factors.size // 2) * splat(signs[1])
    return total[0] + a * row[0] - b * row[1], total[1] + a * row[1] + b * row[0]


@inline
def add_products(
    totals: Four,
    factors: Real,
    place: tuple[int, int, int],
    signs: tuple[int, int],
    rows: Real,
    first: int,
    step: int,
    count: int,
) -> Four:
    """totals[j] + the sum over k of factors[at + j per_total + k per_row] * rows[first + k step].

    `place` is (at, per_total, per_row).
    """
    (t0, t1, t2, t3), (at, per_total, per_row) = totals, place
    for _ in range(count):
        row = get(rows, first)
        t0 = _add(t0, factors, at, signs, row)
        t1 = _add(t1, factors, at + per_total, signs, row)
        t2 = _add(t2, factors, at + 2 * per_total, signs, row)
        t3 = _add(t3, factors, at + 3 * per_total, signs, row)
        at += per_row
        first += step
    return t0, t1, t2, t3


@inline
def _solve_four(
    totals: Four,
    factor: Real,
    inverse_pivots: Real,
    out: Real,
    a: int,
    column: int,
    way: int,
    loading: float,
) -> None:
    """Rows a, a + way, ... of R^-H X (way = 1) or R^-1 X (way = -1), given those before them.

    With a `loading`, `out` is R itself, and these columns hold the four rows' pivots.
    """
    width, step, signs = factor.shape[1], way * out.shape[1], (-1, way)
    per_total, per_row = (1, width) if way > 0 else (-width, -1)
    known, corner = a if way > 0 else len(out) // 2 - 1 - a, a * width + a
    at, place = a * out.shape[1] + column, (corner - known * per_row, per_total, per_row)
    t0, t1, t2, t3 = add_products(totals, factor, place, signs, out, at - known * step, step, known)
    if loading:
        put_four(out, at, step, (t0, t1, t2, t3))
        _find_pivots(out, a, np.float32(loading), inverse_pivots)
    t0 = _divide(t0, inverse_pivots, out, a, at)
    t1 = _add(t1, factor, corner + per_total, signs, t0)
    t2 = _add(t2, factor, corner + 2 * per_total, signs, t0)
    t3 = _add(t3, factor, corner + 3 * per_total, signs, t0)
    t1 = _divide(t1, inverse_pivots, out, a + way, at + step)
    t2 = _add(t2, factor, corner + per_row + 2 * per_total, signs, t1)
    t3 = _add(t3, factor, corner + per_row + 3 * per_total, signs, t1)
    t2 = _divide(t2, inverse_pivots, out, a + 2 * way, at + 2 * step)
    t3 = _add(t3, factor, corner + 2 * per_row + 3 * per_total, signs, t2)
    _divide(t3, inverse_pivots, out, a + 3 * way, at + 3 * step)


@inline
def _find_pivots(block: Real, a: int, loading: Any, inverse_pivots: Real) -> None:
    """LDL^H of the four-by-four block at (a, a) in scalars, so that no root holds up the next."""
    a0, a1, a2, a3 = np.uintp(a), np.uintp(a + 1), np.uintp(a + 2), np.uintp(a + 3)
    x01, x02, x03 = _entry(block, a0, a1), _entry(block, a0, a2), _entry(block, a0, a3)
    r0 = _reciprocal(block[a0, a0], loading)
    r1 = _reciprocal(block[a1, a1] - _square(x01) * r0, loading)
    x12 = _less(_entry(block, a1, a2), x01, x02, r0)
    x13 = _less(_entry(block, a1, a3), x01, x03, r0)
    r2 = _reciprocal(block[a2, a2] - _square(x02) * r0 - _square(x12) * r1, loading)
    x23 = _less(_less(_entry(block, a2, a3), x02, x03, r0), x12, x13, r1)
    r3 = _reciprocal(
        block[a3, a3] - _square(x03) * r0 - _square(x13) * r1 - _square(x23) * r2, loading
    )
    inverse_pivots[a0], inverse_pivots[a1] = np.sqrt(r0), np.sqrt(r1)
    inverse_pivots[a2], inverse_pivots[a3] = np.sqrt(r2), np.sqrt(r3)


@inline
def _entry(matrix: Real, row: Any, column: Any) -> Pair:
    return matrix[row, column], matrix[np.uintp(len(matrix) // 2) + row, column]


@inline
def _reciprocal(pivot: Any, loading: Any) -> Any:
    return np.float32(1) / (max(pivot, np.float32(0)) + loading)


@inline
def _square(x: Pair) -> Any:
    return x[0] * x[0] + x[1] * x[1]


@inline
def _less(z: Pair, x: Pair, y: Pair, r: Any) -> Pair:
    """z - conj(x) y r."""
    return z[0] - (x[0] * y[0] + x[1] * y[1]) * r, z[1] - (x[0] * y[1] - x[1] * y[0]) * r


@inline
def _divide(row: Pair, inverse_pivots: Real, out: Real, a: int, at: int) -> Pair:
    row = scaled(row, inverse_pivots[np.uintp(a)])
    put(out, at, row)
    return row


@kernel
def eliminate(system: Real, loading: float, factor: Real, inverse_pivots: Real) -> None:
    """Cholesky on [A | B]: factor = [R | R^-H B] with R^H R = A + loading I, for a loading > 0.

    Only the upper triangle of A is read. One over R's diagonal is kept apart.
    """
    width = system.shape[1]
    for a in range(0, len(system) // 2, 4):
        first = a // LANES * LANES
        rows = get_four(system, a * width + first, width)
        _solve_four(rows, factor, inverse_pivots, factor, a, first, 1, loading)
        for column in range(first + LANES, width, LANES):
            rows = get_four(system, a * width + column, width)
            _solve_four(rows, factor, inverse_pivots, factor, a, column, 1, 0.0)


@kernel
def substitute(factor: Real, inverse_pivots: Real, v: Real) -> None:
    """Solve R V = R^-H B from the last row up."""
    streams, width = v.shape[1], factor.shape[1]
    for a in range(len(v) // 2 - 1, -1, -4):
        for column in range(0, streams, LANES):
            rows = get_four(factor, (a + 1) * width - streams + column, -width)
            _solve_four(rows, factor, inverse_pivots, v, a, column, -1, 0.0)


@kernel
def forward(factor: Real, inverse_pivots: Real, v: Real, out: Real) -> None:
    """out = R^-H V."""
    streams = v.shape[1]
    for a in range(0, len(v) // 2, 4):
        for column in range(0, streams, LANES):
            rows = get_four(v, a * streams + column, streams)
            _solve_four(rows, factor, inverse_pivots, out, a, column, 1, 0.0)
