"""WMMSE on second moments: for the SINRs E[signal] / E[interference + noise]."""

from typing import Any

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.inner import inner
from twin.kernels.jit import kernel
from twin.precoding.linear import PerUe, inverse_noise

_SWITCHED_OFF = 1e-9
_LEAST_LOADING = 1e-15  # of the trace


def moment_wmmse(
    principal: Complex,
    moment: Complex,
    noise_power: PerUe,
    *,
    weights: PerUe = 1.0,
    iterations: int = 12,
    doubt: float = 0.5,
) -> Complex:
    """(subband, antenna, ue) from E[h h^H] as (ue, subband, antenna, antenna).

    `principal` holds its (ue, subband, antenna) principal components. Power beyond them fades, so
    the share `doubt` of it does not count as signal. A UE of weight 0 gets nothing.
    """
    weights = np.full(len(principal), weights, np.float64)
    scale = inverse_noise(noise_power, len(principal))
    principal, moment = (np.ascontiguousarray(x, np.complex64) for x in (principal, moment))
    return _each_subband(principal, moment, scale, weights, iterations, float(doubt))


@kernel
def _each_subband(
    principal: Complex, moment: Complex, scale: Real, weights: Real, iterations: int, doubt: float
) -> Complex:
    ues, subbands, size = principal.shape
    served, precoder = np.flatnonzero(weights), np.zeros((subbands, size, ues), np.complex64)
    columns = np.empty((len(served), size), np.complex128)
    moments = np.empty((len(served), size, size), np.complex128)
    for t in range(subbands if len(served) else 0):
        for i, ue in enumerate(served):
            for a in range(size):
                columns[i, a] = principal[ue, t, a] * scale[ue]
                for b in range(size):
                    moments[i, a, b] = moment[ue, t, a, b] * scale[ue] ** 2
        found = _iterate(columns, moments, weights[served] / weights.max(), iterations, doubt)
        for i, ue in enumerate(served):
            for a in range(size):
                precoder[t, a, ue] = found[i, a]
    return precoder


@kernel
def _solve(system: Complex, loading: float, rows: Complex) -> None:
    """rows = (system + loading I)^-1 rows for each (ue, antenna) row, then scaled to power 1."""
    loading = max(loading, _LEAST_LOADING * np.trace(system).real)
    for a in range(len(system)):
        system[a, a] += loading
    solved = np.linalg.solve(system, rows.T).T
    rows[:] = solved / np.sqrt(max((solved.real**2 + solved.imag**2).sum(), 1e-300))


@kernel
def _iterate(
    principal: Complex, moment: Complex, weights: Real, iterations: int, doubt: float
) -> Any:
    ues, size = principal.shape
    v, system = principal.copy(), np.zeros((size, size), np.complex128)
    for i in range(ues):
        system += moment[i]
    _solve(system, float(ues), v)
    for i in range(ues):  # the start gives power by weight, tapered as in start_point
        norm = 1e-300
        for a in range(size):
            norm += v[i, a].real ** 2 + v[i, a].imag ** 2
        v[i] *= np.sqrt(weights[i] * (1 - 0.05 * i / ues) / weights.sum() / norm)
    stacked, as_reals = moment.reshape(-1, size), moment.reshape(ues, -1).view(np.float64)
    interference_weights = np.empty(ues)
    for _ in range(iterations):
        projected = (v @ stacked.T).reshape(ues, ues, size)  # [j, i] is R_i v_j
        before, v = v, np.zeros_like(v)
        for i in range(ues):
            rest, along = 1.0, inner(principal[i], before[i])
            for j in range(ues):
                rest += max(inner(before[j], projected[j, i]).real, 0.0) * (j != i)
            own = inner(before[i], projected[i, i]).real
            signal = (1 - doubt) * own + doubt * (along.real**2 + along.imag**2)
            weight = weights[i] / rest if signal > _SWITCHED_OFF else 0.0
            interference_weights[i] = weight * signal / (rest + signal)
            for a in range(size):
                doubted = doubt * (projected[i, i, a] - principal[i, a] * along)
                v[i, a] = (
                    weight * (projected[i, i, a] - doubted) + interference_weights[i] * doubted
                )
        system = (interference_weights @ as_reals).view(np.complex128).reshape(size, size)
        _solve(system, max(interference_weights.sum(), 1e-300), v)
    return v
