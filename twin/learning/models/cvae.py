"""A CVAE of the channel in the slot of use, conditioned on the UE's history.

Its decoder is conditionally Gaussian (Böck et al.). The covariance is a weighted sum of matrices
C_k that the history gives, each blurred by a learned taper T_k and placed at its own elevation:

    h | z ~ CN(0, sum_k w_k exp(a_k^T z) E_k (x) (T_k o C_k))
    E_k = [[1, m_k], [m_k, m_k^2 + s_k^2]]

A network reads w, m and s from how alike the C_k are, from their powers and from their ages. None
of that depends on the UE's direction, so what one UE teaches holds for all. The latent variable z
is the fading of each term.
"""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from twin.kernels.summary import summarise
from twin.learning.history import MEANS, RECENT, History, Labels
from twin.learning.model import Model, Sizes, gaussian_loss, outer, square_root

# Where the weights start: the newest reports, the means, the two products, and the prior.
_FIRST_WEIGHTS = [0.1, 0.05, 0.03, 0.03, 0.2, 0.2, 0.05, 0.1, 0.05, 0.1, 0.1, 0.03, 0.02, 0.1]
_TERMS = RECENT + MEANS + 3
_TAPER_RANK = 4
_TRUST_PACE = 20  # so that a few steps can discredit a kind of report for all UEs
_BY_TILT = slice(RECENT + 2, RECENT + 5)  # the means for pilots tilted up, not at all, and down


class _Trunk(nn.Module):
    """From a history's features to a hidden layer, and to what it adds to log w, m and s."""

    def __init__(self, width: int, residual_blocks: int) -> None:
        super().__init__()
        seen = _TERMS - 1
        self.first = nn.Linear(seen * (seen + 3) // 2 + 2 * RECENT + MEANS + 2, width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(residual_blocks))
        self.head = nn.Linear(width, 3 * _TERMS, bias=False)
        with torch.no_grad():
            self.head.weight[:_TERMS] *= 0.1
            self.head.weight[_TERMS:] = 0

    def forward(self, features: Tensor, bias: Tensor | float) -> tuple[Tensor, Tensor]:
        hidden = nn.functional.silu(self.first(features) + bias)
        for block in self.blocks:
            hidden = hidden + nn.functional.silu(block(hidden))
        return hidden, self.head(hidden)


class Cvae(Model):
    """All UEs share the trunk, and each has its own bias in it."""

    knows_reports: Tensor

    def __init__(
        self,
        sizes: Sizes,
        width: int = 64,
        residual_blocks: int = 1,
        latent: int = 2,
        kl_weight: float = 1.0,
        anchored: bool = True,
    ) -> None:
        super().__init__(sizes)
        self.kl_weight, self.last_kl = kl_weight, 0.0
        self._held: tuple[Tensor, Tensor, Tensor] | None = None
        seen = _TERMS - 1
        self.trunk = _Trunk(width, residual_blocks)
        self.before_reports = copy.deepcopy(self.trunk).requires_grad_(False)
        self.register_buffer("knows_reports", torch.tensor(False))
        self.own = nn.Parameter(torch.zeros(sizes.ues, width))
        self.encoder = nn.Sequential(
            nn.Linear(width + _TERMS, width), nn.SiLU(), nn.Linear(width, 2 * latent)
        )
        self.fading = nn.Parameter(0.5 * torch.randn(latent, _TERMS))
        self.trust = nn.Parameter(torch.zeros(_TERMS))
        self.leaning = nn.Parameter(torch.full([_TERMS], 0.5 * anchored))
        ports = sizes.ports
        tapers = 0.1 * torch.randn(seen, ports, _TAPER_RANK, 2)
        tapers[:, :, 0, 0] = 1
        self.tapers = nn.Parameter(tapers)
        self.prior = nn.Parameter(torch.view_as_real(torch.eye(ports) + 0j) / ports**0.5)
        log_weights, slopes, spreads = starts = torch.zeros(3, _TERMS)
        log_weights[:] = torch.tensor(_FIRST_WEIGHTS if anchored else 1 / _TERMS).log()
        slopes[_BY_TILT] = anchored * torch.tensor([-0.6, 0, 0.6])  # where those pilots point
        spreads[:] = 0.25
        self.bias = nn.Parameter(starts.flatten())

    def forward(self, history: History) -> Tensor:
        """The mean over z, which is that of log-normal weights."""
        terms, _, (log_weights, slopes, spreads) = self._read(history)
        weights = (log_weights + self._constants()[2]).exp()
        return self._covariance(terms, weights, slopes, spreads)

    def loss(self, history: History, labels: Labels) -> Tensor:
        """The negative evidence lower bound."""
        if labels.values.shape[1] < self.sizes.size and not self.knows_reports:
            self.before_reports.load_state_dict(self.trunk.state_dict())
            self.knows_reports.fill_(True)
        terms, hidden, (log_weights, slopes, spreads) = self._read(history)
        seen = _pairs(outer(labels.on_ports))
        caught = (_pairs(terms.detach()) @ seen[..., None])[..., 0].clamp(min=1e-2).log()
        mean, log_variance = self.encoder(torch.cat([hidden, caught / 2], dim=1)).chunk(2, dim=1)
        latent = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        kl = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1)
        self.last_kl = float(kl.detach().mean())
        weights = (log_weights + latent @ self.fading).exp()
        covariance = self._covariance(terms, weights, slopes, spreads)
        return gaussian_loss(covariance, labels) + self.kl_weight * kl

    def own_part(self, ue: int) -> list[Tensor]:
        return [self.own[ue]]

    def sample(self, history: History, count: int) -> Tensor:
        terms, _, (log_weights, slopes, spreads) = self._read(history)
        latent = torch.randn(count, len(terms), len(self.fading))
        sizes = (0.5 * (log_weights + latent @ self.fading)).exp().permute(1, 2, 0)[:, :, None]
        white = torch.randn(2, *terms.shape[:3], count, dtype=terms.dtype)
        on_ports, apart = square_root(terms) @ white * sizes
        tilted = slopes[..., None, None] * on_ports + spreads[..., None, None] * apart
        draws = torch.cat([on_ports.sum(dim=1), tilted.sum(dim=1)], dim=1)
        return draws[:, : self.sizes.size].permute(2, 0, 1)

    def _read(self, history: History) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
        """The (example, term, port, port) T_k o C_k, the trunk's output, and log w, m and s.

        A report shows elevation only by its power, so a trunk that learned m and s from reports
        would point beams at noise. Once it trains on reports, its part in m and s therefore comes
        from a copy of it as it was, and only the few parameters that bypass it learn them.
        """
        arrays = [values.numpy(force=True) for values in vars(history).values()]
        terms, features = (
            torch.as_tensor(x, device=history.ue.device) for x in summarise(*arrays[:-1])
        )
        hidden, outputs = self.trunk(features, self.own[history.ue] * (history.ue >= 0)[:, None])
        if self.knows_reports:
            elevations = self.before_reports(features, 0.0)[1][:, _TERMS:]
            outputs = torch.cat([outputs[:, :_TERMS], elevations], dim=1)
        log_weights, slopes, spreads = (outputs + self.bias).clamp(-12, 6).chunk(3, dim=1)
        log_weights = log_weights.add(self.trust, alpha=_TRUST_PACE)
        slopes = torch.addcmul(slopes, self.leaning, features[:, -1:])
        tapers, prior, _ = self._constants()
        terms = torch.cat([terms * tapers, prior.expand(len(terms), 1, -1, -1)], dim=1)
        return terms, hidden, (log_weights, slopes, spreads)

    def _constants(self) -> tuple[Tensor, Tensor, Tensor]:
        """The tapers, the prior, and log E[exp(a_k^T z)]. They hold until it is trained again."""
        if self._held is not None:
            return self._held
        found = _gram(self.tapers), _gram(self.prior), 0.5 * self.fading.square().sum(dim=0)
        self._held = found if torch.is_inference_mode_enabled() else None
        return found

    def train(self, mode: bool = True) -> Self:
        self._held = None
        return super().train(mode)

    def _covariance(
        self, terms: Tensor, weights: Tensor, slopes: Tensor, spreads: Tensor
    ) -> Tensor:
        """The sum over k, from each (example, term) w, m and s."""
        count, _, ports, _ = terms.shape
        across = weights * slopes
        entries = torch.stack(
            [weights, across, across * slopes + weights * spreads.square()], dim=1
        )
        summed = torch.view_as_complex((entries @ _pairs(terms)).view(count, 3, ports, ports, 2))
        on_ports, between, apart = summed.unbind(dim=1)
        if self.sizes.size == ports:
            return on_ports
        return torch.cat([torch.cat([on_ports, between], 2), torch.cat([between, apart], 2)], 1)


def _gram(pairs: Tensor) -> Tensor:
    roots = torch.view_as_complex(pairs)
    return roots @ roots.mH


def _pairs(matrices: Tensor) -> Tensor:
    """Each matrix as one row of real numbers, so that a dot product is tr(A B)."""
    return torch.view_as_real(matrices).flatten(-3)
