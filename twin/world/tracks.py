"""Where each UE is at each slot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twin.arrays import Index, Mask, Real
from twin.errors import InputError
from twin.world.areas import Area
from twin.world.recorded.recordings import Recording

# A route is laid out this far beyond the last slot, so that a longer run starts the same.
_SPARE_M = 200.0
_STEP_M = 0.25


@dataclass
class Track:
    """A route through (corner, xy) points, and the distance travelled by some slots."""

    corners_m: Real
    slots: Real
    travelled_m: Real
    spans: Real | None = None
    """(span, 2): the first and last slots in which the UE is there; None for all."""

    def present(self, slots: Index) -> Mask:
        if self.spans is None:
            return np.ones(len(slots), bool)
        first, last = self.spans.T[..., None]
        return np.any((first - 1e-6 <= slots) & (slots <= last + 1e-6), axis=0)

    @cached_property
    def _lengths_m(self) -> Real:
        return _lengths(self.corners_m)

    @cached_property
    def _axes_m(self) -> Real:
        """Contiguous, or each interpolation would copy the whole route."""
        return self.corners_m.T.copy()

    def distance(self, slots: Index) -> Real:
        """Metres travelled by each slot."""
        return np.interp(slots, self.slots, self.travelled_m)

    @cached_property
    def most_m_per_slot(self) -> float:
        return float(
            (np.diff(self.travelled_m) / np.maximum(np.diff(self.slots), 1e-9)).max(initial=0)
        )

    def going_on(self, slot: int) -> Real:
        """The xy at a slot that may lie a little past the last, as in a longer run."""
        last, last_m = self.slots[-1], self.travelled_m[-1]
        if slot <= last or len(self.slots) == 1:
            return self.point(self.distance(np.array(slot)))
        speed = (last_m - self.travelled_m[-2]) / (last - self.slots[-2])
        return self.point(last_m + speed * (slot - last))

    def point(self, distance_m: Real) -> Real:
        """(point, xy) at these distances along the route."""
        return np.stack([np.interp(distance_m, self._lengths_m, c) for c in self._axes_m], -1)


def _lengths(corners_m: Real) -> Real:
    return np.concatenate([[0], np.hypot(*np.diff(corners_m, axis=0).T).cumsum()])


def recorded_track(own: Recording, slot_s: float) -> Track:
    return Track(own.xy_m, own.times_s / slot_s, _lengths(own.xy_m), own.spans_s / slot_s)


def random_track(
    area: Area,
    speed_changes: Sequence[tuple[int, float]],
    slots: int,
    slot_s: float,
    rng: np.random.Generator,
) -> Track:
    """A track of the group's kind. `speed_changes` holds (slot, speed_kmh) in order of time."""
    group = area.group
    knots, speeds_kmh = np.array([(0, group.speed_kmh), *speed_changes, (slots, 0)]).T
    travelled = np.concatenate([[0], (np.diff(knots) * slot_s * speeds_kmh[:-1] / 3.6).cumsum()])
    route = _ROUTES[group.mobility](area, rng)
    corners, length = [next(route)], 0.0
    while length < travelled[-1] + _SPARE_M:
        corners.append(next(route))
        length += abs(corners[-1] - corners[-2])
    points = np.array(corners)
    return Track(np.stack([points.real, points.imag], -1), knots, travelled)


# Within a route, a point is the complex number x + jy.


def _leg_is_inside(area: Area, start: complex, end: complex) -> bool:
    points = np.linspace(start, end, 2 + int(abs(end - start) / _STEP_M))
    return bool(area.holds(points).all())


def _straight(area: Area, rng: np.random.Generator) -> Iterator[complex]:
    group, point = area.group, area.first_point(rng)
    heading_deg = rng.uniform(0, 360) if group.heading_deg is None else group.heading_deg
    heading = np.exp(1j * np.radians(heading_deg))
    steps = np.arange(0, 2 * group.max_distance_m + 1, _STEP_M)
    yield point
    while True:
        ahead = point + heading * steps
        if (inside := area.holds(ahead)).all():
            yield (point := complex(ahead[-1]))
            continue
        out = max(int(inside.argmin()), 1)
        if out == 1:  # in a corner, where a rebound may lead out again
            heading = np.exp(2j * np.pi * rng.random())
            continue
        point, beyond = complex(ahead[out - 1]), area.from_site(ahead[out])
        yield point
        normal = beyond / abs(beyond)
        if group.min_distance_m <= abs(beyond) <= group.max_distance_m:
            normal *= 1j  # it met a straight edge
        heading = -heading.conjugate() * normal**2


def _waypoints(area: Area, rng: np.random.Generator) -> Iterator[complex]:
    point = area.first_point(rng)
    yield point
    while True:
        goal = area.anywhere(rng)
        if _leg_is_inside(area, point, goal):
            point = goal
            yield point


def _streets(area: Area, rng: np.random.Generator) -> Iterator[complex]:
    """At a crossing a UE goes on, left or right with odds 2:1:1, and back at a dead end."""
    group = area.group
    point, crossing, heading = _first_street(area, rng)
    yield point
    while True:
        yield crossing
        turns = heading * np.array([1, 1, 1j, -1j])
        ends = crossing + turns * group.block_m
        open_turns = turns[[_leg_is_inside(area, crossing, end) for end in ends]]
        heading = complex(rng.choice(open_turns)) if len(open_turns) else -heading
        crossing += heading * group.block_m


def _first_street(area: Area, rng: np.random.Generator) -> tuple[complex, complex, complex]:
    """A point on a street in the sector, the crossing ahead of it, and the heading."""
    group = area.group
    for _ in range(1000):
        near = area.first_point(rng)
        behind = complex(np.round(near / group.block_m) * group.block_m)
        heading = complex(rng.choice([1, -1, 1j, -1j]))
        ahead = behind + heading * group.block_m
        if _leg_is_inside(area, behind, ahead):
            along = 0 if group.position_m else rng.random()
            return behind + along * (ahead - behind), ahead, heading
    raise InputError(f"ues.block_m: no street of {group.block_m:g} m fits there; make it shorter")


_ROUTES = {"straight": _straight, "waypoint": _waypoints, "street-grid": _streets}
