"""The compiled forward pass of the paper's CVAE decoder."""

from typing import Any

import numpy as np

from twin.arrays import Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import (
    LANES,
    load,
    multiply_add,
    splat,
    store,
    zeros,
)

_BLOCK = 12  # samples that share one list of lit units


@kernel
def _fill(out: Real, bias: Real, added: Real, add: bool) -> None:
    width = out.shape[1]
    for row in range(len(out)):
        for column in range(0, width, LANES):
            value = load(bias, column)
            if add:
                value = value + load(added, row * width + column)
            store(out, row * width + column, value)


@inline
def _through(x: Real, matrix: Real, out: Real, floor: float, sums: Real, live: Index) -> None:
    """Add a layer's product to `out`, but for the units that a block of samples leaves dark."""
    width = x.shape[1]
    for first in range(0, len(x), _BLOCK):
        rows, count = min(_BLOCK, len(x) - first), 0
        for column in range(0, width, LANES):
            total = splat(0)
            for row in range(first, first + rows):
                total = total + load(x, row * width + column)
            store(sums, column, total)
        for unit in range(len(matrix) - 1):
            live[np.uintp(count)] = unit
            count += sums[unit] != 0
        multiply_add(x[first:], matrix, out[first:], rows, live[:count], floor)


@kernel
def decode(
    first: Real,
    hidden: Real,
    last: Real,
    closes: Any,
    anchored: bool,
    which: Index,
    latents: Real,
    order: Index,
    given: Real,
    out: Real,
) -> None:
    count, ues, pairs = out.shape
    latent, width = latents.shape[2], hidden.shape[3]
    sums, live = np.empty(width, np.float32), np.empty(width, np.intp)
    x, y, before = zeros(count, width), zeros(count, width), zeros(count, width)
    bias, result, last_bias = zeros(1, width), zeros(count, last.shape[3]), zeros(1, last.shape[3])
    for ue in range(ues):
        model = which[ue]
        if model < 0:
            continue
        # The conditions are the same for every sample, so they go into the first bias.
        _fill(bias, first[model, 0, -1], bias, False)
        multiply_add(
            given[ue : ue + 1], first[model, 0, latent:], bias, 1, range(given.shape[1]), -np.inf
        )
        _fill(x, bias[0], x, False)
        multiply_add(latents[ue][order[ue]], first[model, 0], x, count, range(latent), 0.0)
        for layer in range(hidden.shape[1]):
            _fill(y, hidden[model, layer, -1], before, closes[layer])
            _through(x, hidden[model, layer], y, 0.0, sums, live)
            before, x, y = x, y, before
        for k in range(pairs):
            last_bias[0, k] = last[model, 0, -1, k] + anchored * given[ue, k]
        _fill(result, last_bias[0], result, False)
        _through(x, last[model, 0], result, -np.inf, sums, live)
        for s in range(count):
            norm = np.float32(1e-30)
            for k in range(pairs):
                norm += result[s, k] * result[s, k]
            scale = np.float32(1) / np.sqrt(norm)
            for k in range(pairs):
                out[order[ue, s], ue, k] = result[s, k] * scale
