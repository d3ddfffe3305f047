"""Building and training any network, and running and scoring any `twin.Model`."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from twin.arrays import Complex, Real
from twin.errors import PartError
from twin.exchange import Fit
from twin.learning.examples import Pairs
from twin.learning.history import Batch, History, Labels
from twin.learning.model import Model, gaussian_loss
from twin.learning.optimiser import Adam, one_thread
from twin.learning.store import Weights
from twin.progress import progress

_MOST_GRADIENT = 10.0


@contextmanager
def _seeded(rng: np.random.Generator, device: str = "cpu") -> Iterator[None]:
    """A model's new tensors are made on the device, and its random draws leave no trace."""
    seed, gpus = int(rng.integers(2**63)), [device] * (device != "cpu")
    with one_thread(), torch.random.fork_rng(gpus), ExitStack() as stack:
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            stack.enter_context(torch.device(gpu))
            stack.enter_context(torch.cuda.device(gpu))
            torch.cuda.manual_seed(seed)
        yield


def _tensors[B: Batch](batch: B, device: str = "cpu") -> B:
    tensors = batch.map(torch.from_numpy)
    return tensors if device == "cpu" else tensors.map(lambda values: values.to(device))


def build[M: torch.nn.Module](
    cls: type[M], rng: np.random.Generator, /, *sizes: Any, **arguments: Any
) -> M:
    with _seeded(rng):
        return cls(*sizes, **arguments).eval()


def weights_of(model: torch.nn.Module) -> Weights:
    return {name: values.contiguous().numpy() for name, values in model.state_dict().items()}


def load[M: torch.nn.Module](model: M, weights: Weights) -> M:
    """Put weights into a new model. Of one with a row for each UE, the rows that both have."""
    state = model.state_dict()
    if state.keys() != weights.keys():
        raise PartError(f"the saved weights are not those of this {type(model).__name__}")
    for name, values in state.items():
        saved = torch.from_numpy(weights[name].copy())
        rows = slice(min(len(values), len(saved))) if values.ndim else ...
        values[rows] = saved[rows]
    return model


def own_part(model: Model, ue: int) -> list[torch.Tensor]:
    return [values.detach().clone() for values in model.own_part(ue)]


def set_own_part(model: Model, ue: int, part: list[torch.Tensor]) -> None:
    with torch.no_grad():
        for values, given in zip(model.own_part(ue), part, strict=True):
            values.copy_(given)


def train[M: torch.nn.Module](
    start: M,
    *examples: Batch,
    epochs: int,
    batch: int,
    learning_rate: float,
    device: str,
    rng: np.random.Generator,
    label: str | None = None,
) -> tuple[M, Fit]:
    """A copy of a model, trained on its `loss(*examples)`.

    Adam's rate warms up, and then falls to zero along a cosine.
    """
    model: Any = copy.deepcopy(start).to(device).train()
    count = len(examples[0])
    parameters: list[torch.Tensor] = [each for each in model.parameters() if each.requires_grad]
    optimiser, per_epoch = Adam(parameters), -(-count // batch)
    steps, losses = range(epochs * per_epoch), np.zeros(epochs)
    with _seeded(rng, device):
        for step in progress(steps, label) if label else steps:
            epoch, place = divmod(step, per_epoch)
            if place == 0:
                order = np.resize(rng.permutation(count), (per_epoch, batch))
            loss = model.loss(*(_tensors(each[order[place]], device) for each in examples)).mean()
            losses[epoch] += loss.item() / per_epoch
            if not np.isfinite(losses[epoch]):
                break
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            norm = torch.nn.utils.get_total_norm(gradients)
            torch._foreach_mul_(gradients, (_MOST_GRADIENT / norm).clamp(max=1))
            done = (step + 1) / (len(steps) + 1)
            optimiser.step(gradients, learning_rate * min(20 * done, np.cos(np.pi / 2 * done) ** 2))
    sound = all(each.isfinite().all() for each in parameters)
    kl = getattr(model, "last_kl", None)
    fit = Fit(None, count, len(steps), losses.tolist(), kl=kl, diverged=not sound)
    return model.cpu().eval(), fit


def work_flops(model: Model, examples: int) -> float:
    """Of training on this many: 6 for each weight, and 8 size^3 for the likelihood."""
    weights = sum(each.numel() for each in model.parameters() if each.requires_grad)
    return float(examples * (6 * weights + 8 * model.sizes.size**3))


def covariances(model: Model, history: History) -> Complex:
    with torch.inference_mode():
        found = model(_tensors(history))
    sizes = {model.sizes.ports, model.sizes.size}
    if found.shape not in [(len(history), size, size) for size in sizes] or not found.is_complex():
        raise PartError(
            f"{type(model).__name__} gave {found.dtype} of shape {tuple(found.shape)}, not complex "
            f"(example, size, size) with {len(history)} examples and a size in {sorted(sizes)}"
        )
    return np.ascontiguousarray(found.resolve_conj().numpy(), np.complex64)


def samples(model: Model, history: History, count: int, rng: np.random.Generator) -> Complex:
    with _seeded(rng), torch.inference_mode():
        return model.sample(_tensors(history), count).resolve_conj().numpy()


def scores(covariance: Complex, labels: Labels) -> Real:
    """Each label's negative log-likelihood, by which all models are judged alike."""
    with torch.inference_mode():
        found = gaussian_loss(torch.from_numpy(covariance), _tensors(labels)).numpy()
    return np.nan_to_num(found, nan=1e3, posinf=1e3)


def judged(model: Model, examples: Pairs, fallback: Complex | None) -> tuple[Real, Real]:
    """A model's scores, and those of a fallback's covariances or else its own again.

    The fallback is lent the model's power, so that only its shape is judged.
    """
    labels, covariance = examples.labels, covariances(model, examples.history)
    own = scores(covariance, labels)
    if fallback is None:
        return own, own
    measure = labels.measure[..., : covariance.shape[1]]
    power = np.vecdot(measure, measure @ covariance).real.sum(axis=1)
    lent = fallback * (power / np.einsum("eaa->e", fallback).real)[:, None, None]
    return own, scores(lent.astype(np.complex64), labels.as_measured())
