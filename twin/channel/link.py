"""The channel of one moving UE.

Rays are evaluated at anchors, a metre or two apart along the track. Between two anchors each
ray's antenna response and delay are interpolated, and its phase is the integral of its Doppler.
Nothing depends on how the slots are cut into blocks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real, power
from twin.channel.cell import Cell
from twin.channel.rays import Rays
from twin.channel.site import RAY_IDS
from twin.channel.tracks import Track
from twin.simd import (
    LANES,
    kernel,
    load,
    multiply_add,
    phasor,
    round_up,
    splat,
    store,
    zeros,
)

_STRETCH = 32  # intervals whose anchors are computed together
_ROWS = 48  # (slot, subband) pairs in one matrix product

# The rows of an anchor. Phases are in turns, and arrival directions in turns a metre.
_PHASE, _ARRIVAL_X, _ARRIVAL_Y, _DELAY_US, _DEPARTURE_Y, _DEPARTURE_Z, _GAINS = range(7)


def anchor_spacing_m(cell: Cell, cluster_distance_m: float, nearest_m: float) -> float:
    """Close enough that no ray turns by more than about 0.3 rad at the panel's edge."""
    reach = max(float(np.abs(cell.positions()).max()), 0.75)
    return min(cluster_distance_m / 25, 0.064 * nearest_m) * 0.75 / reach


class Link:
    """Call `respond` with slots that never go back."""

    def __init__(
        self, rays_at: Callable[[Real], Rays], track: Track, cell: Cell, spacing_m: float
    ) -> None:
        self._rays_at, self._track, self._cell, self._spacing_m = rays_at, track, cell, spacing_m
        elements = cell.columns * cell.rows
        self._positions = zeros(2, round_up(elements, LANES))
        self._positions[:, :elements] = cell.positions()
        self._offsets_mhz = cell.subband_offsets_mhz()
        self._phases = np.full(RAY_IDS, np.nan)
        self._stretch = -1

    def respond(self, slots: Index) -> Complex:
        """h at these slots, as (slot, subband, antenna)."""
        cell, distance_m = self._cell, self._track.distance(slots)
        interval, fraction = np.divmod(distance_m / self._spacing_m, 1)
        stretch, interval = np.divmod(interval.astype(np.int64), _STRETCH)
        points_m = self._track.point(distance_m)
        out = np.empty((len(slots), cell.subbands, cell.antennas), np.complex64)
        edges = [0, *(np.flatnonzero(np.diff(stretch)) + 1), len(slots)]
        for part in map(slice, edges, edges[1:]):
            if stretch[part.start] != self._stretch:
                self._lay_anchors(int(stretch[part.start]))
            moved_m = points_m[part] - self._anchors_m[interval[part]]
            _sum_rays(
                self._anchors,
                self._positions,
                self._offsets_mhz,
                interval[part],
                fraction[part],
                moved_m,
                out[part],
            )
        return out

    def _lay_anchors(self, stretch: int) -> None:
        cell = self._cell
        points = self._track.point((stretch * _STRETCH + np.arange(_STRETCH + 1)) * self._spacing_m)
        rays = self._rays_at(points)
        gains, departure = rays.through(cell)
        if cell.snr_db is not None:
            gains *= power(gains).sum(axis=-1, keepdims=True).mean(axis=0) ** -0.5
        arrival = rays.arrival() / np.float32(cell.wavelength_m)
        steps = np.diff(points, axis=0).T.astype(np.float32)[..., None]
        phases = np.empty(rays.power.shape)
        known = self._phases[rays.ids]
        # A new ray starts as a plane wave would, so that UEs apart fade apart.
        phases[0] = np.where(np.isnan(known), (arrival[:, 0] * points[:1].T).sum(axis=0), known)
        phases[1:] = ((arrival[:, :-1] + arrival[:, 1:]) * steps).sum(axis=0) / 2
        phases = phases.cumsum(axis=0)
        phases -= np.floor(phases)
        self._phases[rays.ids] = phases[-1]
        rows = [phases, *arrival, rays.delay_s * 1e6, *departure]
        rows += [plane for gain in gains for plane in (gain.real, gain.imag)]
        self._anchors = np.stack(rows, axis=1, dtype=np.float32)
        self._anchors_m, self._stretch = points, stretch


@kernel
def _sum_rays(
    anchors: Real,
    positions: Real,
    offsets_mhz: Real,
    interval: Index,
    fraction: Real,
    moved_m: Real,
    out: Complex,
) -> None:
    """Sum the rays of (anchor, row, ray) into out (slot, subband, antenna)."""
    slots, subbands, antennas = out.shape
    pols, padded = (anchors.shape[1] - _GAINS) // 2, positions.shape[1]
    half, most = 2 * pols * padded, round_up(anchors.shape[2], LANES)
    steering, ends = zeros(most, 2 * half), zeros(2 * _DEPARTURE_Y, most)
    phasors, sums = zeros(2 * _ROWS, most), zeros(2 * _ROWS, 2 * half)
    elements, row, current, rays = antennas // pols, 0, -1, 0
    while row < slots * subbands:
        if interval[row // subbands] != current:
            current = interval[row // subbands]
            rays = _steer(anchors[current : current + 2], positions, steering, ends)
        count = 0
        while count < _ROWS and row + count < slots * subbands:
            slot, subband = divmod(row + count, subbands)
            if interval[slot] != current:
                break
            x, y = moved_m[slot, 0], moved_m[slot, 1]
            _turn(ends, rays, fraction[slot], x, y, offsets_mhz[subband], phasors, 2 * count)
            count += 1
        sums.fill(0)
        multiply_add(phasors, steering, sums, 2 * count, rays, -np.inf)
        for k in range(count):
            slot, subband = divmod(row + k, subbands)
            late, cos, sin = np.float32(fraction[slot]), 2 * k, 2 * k + 1
            early = np.float32(1) - late
            for pol in range(pols):
                for element in range(elements):
                    re = 2 * pol * padded + element
                    im = re + padded
                    real = early * (sums[cos, re] - sums[sin, im])
                    real += late * (sums[cos, half + re] - sums[sin, half + im])
                    imag = early * (sums[cos, im] + sums[sin, re])
                    imag += late * (sums[cos, half + im] + sums[sin, half + re])
                    out[slot, subband, pol * elements + element] = complex(real, -imag)  # h = H*
        row += count


@kernel
def _steer(pair: Real, positions: Real, steering: Real, ends: Real) -> int:
    """List the rays that either of two anchors has, and return how many there are.

    A row of `steering` is one ray's (anchor, pol, real or imaginary, element) response. `ends` gets
    the first anchor's phase, arrival and delay rows, then the second's.
    """
    pols, padded, width = (pair.shape[1] - _GAINS) // 2, positions.shape[1], steering.shape[1]
    count = 0
    for ray in range(pair.shape[2]):
        strength = np.float32(0)
        for row in range(_GAINS, pair.shape[1]):
            strength += abs(pair[0, row, ray]) + abs(pair[1, row, ray])
        if strength == 0:
            continue
        for end in range(2):
            for row in range(_DEPARTURE_Y):
                ends[end * _DEPARTURE_Y + row, count] = pair[end, row, ray]
            y, z = splat(pair[end, _DEPARTURE_Y, ray]), splat(pair[end, _DEPARTURE_Z, ray])
            for at in range(0, padded, LANES):
                cos, sin = phasor(y * load(positions, at) + z * load(positions, padded + at))
                for pol in range(pols):
                    re = splat(pair[end, _GAINS + 2 * pol, ray])
                    im = splat(pair[end, _GAINS + 2 * pol + 1, ray])
                    to = count * width + 2 * (end * pols + pol) * padded + at
                    store(steering, to, re * cos - im * sin)
                    store(steering, to + padded, re * sin + im * cos)
        count += 1
    return count


@kernel
def _turn(
    ends: Real, rays: int, late: float, x: float, y: float, mhz: float, phasors: Any, row: int
) -> None:
    """Write the cosine and sine of each ray's phase, after moving (x, y) from the first anchor."""
    width = ends.shape[1]
    second = _DEPARTURE_Y * width
    # Each row of `ends` counts with its weight at the first anchor and its weight at the second.
    terms = (
        (_ARRIVAL_X, splat(x * (1 - late / 2)), splat(x * late / 2)),
        (_ARRIVAL_Y, splat(y * (1 - late / 2)), splat(y * late / 2)),
        (_DELAY_US, splat(-mhz * (1 - late)), splat(-mhz * late)),
    )
    for at in range(0, rays, LANES):
        turns = load(ends, _PHASE * width + at)
        for term, first_weight, second_weight in terms:
            turns = turns + first_weight * load(ends, term * width + at)
            turns = turns + second_weight * load(ends, second + term * width + at)
        cos, sin = phasor(turns)
        store(phasors, row * width + at, cos)
        store(phasors, (row + 1) * width + at, sin)
