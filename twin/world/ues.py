"""The UEs of a scenario: how many there are, where they are and how they move."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.settings import KeyProblem, Settings

MOST_UES = 1000
TRACK_KEYS = "track_path", "track_columns", "track_start_s"
USUAL_HIGH_LOSS_FRACTION = 0.5
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Bearing = Annotated[float, Field(ge=-720, le=720)]
Column = Literal["time", "ue", "x", "y", "z", "latitude", "longitude", "altitude"]


@dataclass(frozen=True)
class Handset:
    """A UE's isotropic antennas, with index `pol * columns + column`."""

    antennas: int = 1
    bearing_deg: float = 0.0
    downtilt_deg: float = 0.0
    slant_deg: float = 0.0

    @property
    def columns(self) -> int:
        return max(self.antennas // 2, 1)

    @property
    def is_vertical(self) -> bool:
        """Whether it receives nothing but the vertical polarisation."""
        return self.antennas == 1 and not (self.slant_deg or self.downtilt_deg)


class Group(Settings):
    """UEs that move alike."""

    count: int = Field(10, ge=1, le=MOST_UES)
    """Number of UEs. A trace or a track file gives it itself."""
    per_cell: int | None = Field(None, ge=1, le=MOST_UES)
    """In a [network]: this many start in each cell, in place of `count`. Left out: 10."""
    speed_kmh: float = Field(30, ge=0, le=500)
    """Speed; 0 stands still."""
    mobility: Literal["straight", "waypoint", "street-grid", "track"] = "straight"
    """Straight lines that rebound from the sector's edge, random waypoints, streets, or a file."""
    track_path: str | None = None
    """A CSV table of times and positions, SUMO's FCD output or a GPX file, perhaps as .gz."""
    track_columns: dict[Column, str] | None = None
    """That table's headings, where they are not the usual ones, such as { ue = "plate" }."""
    track_start_s: float | None = None
    """The file's time at slot 0. Left out: 0, which in a file of dates is the first."""
    min_distance_m: float = Field(35, ge=10, le=10_000)
    """Least horizontal distance from the base station."""
    max_distance_m: float = Field(250, ge=10, le=10_000)
    """Greatest horizontal distance from the base station."""
    sector_deg: float = Field(120, ge=10, le=360)
    """Width of the sector about boresight."""
    block_m: float = Field(50, ge=5, le=1000)
    """Distance between the streets of the grid."""
    position_m: Pair | None = None
    """[x, y] at slot 0. Left out: uniform over the sector's area."""
    heading_deg: float | None = None
    """First direction of a straight track, from +x towards +y. Left out: uniform."""
    indoor_fraction: float = Field(0, ge=0, le=1)
    """Probability that a UE is indoors, on a random floor, for the whole run."""
    high_loss_fraction: float | None = Field(None, ge=0, le=1)
    """Share of high-loss buildings (none in RMa). Left out: 0.5, or 20 dB walls below 6 GHz."""
    in_car: bool = False
    """Whether the UEs that are outdoors sit in cars, whose loss is 9 dB with a spread of 5 dB."""
    height_m: float | None = Field(None, ge=1, le=22.5)
    """The antennas' height. Left out: 1.5, and 3 more for each floor."""
    bearing_deg: Bearing | None = None
    """Where a UE's panel faces, from +x towards +y. Left out: uniform."""
    downtilt_deg: float = Field(0, ge=-90, le=90)
    """Tilt of that panel below the horizon."""
    slant_deg: float = Field(0, ge=-90, le=90)
    """The first antenna's polarisation, from the vertical. The other one is 90 degrees on."""

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.track_path is not None and "mobility" not in self.model_fields_set:
            self.mobility = "track"
        if self.mobility == "track" and self.track_path is None:
            raise KeyProblem("track_path", 'missing; mobility = "track" needs a file')
        if self.mobility != "track" and self.track_path is not None:
            raise KeyProblem(
                "track_path", f'is only read with mobility = "track", not {self.mobility!r}'
            )
        if self.max_distance_m < self.min_distance_m + 5:
            raise KeyProblem(
                "max_distance_m",
                f"is {self.max_distance_m:g}, but must be at least 5 m beyond "
                f"min_distance_m ({self.min_distance_m:g})",
            )
        return self


class Ues(Group):
    """The UEs."""

    antennas: Literal[1, 2, 4] = 1
    """One antenna, a cross-polarised pair, or two pairs half a wavelength apart."""
    groups: list[Group] = Field([], max_length=MOST_UES)
    """[[ues.groups]] tables, numbered in order. A key left out of one comes from [ues]."""

    def each_group(self) -> list[Group]:
        """The groups, with the keys that they leave out filled in."""
        shared = self.model_dump(exclude_unset=True, exclude={"groups", "antennas"})
        if not self.groups:
            return [Group.model_validate(shared)]
        shared = {key: value for key, value in shared.items() if key not in ("count", "per_cell")}
        filled = []
        for group in self.groups:
            own = group.model_dump(exclude_unset=True)
            moves_its_own_way = "mobility" in own
            inherited = {
                key: value
                for key, value in shared.items()
                if not (moves_its_own_way and key in TRACK_KEYS and own["mobility"] != "track")
            }
            filled.append(Group.model_validate(inherited | own))
        return filled
