"""A network of cells: where they stand, and when a UE is handed over."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from twin.arrays import Complex
from twin.errors import InputError
from twin.settings import Settings
from twin.world.ues import Bearing, Pair

MOST_CELLS = 128
SITE_DISTANCES_M = {"uma": 500.0, "umi": 200.0, "rma": 1732.0}
_SIXTH = np.exp(1j * np.pi / 3)
_REPEATS = {1: 1, 7: 2 + _SIXTH, 19: 3 + 2 * _SIXTH}  # in site distances


def hexagonal(sites: int, distance_m: float) -> Complex:
    """The places x + jy of a site and its rings. Each of its sectors faces a neighbour."""
    sixths = np.exp(1j * np.pi / 3 * np.arange(6))
    return np.concatenate([[0], sixths, 2 * sixths, sixths * (1 + sixths[1])])[:sites] * distance_m


def folded(points: Complex, step: complex) -> Complex:
    """Points x + jy, less the nearest point of the hexagonal lattice that has this step."""
    scaled = np.asarray(points) / step
    rows = scaled.imag / _SIXTH.imag
    corner = np.floor(scaled.real - rows / 2) + np.floor(rows) * _SIXTH
    return _shortest((scaled - corner)[..., None] - [0, 1, _SIXTH, 1 + _SIXTH]) * step


def _shortest(offsets: Complex) -> Complex:
    return np.take_along_axis(offsets, np.abs(offsets).argmin(axis=-1)[..., None], -1)[..., 0]


class Mast(Settings):
    """A site of its own, as a `[[network.sites]]` table."""

    position_m: Pair
    """[x, y]."""
    height_m: float | None = Field(None, ge=2, le=150)
    """Antenna height. Left out: `cell.height_m`."""
    bearings_deg: list[Bearing] = Field([0, 120, 240], min_length=1, max_length=12)
    """Where each of its cells faces, from +x towards +y."""


@dataclass(frozen=True)
class Place:
    """Where one cell stands."""

    site: int
    position_m: complex
    bearing_deg: float


class Handover(Settings):
    """Event A3 of TS 38.331, with set 3 of TR 36.839. Times are rounded to whole slots."""

    offset_db: float = Field(1, ge=-15, le=15)
    """A neighbour must be this much stronger than the serving cell, beyond the hysteresis."""
    hysteresis_db: float = Field(1, ge=0, le=100)
    """Added to the offset; 100 prevents all handovers."""
    time_to_trigger_s: float = Field(0.16, ge=0, le=60)
    """For how long it must stay so."""
    filter_coefficient: int = Field(1, ge=0, le=19)
    """k: in 200 ms the filtered RSRP moves by 2^(-k/4) of its distance from the measured one."""
    preparation_s: float = Field(0.05, ge=0, le=60)
    """From the UE's report to the command."""
    interruption_s: float = Field(0.04, ge=0, le=60)
    """From the command until the new cell can serve the UE."""
    recovery_s: float = Field(0.5, ge=0, le=60)
    """The interruption after a failure, in which the UE reaches the new cell by itself."""


class Deployment(Settings):
    """Cells that interfere with each other. Each has the panel and the carrier of `[cell]`."""

    sites: Literal[1, 7, 19] | Annotated[list[Mast], Field(min_length=1)] = 7
    """Three-sector sites on a hexagonal grid that wraps around, or a list of sites."""
    site_distance_m: float | None = Field(None, ge=50, le=10_000)
    """Of the grid. Left out: 500 for UMa, 200 for UMi, 1732 for RMa."""
    faded_links: int = Field(8, ge=0, le=MOST_CELLS)
    """A UE's strongest interferers, which have fast fading. The others add their mean power."""
    upgraded: list[Annotated[int, Field(ge=0)]] = []
    """Cells whose results are also given apart. Only they run a policy that names `others`."""
    handover: Handover = Field(default_factory=Handover)

    def fit(self, model: str) -> None:
        if isinstance(self.sites, int):
            self.site_distance_m = self.site_distance_m or SITE_DISTANCES_M[model]
        elif self.site_distance_m:
            raise InputError("network.site_distance_m: has no effect beside a list of sites")
        if (count := len(self.cells())) > MOST_CELLS:
            raise InputError(f"network.sites: has {count} cells; the limit is {MOST_CELLS}")
        if max(self.upgraded, default=0) >= count:
            raise InputError(f"network.upgraded: the cells are 0 to {count - 1}")
        if self.handover.offset_db + self.handover.hysteresis_db < 0:
            raise InputError("network.handover.offset_db: would hand UEs over to weaker cells")

    def masts(self) -> list[Mast]:
        if isinstance(self.sites, list):
            return self.sites
        places = hexagonal(self.sites, self.site_distance_m or 0).tolist()
        return [Mast(position_m=[place.real, place.imag]) for place in places]

    def cells(self) -> list[Place]:
        """Site by site, in the order of their bearings."""
        return [
            Place(number, complex(*mast.position_m), bearing_deg)
            for number, mast in enumerate(self.masts())
            for bearing_deg in mast.bearings_deg
        ]

    @property
    def repeat_m(self) -> complex | None:
        """The step x + jy of the lattice on which the whole grid repeats."""
        if isinstance(self.sites, list):
            return None
        return complex(_REPEATS[self.sites] * (self.site_distance_m or 0))

    def from_nearest_site(self, points: Complex) -> Complex:
        if isinstance(self.sites, int):
            return folded(points, self.site_distance_m or 0)
        return _shortest(points[..., None] - [complex(*mast.position_m) for mast in self.sites])
