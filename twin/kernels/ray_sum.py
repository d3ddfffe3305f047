"""The compiled sum of a link's rays, between its anchors.

A panel is symmetric about its centre, so two opposite elements see conjugate phases. Their
channels both follow from the rays' sums against the cosine and the sine of one phase, which halves
the products. Vectors run along the rays, first as one anchor has them and then as the next does.
"""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import LANES, load, pair_sums, phasor, round_up, splat, store, zeros

# The rows of the rays' table. Phases are in turns, and arrival directions in turns a metre.
_PHASE, _ARRIVAL_X, _ARRIVAL_Y, _DELAY_US, _DEPARTURE_Y, _DEPARTURE_Z, _GAINS = range(7)
_GAIN_ROWS = 4  # real and imaginary parts of two polarisations


@kernel
def carry_phases(arrival: Real, anchors_m: Real, last: Real) -> Real:
    """(anchor, ray) phases: the integral of each ray's (xy, anchor, ray) arrival along the track.

    `last` holds the phases at the first anchor, or NaN for a new ray, and gets those at the last.
    """
    phases, (x, y) = np.empty(arrival.shape[1:], np.float32), (arrival[0], arrival[1])
    for ray in range(len(last)):
        if np.isnan(last[ray]):  # it starts as a plane wave would, so that UEs apart fade apart
            last[ray] = x[0, ray] * anchors_m[0, 0] + y[0, ray] * anchors_m[0, 1]
    for anchor in range(len(phases)):
        before = max(anchor - 1, 0)
        half_x = (anchors_m[anchor, 0] - anchors_m[before, 0]) / 2
        half_y = (anchors_m[anchor, 1] - anchors_m[before, 1]) / 2
        for ray in range(len(last)):
            turns = last[ray] + (x[before, ray] + x[anchor, ray]) * half_x
            turns += (y[before, ray] + y[anchor, ray]) * half_y
            phases[anchor, ray] = last[ray] = turns - np.floor(turns)
    return phases


@kernel
def sum_rays(
    rows: Any,
    gains: Complex,
    positions: Real,
    offsets_mhz: Real,
    interval: Index,
    fraction: Real,
    moved_m: Real,
    out: Complex,
    ue: int,
) -> None:
    """Fill in one UE's h in (slot, ue, subband, antenna).

    `rows` holds an (anchor, ray) array for each row of the table up to the gains, which are
    (pol, anchor, ray). A slot lies a `fraction` into its `interval`, `moved_m` from the anchor.
    """
    width, elements = 2 * round_up(gains.shape[2], LANES), positions.shape[1]
    table, waves = zeros(_GAINS + _GAIN_ROWS, width), zeros(_GAIN_ROWS, width)
    steering, sums = zeros(round_up(elements, 2), width), zeros(elements, LANES)
    found, places = sums.ravel().view(np.complex64), np.empty(out.shape[3], np.uintp)
    for antenna in range(len(places)):
        pol, element = divmod(antenna, elements)
        opposite = elements - 1 - element
        places[antenna] = min(element, opposite) * LANES // 2 + 2 * pol + (opposite < element)
    current, rays = -1, 0
    for slot in range(len(out)):
        if interval[slot] != current:
            current = interval[slot]
            rays = _gather(rows, gains, current, table)
            _steer(table, rays, positions, steering)
        for subband, mhz in enumerate(offsets_mhz):
            _turn(table, rays, fraction[slot], moved_m[slot, 0], moved_m[slot, 1], mhz, waves)
            _add_up(waves, rays, steering, sums)
            for antenna, place in enumerate(places):
                out[slot, ue, subband, np.uintp(antenna)] = found[place]


@kernel
def _gather(rows: Any, gains: Complex, first: int, table: Real) -> int:
    """List the rays that this anchor or the next has; return their count in whole vectors."""
    live = np.zeros(gains.shape[2] + 2, np.bool_)
    for pol in range(len(gains)):
        early, late = gains[pol, first], gains[pol, first + 1]
        for ray in range(len(early)):
            live[ray + 1] |= (early[ray] != 0) | (late[ray] != 0)
    runs = np.flatnonzero(live[1:] != live[:-1]).reshape(-1, 2)  # whole clusters come and go
    rays = round_up((runs[:, 1] - runs[:, 0]).sum(), LANES)
    for end in range(2):
        at = end * rays
        for run in range(len(runs)):
            start, count = runs[run, 0], runs[run, 1] - runs[run, 0]
            for row in range(_GAINS):
                _copy(rows[row][first + end, start:], table[row, at:], count)
            for pol in range(len(gains)):
                own, row = gains[pol, first + end, start:], _GAINS + 2 * pol
                real, imag = table[row, at:], table[row + 1, at:]
                for k in range(count):
                    real[k], imag[k] = own[k].real, own[k].imag
            at += count
        table[_GAINS:, at : (end + 1) * rays] = 0
    return rays


@inline
def _copy(source: Real, target: Real, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inline
def _steer(table: Real, rays: int, positions: Real, steering: Real) -> None:
    """A row of cosines and a row of sines for each element in the panel's first half."""
    width = table.shape[1]
    for element in range(len(steering) // 2):
        y, z = splat(positions[0, element]), splat(positions[1, element])
        for at in range(0, 2 * rays, LANES):
            turns = y * load(table, _DEPARTURE_Y * width + at)
            cos, sin = phasor(turns + z * load(table, _DEPARTURE_Z * width + at))
            store(steering, 2 * element * width + at, cos)
            store(steering, (2 * element + 1) * width + at, sin)


@inline
def _turn(table: Real, rays: int, late: float, x: float, y: float, mhz: float, waves: Real) -> None:
    """Each ray's gains at both anchors, times their shares and its phase after moving (x, y)."""
    width = table.shape[1]
    # Each of these rows counts with its weight at the first anchor and its weight at the second.
    terms = (
        (_ARRIVAL_X, splat(x * (1 - late / 2)), splat(x * late / 2)),
        (_ARRIVAL_Y, splat(y * (1 - late / 2)), splat(y * late / 2)),
        (_DELAY_US, splat(-mhz * (1 - late)), splat(-mhz * late)),
    )
    for at in range(0, rays, LANES):
        turns = load(table, _PHASE * width + at)
        for row, first_weight, second_weight in terms:
            turns = turns + first_weight * load(table, row * width + at)
            turns = turns + second_weight * load(table, row * width + rays + at)
        store(waves, at, turns)
    for at in range(0, rays, LANES):
        cos, sin = phasor(load(waves, at))
        store(waves, at, cos)
        store(waves, width + at, sin)
    early_share, late_share = splat(1 - late), splat(late)
    for at in range(0, rays, LANES):
        cos, sin = load(waves, at), load(waves, width + at)
        _weigh(table, at, cos * early_share, sin * early_share, waves)
        _weigh(table, rays + at, cos * late_share, sin * late_share, waves)


@inline
def _weigh(table: Real, at: int, cos: Any, sin: Any, waves: Real) -> None:
    width = table.shape[1]
    for row in range(0, _GAIN_ROWS, 2):
        real = load(table, (_GAINS + row) * width + at)
        imag = load(table, (_GAINS + row + 1) * width + at)
        store(waves, row * width + at, real * cos - imag * sin)
        store(waves, (row + 1) * width + at, real * sin + imag * cos)


@inline
def _add_up(waves: Real, rays: int, steering: Real, sums: Real) -> None:
    """A row of `sums` gets h = H* as (pol, element or its opposite, real or imaginary part)."""
    width, zero = waves.shape[1], splat(0)
    for pair in range(len(steering) // 2):
        first = second = zero, zero, zero, zero
        for at in range(0, 2 * rays, LANES):
            cos = load(steering, 2 * pair * width + at)
            sin = load(steering, (2 * pair + 1) * width + at)
            first = _add(first, waves, at, cos, sin)
            second = _add(second, waves, 2 * width + at, cos, sin)
        eight = pair_sums(_opposites(first), _opposites(second))
        store(sums, pair * LANES, pair_sums(eight, eight) if LANES == 16 else eight)


@inline
def _add(totals: Any, waves: Real, at: int, cos: Any, sin: Any) -> Any:
    real, imag = load(waves, at), load(waves, at + waves.shape[1])
    a, b, c, d = totals
    return a + real * cos, b + imag * sin, c + imag * cos, d + real * sin


@inline
def _opposites(totals: Any) -> Any:
    a, b, c, d = totals
    return pair_sums(pair_sums(a - b, splat(0) - c - d), pair_sums(a + b, d - c))
