"""The loops of the receiver. phy/reception.py gives their equations."""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import LANES, lane_sum, load, repeat, round_up, splat, store, zeros

_LOADING = 2e-6  # more than single precision can take from an eigenvalue


@kernel
def as_vectors(precoder: Complex) -> tuple[Real, Index, Real, float]:
    """V as (subband, antenna, real and then imaginary parts), without the columns that are zero.

    Also gives the others' numbers, each column's share of the power, and the most power in a
    subband.
    """
    subbands, antennas, streams = precoder.shape
    shares, most = np.zeros(streams), 0.0
    for t in range(subbands):
        total = 0.0
        for a in range(antennas):
            for s in range(streams):
                used = precoder[t, a, s].real ** 2 + precoder[t, a, s].imag ** 2
                shares[s] += used
                total += used
        most = most if total <= most or np.isnan(most) else total
    sent = np.flatnonzero(shares)
    half = round_up(max(len(sent), 1), LANES)
    beams = zeros(subbands * antennas, 2 * half).reshape(subbands, antennas, 2 * half)
    for t, a in np.ndindex(subbands, antennas):
        for k in range(len(sent)):
            v = precoder[t, a, sent[k]]
            beams[t, a, k], beams[t, a, half + k] = v.real, v.imag
    return beams, sent, shares / subbands, most


@inline
def _arrive(pairs: Real, beams: Real, arrived: Real) -> None:
    """h^H V for each row of (rx, real and imaginary pairs), laid out as the beams are."""
    antennas, width = beams.shape
    for r in range(len(pairs)):
        for k in range(0, width // 2, LANES):
            rr = ii = ri = ir = splat(0)
            for a in range(antennas):
                at, place = 2 * (r * antennas + a), a * width + k
                x, y = repeat(pairs, at), repeat(pairs, at + 1)
                u, v = load(beams, place), load(beams, place + width // 2)
                rr, ii, ri, ir = rr + x * u, ii + y * v, ri + x * v, ir + y * u
            store(arrived, r * width + k, rr + ii)
            store(arrived, r * width + width // 2 + k, ri - ir)


@kernel
def add_arrivals(channels: Complex, cells: Index, beams: Real, covariance: Complex) -> None:
    """Add (H^H V)(H^H V)^H to one UE's (subband, rx, rx) covariance, for each link that has a cell.

    `channels` is (link, subband, rx, antenna), and `beams` has each cell's along its first axis.
    """
    pairs, (_, subbands, receivers, _), width = (
        channels.view(np.float32),
        channels.shape,
        beams.shape[3],
    )
    arrived, sums = zeros(receivers, width), zeros(subbands * receivers**2, 2 * LANES)
    for link, t in np.ndindex(len(cells), subbands):
        if cells[link] < 0:
            continue
        _arrive(pairs[link, t], beams[cells[link], t], arrived)
        for r in range(receivers):
            for q in range(r + 1):
                at = ((t * receivers + r) * receivers + q) * 2 * LANES
                real, imag = load(sums, at), load(sums, at + LANES)
                for k in range(0, width // 2, LANES):
                    a, b = load(arrived, r * width + k), load(arrived, r * width + width // 2 + k)
                    c, d = load(arrived, q * width + k), load(arrived, q * width + width // 2 + k)
                    real, imag = real + (a * c + b * d), imag + (b * c - a * d)
                store(sums, at, real)
                store(sums, at + LANES, imag)
    for t, r in np.ndindex(subbands, receivers):
        for q in range(r + 1):
            at = ((t * receivers + r) * receivers + q) * 2 * LANES
            total = complex(lane_sum(load(sums, at)), lane_sum(load(sums, at + LANES)))
            covariance[t, r, q] += total if q < r else total.real * (1 + _LOADING)
            covariance[t, q, r] = covariance[t, r, q].conjugate()


@kernel
def stream_sinrs(
    channel: Complex, beams: Real, sent: Index, owners: Index, noise: Complex, sinr: Real
) -> None:
    """Fill in the (stream, subband) SINRs of the streams that are `sent`."""
    pairs, (_, subbands, receivers, _) = channel.view(np.float32), channel.shape
    arrived, half = zeros(receivers, beams.shape[2]), beams.shape[2] // 2
    gains = np.empty((len(sent), receivers), np.complex128)
    scratch, own = np.empty((2, receivers + 1, receivers), np.complex128), np.empty_like(sent)
    for ue in range(len(channel)):
        count = 0
        for k, s in enumerate(sent):
            if owners[s] == ue:
                own[count], count = k, count + 1
        for t in range(subbands if count else 0):
            _arrive(pairs[ue, t], beams[min(t, len(beams) - 1)], arrived)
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
