"""The loops behind phy/modes.py."""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.jit import inline, kernel

_MOST_SWEEPS = _MOST_SQUARINGS = 12
_OFF_THE_TOP = 1e-3  # of the trace, before a last squaring
_SETTLED = 1e-11  # an entry's power, over the product of its row's and its column's diagonal ones


@kernel
def combiners(grams: Complex) -> Complex:
    """U^H for each small Hermitian matrix U D U^H, largest eigenvalue first, by Jacobi's method."""
    size, found = grams.shape[1], np.empty(grams.shape, np.complex64)
    a, u = np.empty((size, size), np.complex128), np.empty((size, size), np.complex128)
    for n in range(len(grams)):
        for p in range(size):
            for q in range(size):
                a[p, q], u[p, q] = grams[n, p, q], p == q
        for _ in range(_MOST_SWEEPS):
            if not _sweep(a, u):
                break
        for p in range(size):
            place = 0
            for q in range(size):
                place += a[q, q].real > a[p, p].real or (a[q, q].real == a[p, p].real and q < p)
            for q in range(size):
                found[n, place, q] = u[p, q]
    return found


@inline
def _sweep(a: Complex, u: Complex) -> bool:
    """Rotate each entry off the diagonal to zero in turn; False if none needed it."""
    size, moved = len(a), False
    for p in range(size):
        for q in range(p):
            entry, first, second = a[p, q], a[p, p].real, a[q, q].real
            strength = entry.real**2 + entry.imag**2
            if strength <= _SETTLED * abs(first * second):
                continue
            moved, half = True, (first - second) / 2
            step = 1 / (half + np.copysign(np.sqrt(half**2 + strength), half))
            cos = 1 / np.sqrt(1 + strength * step**2)
            sin = entry * (cos * step)
            for k in range(size):
                x, y = u[p, k], u[q, k]
                u[p, k], u[q, k] = cos * x + sin * y, cos * y - sin.conjugate() * x
                if k != p and k != q:
                    x, y = a[p, k], a[q, k]
                    a[p, k], a[q, k] = cos * x + sin * y, cos * y - sin.conjugate() * x
                    a[k, p], a[k, q] = a[p, k].conjugate(), a[q, k].conjugate()
            a[p, p], a[q, q] = first + strength * step, second - strength * step
            a[p, q] = a[q, p] = 0
    return moved


@kernel
def first_modes(channel: Complex) -> Complex:
    """The direction of the first eigenmode of (ue, subband, rx, port), with an rx axis of 1.

    Squaring the Gram matrix over and over leaves only its top eigenvector in each row.
    """
    ues, subbands, size, ports = channel.shape
    found = np.zeros((ues, subbands, 1, ports), np.complex64)
    gram, before = np.empty((size, size), np.complex128), np.empty((size, size), np.complex128)
    for ue, t in np.ndindex(ues, subbands):
        rows, mode = channel[ue, t], found[ue, t, 0]
        trace = _gram(rows, 1.0, gram)
        for _ in range(_MOST_SQUARINGS if trace else 0):
            gram, before = before, gram
            trace = _gram(before, trace**-2, gram)
            if trace > 1 - _OFF_THE_TOP:
                break
        top = 0
        for p in range(size):
            top = p if gram[p, p].real > gram[top, top].real else top
        for p in range(size):
            weight = np.complex64(gram[top, p])
            for port in range(ports):
                mode[port] += weight * rows[p, port]
    return found


@inline
def _gram(rows: Complex, scale: float, out: Complex) -> float:
    """out = scale rows rows^H. Returns its trace."""
    trace = 0.0
    for p in range(len(rows)):
        for q in range(p + 1):
            entry = 0j
            for k in range(rows.shape[1]):
                entry += rows[p, k] * rows[q, k].conjugate()
            out[p, q], out[q, p] = scale * entry, scale * entry.conjugate()
        trace += out[p, p].real
    return trace


@kernel
def squared_cosines(layers: Complex, targets: Complex) -> Real:
    """(layer, ue) means over subbands, of (ue, subband or 1, layer, port) vectors with targets."""
    (ues, given, rank, ports), subbands = layers.shape, targets.shape[1]
    found = np.zeros((rank, ues))
    for k, ue, t in np.ndindex(rank, ues, subbands):
        overlap, own_power, target_power = 0j, 0.0, 0.0
        for port in range(ports):
            x = np.complex128(layers[ue, min(t, given - 1), k, port])
            y = np.complex128(targets[ue, t, k, port])
            overlap += x.conjugate() * y
            own_power += x.real**2 + x.imag**2
            target_power += y.real**2 + y.imag**2
        found[k, ue] += (overlap.real**2 + overlap.imag**2) / (own_power * target_power * subbands)
    return found
