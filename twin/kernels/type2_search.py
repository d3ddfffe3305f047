"""The compiled search of the Type II codebook, and its weights."""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.beams import gather_beams, rank_rotations
from twin.kernels.jit import inline, kernel
from twin.kernels.projection import project
from twin.kernels.simd import (
    LANES,
    count_greater,
    if_greater,
    lane_sum,
    load,
    maximum,
    round_up,
    splat,
    store,
    zeros,
)

_AMPLITUDES = np.sqrt([0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
_STEPS = np.full(LANES, 2, np.float32)  # between their powers, and then out of reach
_STEPS[:7] = ((_AMPLITUDES[1:] + _AMPLITUDES[:-1]) / 2) ** 2
_TAN_SIXTEENTH = 2**0.5 - 1
_HALF_POWER = 0.5**0.5
_EIGHTHS = np.exp(2j * np.pi * np.arange(8) / 8)


@inline
def strong_mask(k1: Index, strongest: int, strong: int) -> int:
    """The bit mask of the first `strong` coefficients, by falling k1 and then rising index."""
    if strong >= len(k1):
        return -1
    mask = 1 << strongest
    for i in range(len(k1)):
        ahead = 0
        for j in range(len(k1)):
            ahead += (j == strongest) | (k1[j] > k1[i]) | ((k1[j] == k1[i]) & (j < i))
        mask |= (ahead < strong) << i
    return mask


@kernel
def beam_weights(k1: Index, k2: Index, c: Index, i13: Index, psk: int, strong: int) -> Complex:
    weights = np.empty(c.shape, np.complex64)
    for ue in range(len(k1)):
        mask = strong_mask(k1[ue], i13[ue], strong)
        for i in range(k1.shape[1]):
            step = 8 // psk if mask >> i & 1 else 2
            for t in range(c.shape[1]):
                size = _AMPLITUDES[k1[ue, i]] * (1 if k2[ue, t, i] else _HALF_POWER)
                weights[ue, t, i] = size * _EIGHTHS[step * c[ue, t, i] & 7]
    return weights


@kernel
def search(
    channels: Real,
    filters: Real,
    beams: int,
    psk: int,
    strong: int,
    fine: bool,
    o2: int,
    rotations: int,
    i12: Index,
    out: Index,
) -> None:
    """`out` has a row for each layer of each UE, and `channels` the layers one after the other."""
    layers, half, count = len(out) // len(channels), filters.shape[1] // 2, 2 * beams
    subbands = channels.shape[1] // (2 * layers)
    width = 2 * round_up(subbands, LANES)
    on_beams = zeros(channels.shape[1], 2 * half), np.zeros(half + LANES, np.float32)
    choice = np.zeros((rotations, beams), np.uintp), np.empty((rotations, 3))
    target = zeros(count, width), np.empty(count, np.float32)
    # Each layer's k1 with its strongest coefficient after them, and its codes.
    trial = np.empty((layers, count + 1), np.int16), zeros(layers * count, width)
    kept = np.empty((layers, count + 1), np.int16), zeros(layers * count, width)
    scratch = on_beams, choice, target, trial, kept
    _each_ue(channels, filters, psk, strong, fine, o2, i12, scratch, out)


@inline
def _each_ue(
    channels: Real,
    filters: Real,
    psk: int,
    strong: int,
    fine: bool,
    o2: int,
    i12: Index,
    scratch: Any,
    out: Index,
) -> None:
    """Apart from the allocations, so that its many views of arrays are not reference-counted."""
    (projected, energy), (chosen, ranking), (x, sizes), (k1, codes), (kept_k1, kept_codes) = scratch
    layers, size, (count, width) = len(k1), len(filters) // 2, x.shape
    subbands = channels.shape[1] // (2 * layers)
    for ue in range(len(channels)):
        project(channels[ue], filters, projected)
        rank_rotations(projected, size, energy, chosen, ranking)
        best, best_place = -1.0, 0
        for place in range(len(ranking)):
            if ranking[place, 0] <= best:
                break
            beams, fit = chosen[int(ranking[place, 1])], 0.0
            for layer in range(layers):
                rows = projected[2 * subbands * layer : 2 * subbands * (layer + 1)]
                own, own_codes = k1[layer, :count], codes[layer * count :]
                k1[layer, count] = strongest = gather_beams(rows, beams, x, sizes)
                _quantise_amplitudes(sizes, strongest, own)
                strong_bits = strong_mask(own, strongest, strong)
                fit += _quantise_subbands(x, own, strongest, strong_bits, psk, fine, own_codes)
            if fit > best:
                best, best_place, k1, codes, kept_k1, kept_codes = (
                    fit,
                    place,
                    kept_k1,
                    kept_codes,
                    k1,
                    codes,
                )
        for layer in range(layers):
            pmi = out[ue * layers + layer]
            pmi[0], pmi[1] = divmod(np.uint32(ranking[best_place, 1]), np.uint32(o2))
            pmi[2], pmi[3] = i12[int(ranking[best_place, 2])], kept_k1[layer, count]
            for i in range(count):
                pmi[np.uintp(4 + i)], row = kept_k1[layer, i], np.uintp(layer * count + i)
                for t in range(subbands):
                    at = np.uintp(4 + count + t * count + i)
                    pmi[at] = kept_codes[row, t]
                    pmi[at + np.uintp(subbands * count)] = kept_codes[row, np.uintp(width // 2 + t)]


@inline
def _quantise_amplitudes(sizes: Real, strongest: int, k1: Index) -> None:
    steps = load(_STEPS, 0) * splat(sizes[strongest])
    for i in range(len(k1)):
        k1[i] = count_greater(splat(sizes[i]), steps)
    k1[strongest] = 7


@inline
def _quantise_subbands(
    x: Real, k1: Index, strongest: int, strong_bits: int, psk: int, fine: bool, codes: Real
) -> float:
    """Fill in each beam's row of k2 and then c; return the energy that the codeword captures."""
    width, half, zero, one = x.shape[1], x.shape[1] // 2, splat(0), splat(1)
    fit = zero
    for column in range(0, half, LANES):
        p, q = load(x, strongest * width + column), load(x, strongest * width + half + column)
        match_real = match_imag = norm = zero
        for i in range(len(k1)):
            at, is_strong, size = (
                i * width + column,
                strong_bits >> i & 1,
                _AMPLITUDES[np.uint8(k1[i])],
            )
            a, b, coarse = load(x, at), load(x, at + half), (psk == 4) | (is_strong == 0)
            eighth, cos, sin = _nearest_eighth(a * p + b * q, b * p - a * q, coarse)
            middle = splat((fine & is_strong) * (size * (1 + _HALF_POWER) / 2) ** 2)
            k2 = if_greater(middle * (p * p + q * q), a * a + b * b, zero, one)
            store(codes, at, k2)
            store(codes, at + half, eighth * splat((size > 0) * (1 - coarse / 2)))
            amplitude = splat(size) * maximum(k2, splat(_HALF_POWER))
            match_real = match_real + amplitude * (a * cos + b * sin)
            match_imag = match_imag + amplitude * (b * cos - a * sin)
            norm = norm + amplitude * amplitude
        fit = fit + (match_real * match_real + match_imag * match_imag) / norm
    return lane_sum(fit)


@inline
def _nearest_eighth(real: Any, imag: Any, even: bool) -> tuple[Any, Any, Any]:
    """The nearest of the eighths of a turn, or of the even ones, with its cosine and sine."""
    zero, one, diagonal = splat(0), splat(1), splat(_HALF_POWER)
    slope = splat(1.0 if even else _TAN_SIXTEENTH)
    x, y = maximum(real, zero - real), maximum(imag, zero - imag)
    eighth = if_greater(slope * y, x, splat(2), if_greater(y, slope * x, one, zero))
    cos = if_greater(slope * y, x, zero, if_greater(y, slope * x, diagonal, one))
    sin = if_greater(slope * y, x, one, if_greater(y, slope * x, diagonal, zero))
    eighth = if_greater(zero, real, splat(4) - eighth, eighth)
    eighth = if_greater(zero, imag, if_greater(eighth, zero, splat(8) - eighth, zero), eighth)
    return eighth, if_greater(zero, real, zero - cos, cos), if_greater(zero, imag, zero - sin, sin)
