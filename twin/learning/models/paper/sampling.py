"""Drawing channels from trained decoders, in a compiled kernel."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.decoder import decode
from twin.kernels.simd import TILE, round_up, zeros
from twin.learning.models.paper.architecture import NORM_EPSILON, Architecture, conditions
from twin.learning.store import Weights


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
        decode(*networks, which, latents, order, conditions(coarse, snr), out.view(np.float32))
        return out
