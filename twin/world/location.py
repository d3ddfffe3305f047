"""Where twin's own coordinates lie on a user's map."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Real
from twin.settings import KeyProblem, Settings
from twin.world.ues import Bearing, Pair


class Location(Settings):
    """Where the base station, or a network's origin, stands in the track files and the scene."""

    position_m: Pair = [0, 0]
    """Its [x, y] in them."""
    bearing_deg: Bearing = 0
    """Where its boresight points, from their +x (east) towards their +y (north)."""
    latitude_deg: float | None = Field(None, ge=-90, le=90)
    """Its WGS 84 latitude, for tracks in degrees."""
    longitude_deg: float | None = Field(None, ge=-180, le=180)
    """Likewise."""
    altitude_m: float | None = None
    """The altitude of a scene's z = 0, for ray tracing along tracks that give altitudes."""

    @model_validator(mode="after")
    def _check_degrees(self) -> Self:
        if (self.latitude_deg is None) != (self.longitude_deg is None):
            missing = "latitude_deg" if self.latitude_deg is None else "longitude_deg"
            raise KeyProblem(missing, "missing; give both the latitude and the longitude")
        return self

    def from_map(self, points: Complex) -> Complex:
        """Points x + jy of the map, in twin's coordinates."""
        return (points - complex(*self.position_m)) / self._turn

    def on_map(self, points: Complex) -> Complex:
        return points * self._turn + complex(*self.position_m)

    def projected(self, longitudes_deg: Real, latitudes_deg: Real) -> Complex:
        """On the map, by a projection that keeps every distance and direction from the site."""
        from pyproj import Proj

        project = Proj(
            proj="aeqd", datum="WGS84", lat_0=self.latitude_deg, lon_0=self.longitude_deg
        )
        east, north = project(longitudes_deg, latitudes_deg)
        return east + 1j * north + complex(*self.position_m)

    @property
    def _turn(self) -> complex:
        return complex(np.exp(1j * np.radians(self.bearing_deg)))
