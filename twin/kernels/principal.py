"""The principal direction of channel samples, or of their second moment."""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real, unit
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import TILE, multiply_add, round_up, zeros

_MOST_STEPS = 200
_SETTLED = 1e-7
_NOTHING_LEFT = 1e-6  # of a matrix's trace


def principal_components(samples: Complex) -> Complex:
    """The top eigenvector of mean(h h^H), scaled by the root of its eigenvalue.

    samples is (sample, ..., antenna) and the result is (..., antenna). Unlike the mean, this does
    not depend on the samples' common phases, which no report fixes.
    """
    if samples.shape[-1] > max(len(samples), 64):  # the samples' Gram matrix is the smaller one
        mix = unit(principal_components(samples.swapaxes(0, -1)))
        return np.einsum("...s,s...a->...a", mix.conj(), samples) / len(samples) ** 0.5
    flat = np.ascontiguousarray(samples, np.complex64).reshape(len(samples), -1, samples.shape[-1])
    return _principal(flat.view(np.float32)).reshape(samples.shape[1:])


@kernel
def _principal(pairs: Any) -> Complex:
    count, channels, width = pairs.shape
    size = width // 2
    result = np.zeros((channels, size), np.complex64)
    rows, columns = zeros(count, round_up(width, TILE)), zeros(width, count)
    products = zeros(width, rows.shape[1])
    real, imag = np.empty((size, size), np.float32), np.empty((size, size), np.float32)
    for channel in range(channels):
        for s in range(count):
            for k in range(width):
                rows[s, k] = columns[k, s] = pairs[s, channel, k]
        products.fill(0)
        multiply_add(columns, rows, products, width, range(count), -np.inf)
        trace, strongest = 0.0, 0
        for k in range(width):
            trace += products[k, k]
        if trace == 0:
            continue
        scale = np.float32(1 / trace)
        for a in range(size):
            for b in range(size):
                real[a, b] = (products[2 * a, 2 * b] + products[2 * a + 1, 2 * b + 1]) * scale
                imag[a, b] = (products[2 * a + 1, 2 * b] - products[2 * a, 2 * b + 1]) * scale
            if real[a, a] > real[strongest, strongest]:
                strongest = a
        x, y, value = _power_iteration(real, imag, strongest)
        gain = np.sqrt(value * trace / count)
        for a in range(size):
            result[channel, a] = complex(x[a] * gain, y[a] * gain)
    return result


@kernel
def _power_iteration(real: Any, imag: Any, first: int) -> tuple[Any, Any, float]:
    size = len(real)
    x, y = np.empty(size, np.float32), np.empty(size, np.float32)
    next_x, next_y = np.empty_like(x), np.empty_like(y)
    for a in range(size):  # a little of every antenna, lest the start miss the top eigenvector
        x[a], y[a] = real[a, first] + 0.01 * real[a, a], imag[a, first]
    value = 0.0
    for _ in range(_MOST_STEPS):
        next_x[:], next_y[:], value = 0, 0, 0.0
        _multiply(real, imag, x, y, next_x, next_y)
        for a in range(size):
            value += float(next_x[a] ** 2 + next_y[a] ** 2)
        value = np.sqrt(value)
        scale, change = np.float32(1 / value), np.float32(0)
        for a in range(size):
            re, im = next_x[a] * scale, next_y[a] * scale
            change += (re - x[a]) ** 2 + (im - y[a]) ** 2
            x[a], y[a] = re, im
        if change < _SETTLED:
            break
    return x, y, value


@kernel
def of_moments(
    matrices: Complex, gains: Real, rows: Index, count: int, subbands: int
) -> tuple[Complex, Complex, Real]:
    """Moments, principal components and errors for `count` rows, from Hermitian matrices.

    The matrices are the subbands of some UEs, and are multiplied by `gains`. `rows` holds the row
    of each (ue, layer), or -1. Any other row stays zero.
    """
    size = matrices.shape[1]
    moment = np.zeros((count, subbands, size, size), np.complex64)
    principal, error = np.zeros((count, subbands, size), np.complex64), np.zeros(count)
    real, imag = np.empty((size, size), np.float32), np.empty((size, size), np.float32)
    shares = np.empty(rows.shape[1])
    for n, matrix in enumerate(matrices):
        own, t, trace = rows[n // subbands], n % subbands, np.trace(matrix).real
        if trace == 0:
            continue
        rank, scale, total = (own >= 0).sum(), np.float32(1 / trace), np.float32(trace * gains[n])
        for a in range(size):
            for b in range(size):
                real[a, b], imag[a, b] = matrix[a, b].real * scale, matrix[a, b].imag * scale
        for k in range(rank):
            shares[k] = _take_mode(real, imag, principal[own[k], t])
        rest, part = max(1 - shares[:rank].sum(), 0) / rank, total / np.float32(rank)
        for k in range(rank):
            mode, found = principal[own[k], t], moment[own[k], t]
            mode *= np.sqrt(total)
            for a in range(size):
                for b in range(size):
                    spread = complex(real[a, b] * part, imag[a, b] * part)
                    found[a, b] = mode[a] * mode[b].conjugate() + spread
            error[own[k]] += min(max(rest / (shares[k] + rest + 1e-30), 1e-3), 0.99) / subbands
    return moment, principal, error


@kernel
def _take_mode(real: Any, imag: Any, mode: Complex) -> float:
    """Take m m^H from a matrix C, for m = C x / sqrt(x^H C x) and its top eigenvector x.

    What is left is positive semidefinite even if x is inexact. Returns the power of m.
    """
    size, strongest = len(real), 0
    for a in range(size):
        strongest = a if real[a, a] > real[strongest, strongest] else strongest
    if real[strongest, strongest] < _NOTHING_LEFT:
        return 0.0
    x, y, _ = _power_iteration(real, imag, strongest)
    u, v, along, share = np.zeros_like(x), np.zeros_like(y), 0.0, 0.0
    _multiply(real, imag, x, y, u, v)
    for a in range(size):
        along += x[a] * u[a] + y[a] * v[a]
    scale = np.float32(max(along, _NOTHING_LEFT) ** -0.5)
    for a in range(size):
        u[a], v[a] = u[a] * scale, v[a] * scale
        mode[a], share = complex(u[a], v[a]), share + u[a] ** 2 + v[a] ** 2
    for a in range(size):
        for b in range(size):
            real[a, b] -= u[a] * u[b] + v[a] * v[b]
            imag[a, b] -= v[a] * u[b] - u[a] * v[b]
    return share


@inline
def _multiply(real: Any, imag: Any, x: Any, y: Any, u: Any, v: Any) -> None:
    """u + jv += C (x + jy), by columns, which are the rows' conjugates."""
    for b in range(len(x)):
        re, im = x[b], y[b]
        for a in range(len(x)):
            u[a] += real[b, a] * re + imag[b, a] * im
            v[a] += real[b, a] * im - imag[b, a] * re
