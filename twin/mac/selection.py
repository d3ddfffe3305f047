"""Greedy multi-user selection."""

import numpy as np

from twin.arrays import Complex, Mask, Real
from twin.jit import kernel


def greedy_selection(channel: Complex, weights: Real, most: int, leakage: float) -> Mask:
    """Add UEs while that raises the weighted sum rate of equal-power zero forcing.

    channel is (ue, subband, antenna) at a noise power of 1. A UE of weight 0 is never chosen.
    """
    per_subband = channel.swapaxes(0, 1).astype(np.complex128)
    gram = per_subband.conj() @ per_subband.swapaxes(1, 2)
    return _select(gram, weights.astype(float), min(most, *channel.shape[::2]), float(leakage))


@kernel
def _select(gram: Complex, weights: Real, most: int, leakage: float) -> Mask:
    subbands, ues, _ = gram.shape
    chosen, order = np.zeros(ues, np.bool_), np.empty(most, np.int64)
    # For each UE: its channel's least-squares coefficients on the chosen ones, and the power left.
    fit, rest = np.zeros((subbands, ues, most), np.complex128), np.empty((subbands, ues))
    cost = np.zeros((subbands, most))  # the inverse of each chosen UE's zero-forcing gain
    for t in range(subbands):
        for ue in range(ues):
            rest[t, ue] = gram[t, ue, ue].real
    best_rate = 0.0
    for count in range(most):
        best = -1
        for ue in range(ues):
            if chosen[ue] or weights[ue] == 0:
                continue
            order[count], rate = ue, 0.0
            for t in range(subbands):
                left = max(rest[t, ue], 1e-30)
                for k in range(count + 1):
                    inverse = (
                        1 / left if k == count else cost[t, k] + abs(fit[t, ue, k]) ** 2 / left
                    )
                    leaked = leakage * gram[t, order[k], order[k]].real * count
                    rate += weights[order[k]] * np.log1p(1 / inverse / (count + 1 + leaked))
            if rate > best_rate:
                best, best_rate = ue, rate
        if best < 0:
            break
        order[count], chosen[best] = best, True
        for t in range(subbands):
            left = max(rest[t, best], 1e-30)
            cost[t, count] = 1 / left
            for k in range(count):
                cost[t, k] += abs(fit[t, best, k]) ** 2 / left
            for ue in range(ues):
                if chosen[ue]:
                    continue
                along = gram[t, best, ue]
                for k in range(count):
                    along -= gram[t, best, order[k]] * fit[t, ue, k]
                for k in range(count):
                    fit[t, ue, k] -= fit[t, best, k] * along / left
                fit[t, ue, count] = along / left
                rest[t, ue] -= abs(along) ** 2 / left
    return chosen
