"""The compiled sum of a link's rays, between its anchors.

A panel is symmetric about its centre, so two opposite elements see conjugate phases. Their
channels both follow from the rays' sums against the cosine and the sine of one phase, which halves
the products. Rays of one delay are summed once, and those sums are then turned for each subband.
A row of the table holds the rays first as one anchor has them, and then as the next does.
"""

from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels.jit import inline, kernel
from twin.kernels.simd import (
    LANES,
    load,
    multiply_add,
    phasor,
    repeat,
    round_up,
    splat,
    store,
    zeros,
)

# The rows of the rays' table. Phases are in turns, and arrival directions in turns a metre.
_PHASE, _ARRIVAL_X, _ARRIVAL_Y, _DELAY_US, _DEPARTURE_Y, _DEPARTURE_Z, _GAINS = range(7)
_GAIN_ROWS = 4  # real and imaginary parts of two polarisations, for each UE antenna
_LONGEST_GROUP = 112  # rays, whose steering then stays in the first cache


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
    """Fill in one UE's h in (slot, ue, subband, rx, antenna).

    `rows` holds an (anchor, ray) array for each row of the table up to the gains, which are
    (rx, pol, anchor, ray). A slot lies a `fraction` into its `interval`, `moved_m` from the anchor.
    """
    receivers, width = len(gains), 2 * round_up(gains.shape[3], LANES)
    pairs, is_wide = (positions.shape[1] + 1) // 2, offsets_mhz.any()
    columns, subbands = round_up(2 * pairs, LANES), len(offsets_mhz)
    table, waves = (
        zeros(_GAINS + _GAIN_ROWS * receivers, width),
        zeros(_GAIN_ROWS * receivers, width),
    )
    steering, found = zeros(width, columns), zeros(2 * subbands, 2 * receivers * columns)
    places = zeros(3, columns)  # y, z, and the quarter turn that makes a sine of a cosine
    places[:2, :pairs] = places[:2, pairs : 2 * pairs] = positions[:, :pairs]
    places[2, pairs:] = 0.25
    slot = 0
    while slot < len(out):
        current = interval[slot]
        rays = _gather(rows, gains, current, table)
        _steer(table, rays, places, steering)
        edges, delays_us = _groups(table[_DELAY_US], rays, is_wide)
        groups, padded = len(edges) - 1, delays_us.shape[1]
        sums, turning = zeros(2 * padded, found.shape[1]), zeros(2 * subbands, 2 * padded)
        used = np.concatenate((np.arange(groups), padded + np.arange(groups)))
        while slot < len(out) and interval[slot] == current:
            _turn(table, rays, fraction[slot], moved_m[slot, 0], moved_m[slot, 1], waves)
            _add_up(waves, rays, edges, steering, sums)
            _delay(delays_us, fraction[slot], offsets_mhz, turning)
            found.fill(0)
            multiply_add(turning, sums, found, len(found), used, -np.inf)
            _unfold(found, positions.shape[1], out[slot, ue])
            slot += 1


@kernel
def _gather(rows: Any, gains: Complex, first: int, table: Real) -> int:
    """List the rays that this anchor or the next has; return their count in whole vectors."""
    receivers, pols, _, count = gains.shape
    live = np.zeros(count + 2, np.bool_)
    for rx, pol in np.ndindex(min(receivers, 2), pols):
        early, late = gains[rx, pol, first], gains[rx, pol, first + 1]
        for ray in range(count):
            live[ray + 1] |= (early[ray] != 0) | (late[ray] != 0)
    runs = np.flatnonzero(live[1:] != live[:-1]).reshape(-1, 2)  # whole clusters come and go
    rays = round_up((runs[:, 1] - runs[:, 0]).sum(), LANES)
    for end in range(2):
        at = end * rays
        for run in range(len(runs)):
            start, count = runs[run, 0], runs[run, 1] - runs[run, 0]
            for row in range(_GAINS):
                _copy(rows[row][first + end, start:], table[row, at:], count)
            for rx, pol in np.ndindex(receivers, pols):
                own, row = gains[rx, pol, first + end, start:], _GAINS + _GAIN_ROWS * rx + 2 * pol
                real, imag = table[row, at:], table[row + 1, at:]
                for k in range(count):
                    real[k], imag[k] = own[k].real, own[k].imag
            at += count
        table[_DELAY_US:, at : (end + 1) * rays] = 0
    return rays


@inline
def _copy(source: Real, target: Real, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@kernel
def _groups(delay_us: Real, rays: int, is_wide: bool) -> tuple[Index, Real]:
    """The edges of the runs of rays that share their delays, and those as (anchor, group)."""
    edges, count = np.zeros(rays + 1, np.intp), 0
    for ray in range(1, rays + 1):
        first = edges[count]
        ends = ray == rays or ray - first == _LONGEST_GROUP
        if is_wide and not ends:
            ends = (
                delay_us[ray] != delay_us[first] or delay_us[rays + ray] != delay_us[rays + first]
            )
        if ends:
            count += 1
            edges[count] = ray
    delays_us = zeros(2, round_up(count, LANES))
    for end, group in np.ndindex(2, count):
        delays_us[end, group] = delay_us[end * rays + edges[group]]
    return edges[: count + 1], delays_us


@inline
def _steer(table: Real, rays: int, places: Real, steering: Real) -> None:
    """For each ray, the cosines and then the sines of the elements in the panel's first half."""
    width, columns = table.shape[1], places.shape[1]
    for column in range(0, columns, LANES):
        y, z = load(places, column), load(places, columns + column)
        quarter = load(places, 2 * columns + column)
        for ray in range(2 * rays):
            turns = y * repeat(table, _DEPARTURE_Y * width + ray) - quarter
            cos, _ = phasor(turns + z * repeat(table, _DEPARTURE_Z * width + ray))
            store(steering, ray * columns + column, cos)


@inline
def _turn(table: Real, rays: int, late: float, x: float, y: float, waves: Real) -> None:
    """Each ray's gains at both anchors, times their shares and its phase after moving (x, y)."""
    width = table.shape[1]
    # Each of these rows counts with its weight at the first anchor and its weight at the second.
    terms = (
        (_ARRIVAL_X, splat(x * (1 - late / 2)), splat(x * late / 2)),
        (_ARRIVAL_Y, splat(y * (1 - late / 2)), splat(y * late / 2)),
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
    for row in range(0, len(waves), 2):
        real = load(table, (_GAINS + row) * width + at)
        imag = load(table, (_GAINS + row + 1) * width + at)
        store(waves, row * width + at, real * cos - imag * sin)
        store(waves, (row + 1) * width + at, real * sin + imag * cos)


@inline
def _add_up(waves: Real, rays: int, edges: Index, steering: Real, sums: Real) -> None:
    """`sums` gets the groups' real parts and then their imaginary parts, as (rx, pol, column)."""
    width, columns, zero = waves.shape[1], steering.shape[1], splat(0)
    for group in range(len(edges) - 1):
        for rx in range(len(waves) // _GAIN_ROWS):
            for column in range(0, columns, LANES):
                early = late = zero, zero, zero, zero
                for ray in range(edges[group], edges[group + 1]):
                    at, place = _GAIN_ROWS * rx * width + ray, ray * columns + column
                    early = _add(early, waves, at, load(steering, place))
                    late = _add(late, waves, at + rays, load(steering, place + rays * columns))
                at = group * sums.shape[1] + 2 * rx * columns + column
                store(sums, at, early[0] + late[0])
                store(sums, at + sums.size // 2, early[1] + late[1])
                store(sums, at + columns, early[2] + late[2])
                store(sums, at + columns + sums.size // 2, early[3] + late[3])


@inline
def _add(totals: Any, waves: Real, at: int, steering: Any) -> Any:
    (a, b, c, d), width = totals, waves.shape[1]
    return (
        a + repeat(waves, at) * steering,
        b + repeat(waves, at + width) * steering,
        c + repeat(waves, at + 2 * width) * steering,
        d + repeat(waves, at + 3 * width) * steering,
    )


@inline
def _delay(delays_us: Real, late: float, offsets_mhz: Real, turning: Real) -> None:
    """The real matrix that turns the groups' sums by their delays, with two rows a subband."""
    padded = delays_us.shape[1]
    for group in range(0, padded, LANES):
        delay_us = load(delays_us, group) * splat(1 - late)
        delay_us = delay_us + load(delays_us, padded + group) * splat(late)
        for subband, mhz in enumerate(offsets_mhz):
            cos, sin = phasor(delay_us * splat(-mhz))
            at = 4 * subband * padded + group
            store(turning, at, cos)
            store(turning, at + padded, splat(0) - sin)
            store(turning, at + 2 * padded, sin)
            store(turning, at + 3 * padded, cos)


@inline
def _unfold(found: Real, elements: int, out: Complex) -> None:
    """h = H* of an element and of its opposite, from the sums against its cosine and its sine."""
    (subbands, receivers, antennas), pairs = out.shape, np.uintp((elements + 1) // 2)
    columns = found.shape[1] // (2 * receivers)
    for subband in range(subbands):
        real, imag = found[2 * subband], found[2 * subband + 1]
        for rx in range(receivers):
            for pol in range(antennas // elements):
                first, h = np.uintp((2 * rx + pol) * columns), out[subband, rx, pol * elements :]
                for k in range(pairs):
                    cosine, sine = first + k, first + pairs + k
                    a, b, c, d = real[cosine], imag[sine], imag[cosine], real[sine]
                    h[np.uintp(elements - 1) - k] = complex(a + b, d - c)
                    h[k] = complex(a - b, -c - d)
