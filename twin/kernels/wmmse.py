"""The compiled WMMSE iteration.

Each step forms the MMSE receivers u and weights w for one channel sample, adds

    A += sum_l w_l |u_l|^2 h_l h_l^H        b_i += w_i u_i h_i + rho v_i

and solves (A + mu I) V = B with the least mu that meets the power limit. At a stationary point mu
grows by noise * sum_l w_l |u_l|^2 a step. That guess is mostly close enough, so that a step costs
one factorisation; where it is not, Newton's method corrects it.

Matrices are laid out as in triangular.py.
"""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import LANES, lane_sum, load, round_up, splat, store, zeros
from twin.kernels.triangular import (
    add_multiples,
    add_products,
    eliminate,
    forward,
    get,
    get_four,
    put,
    put_four,
    scaled,
    substitute,
)

_LEAST_LOADING = 2e-7  # of the trace: float32 cannot factor anything worse conditioned
_LEAST_TRACE = 1e-30  # or one over the least loading would overflow
_MOST_NEWTON_STEPS = 20
_SWITCHED_OFF = 1e-20  # a stream below this SNR is dropped before it decays into denormals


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
    size, split, streams = round_up(antennas, 4), round_up(antennas, LANES), round_up(ues, LANES)
    width, listeners = split + streams, round_up(ues, 4)
    v, scratch = zeros(2 * size, streams), zeros(2 * size, streams)
    terms = zeros(2 * listeners, width)  # [G | D], such that a step adds G^H [G | D] to [A | B]
    system, factor = zeros(2 * size, width), zeros(2 * size, width)
    received, inverse_pivots = zeros(2 * listeners, streams), np.empty(size, np.float32)
    weights, others = weights / (weights.mean() or 1.0), zeros(1, 2 * streams)
    others.fill(1)
    others[0, streams] = 0
    for a in range(antennas):
        for i in range(ues):
            v[a, i], v[size + a, i] = precoder[a, i].real, precoder[a, i].imag

    tolerance = 5e-3 if remember else 5e-4  # on the power; averaging over samples forgives more
    loading = stiffness = 0.0  # rho a step plus mu, and its change per change of V's norm
    for step in range(steps):
        if not remember:
            system.fill(0)
            loading = 0.0
        _receive(samples[step % len(samples)], scale, v, terms, received)
        loading += rho + _weigh(received, others, weights, terms)
        trace = _accumulate(terms, ues, v, rho, system)
        if trace < _LEAST_TRACE:  # nobody is worth serving
            continue
        least = max(rho * (step + 1), _LEAST_LOADING * trace)
        loading = max(loading, least)
        for _ in range(_MOST_NEWTON_STEPS):
            eliminate(system, loading, factor, inverse_pivots)
            substitute(factor, inverse_pivots, v)
            power = _power(v)
            if not power < np.inf:  # rounding left a pivot below zero
                loading = least = 2 * loading
                continue
            settled = abs(power - 1) < tolerance or (power < 1 and loading == least)
            if not settled:  # the power of R^-H V is the slope that Newton's method needs
                forward(factor, inverse_pivots, v, scratch)
                stiffness = power / _power(scratch) / trace
            loading = max(loading + stiffness * trace * (np.sqrt(power) - 1), least)
            if settled:
                break
        if power > 1 or loading > least:
            _normalise(v, power)

    _normalise(v, _power(v))
    for a in range(antennas):
        for i in range(ues):
            precoder[a, i] = complex(v[a, i], v[size + a, i])


@kernel
def _receive(sample: Real, scale: Real, v: Real, terms: Real, received: Real) -> None:
    """Put H^H in the place of G, and H^H V in `received`."""
    listeners, streams, width = len(terms) // 2, v.shape[1], terms.shape[1]
    for i in range(len(sample)):
        gain, pairs, real, imag = np.float32(scale[i]), sample[i], terms[i], terms[listeners + i]
        for a in range(len(pairs) // 2):
            real[a], imag[a] = gain * pairs[2 * a], -gain * pairs[2 * a + 1]
    zero = splat(0), splat(0)
    for i in range(0, listeners, 4):
        for column in range(0, streams, LANES):
            rows = add_products(
                (zero, zero, zero, zero),
                terms,
                (i * width, width, 1),
                (1, 1),
                v,
                column,
                streams,
                len(v) // 2,
            )
            put_four(received, i * streams + column, streams, rows)


@kernel
def _weigh(received: Real, others: Real, weights: Real, terms: Real) -> float:
    """Fill in the terms that this sample adds, and return the sum of w |u|^2."""
    listeners, streams, width = len(terms) // 2, received.shape[1], terms.shape[1]
    split, total = width - streams, 0.0
    for i in range(len(weights)):
        own_real, own_imag = np.float64(received[i, i]), np.float64(received[listeners + i, i])
        leaked = splat(0)
        for column in range(0, streams, LANES):
            real, imag = get(received, i * streams + column)
            leaked = leaked + (real * real + imag * imag) * load(others, streams - i + column)
        signal, rest = own_real**2 + own_imag**2, 1.0 + lane_sum(leaked)
        root = phase = 0.0
        if signal > _SWITCHED_OFF:
            phase = np.sqrt(weights[i] * (signal + rest) / (rest * signal))
            root = phase * signal / (signal + rest)
        total += root**2
        for at in range(i * width, i * width + split, LANES):
            put(terms, at, scaled(get(terms, at), root))
        terms[i, split + i], terms[listeners + i, split + i] = own_real * phase, own_imag * phase
    return total


@kernel
def _accumulate(terms: Real, ues: int, v: Real, rho: float, system: Real) -> float:
    """Add a step's terms to the upper triangle of [A | B], and return the trace of A."""
    size, streams, width = len(v) // 2, v.shape[1], terms.shape[1]
    split, trace = width - streams, 0.0

    for a in range(0, size, 4):
        for column in range(a // LANES * LANES, width, LANES):
            first = max(column - split, 0)  # D is diagonal, so these columns need only their UEs
            count = ues if column < split else min(LANES, ues - first)
            rows = get_four(system, a * width + column, width)
            if column >= split:
                rows = add_multiples(rows, rho, get_four(v, a * streams + first, streams))
            place = first * width + a, 1, width
            rows = add_products(
                rows, terms, place, (1, -1), terms, first * width + column, width, count
            )
            put_four(system, a * width + column, width, rows)
    for a in range(size):
        trace += system[a, a]
    return trace


@inline
def _power(v: Real) -> float:
    of_real = of_imag = splat(0)
    for at in range(0, v.size // 2, LANES):
        real, imag = get(v, at)
        of_real, of_imag = of_real + real * real, of_imag + imag * imag
    return lane_sum(of_real + of_imag)


@inline
def _normalise(v: Real, power: float) -> None:
    scale = splat(1 / np.sqrt(max(power, 1e-30)))
    for at in range(0, v.size, LANES):
        store(v, at, load(v, at) * scale)
