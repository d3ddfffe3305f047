"""The CVAE of Li et al. (sections IV-D and V-B): its layers, inputs and training recipe."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Real, unit
from twin.learning.store import Weights
from twin.settings import Settings

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Layer:
    """A fully connected layer and batch normalisation, then a ReLU unless it is the output."""

    name: str
    inputs: int
    outputs: int
    closes_block: bool = False
    """Whether the input of the layer before is added ahead of the ReLU."""


@dataclass(frozen=True)
class Architecture:
    """A network for channels of `size` complex dimensions."""

    size: int
    width: int
    residual_blocks: int = 0
    latent: int = 2
    anchored: bool = False
    """Whether the decoder gives a correction to the coarse estimate, not the channel itself."""

    @property
    def conditions(self) -> int:
        return 2 * self.size + 1

    def encoder(self) -> list[Layer]:
        """Four units; two fully connected heads follow them, for the mean and log-variance."""
        inputs = [2 * self.size + self.conditions] + [self.width] * 3
        return [Layer(f"encoder{k}", count, self.width) for k, count in enumerate(inputs)]

    def decoder(self) -> list[Layer]:
        """Five units, with the residual blocks after the first, and the output layer."""
        closes = [False, True] * self.residual_blocks + [False] * 4
        hidden = [Layer(f"decoder{k + 1}", self.width, self.width, c) for k, c in enumerate(closes)]
        first = Layer("decoder0", self.latent + self.conditions, self.width)
        return [first, *hidden, Layer("output", self.width, 2 * self.size)]

    def initial(self, rng: np.random.Generator) -> Weights:
        """Untrained weights, uniform within one over the root of the fan-in."""
        head = rng.uniform(-1, 1, (2 * self.latent, self.width)) / self.width**0.5
        weights = {"heads.weight": head, "heads.shift": np.zeros(2 * self.latent)}
        for layer in self.encoder() + self.decoder():
            name, ones = layer.name, np.ones(layer.outputs)
            matrix = rng.uniform(-1, 1, (layer.outputs, layer.inputs)) / layer.inputs**0.5
            weights |= {f"{name}.weight": matrix, f"{name}.scale": ones, f"{name}.shift": 0 * ones}
            weights |= {f"{name}.mean": 0 * ones, f"{name}.variance": ones}
        # Two faint, noisy inputs among dozens would be ignored before they could say anything.
        weights["decoder0.weight"][:, : self.latent] *= (self.conditions / self.latent) ** 0.5
        weights["heads.shift"][self.latent :] = -3
        if self.anchored:
            weights["output.scale"] = np.full(2 * self.size, 0.05)  # start at the coarse estimate
        return {name: array.astype(np.float32) for name, array in weights.items()}


class Recipe(Settings):
    """How a CVAE is trained. The defaults are the paper's (VI-A), but for the KL weight."""

    epochs: int = Field(10, ge=1, le=10_000)
    """Passes over the labels. The rate falls tenfold after 30% and after 70% of them."""
    batch: int = Field(64, ge=2, le=65_536)
    """Labels in a step."""
    learning_rate: float = Field(1e-3, gt=0, le=1e6)
    """Adam's first rate."""
    kl_weight: float = Field(0.003, ge=0, le=1e6)
    """Weight of the KL term against the cosine loss. Too much, and all samples are the same."""


@dataclass
class Examples:
    """What a CVAE learns from."""

    labels: Complex
    """(example, size): channels. Their gains and common phases do not matter."""
    coarse: Complex
    """(example, size): the unit vectors of the Type I reports."""
    snr: Real
    """(example,): the linear SNRs that their CQIs stand for."""

    def __len__(self) -> int:
        return len(self.labels)

    def features(self) -> Real:
        """(example, feature): the label, in phase with the coarse estimate, and the conditions."""
        overlap = (self.labels.conj() * self.coarse).sum(axis=1, keepdims=True)
        aligned = unit(self.labels.astype(complex)) * np.exp(1j * np.angle(overlap))
        return np.hstack([_pairs(aligned), conditions(self.coarse, self.snr)])


def conditions(coarse: Complex, snr: Real) -> Real:
    """(example, condition): the coarse estimate and the CQI, each entry of about unit size."""
    level = np.log10(snr + 1e-3, dtype=np.float32) - 1.5
    return np.concatenate([_pairs(coarse), level[:, None]], axis=1)


def _pairs(vectors: Complex) -> Real:
    scaled = vectors * (2 * vectors.shape[1]) ** 0.5
    return np.ascontiguousarray(scaled, np.complex64).view(np.float32)
