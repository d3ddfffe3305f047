"""The compiled fit of enhanced Type II: a few beams by a few delay taps.

A matrix has a row for each of the 2 L beams, which holds the real parts and then the imaginary
parts of its precoders or taps, each padded to whole vectors.
"""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.beams import gather_beams, rank_rotations
from twin.kernels.jit import inline, kernel
from twin.kernels.projection import project
from twin.kernels.simd import (
    LANES,
    load,
    maximum,
    multiply_add,
    rank,
    round_up,
    splat,
    store,
    zeros,
)

_ALIGNMENTS = 4
_TRIED_WITH_LAYERS = 3  # rotations; several layers seldom agree on any other


def transform(matrix: Complex) -> Real:
    """The real matrix that multiplies such rows by a square complex one."""
    size = len(matrix)
    padded = round_up(size, LANES)
    real = zeros(2 * padded, 2 * padded)
    parts = real.reshape(2, padded, 2, padded)[:, :size, :, :size]
    parts[0, :, 0] = parts[1, :, 1] = matrix.real
    parts[0, :, 1], parts[1, :, 0] = matrix.imag, -matrix.imag
    return real


@kernel
def fit(
    channels: Real,
    filters: Real,
    rotations: int,
    to_taps: Real,
    from_taps: Real,
    window: int,
    most: Index,
    found: Index,
    taps: Index,
    spectra: Complex,
) -> None:
    """Fill in each UE's rotation, mask of beams and window's start, its (layer, tap) taps, and
    its (layer, tap, 2 L) coefficients.
    `channels` holds its layers one after the other.

    A layer's taps start with its strongest, which becomes tap 0, and all layers' lie in one
    `window`. At most `most` coefficients of each layer are not zero.
    """
    _, layers, tap_count, count = spectra.shape
    subbands, size, width = channels.shape[1] // (2 * layers), len(filters) // 2, len(to_taps)
    projected, half = zeros(channels.shape[1], filters.shape[1]), width // 2
    energy = np.zeros(filters.shape[1], np.float32)
    chosen, ranking = np.zeros((rotations, count // 2), np.uintp), np.empty((rotations, 3))
    x, guide, turned = zeros(count, width), zeros(count, width), zeros(count, width)
    spectrum, kept, rows = zeros(count, width), zeros(count, width), zeros(4, half)
    trial_taps, trial, order = taps[0].copy(), spectra[0].copy(), np.empty(subbands, np.intp)
    sizes = np.zeros(tap_count * count + LANES, np.float32)
    used = np.empty(2 * tap_count, np.intp)  # the columns of `kept` that are not zero
    for ue in range(len(channels)):
        project(channels[ue], filters, projected)
        _level(projected, size)
        rank_rotations(projected, size, energy, chosen, ranking)
        best = -1.0
        for place in range(rotations if layers == 1 else min(rotations, _TRIED_WITH_LAYERS)):
            if ranking[place, 0] <= best:
                break
            rotation, captured, starts = int(ranking[place, 1]), 0.0, (1 - window, 1)
            for layer, own_taps in enumerate(trial_taps):
                own = projected[2 * subbands * layer : 2 * subbands * (layer + 1)]
                guide.fill(0)
                guide[gather_beams(own, chosen[rotation], x, sizes), :half].fill(1)
                for _ in range(_ALIGNMENTS):
                    _compare(x, guide, rows)
                    _turn(x, rows, turned)
                    project(turned, to_taps, spectrum)
                    peak, lowest = _choose_taps(spectrum, window, starts, rows, order, own_taps)
                    _keep_strongest(spectrum, peak, own_taps, subbands, most[layer], sizes, kept)
                    for k, tap in enumerate(own_taps):
                        used[2 * k] = _wrapped(peak + tap, subbands)
                        used[2 * k + 1] = used[2 * k] + half
                    guide.fill(0)
                    multiply_add(kept, from_taps, guide, count, used, -np.inf)
                starts = lowest, lowest + 1
                _compare(x, guide, rows)
                for t in range(subbands):
                    captured += (rows[0, t] ** 2 + rows[1, t] ** 2) / max(rows[2, t], 1e-30)
                for k, i in np.ndindex(tap_count, count):
                    trial[layer, k, i] = complex(kept[i, used[2 * k]], kept[i, used[2 * k + 1]])
            if captured > best:
                best, found[ue, 0], found[ue, 1] = captured, rotation, ranking[place, 2]
                found[ue, 2], taps[ue], spectra[ue] = starts[0], trial_taps, trial


@inline
def _wrapped(tap: int, count: int) -> int:
    return tap - count if tap >= count else tap


@inline
def _level(projected: Real, size: int) -> None:
    """Scale each subband to power 1, which the first `size` beams hold."""
    width = projected.shape[1]
    for t in range(0, len(projected), 2):
        total = 0.0
        for row in range(t, t + 2):
            for beam in range(size):
                total += np.float64(projected[row, beam]) ** 2
                total += np.float64(projected[row, width // 2 + beam]) ** 2
        scale = splat(1 / np.sqrt(total + 1e-70))
        for at in range(t * width, (t + 2) * width, LANES):
            store(projected, at, load(projected, at) * scale)


@inline
def _compare(x: Real, guide: Real, rows: Real) -> None:
    """For each precoder: the real and imaginary parts of x^H guide, and the guide's power."""
    half = x.shape[1] // 2
    for column in range(0, half, LANES):
        real = imag = power = splat(0)
        for i in range(len(x)):
            at = 2 * i * half + column
            a, b, c, d = load(x, at), load(x, at + half), load(guide, at), load(guide, at + half)
            real, imag, power = (
                real + (a * c + b * d),
                imag + (a * d - b * c),
                power + (c * c + d * d),
            )
        store(rows, column, real)
        store(rows, half + column, imag)
        store(rows, 2 * half + column, power)


@inline
def _turn(x: Real, rows: Real, turned: Real) -> None:
    """Give each precoder of x the common phase of the guide's."""
    half, cosines, sines = x.shape[1] // 2, rows[0], rows[1]
    for t in range(half):
        real, imag = cosines[t] + np.float32(1e-15), sines[t]  # no overlap means no turn
        scale = np.float32(1) / np.sqrt(real * real + imag * imag + np.float32(1e-37))
        cosines[t], sines[t] = real * scale, imag * scale
    for column in range(0, half, LANES):
        cos, sin = load(rows, column), load(rows, half + column)
        for i in range(len(x)):
            at = 2 * i * half + column
            a, b = load(x, at), load(x, at + half)
            store(turned, at, a * cos - b * sin)
            store(turned, at + half, a * sin + b * cos)


@inline
def _choose_taps(
    spectrum: Real, window: int, starts: tuple[int, int], rows: Real, order: Index, taps: Index
) -> tuple[int, int]:
    """List the best taps as counted from that of the strongest coefficient. Return that tap, and
    where the window begins, from the range `starts`."""
    half, count = spectrum.shape[1] // 2, len(order)
    for column in range(0, half, LANES):
        total = most = splat(0)
        for i in range(len(spectrum)):
            at = 2 * i * half + column
            a, b = load(spectrum, at), load(spectrum, at + half)
            total, most = total + (a * a + b * b), maximum(most, a * a + b * b)
        store(rows, column, total)
        store(rows, half + column, most)
    peak, energy = 0, rows[2]
    for t in range(count):
        peak = t if rows[1, t] > rows[1, peak] else peak
    for t in range(count):
        energy[t] = rows[0, _wrapped(peak + t, count)]
    energy[0] = 1e30
    for t in range(count):
        order[rank(energy, 0, count, t)] = t
    lowest, best = 0, np.float32(-1)
    for first in range(*starts) if window < count else range(0):
        total = _fill_window(energy, order, first, window, taps)
        lowest, best = (first, total) if total > best else (lowest, best)
    _fill_window(energy, order, lowest, window, taps)
    for k in range(2, len(taps)):
        while taps[k] < taps[k - 1]:
            taps[k], taps[k - 1], k = taps[k - 1], taps[k], k - 1
    return peak, lowest


@inline
def _fill_window(energy: Real, order: Index, first: int, window: int, taps: Index) -> Any:
    """List the strongest taps of a window that holds tap 0; return the others' energy."""
    total, filled = np.float32(0), 0
    for tap in order:
        if _wrapped(tap - first, len(order)) < window:
            taps[filled], total, filled = tap, total + energy[tap] * (tap > 0), filled + 1
            if filled == len(taps):
                break
    return total


@inline
def _keep_strongest(
    spectrum: Real, peak: int, taps: Index, precoders: int, most: int, sizes: Real, kept: Real
) -> None:
    count, half = len(spectrum), spectrum.shape[1] // 2
    for k, tap in enumerate(taps):
        at = _wrapped(peak + tap, precoders)
        for i in range(count):
            sizes[k * count + i] = spectrum[i, at] ** 2 + spectrum[i, half + at] ** 2
    kept.fill(0)
    for k, tap in enumerate(taps):
        at = _wrapped(peak + tap, precoders)
        for i in range(count):
            keep = np.float32(rank(sizes, 0, len(taps) * count, k * count + i) < most)
            kept[i, at], kept[i, half + at] = keep * spectrum[i, at], keep * spectrum[i, half + at]
