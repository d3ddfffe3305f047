"""Eigen zero forcing, and the dropping of the UEs that it cannot or should not serve."""

import numpy as np

from twin.arrays import Complex, Mask, Real, power, unit
from twin.kernels.jit import kernel
from twin.precoding.linear import PerUe, inverse_noise

_RIDGE = 1e-12
_TRUSTED = 1e6  # an update that divides by more than this is the last before a fresh start


def ezf(channel: Complex, noise_power: PerUe, *, weights: PerUe = 1.0) -> Complex:
    """Eigen zero forcing with weighted water-filling. `channel` holds principal components.

    UEs that water-filling leaves dry are dropped one by one, and need no null. So are those whose
    nulls are impossible, as with equal channels or more UEs than antennas.
    """
    ues, antennas = len(channel), channel.shape[-1]
    rows = (
        channel.reshape(ues, -1, antennas).swapaxes(0, 1) * inverse_noise(noise_power, ues)[:, None]
    )
    norms, weights = power(rows).sum(axis=2), np.full(ues, weights, np.float64)
    directions, wanted = np.ascontiguousarray(unit(rows), np.complex128), norms * weights > 0
    for t in np.flatnonzero(wanted.sum(axis=1) > antennas):
        while len(served := np.flatnonzero(wanted[t])) > antennas:
            _, values, right = np.linalg.svd(directions[t, served].T, full_matrices=False)
            basis = right.T * (values / np.sqrt(values**2 + _RIDGE))
            wanted[t, served] = _thin(basis.copy(), (norms[t] * weights)[served], antennas)
    precoder = _zero_force(directions, norms, weights, wanted)
    return precoder if channel.ndim > 2 else precoder[0]


@kernel
def _zero_force(directions: Complex, norms: Real, weights: Real, wanted: Mask) -> Complex:
    """V = H (H^H H)^-1 with water-filled columns, for (subband, ue, antenna) unit channels."""
    subbands, ues, antennas = directions.shape
    precoder = np.zeros((subbands, antennas, ues), np.complex64)
    for t in range(subbands):
        served = np.flatnonzero(wanted[t])
        while len(served):
            own, shares = directions[t][served], np.empty(len(served))
            inverse = np.linalg.inv(own.conj() @ own.T + _RIDGE * np.eye(len(served)))
            kept = _fill(inverse, norms[t][served], weights[served], shares)
            if kept.all():
                for k, beam in enumerate(inverse.T @ own):
                    scale = np.sqrt(shares[k] / (beam.real**2 + beam.imag**2).sum())
                    precoder[t, :, served[k]] = beam * scale
                break
            served = served[kept]
    return precoder


@kernel
def _thin(basis: Complex, priority: Real, target: int) -> Mask:
    """Drop UEs down to `target`, each time the one that the others explain best for its priority.

    `basis` is (ue, k), with orthonormal columns that span the directions' rows.
    """
    ues, size = basis.shape
    kept, shared = np.ones(ues, np.bool_), np.ones(ues)
    for ue in range(ues):
        for a in range(size):
            shared[ue] -= basis[ue, a].real ** 2 + basis[ue, a].imag ** 2
    for _ in range(ues - target):
        worst = np.argmax(np.where(kept, np.maximum(shared, _RIDGE) / priority, -1.0))
        kept[worst] = False
        if shared[worst] < 1 / _TRUSTED:
            break
        root = np.sqrt(shared[worst])
        for ue in range(ues):
            if not kept[ue]:
                continue
            overlap = 0j
            for a in range(size):
                overlap += basis[ue, a] * basis[worst, a].conjugate()
            shared[ue] -= (overlap.real**2 + overlap.imag**2) / shared[worst]
            overlap *= 1 / (root * (1 + root))
            for a in range(size):
                basis[ue, a] += overlap * basis[worst, a]
    return kept


@kernel
def _fill(inverse: Complex, norms: Real, weights: Real, shares: Real) -> Mask:
    """Water-fill, dropping the dearest UE until none is dry. `inverse` is the Gram matrix's.

    If all are kept, `shares` holds their powers and `inverse` is unchanged.
    """
    left = np.arange(len(norms))
    while len(left) > 1:
        costs = np.array([inverse[ue, ue].real for ue in left])
        floor, priority = costs / norms[left], weights[left]  # the floor is one over the gain
        depth = priority * (1 + floor.sum()) / priority.sum() - floor
        if depth.min() > 0 and costs.max() < 1e9:
            shares[: len(left)] = depth / depth.sum()
            break
        worst = left[np.argmax(floor / priority)]
        left = left[left != worst]
        if costs.max() > _TRUSTED:
            break
        for a in left:
            factor = inverse[a, worst] / inverse[worst, worst].real
            for b in range(len(norms)):
                inverse[a, b] -= factor * inverse[worst, b]
    if len(left) == 1:
        shares[0] = 1
    kept = np.zeros(len(norms), np.bool_)
    kept[left] = True
    return kept
