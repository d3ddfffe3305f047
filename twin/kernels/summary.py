"""What the CVAE reads of a history. Nothing here is learned, so it needs no gradient."""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.jit import inline, kernel

_FIRST_PROBE = 2  # the place among the means of that for pilots tilted up


@kernel
def summarise(
    reports: Complex, ages: Real, tilts: Real, means: Complex, counts: Real, noise: Real
) -> tuple[Complex, Real]:
    """The (example, term, port, port) matrices C_k, and the (example, feature) inputs of the trunk.

    With U the UE's usual covariance and r its newest report, the C_k are the reports' outer
    products, the means, U r r^H U and U^2. The features are tr(C_j C_k) / (tr C_j tr C_k), the log
    powers, the ages, counts, noise and tilts, and last how far the UE leans towards lower pilots.
    """
    count, recent, rank, ports = reports.shape
    kinds = recent + means.shape[1] + 2
    terms = np.zeros((count, kinds, ports, ports), np.complex64)
    rows = terms.view(np.float32).reshape(count, kinds, -1)
    features = np.empty(
        (count, kinds * (kinds + 3) // 2 + 2 * recent + counts.shape[1] + 2), np.float32
    )
    usual, refined = np.empty((ports, ports), np.complex64), np.empty((rank, ports), np.complex64)
    powers = np.empty(kinds, np.float32)
    for e in range(count):
        own, out = terms[e], features[e]
        refined[:] = 0
        for a in range(ports):
            for b in range(ports):
                usual[a, b] = means[e, 1, a, b] + means[e, -1, a, b]
                for j in range(rank):
                    refined[j, a] += usual[a, b] * reports[e, 0, j, b]
                for k in range(means.shape[1]):
                    own[recent + k, a, b] = means[e, k, a, b]
        for j in range(rank):
            for k in range(recent):
                _add_outer(own[k], reports[e, k, j])
            _add_outer(own[-2], refined[j])
        for a in range(ports):
            _add_outer(own[-1], usual[:, a])
        products, at = rows[e] @ rows[e].T, 0
        for k in range(kinds):
            powers[k] = 0.01
            for a in range(ports):
                powers[k] += own[k, a, a].real
            for j in range(k + 1):
                out[at], at = 6 * products[j, k] / (powers[j] * powers[k]) - 3, at + 1
            out[at], at = np.log(powers[k]), at + 1
        for k in range(recent):
            out[at], out[at + 1], at = 2 / np.sqrt(1 + ages[e, k]), tilts[e, k], at + 2
        for reports_in_it in counts[e]:
            out[at], at = 2 / np.sqrt(1 + reports_in_it), at + 1
        up, level, down = powers[recent + _FIRST_PROBE : recent + _FIRST_PROBE + 3]
        probed = counts[e, _FIRST_PROBE] + counts[e, _FIRST_PROBE + 2]
        lean = (down - up) / level * probed / (probed + 10)
        out[at], out[at + 1] = 2 / np.sqrt(1 + 1 / noise[e]), min(max(lean, -3), 3)
    return terms, features


@inline
def _add_outer(matrix: Complex, vector: Complex) -> None:
    for a in range(len(vector)):
        for b in range(len(vector)):
            matrix[a, b] += vector[a] * vector[b].conjugate()
