"""The k-MemoryMarkovVAE of Böck et al., of which the VAE and TSVAE estimators are one-step cases.

    p(z) = prod p(z_i | z_i-1)
    q = prod q(z_i | z_i-1, y_i-k..i)
    p(h | z) = prod p(h_i | z_i-k..i)

Every step has its own encoder, prior and decoder. Activations are (step, track, feature).
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, silu

from twin.arrays import Complex, Real
from twin.estimation.design import Design, Schooling
from twin.learning.optimiser import Adam, one_thread
from twin.learning.store import Weights
from twin.progress import progress
from twin.streams import complex_normal

_CHANNELS = 16  # of the convolutions
_LOG_VARIANCE_BOUND = 10.0
_REPORTS = 20  # losses recorded in a training
_CHUNK = 500


class MarkovVae:
    """Estimates unit-power channels from noisy snapshots."""

    def __init__(self, design: Design, weights: Weights, device: str = "cpu") -> None:
        self.design, self._device = design, device
        self._arrays = {name: torch.tensor(array, device=device) for name, array in weights.items()}

    @classmethod
    def untrained(cls, design: Design, rng: np.random.Generator, device: str = "cpu") -> MarkovVae:
        latent, width, taps = design.latent, design.width, design.kernel
        sizes = {
            "convolution0": (3 * design.window * taps, _CHANNELS),
            "convolution1": (_CHANNELS * taps, _CHANNELS // 2),
            "encoder0": (_CHANNELS // 2 * design.bins, width),
            "encoder1": (width, 2 * latent),
        }
        decoder = [latent * min(design.window, design.steps), 2 * width, 2 * width, 3 * design.bins]
        sizes |= {f"decoder{k}": pair for k, pair in enumerate(pairwise(decoder))}
        if design.steps > 1:
            sizes |= {
                "previous": (latent, width),
                "prior0": (latent, width),
                "prior1": (width, 2 * latent),
            }
        weights = {}
        for name, (inputs, outputs) in sizes.items():
            is_output = name in ("encoder1", "prior1", "decoder2")
            matrix = (
                rng.standard_normal((inputs, outputs)) * (0.3 if is_output else 1.2) / inputs**0.5
            )
            # The steps start alike, so that their latent variables start with the same meaning.
            weights[f"{name}.weight"] = np.tile(matrix, (design.steps, 1, 1)).astype(np.float32)
            weights[f"{name}.shift"] = np.zeros((design.steps, 1, outputs), np.float32)
        weights["encoder1.shift"][..., latent:] = -2
        return cls(design, weights, device)

    def weights(self) -> Weights:
        return {name: array.detach().cpu().numpy().copy() for name, array in self._arrays.items()}

    def estimate(self, y: Complex, noise_power: float | Real) -> Complex:
        """mu + C (C + noise I)^-1 (y - mu) at the latent means, for the last `steps` snapshots."""
        noise = np.maximum(np.broadcast_to(noise_power, len(y)), 1e-12)[:, None, None]
        mean, variance = self._moments(y, rolled=False)
        return mean + variance / (variance + noise) * (y[:, -self.design.steps :] - mean)

    def predict(self, y: Complex) -> Complex:
        """The (track, bin) channel one snapshot after y, from the prior rolled forward."""
        shifted = np.concatenate([y[:, 1:], np.zeros_like(y[:, :1])], axis=1)
        return self._moments(shifted, rolled=True)[0][:, -1]

    @torch.no_grad()
    def _moments(self, y: Complex, rolled: bool) -> tuple[Complex, Real]:
        pieces = []
        with one_thread():
            for part in self._tensor(y).split(_CHUNK):
                latents, _, _ = self._encode(part, None)
                if rolled:
                    latents[-1] = self._prior(latents)[0][-1]
                pieces.append(self._decode(latents))
        mean, log_variance = (
            torch.cat(each, dim=1).transpose(0, 1).cpu().numpy()
            for each in zip(*pieces, strict=True)
        )
        return mean[..., 0] + 1j * mean[..., 1], np.exp(log_variance)

    def elbo(self, h: Complex, schooling: Schooling, rng: np.random.Generator) -> float:
        """The mean ELBO of a snapshot, in nats, over the training's range of SNRs."""
        with torch.no_grad(), one_thread():
            chunks = np.split(h, range(_CHUNK, len(h), _CHUNK))
            return -sum(
                len(part) * float(self._loss(part, schooling, rng, 0.0)) for part in chunks
            ) / len(h)

    def fit(self, h: Complex, schooling: Schooling, rng: np.random.Generator) -> list[float]:
        """Train on noiseless tracks, and return the mean loss of each twentieth of the steps."""
        arrays = [array.requires_grad_() for array in self._arrays.values()]
        optimiser, losses = Adam(arrays), []
        with one_thread():
            for step in progress(range(schooling.steps), "training steps"):
                # A track's common phase is arbitrary, so each use of it gets a new one.
                turns = np.exp(2j * np.pi * rng.random((schooling.batch, 1, 1)))
                batch = h[rng.integers(len(h), size=schooling.batch)] * turns
                loss = self._loss(batch, schooling, rng, schooling.free_bits)
                gradients = torch.autograd.grad(loss, arrays)
                norm = torch.nn.utils.get_total_norm(gradients)
                share = min((step + 1) / 50, (1 + math.cos(math.pi * step / schooling.steps)) / 2)
                # One strong track can give a huge gradient, so only the direction counts.
                optimiser.step(
                    [g.div_(norm + 1e-9) for g in gradients], schooling.learning_rate * share
                )
                losses.append(loss.item())
        return [
            float(part.mean())
            for part in np.array_split(np.array(losses), min(_REPORTS, len(losses)))
        ]

    def _loss(
        self, h: Complex, schooling: Schooling, rng: np.random.Generator, free_bits: float
    ) -> Tensor:
        design = self.design
        low_db, high_db = sorted(schooling.snr_range_db)
        noise = 10 ** (-rng.uniform(low_db, high_db, (len(h), 1, 1)) / 20)
        y = h + noise * complex_normal(rng, *h.shape)
        draws = rng.standard_normal((design.steps, len(h), design.latent), np.float32)
        latents, mean, log_variance = self._encode(
            self._tensor(y), torch.from_numpy(draws).to(self._device)
        )
        prior_mean, prior_log_variance = self._prior(latents)
        ratio = log_variance - prior_log_variance
        kl = (
            ratio.exp() + (mean - prior_mean).square() * (-prior_log_variance).exp() - ratio - 1
        ) / 2
        centre, log_spread = self._decode(latents)
        errors = (self._tensor(h[:, -design.steps :]).transpose(0, 1) - centre).square().sum(dim=-1)
        surprise = (errors * (-log_spread).exp() + log_spread + math.log(math.pi)).sum(dim=-1)
        return surprise.mean() + kl.mean(dim=1).clamp(min=free_bits).sum(dim=-1).mean()

    def _tensor(self, values: Complex) -> Tensor:
        pairs = torch.view_as_real(torch.from_numpy(np.array(values, np.complex64)))
        return pairs.to(self._device)

    def _layer(self, name: str, x: Tensor) -> Tensor:
        return torch.baddbmm(self._arrays[f"{name}.shift"], x, self._arrays[f"{name}.weight"])

    def _convolve(self, name: str, x: Tensor) -> Tensor:
        """A circular convolution over the bins of (step, track, bin, channel), as one product."""
        steps, tracks, bins, _ = x.shape
        taps = torch.cat(
            [x.roll(k - self.design.kernel // 2, dims=2) for k in range(self.design.kernel)], dim=-1
        )
        return silu(self._layer(name, taps.view(steps, tracks * bins, -1))).view(
            steps, tracks, bins, -1
        )

    def _encode(self, y: Tensor, draws: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Each step's latent variable (drawn, or else its mean), and its posterior's moments."""
        design, arrays = self.design, self._arrays
        features = torch.cat(
            [y / 2, (y.square().sum(dim=-1, keepdim=True) + 0.01).log() / 2], dim=-1
        )
        seen = _windows(features.transpose(0, 1), design.window)[-design.steps :]
        seen = self._convolve("convolution1", self._convolve("convolution0", seen))
        inputs = self._layer("encoder0", seen.flatten(2)).unbind()
        names = ["encoder1", "previous"] if design.steps > 1 else ["encoder1"]
        own = {
            f"{n}.{part}": arrays[f"{n}.{part}"].unbind()
            for n in names
            for part in ("weight", "shift")
        }
        latent, chain = y.new_zeros(len(y), design.latent), []
        for step, hidden in enumerate(inputs):
            if design.steps > 1:
                hidden = torch.addmm(
                    hidden + own["previous.shift"][step], latent, own["previous.weight"][step]
                )
            output = torch.addmm(
                own["encoder1.shift"][step], silu(hidden), own["encoder1.weight"][step]
            )
            mean, log_variance = output.chunk(2, dim=-1)
            log_variance = _bounded(log_variance)
            latent = (
                mean
                if draws is None
                else torch.addcmul(mean, (log_variance / 2).exp(), draws[step])
            )
            chain.append((latent, mean, log_variance))
        latents, means, log_variances = map(torch.stack, zip(*chain, strict=True))
        return latents, means, log_variances

    def _prior(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        if self.design.steps == 1:
            return torch.zeros_like(latents), torch.zeros_like(latents)
        previous = torch.cat([torch.zeros_like(latents[:1]), latents[:-1]])
        change, log_variance = self._layer("prior1", silu(self._layer("prior0", previous))).chunk(
            2, dim=-1
        )
        return previous + change, _bounded(log_variance)

    def _decode(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The (step, track, bin, 2) mean and (step, track, bin) log-variance of the channel."""
        x = _windows(latents, min(self.design.window, self.design.steps))
        x = self._layer("decoder2", silu(self._layer("decoder1", silu(self._layer("decoder0", x)))))
        x = x.unflatten(-1, (-1, 3))
        return x[..., :2], _bounded(2 * x[..., 2])


def _windows(x: Tensor, length: int) -> Tensor:
    """Each entry of the first axis joined with those before it, along the last; zeros if none."""
    padded = pad(x, [0, 0] * (x.ndim - 1) + [length - 1, 0])
    return torch.cat([padded[k : k + len(x)] for k in range(length)], dim=-1)


def _bounded(log_variance: Tensor) -> Tensor:
    return _LOG_VARIANCE_BOUND * torch.tanh(log_variance / _LOG_VARIANCE_BOUND)
