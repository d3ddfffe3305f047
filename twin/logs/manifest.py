"""The manifest: what a run folder holds, and how far each unit got."""

import re
from typing import Any

from pydantic import BaseModel

FORMAT_VERSION = 1


class NetworkRecord(BaseModel):
    cells: list[tuple[float, float, float]]
    """Each one's x and y in metres, and its bearing in degrees."""
    repeat_m: tuple[float, float] | None
    """The step after which a grid repeats."""
    upgraded: list[int]
    bandwidth_mhz: float


class MapRecord(BaseModel):
    """A square around the origin, seen from above."""

    reach_m: float
    """From the origin to each edge."""
    picture: str
    """A PNG file in base64, in which what is higher is darker."""


class PointRecord(BaseModel):
    """What analysis needs to know of one world."""

    values: dict[str, Any]
    """The swept keys' values."""
    world: str
    """A hash of everything but the policies and the seed."""
    slots: int
    slot_ms: float
    ues: int
    one_drop: bool
    """Whether all seeds share one channel."""
    coded: bool = False
    """Whether it has a [link]."""
    events: list[tuple[int, str]]
    """The scripted events' slots and kinds."""
    mean_power: list[float] | None = None
    """What each UE's power in a trace was divided by."""
    network: NetworkRecord | None = None
    map: MapRecord | None = None


class UnitRecord(BaseModel):
    """One policy with one seed at one point."""

    id: str
    """The start of its files' names."""
    key: str
    """A hash of everything that shapes its rows."""
    policy: str
    settings: str
    """A hash of the policy's settings and plug-ins."""
    belief: str
    mixed: bool = False
    """Whether only a network's upgraded cells have that belief."""
    seed: int
    point: int
    """Its place in the list of points."""
    finished: bool = False
    error: str | None = None
    code: str | None = None
    """A hash of twin's source and its libraries' versions. Early folders lack it."""
    reads: dict[str, str | None] = {}
    """The hash of each file that its plug-ins read by themselves."""
    reusable: bool = False
    """Whether `key` and `reads` are known to cover everything behind its rows."""
    steered: bool = False
    """Whether the caller of a `Simulation` decided in the place of a part."""
    saved: dict[str, list[str]] = {}
    """For each part that saved anything, its files in models/. Early folders lack it."""
    successor: str | None = None
    """The key of the unit that is to replace it. Until that has finished, this one stays."""

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])

    def model_name(self, part: str) -> str:
        """The name in models/ for what a part learns. The part may give it another ending."""
        label = re.sub(r"[^\w-]", "_", self.policy, flags=re.ASCII)
        if part.startswith("belief"):
            cell = part.removeprefix("belief")
            return f"{self.id}-online{cell}-{label}-seed{self.seed}.safetensors"
        return f"{self.id}-{part.rpartition('.')[2]}-{label}-seed{self.seed}"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    finished: bool = False
    packages: dict[str, str]
    seeds: list[int]
    inputs: dict[str, str]
    """Each input file's SHA-256."""
    columns: dict[str, str]
    """The parts' own columns, with their units."""
    points: list[PointRecord]
    units: list[UnitRecord]
    discarded: list[UnitRecord] = []
    """Units whose files are still to be deleted."""
    scenario: str | None = None
    """The resolved scenario as TOML, since its file may be edited. Early folders lack it."""

    def drop_unused_points(self) -> None:
        used = sorted({unit.point for unit in self.units})
        places = {old: new for new, old in enumerate(used)}
        self.points = [self.points[place] for place in used]
        for unit in self.units:
            unit.point = places[unit.point]
