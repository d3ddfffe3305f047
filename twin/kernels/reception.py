"""The loops of the receiver. phy/reception.py gives their equations."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.projection import project
from twin.kernels.simd import LANES, round_up, zeros


@kernel
def as_filters(precoder: Complex) -> tuple[Real, Index, Real, float]:
    """For each subband, the real matrix that takes a row of h's pairs to h^H V.

    It leaves out the columns that are zero. Also gives the others' numbers, each column's share of
    the power, and the most power in a subband.
    """
    subbands, antennas, streams = precoder.shape
    shares, most = np.zeros(streams), 0.0
    for t in range(subbands):
        total = 0.0
        for a in range(antennas):
            for s in range(streams):
                used = precoder[t, a, s].real ** 2 + precoder[t, a, s].imag ** 2
                shares[s] += used / subbands
                total += used
        most = most if total <= most or np.isnan(most) else total
    sent = np.flatnonzero(shares)
    half = round_up(max(len(sent), 1), LANES)
    filters = zeros(subbands * 2 * antennas, 2 * half).reshape(subbands, 2 * antennas, 2 * half)
    for t, a in np.ndindex(subbands, antennas):
        for k in range(len(sent)):
            v = precoder[t, a, sent[k]]
            filters[t, 2 * a, k], filters[t, 2 * a, half + k] = v.real, v.imag
            filters[t, 2 * a + 1, k], filters[t, 2 * a + 1, half + k] = v.imag, -v.real
    return filters, sent, shares, most


@kernel
def add_arrivals(channel: Complex, filters: Real, streams: int, covariance: Complex) -> None:
    """Add (H^H V)(H^H V)^H to one UE's (subband, rx, rx) covariance."""
    pairs, (subbands, receivers, _) = channel.view(np.float32), channel.shape
    arrived, half = zeros(receivers, filters.shape[2]), np.uintp(filters.shape[2] // 2)
    for t in range(subbands):
        project(pairs[t], filters[min(t, len(filters) - 1)], arrived)
        for r in range(receivers):
            for q in range(r + 1):
                x, y, real, imag = arrived[r], arrived[q], 0.0, 0.0
                for k in range(np.uintp(streams)):
                    a, b = np.float64(x[k]), np.float64(x[half + k])
                    real += a * y[k] + b * y[half + k]
                    imag += b * y[k] - a * y[half + k]
                covariance[t, r, q] += complex(real, imag)
                covariance[t, q, r] = covariance[t, r, q].conjugate()


@kernel
def stream_sinrs(
    channel: Complex, filters: Real, sent: Index, owners: Index, noise: Complex, sinr: Real
) -> None:
    """Fill in the (stream, subband) SINRs of the streams that are `sent`."""
    pairs, (_, subbands, receivers, _) = channel.view(np.float32), channel.shape
    arrived, half = zeros(receivers, filters.shape[2]), filters.shape[2] // 2
    gains = np.empty((len(sent), receivers), np.complex128)
    scratch, own = np.empty((2, receivers + 1, receivers), np.complex128), np.empty_like(sent)
    for ue in range(len(channel)):
        count = 0
        for k, s in enumerate(sent):
            if owners[s] == ue:
                own[count], count = k, count + 1
        for t in range(subbands if count else 0):
            project(pairs[ue, t], filters[min(t, len(filters) - 1)], arrived)
            _start(scratch[0], noise[ue, min(t, noise.shape[1] - 1)])
            for k, s in enumerate(sent):
                for r in range(receivers):
                    gains[k, r] = complex(arrived[r, k], arrived[r, half + k])
                if owners[s] != ue:
                    _add_outer(scratch[0], gains[k])
            for k in own[:count]:
                sinr[sent[k], t] = _after_mmse(scratch, gains, own[:count], k)


@kernel
def layer_sinrs(layers: Complex, snapshots: Complex) -> Real:
    """(ue, subband, layer), as the mean over the snapshots."""
    (count, ues, subbands, receivers, ports), rank = snapshots.shape, layers.shape[2]
    sinr, own, white = np.zeros((ues, subbands, rank)), np.arange(rank), np.eye(receivers) * rank
    gains = np.empty((rank, receivers), np.complex128)
    scratch = np.empty((2, receivers + 1, receivers), np.complex128)
    _start(scratch[0], white)
    for snapshot, ue, t in np.ndindex(count, ues, subbands):
        for k, r in np.ndindex(rank, receivers):
            h, w, total = (
                snapshots[snapshot, ue, t, r],
                layers[ue, min(t, layers.shape[1] - 1), k],
                0j,
            )
            for port in range(ports):
                total += h[port].conjugate() * w[port]
            gains[k, r] = total
        for k in range(rank):
            sinr[ue, t, k] += _after_mmse(scratch, gains, own, k) / count
    return sinr


@inline
def _start(matrix: Complex, values: Complex) -> None:
    for r in range(matrix.shape[1]):
        for q in range(r + 1):
            matrix[r, q] = values[r, q]


@inline
def _add_outer(matrix: Complex, g: Complex) -> None:
    for r in range(len(g)):
        for q in range(r + 1):
            matrix[r, q] += g[r] * g[q].conjugate()


@inline
def _after_mmse(scratch: Complex, gains: Complex, own: Index, k: int) -> float:
    """g_k^H R^-1 g_k, where R is scratch[0] and the UE's other streams, by an LDL factorisation.

    Only lower triangles are read, and the row below R holds g_k^H as it is eliminated.
    """
    work, size, found = scratch[1], gains.shape[1], 0.0
    _start(work, scratch[0])
    for other in own:
        if other != k:
            _add_outer(work, gains[other])
    for r in range(size):
        work[size, r] = gains[k, r].conjugate()
    for c in range(size):
        inverse = 1 / work[c, c].real
        found += (work[size, c].real ** 2 + work[size, c].imag ** 2) * inverse
        for r in range(c + 1, size + 1):
            factor = work[r, c] * inverse
            for q in range(c + 1, min(r + 1, size)):
                work[r, q] -= factor * work[q, c].conjugate()
    return found
