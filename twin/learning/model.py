"""The contract of a learned channel model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from twin.learning.history import History, Labels

_ROUNDING = 1e-6  # of a covariance's power; with less noise, float32 can leave it indefinite


@dataclass(frozen=True)
class Sizes:
    """What a model is built for."""

    ues: int
    ports: int
    size: int
    """Coordinates of a channel. The first `ports` are on the cell's ports, and any others say how
    those change with the pilots' tilt."""


class Model(torch.nn.Module, ABC):
    """A distribution of a UE's channel in the slot of use, given its history.

    It is built as `Model(sizes, **arguments)`. Twin gathers its examples, and trains, validates,
    swaps, watches and saves it. A parameter with a row for each UE may change its length between
    runs. Draw any randomness from torch's own generator, which twin seeds.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes

    @abstractmethod
    def forward(self, history: History) -> Tensor:
        """E[h h^H] as (example, size, size), or on the ports alone as (example, port, port)."""

    def loss(self, history: History, labels: Labels) -> Tensor:
        """Each example's loss: by default its label's negative log-likelihood under a Gaussian."""
        return gaussian_loss(self(history), labels)

    def own_part(self, ue: int) -> list[Tensor]:
        """Views of the parameters that one UE has to itself, which go with it in a handover."""
        return []

    def sample(self, history: History, count: int) -> Tensor:
        """(sample, example, size) draws of h: by default from a Gaussian."""
        root = square_root(self(history))
        return (root @ torch.randn(*root.shape[:2], count, dtype=root.dtype)).permute(2, 0, 1)


def gaussian_loss(covariance: Tensor, labels: Labels) -> Tensor:
    """log det C + y^H C^-1 y in nats, for C = M covariance M^H + noise I and y = M h + error.

    The Gaussian has a mean of zero, so the labels' common phases do not matter.
    """
    size, values = covariance.shape[-1], labels.values
    if values.shape[1] > size:  # a model of the ports alone, on a simulator's labels
        values = labels.on_ports
    elif values.shape[1] < labels.measure.shape[2]:
        measure = labels.measure[..., :size]
        covariance = measure @ covariance @ measure.mH
    elif size == labels.on_ports.shape[1]:
        values = labels.on_ports
    power = covariance.detach().diagonal(0, 1, 2).real.sum(dim=1)
    noise = labels.noise.maximum(_ROUNDING * power)
    total = covariance + torch.diag_embed(noise[:, None].expand(values.shape))
    with torch.no_grad():
        root, _ = torch.linalg.cholesky_ex(total)
        inverse = torch.cholesky_inverse(root) if root.isfinite().all() else root
        solved = inverse @ values[..., None]
        log_determinant = 2 * root.diagonal(0, 1, 2).real.log().sum(dim=1)
        loss = log_determinant + torch.linalg.vecdot(values, solved[..., 0]).real
    if not total.requires_grad:
        return loss
    # The gradient is known, and costs far less than going back through the factorisation.
    gradient = inverse - solved * solved.mH
    slope = (torch.view_as_real(gradient) * torch.view_as_real(total)).sum(dim=(1, 2, 3))
    return loss + (slope - slope.detach())


def outer(vectors: Tensor) -> Tensor:
    """v v^H for each vector along the last axis."""
    return vectors[..., :, None] * vectors[..., None, :].conj()


def square_root(covariance: Tensor) -> Tensor:
    """L with L L^H = C, for matrices C that may be singular."""
    floor = 1e-5 * covariance.diagonal(0, -2, -1).real.sum(dim=-1, keepdim=True) + 1e-20
    loaded = covariance + torch.diag_embed(floor.expand(covariance.shape[:-1]))
    return torch.linalg.cholesky_ex(loaded)[0]
