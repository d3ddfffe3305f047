"""Where UEs may be. A point is the complex number x + jy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twin.arrays import Complex, Mask
from twin.errors import InputError
from twin.world.network import Deployment, Place, folded
from twin.world.ues import Group

_MOST_TRIES = 10_000


@dataclass
class Area:
    """A group's sector of a single cell."""

    group: Group
    is_free: Callable[[Any], Mask] | None = field(default=None, kw_only=True)
    """Where no building stands."""

    def from_site(self, points: Complex) -> Complex:
        return points

    def holds(self, points: complex | Complex) -> Mask:
        return self._within(points) & (self.is_free(points) if self.is_free else True)

    def _within(self, points: complex | Complex) -> Mask:
        group, radius = self.group, np.abs(points)
        in_ring = (group.min_distance_m <= radius) & (radius <= group.max_distance_m)
        return in_ring & (np.abs(np.angle(points, deg=True)) <= group.sector_deg / 2)

    def anywhere(self, rng: np.random.Generator) -> complex:
        for _ in range(_MOST_TRIES):
            point = self._offset(rng)
            if not self.is_free or self.is_free(point):
                return point
        raise InputError(
            "ues: find no open ground at z = 0 in their sector; give them a track_path"
        )

    def _offset(self, rng: np.random.Generator) -> complex:
        group = self.group
        radius = np.sqrt(rng.uniform(group.min_distance_m**2, group.max_distance_m**2))
        return complex(radius * np.exp(1j * np.radians(rng.uniform(-0.5, 0.5) * group.sector_deg)))

    def first_point(self, rng: np.random.Generator) -> complex:
        return complex(*self.group.position_m) if self.group.position_m else self.anywhere(rng)


@dataclass
class NetworkArea(Area):
    """A grid, which has no edge, or all that is within `max_distance_m` of a listed site."""

    network: Deployment
    cells: list[Place]
    home: Place | None = None
    """The cell in whose part of it the UE starts."""

    def from_site(self, points: Complex) -> Complex:
        return self.network.from_nearest_site(points)

    def _within(self, points: complex | Complex) -> Mask:
        radius = np.abs(self.from_site(np.asarray(points)))
        reach_m = np.inf if self.network.repeat_m else self.group.max_distance_m
        return (self.group.min_distance_m <= radius) & (radius <= reach_m)

    def anywhere(self, rng: np.random.Generator, cell: Place | None = None) -> complex:
        for _ in range(_MOST_TRIES):
            place = cell or self.cells[rng.integers(len(self.cells))]
            offset = self._offset(rng) * np.exp(1j * np.radians(place.bearing_deg))
            point = place.position_m + offset
            # Around listed sites, only the nearest may drop a UE, or overlaps would count twice.
            nearest = self.network.repeat_m or abs(self.from_site(point) - offset) < 1e-6
            if nearest and self.holds(point):
                return complex(point)
        raise InputError("ues.min_distance_m: leaves no room between the network's sites")

    def first_point(self, rng: np.random.Generator) -> complex:
        given = self.group.position_m
        return complex(*given) if given else self.anywhere(rng, self.home)

    def _offset(self, rng: np.random.Generator) -> complex:
        """From a site, for a cell that faces +x. In a grid that is a hexagon."""
        if not self.network.repeat_m:
            return super()._offset(rng)
        radius_m = (self.network.site_distance_m or 0) / 3
        step = 3**0.5 * radius_m * np.exp(1j * np.pi / 6)
        in_a_tile = step * (rng.random() + rng.random() * np.exp(1j * np.pi / 3))
        return complex(radius_m + folded(in_a_tile, step))
