"""Choosing the beams of Type II and enhanced Type II, inside their searches."""

from typing import Any

import numpy as np

from twin.arrays import Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import (
    LANES,
    load,
    rank,
    splat,
    store,
)


@kernel
def rank_rotations(projected: Real, size: int, energy: Real, chosen: Index, ranking: Real) -> None:
    """Choose each rotation's strongest beams in one UE's projection, in order, as (rotation, L).

    `ranking` gets rows of (energy, rotation, bit mask), the most energy first. No fit to those
    beams can capture more, so a search may stop at the first that falls short of its best.
    """
    (rotations, beams), width = chosen.shape, projected.shape[1]
    for column in range(0, width // 2, LANES):
        total = splat(0)
        for row in range(len(projected)):
            at = row * width + column
            real, imag = load(projected, at), load(projected, at + width // 2)
            total = total + (real * real + imag * imag)
        store(energy, column, total)
    for rotation in range(rotations):
        mask, count, held, first = 0, 0, 0.0, rotation * size
        for beam in range(size):
            if count < beams and (size == beams or rank(energy, first, size, beam) < beams):
                chosen[rotation, count], count = first + beam, count + 1
                mask, held = mask | 1 << beam, held + energy[first + beam]
        place = rotation
        while place and ranking[place - 1, 0] < held:
            for k in range(3):
                ranking[place, k] = ranking[place - 1, k]
            place -= 1
        ranking[place, 0], ranking[place, 1], ranking[place, 2] = held, rotation, mask


@inline
def gather_beams(projected: Real, chosen: Index, x: Real, sizes: Real) -> Any:
    """Give x a row for each chosen beam of each polarisation; return the strongest row.

    A row holds the subbands' real parts, then their imaginary parts. `sizes` gets its energy.
    """
    half, to_imag = np.uintp(x.shape[1] // 2), np.uintp(projected.shape[1] // 2)
    strongest, most = np.intp(0), np.float32(0)
    for pol in range(2):
        for k in range(len(chosen)):
            i, beam, size = np.uintp(pol * len(chosen) + k), chosen[k], np.float32(0)
            for t in range(len(projected) // 2):
                row, at = np.uintp(2 * t + pol), np.uintp(t)
                real, imag = projected[row, beam], projected[row, to_imag + beam]
                x[i, at], x[i, half + at], size = real, imag, size + (real * real + imag * imag)
            sizes[i], strongest = size, strongest + (size > most) * (np.intp(i) - strongest)
            most = max(size, most)
    return strongest
