"""The loops of the tracked covariance. belief/tracking.py gives their equations."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import kernel


@kernel
def condition(
    ues: Index,
    reported: Complex,
    span: Complex,
    novelty: Real,
    noise: Real,
    covariance: Complex,
    mean: Complex,
    error_covariance: Complex,
) -> None:
    """Fill in these UEs' mean and error covariance, by a Kalman update for each row of the span."""
    _, rank, ports = span.shape
    gain, inside = np.empty(ports, np.complex128), np.empty((ports, ports), np.complex128)
    for row, ue in enumerate(ues):
        beams, posterior, m = span[row], error_covariance[ue], mean[ue]
        for a in range(ports):
            for b in range(ports):
                inside[a, b] = 0
                for k in range(rank):
                    inside[a, b] += beams[k, a] * beams[k, b].conjugate()
                novel = (a == b) / ports + ((a == b) - inside[a, b]) / max(ports - rank, 1)
                posterior[a, b] = covariance[ue, a, b] + novelty[row] * novel
        m[:] = 0
        for beam in beams:
            variance = noise[row]
            for a in range(ports):
                gain[a] = 0
                for b in range(ports):
                    gain[a] += posterior[a, b] * beam[b]
                variance += (beam[a].conjugate() * gain[a]).real
            for t, k in np.ndindex(len(m), reported.shape[2]):
                seen, surprise = reported[row, min(t, reported.shape[1] - 1), k], 0j
                for a in range(ports):
                    surprise += beam[a].conjugate() * (seen[a] - m[t, k, a]) * (1 / variance)
                for a in range(ports):
                    m[t, k, a] += gain[a] * surprise
            for a in range(ports):
                for b in range(ports):
                    posterior[a, b] -= gain[a] * gain[b].conjugate() * (1 / variance)
        for a in range(ports):
            for b in range(ports):
                posterior[a, b] += noise[row] * inside[a, b]


@kernel
def accumulate(
    ues: Index,
    reported: Complex,
    weight: float,
    kept: Real,
    prior_count: float,
    sums: Complex,
    counts: Real,
    covariance: Complex,
) -> None:
    """Fade these UEs' sums, add their reports' outer products, and mix in a white prior."""
    _, subbands, rank, ports = reported.shape
    for row, ue in enumerate(ues):
        counts[ue], trace = kept[row] * counts[ue] + weight, 0.0
        for a in range(ports):
            for b in range(ports):
                outer = 0j
                for t in range(subbands):
                    for k in range(rank):
                        outer += reported[row, t, k, a] * reported[row, t, k, b].conjugate()
                sums[ue, a, b] = kept[row] * sums[ue, a, b] + weight / subbands * outer
            trace += sums[ue, a, a].real
        white, scale = prior_count * trace / counts[ue] / ports, 1 / (counts[ue] + prior_count)
        for a in range(ports):
            for b in range(ports):
                covariance[ue, a, b] = (sums[ue, a, b] + (a == b) * white) * scale


@kernel
def blend(
    ues: Index,
    mean: Complex,
    fresh: Real,
    error_covariance: Complex,
    doubted: Real,
    covariance: Complex,
    usual: Real,
) -> Complex:
    """(ue * subband, port, port): fresh m m^H + doubted P + usual C, with a factor for each UE."""
    _, subbands, rank, ports = mean.shape
    moment = np.empty((len(ues) * subbands, ports, ports), np.complex64)
    for row, ue in enumerate(ues):
        for a in range(ports):
            for b in range(ports):
                spread = doubted[ue] * error_covariance[ue, a, b] + usual[ue] * covariance[ue, a, b]
                for t in range(subbands):
                    outer = 0j
                    for k in range(rank):
                        outer += mean[ue, t, k, a] * mean[ue, t, k, b].conjugate()
                    moment[row * subbands + t, a, b] = fresh[ue] * outer + spread
    return moment
