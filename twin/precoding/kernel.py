"""The compiled WMMSE iteration.

Each step forms the MMSE receivers u and weights w for one channel sample, adds
    A += sum_l w_l |u_l|^2 h_l h_l^H        b_i += w_i u_i h_i + rho v_i
and solves (A + mu I) V = B with the least mu that meets the power limit. At a stationary point mu
grows by noise * sum_l w_l |u_l|^2 a step. That guess is mostly close enough, so that a step costs
one factorisation; where it is not, Newton's method corrects it.

A complex matrix is one float32 matrix: the real parts' rows, then the imaginary parts' rows.
Columns are padded with zeros to whole vectors.
"""

from typing import Any

import numpy as np

from twin.arrays import Complex, Real
from twin.simd import LANES, inline, kernel, lane_sum, load, repeat, round_up, splat, store, zeros

_LEAST_LOADING = 2e-7  # of the trace: float32 cannot factor anything worse conditioned
_MOST_NEWTON_STEPS = 20
_SWITCHED_OFF = 1e-20  # a stream below this SNR is dropped before it decays into denormals


@inline
def _dot(
    factors: Real, at: int, step: int, rows: Real, first: int, count: int, sign: float
) -> tuple[Any, Any]:
    """Sum over k of factors[at + k step] * rows[first + k width]. sign = -1 conjugates factors."""
    to_imag, rows_to_imag, width = factors.size // 2, rows.size // 2, rows.shape[1]
    rr = ii = ri = ir = splat(0)
    for _ in range(count):
        a, b = repeat(factors, at), repeat(factors, at + to_imag)
        c, d = load(rows, first), load(rows, first + rows_to_imag)
        rr, ii, ri, ir = rr + a * c, ii + b * d, ri + a * d, ir + b * c
        at += step
        first += width
    return rr - splat(sign) * ii, ri + splat(sign) * ir


@inline
def _get(matrix: Real, at: int) -> tuple[Any, Any]:
    return load(matrix, at), load(matrix, at + matrix.size // 2)


@inline
def _put(matrix: Real, at: int, real: Any, imag: Any) -> None:
    store(matrix, at, real)
    store(matrix, at + matrix.size // 2, imag)


@kernel
def iterate(
    samples: Real,
    scale: Real,
    weights: Real,
    precoder: Complex,
    steps: int,
    rho: float,
    remember: bool,
) -> None:
    """Improve `precoder` in place. A and B carry over between steps only if `remember`.

    samples is (sample, ue, 2 * antenna), real and imaginary parts interleaved, and `scale` brings
    each UE's noise power to 1.
    """
    antennas, ues = precoder.shape
    split, streams = round_up(antennas, LANES), round_up(ues, LANES)
    width = split + streams
    v = zeros(2 * antennas, streams)
    terms = zeros(2 * ues, width)  # [G | D], such that a step adds G^H [G | D] to [A | B]
    system = zeros(2 * antennas, width)  # [A | B], the upper triangle of A only
    factor = zeros(2 * antennas, width)
    received, inverse_pivots = zeros(2 * ues, streams), np.empty(antennas, np.float32)
    for a in range(antennas):
        for i in range(ues):
            v[a, i], v[antennas + a, i] = precoder[a, i].real, precoder[a, i].imag
    scratch = zeros(2 * antennas, streams)
    tolerance = 5e-3 if remember else 5e-4  # on the power; averaging over samples forgives more
    loading = stiffness = 0.0  # rho a step plus mu, and its change per change of V's norm
    for step in range(steps):
        if not remember:
            system.fill(0)
            loading = 0.0
        loading += rho + _weigh(samples[step % len(samples)], scale, weights, v, received, terms)
        trace = _accumulate(terms, v, rho, system)
        if trace == 0:
            continue
        least = max(rho * (step + 1), _LEAST_LOADING * trace)
        loading = max(loading, least)
        for _ in range(_MOST_NEWTON_STEPS):
            _eliminate(system, loading, factor, inverse_pivots)
            _substitute(factor, inverse_pivots, v)
            power = _power(v)
            settled = abs(power - 1) < tolerance or (power < 1 and loading == least)
            if not settled:
                _forward(factor, inverse_pivots, v, scratch)
                stiffness = power / _power(scratch) / trace
            loading = max(loading + stiffness * trace * (np.sqrt(power) - 1), least)
            if settled:
                break
        if power > 1 or loading > least:
            _normalise(v)
    _normalise(v)
    for a in range(antennas):
        for i in range(ues):
            precoder[a, i] = complex(v[a, i], v[antennas + a, i])


@kernel
def _weigh(sample: Real, scale: Real, weights: Real, v: Real, received: Real, terms: Real) -> float:
    """Fill in the terms that this sample adds, and return the sum of w |u|^2."""
    ues, antennas, streams, width = len(sample), len(v) // 2, v.shape[1], terms.shape[1]
    split = width - streams
    for i in range(ues):
        gain = np.float32(scale[i])
        for a in range(antennas):
            terms[i, a], terms[ues + i, a] = gain * sample[i, 2 * a], -gain * sample[i, 2 * a + 1]
    for i in range(ues):
        for column in range(0, streams, LANES):
            real, imag = _dot(terms, i * width, 1, v, column, antennas, 1)
            _put(received, i * streams + column, real, imag)
    total = 0.0
    for i in range(ues):
        own_real, own_imag = np.float64(received[i, i]), np.float64(received[ues + i, i])
        signal, rest = own_real**2 + own_imag**2, 1.0
        for j in range(ues):
            rest += (j != i) * (received[i, j] ** 2 + received[ues + i, j] ** 2)
        strength = phase = 0.0
        if signal > _SWITCHED_OFF:
            w = weights[i] * (signal + rest) / rest
            strength, phase = w * signal / (signal + rest) ** 2, np.sqrt(w / signal)
        total += strength
        root = splat(np.sqrt(strength))
        for at in range(i * width, i * width + split, LANES):
            real, imag = _get(terms, at)
            _put(terms, at, real * root, imag * root)
        terms[i, split + i], terms[ues + i, split + i] = own_real * phase, own_imag * phase
    return total


@kernel
def _accumulate(terms: Real, v: Real, rho: float, system: Real) -> float:
    """Add a step's terms to [A | B], and return the trace of A."""
    ues, antennas, streams, width = len(terms) // 2, len(v) // 2, v.shape[1], terms.shape[1]
    split, trace = width - streams, 0.0
    for a in range(antennas):
        for column in range(a // LANES * LANES, width, LANES):
            real, imag = _dot(terms, a, width, terms, column, ues, -1)
            if column >= split:
                v_real, v_imag = _get(v, a * streams + column - split)
                real, imag = real + splat(rho) * v_real, imag + splat(rho) * v_imag
            old_real, old_imag = _get(system, a * width + column)
            _put(system, a * width + column, old_real + real, old_imag + imag)
    for a in range(antennas):
        trace += system[a, a]
    return trace


@kernel
def _eliminate(system: Real, loading: float, factor: Real, inverse_pivots: Real) -> None:
    """Cholesky: factor = [R | R^-H B] with R^H R = A + loading I. R's diagonal is kept apart."""
    antennas, width = len(system) // 2, system.shape[1]
    for a in range(antennas):
        first, inverse = a // LANES * LANES, np.float32(1)
        for column in range(first, width, LANES):
            real, imag = _get(system, a * width + column)
            known_real, known_imag = _dot(factor, a, width, factor, column, a, -1)
            real, imag = real - known_real, imag - known_imag
            if column == first:
                store(factor, a * width + column, real)
                pivot = max(factor[a, a], np.float32(0)) + np.float32(loading)
                inverse = inverse_pivots[a] = np.float32(1) / np.sqrt(pivot)
            _put(factor, a * width + column, real * splat(inverse), imag * splat(inverse))


@kernel
def _substitute(factor: Real, inverse_pivots: Real, v: Real) -> None:
    """Solve R V = R^-H B from the last row up."""
    antennas, streams, width = len(v) // 2, v.shape[1], factor.shape[1]
    for a in range(antennas - 1, -1, -1):
        inverse, later = splat(inverse_pivots[a]), antennas - 1 - a
        for column in range(0, streams, LANES):
            real, imag = _get(factor, (a + 1) * width - streams + column)
            known = _dot(factor, a * width + a + 1, 1, v, (a + 1) * streams + column, later, 1)
            real, imag = real - known[0], imag - known[1]
            _put(v, a * streams + column, real * inverse, imag * inverse)


@kernel
def _forward(factor: Real, inverse_pivots: Real, v: Real, out: Real) -> None:
    """out = R^-H V, whose power is the slope that Newton's method needs."""
    streams, width = v.shape[1], factor.shape[1]
    for a in range(len(v) // 2):
        inverse = splat(inverse_pivots[a])
        for column in range(0, streams, LANES):
            real, imag = _get(v, a * streams + column)
            known = _dot(factor, a, width, out, column, a, -1)
            real, imag = real - known[0], imag - known[1]
            _put(out, a * streams + column, real * inverse, imag * inverse)


@inline
def _power(v: Real) -> float:
    total = splat(0)
    for at in range(0, v.size, LANES):
        total = total + load(v, at) * load(v, at)
    return lane_sum(total)


@inline
def _normalise(v: Real) -> None:
    scale = splat(1 / np.sqrt(max(_power(v), 1e-30)))
    for at in range(0, v.size, LANES):
        store(v, at, load(v, at) * scale)
