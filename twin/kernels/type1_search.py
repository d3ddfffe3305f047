"""The compiled search of the Type I codebook."""

import numpy as np

from twin.arrays import Index, Real
from twin.kernels.jit import kernel
from twin.kernels.projection import project
from twin.kernels.simd import (
    LANES,
    first_greatest,
    load,
    maximum,
    round_up,
    splat,
    store,
    zeros,
)

_ROWS = 24  # projected together


@kernel
def search(channels: Real, filters: Real, groups: int, heights: int, out: Index) -> None:
    """Fill in rows of i11, i12 and i2.

    With a beam's projections a and b of the two polarisations, the co-phase j^n gains
    |a|^2 + |b|^2 + 2 Re(j^-n conj(a) b). So all four follow from one product.
    """
    bands, width, padded = out.shape[1] - 2, filters.shape[1], round_up(groups, LANES)
    ues, rows, _ = channels.shape
    half, shifts, together = width // 2, width // 2 // padded, max(_ROWS // rows, 1)
    projected, totals = zeros(together * rows, width), np.empty(padded, np.float32)
    terms = zeros(3 * bands, half)  # half the energy, and the product's two parts
    every_row, summed, first = channels.reshape(ues * rows, -1), rows // 2 // bands, 0
    for ue in range(ues):
        if ue in (0, first + together):
            first = ue
            project(every_row[ue * rows : (ue + together) * rows], filters, projected)
        for group in range(0, padded, LANES):
            total = splat(0)
            for band in range(bands):
                best = splat(0)
                for shift in range(shifts):
                    energy = real = imag = splat(0)
                    beam = shift * padded + group
                    for k in range(summed):
                        at = ((ue - first) * rows + 2 * (k * bands + band)) * width + beam
                        ar, ai = load(projected, at), load(projected, at + half)
                        br, bi = load(projected, at + width), load(projected, at + width + half)
                        energy = energy + (ar * ar + ai * ai + br * br + bi * bi) * splat(0.5)
                        real, imag = real + ar * br + ai * bi, imag + ar * bi - ai * br
                    for row, term in enumerate((energy, real, imag)):
                        store(terms, (3 * band + row) * half + beam, term)
                    best = maximum(best, maximum(energy + real, energy - real))
                    best = maximum(best, maximum(energy + imag, energy - imag))
                total = total + best
            store(totals, group, total)

        chosen = first_greatest(totals)
        out[ue, 0], out[ue, 1] = divmod(np.uint32(chosen), np.uint32(heights))
        for band in range(bands):
            i2, most = 0, np.float32(-1)
            for shift in range(shifts):
                beam = np.uintp(shift * padded + chosen)
                level, x, y = (
                    terms[3 * band, beam],
                    terms[3 * band + 1, beam],
                    terms[3 * band + 2, beam],
                )
                upright = abs(y) > abs(x)
                n, gain = upright + 2 * ((y if upright else x) < 0), level + max(abs(x), abs(y))
                i2, most = i2 + (gain > most) * (4 * shift + n - i2), max(gain, most)
            out[ue, 2 + band] = i2
