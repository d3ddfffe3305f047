"""Training many CVAEs at once, as batched products. Activations are (network, feature, example)."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import batch_norm

from twin.learning.models.paper.architecture import (
    NORM_EPSILON,
    Architecture,
    Examples,
    Layer,
    Recipe,
)
from twin.learning.optimiser import Adam, one_thread
from twin.learning.store import Weights
from twin.progress import progress

_STATISTICS_EXAMPLES = 4096
_MOST_RISE = 0.1  # of the loss, in which 1 is the worst mismatch


@dataclass
class Trained:
    """One network after training."""

    weights: Weights
    losses: list[float]
    kl: float
    steps: int
    diverged: bool
    """Whether it ended with weights that are not finite, or far worse than it began."""


def train(
    architecture: Architecture,
    recipe: Recipe,
    examples: Sequence[Examples],
    rngs: Sequence[np.random.Generator],
    starts: Sequence[Weights | None] | None = None,
    device: str = "cpu",
) -> list[Trained]:
    """Train one network on each set of examples, from its start or from random weights.

    A network's result depends on its own examples, generator and start alone.
    """
    same_length = defaultdict(list)
    for k, each in enumerate(examples):
        same_length[-(-len(each) // recipe.batch)].append(k)
    results: dict[int, Trained] = {}
    with one_thread():
        for steps, members in same_length.items():
            weights = [(starts and starts[k]) or architecture.initial(rngs[k]) for k in members]
            stack = _Stack(architecture, weights, device)
            data = [(examples[k].features(), rngs[k]) for k in members]
            results.update(zip(members, stack.fit(recipe, steps, data), strict=True))
    return [results[k] for k in range(len(examples))]


class _Stack:
    def __init__(self, architecture: Architecture, weights: Sequence[Weights], device: str) -> None:
        self._architecture, self._device, self._count = architecture, device, len(weights)
        self._encoder, self._decoder = architecture.encoder(), architecture.decoder()
        self._arrays = {}
        for name in weights[0]:
            # Vectors are joined end to end, so that one batch norm serves all the networks.
            join = np.stack if name.endswith(".weight") else np.concatenate
            array = torch.from_numpy(join([each[name] for each in weights])).to(device)
            self._arrays[name] = array.requires_grad_(not name.endswith((".mean", ".variance")))

    def fit(
        self, recipe: Recipe, steps: int, data: Sequence[tuple[np.ndarray, np.random.Generator]]
    ) -> list[Trained]:
        learned = [array for array in self._arrays.values() if array.requires_grad]
        optimiser, before = Adam(learned), copy.deepcopy(self)
        history = torch.zeros(recipe.epochs, 2, self._count, device=self._device)
        for epoch in progress(range(recipe.epochs), "training epochs"):
            drops = sum(10 * epoch >= tenths * recipe.epochs for tenths in (3, 7))
            for batch in self._shuffled(data, steps, recipe.batch):
                mismatch, kl = self._terms(batch, measure=False)
                loss = mismatch + recipe.kl_weight * kl
                optimiser.step(
                    torch.autograd.grad(loss.sum(), learned), recipe.learning_rate / 10**drops
                )
                history[epoch] += torch.stack([loss.detach(), kl.detach()]) / steps
        # A running mean would still be far off after a short job, so measure the statistics anew.
        with torch.no_grad():
            size = min(steps * recipe.batch, _STATISTICS_EXAMPLES)
            batch = self._shuffled(data, 1, size)[0]
            first, last = (stack._terms(batch, measure=True) for stack in (before, self))
            rises = (last[0] - first[0] + recipe.kl_weight * (last[1] - first[1])).tolist()
        results = []
        for k, rise in enumerate(rises):
            weights, (losses, kls) = self._weights(k), history[..., k].T.tolist()
            sound = rise < _MOST_RISE and all(np.isfinite(a).all() for a in weights.values())
            results.append(Trained(weights, losses, kls[-1], steps * recipe.epochs, not sound))
        return results

    def _shuffled(
        self, data: Sequence[tuple[np.ndarray, np.random.Generator]], steps: int, batch: int
    ) -> Tensor:
        """(step, network, noise + feature, example). The last batch is filled from the first."""
        drawn = []
        for features, rng in data:
            order = np.resize(rng.permutation(len(features)), (steps, batch))
            noise = rng.standard_normal((steps, batch, self._architecture.latent), np.float32)
            drawn.append(np.concatenate([noise, features[order]], axis=-1).swapaxes(1, 2))
        return torch.from_numpy(np.ascontiguousarray(np.stack(drawn, axis=1))).to(self._device)

    def _terms(self, batch: Tensor, measure: bool) -> tuple[Tensor, Tensor]:
        """Each network's mean of 1 - cosine similarity (equation 33), and its mean KL term."""
        latent, pairs = self._architecture.latent, 2 * self._architecture.size
        noise, label, conditions = batch.split([latent, pairs, pairs + 1], dim=1)
        hidden = self._through(self._encoder, batch[:, latent:], measure)
        shift = self._arrays["heads.shift"].view(self._count, -1, 1)
        mean, log_variance = torch.baddbmm(shift, self._arrays["heads.weight"], hidden).chunk(
            2, dim=1
        )
        spread = (0.5 * log_variance).exp()
        kl = 0.5 * ((mean * mean + spread * spread - log_variance).sum(dim=1).mean(dim=1) - latent)
        inputs = torch.cat([torch.addcmul(mean, spread, noise), conditions], dim=1)
        output = self._through(self._decoder, inputs, measure)
        if self._architecture.anchored:
            output = output + conditions[:, :pairs]
        turned = torch.stack([-label[:, 1::2], label[:, ::2]], dim=2).flatten(1, 2)  # j times it
        overlap = (torch.stack([label, turned]) * output).sum(dim=2).square().sum(dim=0)
        cosine = (overlap / (pairs * output.square().sum(dim=1)) + 1e-12).sqrt()
        return 1 - cosine.mean(dim=1), kl

    def _through(self, layers: Sequence[Layer], x: Tensor, measure: bool) -> Tensor:
        arrays, before = self._arrays, x
        for layer in layers:
            name = layer.name
            y = torch.bmm(arrays[f"{name}.weight"], x)
            mean, variance = (
                arrays[f"{name}.{k}"] if measure else None for k in ("mean", "variance")
            )
            scale, shift = arrays[f"{name}.scale"], arrays[f"{name}.shift"]
            flat = y.view(1, -1, y.shape[2])
            y = batch_norm(flat, mean, variance, scale, shift, True, 1.0, NORM_EPSILON).view_as(y)
            if layer.closes_block:
                y = y + before
            before, x = x, y if name == "output" else y.relu()
        return x

    def _weights(self, k: int) -> Weights:
        return {
            name: (array if array.ndim == 3 else array.view(self._count, -1))[k]
            .detach()
            .cpu()
            .numpy()
            .copy()
            for name, array in self._arrays.items()
        }
