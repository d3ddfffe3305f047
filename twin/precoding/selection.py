"""What a belief expects of sharing a slot, and the greedy choice of the UEs that share it.

UE i keeps the share 1 - error_i of its believed signal, and receives `leakage_i` of its believed
power from the power spent on others, however well their beams null it:

    SINR_i = (1 - e_i) |h_i^H v_i|^2 / ((1 - e_i) sum_j |h_i^H v_j|^2 + l_i |h_i|^2 (1 - p_i) + n_i)

Layers count as UEs, except that a UE's own layers do it no harm, and its spare antennas null some
of the others. Over a coded link the SINR is divided by a gap, and ends at that of the highest MCS.
"""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.exchange import Estimate, Request
from twin.kernels.inner import inner
from twin.kernels.jit import inline, kernel
from twin.phy.blocks import CODED_GAP, HIGHEST_SINR

_MOST_SUBBANDS = 5  # on which a set of several UEs is judged
_LEAST_SHARE = 1e-3
_NULLED_BY_AN_ANTENNA = 0.5  # streams
_LEAST_UNNULLED = 0.1


def _terms(estimate: Estimate, request: Request, subbands: slice = slice(None)) -> tuple[Any, ...]:
    """The channels, their UEs, the noise and leakage over the share that is kept, and limits."""
    kept = 1 - estimate.error
    noise = request.noise_power / kept
    leakage = request.leakage / kept
    if not isinstance(leakage, np.ndarray):
        leakage = np.full(len(noise), leakage)
    gap, highest = (CODED_GAP, HIGHEST_SINR) if request.coded else (1.0, np.inf)
    channel = np.ascontiguousarray(estimate.principal[:, subbands], np.complex128)
    return channel, estimate.owners, noise, leakage, gap, highest, request.ue_antennas


def expected_rates(estimate: Estimate, request: Request, precoder: Complex) -> Real:
    """Each UE's rate in bit/s/Hz under a (subband, antenna, ue) precoder."""
    v = precoder if estimate.basis is None else estimate.basis.conj().T @ precoder
    return _rates(np.ascontiguousarray(v, np.complex64), *_terms(estimate, request))


def worth_serving(
    estimate: Estimate, request: Request, most_ues: int | None = None
) -> tuple[Mask, float]:
    """Some of the active layers, and their weighted sum rate under equal-power zero forcing.

    They are added one by one, and the best set on the way is kept. One of weight 0 is never chosen.
    """
    rows, subbands, size = estimate.principal.shape
    step = 1 if most_ues == 1 else -(-subbands // _MOST_SUBBANDS)
    weights = np.multiply(request.weights, request.active, dtype=float)
    most = min(request.max_layers or rows, rows, size)
    terms = weights, most, most_ues or rows, *_terms(estimate, request, np.s_[step // 2 :: step])
    if estimate.ues is None or most_ues == 1:
        return _select(1, *terms)
    # A UE's own layers cost nothing, so a search that starts with them may never find a large set.
    return max(_select(1, *terms), _select(request.ue_antennas + 1, *terms), key=lambda x: x[1])


def best_of(estimate: Estimate, request: Request, most_ues: int | None = None) -> Request:
    """The request for those layers alone, which a precoder need not choose from again."""
    chosen, rate = worth_serving(estimate, request, most_ues)
    best = request.only(chosen)
    best.promised_rate = rate
    return best


@kernel
def _rates(
    v: Complex,
    channel: Complex,
    owners: Index,
    noise: Real,
    leakage: Real,
    gap: float,
    highest: float,
    antennas: int,
) -> Real:
    subbands, rates = max(len(v), channel.shape[1]), np.zeros(len(channel))
    for t in range(subbands):
        all_shares = (v[min(t, len(v) - 1)].real ** 2 + v[min(t, len(v) - 1)].imag ** 2).sum(axis=0)
        served = np.flatnonzero(all_shares)
        beams, shares = v[min(t, len(v) - 1)][:, served], all_shares[served]
        gains = channel[:, min(t, channel.shape[1] - 1)][served].conj() @ beams.astype(
            np.complex128
        )
        for k, i in enumerate(served):
            h, signal, rest, others = channel[i, min(t, channel.shape[1] - 1)], 0.0, noise[i], 1.0
            own = strangers = 0
            for j, share in enumerate(shares):
                strength, is_own = (
                    gains[k, j].real ** 2 + gains[k, j].imag ** 2,
                    owners[served[j]] == owners[i],
                )
                signal += strength * (j == k)
                rest += strength * (not is_own)
                others -= share * is_own
                own += share > _LEAST_SHARE and is_own
                strangers += share > _LEAST_SHARE and not is_own
            rest += leakage[i] * inner(h, h).real * max(others, 0)
            rest = noise[i] + (rest - noise[i]) * _unnulled(antennas - max(own, 1), strangers)
            rates[i] += np.log2(1 + min(signal / (gap * rest), highest)) / subbands
    return rates


@inline
def _unnulled(spare_antennas: int, streams: int) -> float:
    """The share of other UEs' streams that is left after a receiver has nulled what it can."""
    return max(1 - _NULLED_BY_AN_ANTENNA * spare_antennas / max(streams, 1), _LEAST_UNNULLED)


@kernel
def _select(
    distinct: int,
    weights: Real,
    most: int,
    most_ues: int,
    channel: Complex,
    owners: Index,
    noise: Real,
    leakage: Real,
    gap: float,
    highest: float,
    antennas: int,
) -> tuple[Mask, float]:
    """The first `distinct` layers come from as many UEs."""
    ues, subbands, _ = channel.shape
    chosen, order = np.zeros(ues, np.bool_), np.empty(most, np.int64)
    # For each UE: its channel's least-squares coefficients on the chosen ones, and the power left.
    fit, gains = np.zeros((subbands, ues, most), np.complex128), np.empty((subbands, ues))
    cost = np.zeros((subbands, most))  # the inverse of each chosen UE's zero-forcing gain
    for t in range(subbands):
        for ue in range(ues):
            gains[t, ue] = inner(channel[ue, t], channel[ue, t]).real
    rest, overlaps = gains.copy(), np.empty(most, np.complex128)
    costs = np.empty(subbands)  # the same for the candidate
    best_rate, top_rate, top_count = 0.0, 0.0, 0
    layers = np.zeros(ues, np.int64)  # how many each UE has among the chosen
    for count in range(most):
        best, before, best_rate = -1, best_rate, 0.0
        for ue in range(ues):
            is_allowed = count >= distinct if layers[owners[ue]] else most_ues > 0
            if chosen[ue] or weights[ue] == 0 or not is_allowed:
                continue
            order[count], rate = ue, 0.0
            for t in range(subbands):
                costs[t] = 1 / max(rest[t, ue], 1e-30 * noise[ue])
            for k in range(count + 1):
                i, growth = order[k], 1.0
                own = layers[owners[i]] + (owners[i] == owners[ue])
                others = (count + 1 - own) * _unnulled(antennas - own, count + 1 - own)
                for t in range(subbands):
                    x = fit[t, ue, k]
                    inverse = (1 if k == count else x.real**2 + x.imag**2) * costs[t] + cost[t, k]
                    unwanted = noise[i] * (count + 1) + leakage[i] * gains[t, i] * others
                    sinr = min(1 / (gap * inverse * unwanted), highest)
                    if not 1e-6 < sinr < 1e20 or growth > 1e200:
                        rate += weights[i] * np.log1p(sinr)
                    else:  # one logarithm serves the subbands
                        growth *= 1 + sinr
                rate += weights[i] * np.log(growth)
            if rate > best_rate:
                best, best_rate = ue, rate
        # A second stream costs the most, so a third may pay even where the second did not.
        if best < 0 or (count >= max(distinct, 2) and best_rate <= before):
            break
        if best_rate > top_rate:
            top_rate, top_count = best_rate, count + 1
        order[count], chosen[best] = best, True
        most_ues -= layers[owners[best]] == 0
        layers[owners[best]] += 1
        for t in range(subbands):
            left = max(rest[t, best], 1e-30 * noise[best])
            cost[t, count] = 1 / left
            for k in range(count):
                cost[t, k] += abs(fit[t, best, k]) ** 2 / left
                overlaps[k] = inner(channel[best, t], channel[order[k], t])
            for ue in range(ues):
                if chosen[ue] or weights[ue] == 0:
                    continue
                along = inner(channel[best, t], channel[ue, t])
                for k in range(count):
                    along -= overlaps[k] * fit[t, ue, k]
                for k in range(count):
                    fit[t, ue, k] -= fit[t, best, k] * along / left
                fit[t, ue, count] = along / left
                rest[t, ue] -= (along.real**2 + along.imag**2) / left
    chosen[:] = False
    for k in range(top_count):
        chosen[order[k]] = True
    return chosen, top_rate / (subbands * np.log(2))
