"""A Gaussian mixture of the channel on the ports: the classical learned model."""

import torch
from torch import Tensor, nn

from twin.learning.history import MEANS, RECENT, History, Labels
from twin.learning.model import Model, Sizes, outer


class Mixture(Model):
    """h ~ sum_k p_k CN(0, C_k), where p is the components' posterior given the UE's history.

    Reports are neither exact nor independent, so each part of the history counts as a learned
    number of observations. The components are fitted by their likelihood.
    """

    def __init__(self, sizes: Sizes, components: int = 128) -> None:
        super().__init__(sizes)
        ports, half = sizes.ports, sizes.ports // 2
        # Each starts around a beam of its own, with some phase between the polarisations.
        turns = torch.rand(components, 1) * torch.arange(half) + torch.rand(2, components, 1)
        beams = torch.exp(2j * torch.pi * turns).swapaxes(0, 1).reshape(components, ports, 1)
        roots = 0.1 * torch.randn(components, ports, ports, dtype=torch.cfloat)
        roots = torch.cat([0.9 * beams, roots[..., 1:]], dim=2) / ports**0.5
        self.roots = nn.Parameter(torch.view_as_real(roots))
        self.log_shares = nn.Parameter(torch.zeros(components))
        self.log_observations = nn.Parameter(torch.full([RECENT + MEANS], -2.0))

    def forward(self, history: History) -> Tensor:
        covariances, inverses, log_determinants = self._components()
        shares = self._log_posterior(history, inverses, log_determinants).exp()
        return torch.einsum("ek,kab->eab", shares + 0j, covariances)

    def loss(self, history: History, labels: Labels) -> Tensor:
        _, inverses, log_determinants = self._components()
        fits = _traces(outer(labels.on_ports), inverses) + log_determinants
        return -(self._log_posterior(history, inverses, log_determinants) - fits).logsumexp(dim=1)

    def _components(self) -> tuple[Tensor, Tensor, Tensor]:
        roots = torch.view_as_complex(self.roots)
        covariances = roots @ roots.mH + 1e-3 * torch.eye(self.sizes.ports, device=roots.device)
        return covariances, covariances.inverse(), torch.linalg.slogdet(covariances)[1]

    def _log_posterior(
        self, history: History, inverses: Tensor, log_determinants: Tensor
    ) -> Tensor:
        matrices = torch.cat([outer(history.layers).sum(dim=2), history.means], dim=1)
        counts = self.log_observations.exp() * (matrices[:, :, 0, 0].real > 0)
        scatter = (counts[..., None, None] * matrices).sum(dim=1)
        fits = _traces(scatter, inverses) + counts.sum(dim=1, keepdim=True) * log_determinants
        return (self.log_shares - fits).log_softmax(dim=1)


def _traces(a: Tensor, b: Tensor) -> Tensor:
    """tr(A B) for each of the first Hermitian matrices with each of the second."""
    return torch.view_as_real(a).flatten(1) @ torch.view_as_real(b.contiguous()).flatten(1).T
