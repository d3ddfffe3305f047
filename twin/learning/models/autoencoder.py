"""A vector-quantised autoencoder of precoders, with the structure of beams and delays.

The encoder turns a (subband, port) precoder so that its strongest beam points ahead, and describes
it there as a sum of one learned atom from each stage:

    y = u_0 + sum over k of j^(p_k) f_k u_k^T

Like a cluster of paths, an atom is a vector u over the beams times a vector f over the subbands.
The encoder searches for them, and the decoder adds them up. Any first few stages are a report too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twin.arrays import Complex, Index, Real, power, unit
from twin.kernels.atom_search import PHASES, search
from twin.learning.history import Batch
from twin.nr.codebook import field_bits

_FIRST_BITS, _STAGE_BITS, _NARROW_STAGE_BITS, _DELAY_BITS, _PHASE_BITS = 8, 12, 10, 4, 2
_CARRIED = 4
_EARLIER_WEIGHT = 0.1  # in the loss, of the SGCS after each stage before the last


@dataclass
class Precoders(Batch):
    """The autoencoder's examples."""

    vectors: Any
    """(example, subband, port), each of norm 1."""


class Autoencoder(nn.Module):
    """`widths` holds the bits of its fields, which are the beam and then each stage's atom."""

    def __init__(self, layout: tuple[int, int], subbands: int, bits: int) -> None:
        super().__init__()
        self._beams = np.tile(_beams(layout, 2), 2)
        self._to_beams = np.kron(np.eye(2, dtype=np.complex64), unit(_beams(layout, 1))).conj().T
        beam_bits = field_bits(len(self._beams))
        stages = _stages(bits - beam_bits, subbands)
        self.widths = np.array([beam_bits, *stages.sum(axis=1)])
        self._counts = 2**stages
        self._starts = np.vstack([[0, 0], self._counts[:, :2].cumsum(axis=0)])
        atoms = [_first_atoms(layout, subbands, k, *own[:2]) for k, own in enumerate(self._counts)]
        self.spatial, self.spectral = (
            nn.Parameter(torch.view_as_real(torch.cat(each))) for each in zip(*atoms, strict=True)
        )

    def encode(self, precoders: Complex, fields: int | None = None) -> Index:
        """The first fields, or all, of (row, subband, port) precoders."""
        beam, turned = self._turned(unit(precoders))
        starts = self._starts[:fields]
        u, f, phase = search(turned, *self._tables(), starts, _CARRIED).transpose(2, 0, 1)
        (u0, f0), (_, delays, phases) = starts[:-1].T, self._counts[: len(starts) - 1].T
        return np.column_stack([beam, ((u - u0) * delays + f - f0) * phases + phase])

    def decode(self, fields: Index) -> Complex:
        """(row, subband, port) precoders of any length."""
        stages, (spatial, spectral) = fields.shape[1] - 1, self._tables()
        (u0, f0), (_, delays, phases) = self._starts[:stages].T, self._counts[:stages].T
        atom, phase = np.divmod(fields[:, 1:], phases)
        u, f = np.divmod(atom, delays)
        turned = (spectral[f0 + f] * PHASES[phase, None]).mT @ spatial[u0 + u]
        return turned @ self._to_beams.conj().T * self._beams[fields[:, :1]]

    def sgcs(self, precoders: Complex) -> Real:
        """Of each row's report."""
        return power(np.vecdot(unit(self.decode(self.encode(precoders))), precoders)).mean(axis=1)

    def loss(self, precoders: Precoders) -> Tensor:
        """1 - SGCS. The search has no gradient, so each atom learns from the rows that chose it."""
        _, turned = self._turned(precoders.vectors.numpy(force=True))
        u, f, phase = search(turned, *self._tables(), self._starts, 1).transpose(2, 0, 1)
        spatial, spectral = map(torch.view_as_complex, (self.spatial, self.spectral))
        x, phases = (torch.as_tensor(a, device=spatial.device) for a in (turned, PHASES[phase]))
        u, f = spatial[u], spectral[f] * phases[..., None]
        # x^H y and |y|^2 after each stage, from the inner products of the atoms.
        overlaps = (f * (u @ x.mH)).cumsum(dim=1)
        products = u @ u.mH
        pairs = products.tril() + products.tril(-1)
        lengths = (f * (pairs @ f.conj())).real.cumsum(dim=1)
        missed = 1 - (torch.view_as_real(overlaps).square().sum(dim=3) / (lengths + 1e-9)).mean(
            dim=2
        )
        return missed[:, -1] + _EARLIER_WEIGHT * missed[:, :-1].sum(dim=1)

    def parameters_and_flops(self) -> tuple[int, float, float]:
        """Its real parameters, which both ends hold, and the operations to encode and to decode."""
        subbands, ports = self.spectral.shape[1], self.spatial.shape[1]
        vectors, delays, _ = self._counts.T
        searching = subbands * vectors * ((1 + _CARRIED) * ports + _CARRIED * (delays + 2))
        turning = subbands * ports * (ports + 1)
        encoding = (
            searching[1:].sum() + subbands * ports * (vectors[0] + len(self._beams)) + turning
        )
        decoding = len(vectors) * subbands * ports + turning
        return self.spatial.numel() + self.spectral.numel(), 8.0 * encoding, 8.0 * decoding

    def _turned(self, precoders: Complex) -> tuple[Index, Complex]:
        """Each row's strongest beam, and the row in the basis of the beams around that one."""
        half = precoders.shape[2] // 2
        caught = power(precoders.reshape(-1, half) @ self._beams[:, :half].conj().T)
        beam = caught.reshape(len(precoders), -1, len(self._beams)).sum(axis=1).argmax(axis=1)
        return beam, precoders * self._beams[beam, None].conj() @ self._to_beams

    def _tables(self) -> list[Complex]:
        tables = self.spatial, self.spectral
        return [each.numpy(force=True).view(np.complex64)[..., 0] for each in tables]


def _beams(layout: tuple[int, int], oversampling: int) -> Complex:
    """(beam, port) phase ramps over one polarisation."""
    sizes = (n * oversampling if n > 1 else 1 for n in layout)
    across, up = (
        np.fft.ifft(np.eye(size))[:, :n] * size for size, n in zip(sizes, layout, strict=True)
    )
    return np.kron(across, up).astype(np.complex64)


def _stages(bits: int, subbands: int) -> Index:
    """(stage, 3): the bits of u, f and the phase. They add up to `bits`."""
    first = bits if bits <= _FIRST_BITS else min(_FIRST_BITS, bits - _PHASE_BITS - 2)
    count = -(-(bits - first) // (_STAGE_BITS + 1 if subbands > 1 else _NARROW_STAGE_BITS))
    atoms = (bits - first + np.arange(count)[::-1]) // max(count, 1) - _PHASE_BITS
    delays = np.minimum(min(field_bits(subbands), _DELAY_BITS), atoms * 2 // 5)
    later = np.column_stack([atoms - delays, delays, np.full(count, _PHASE_BITS)])
    return np.vstack([[first, 0, 0], later])


def _first_atoms(
    layout: tuple[int, int], subbands: int, stage: int, vectors: int, delays: int
) -> tuple[Tensor, Tensor]:
    """Where a stage's u and f start: a few beams near the strongest, and short delays."""
    across = torch.fft.fftfreq(layout[0], 1 / layout[0]).abs()
    distance = across.repeat_interleave(layout[1]).repeat(2)
    u = (
        torch.randn(vectors, len(distance), dtype=torch.cfloat)
        * torch.rand(vectors, len(distance)) ** 2
    )
    u = u / (1 + distance) if stage else u / (1 + distance) ** 2
    if not stage:
        u[:, :: len(distance) // 2] *= 4
    size = 0.45 * stage**-0.3 if stage else 1
    taps = (torch.arange(delays) - delays // 2) * min(0.75, subbands / delays)
    f = torch.exp(2j * np.pi * torch.outer(taps, torch.arange(subbands) / subbands - 0.5))
    return size * u / u.norm(dim=1, keepdim=True), f
