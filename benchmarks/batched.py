"""Stochastic WMMSE as one would write it in torch, for many slots at once."""

import torch


@torch.inference_mode()
def stochastic_wmmse(samples, noise, start, rho=0.01):
    """(sample, slot, ue, antenna) and (slot, antenna, ue) -> (slot, antenna, ue), in complex64.

    The power limit is folded into the noise, so a step is one Cholesky factorisation: the least
    that twin's kernel does.
    """
    v, a, b = start, 0, 0
    eye = torch.eye(v.shape[1], dtype=v.dtype)
    for h in samples:
        g = h.conj() @ v
        own = g.diagonal(dim1=1, dim2=2)
        u = own / (torch.view_as_real(g).square().sum(dim=(2, 3)) + noise)
        w = 1 / (1 - (u.conj() * own).real)
        strength = w * (u.conj() * u).real
        loading = rho + noise * strength.sum(dim=1)
        a = a + loading[:, None, None] * eye + (h.mT * strength[:, None]) @ h.conj()
        b = b + rho * v + h.mT * (w * u)[:, None]
        v = torch.cholesky_solve(b, torch.linalg.cholesky_ex(a).L)
        v = v / torch.linalg.vector_norm(torch.view_as_real(v), dim=(1, 2, 3))[:, None, None]
    return v
