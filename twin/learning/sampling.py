"""Drawing channels from trained decoders, in a compiled kernel."""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.jit import inline, kernel
from twin.learning.architecture import NORM_EPSILON, Architecture, Weights, conditions
from twin.simd import LANES, TILE, load, multiply_add, round_up, splat, store, zeros

_BLOCK = 12  # samples that share one list of lit units


class Decoders:
    """Decoders of one architecture, with batch normalisation folded into their matrices."""

    def __init__(self, architecture: Architecture, count: int = 1) -> None:
        self._architecture, layers = architecture, architecture.decoder()
        width, outputs = round_up(architecture.width, TILE), round_up(2 * architecture.size, TILE)

        def matrices(depth: int, inputs: int, columns: int) -> Real:
            """Each is (input + 1, output), with the bias as its last row."""
            return zeros(count * depth * (inputs + 1), columns).reshape(count, depth, -1, columns)

        self._first = matrices(1, layers[0].inputs, width)
        self._hidden = matrices(len(layers) - 2, architecture.width, width)
        self._last = matrices(1, architecture.width, outputs)
        self._closes = np.array([layer.closes_block for layer in layers[1:-1]])

    def load(self, index: int, weights: Weights) -> None:
        """Put a trained network in place `index`."""
        places = [*self._first[index], *self._hidden[index], *self._last[index]]
        for layer, matrix in zip(self._architecture.decoder(), places, strict=True):
            weight, scale, shift, mean, variance = (
                weights[f"{layer.name}.{part}"]
                for part in ("weight", "scale", "shift", "mean", "variance")
            )
            gain = scale / np.sqrt(variance + NORM_EPSILON)
            matrix[:-1, : layer.outputs] = weight.T * gain
            matrix[-1, : layer.outputs] = shift - mean * gain

    def sample(
        self, which: Index, coarse: Complex, snr: Real, count: int, rng: np.random.Generator
    ) -> Complex:
        """(sample, ue, size) unit vectors from the decoders `which[ue]`; zero where that is -1."""
        latents = rng.standard_normal((len(which), count, self._architecture.latent), np.float32)
        out = np.zeros((count, *coarse.shape), np.complex64)
        networks = self._first, self._hidden, self._last, self._closes, self._architecture.anchored
        order = np.arctan2(latents[..., 0], latents[..., -1]).argsort()  # neighbours light alike
        _decode(*networks, which, latents, order, conditions(coarse, snr), out.view(np.float32))
        return out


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
def _decode(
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
