"""The ray-traced channel of a Sionna RT scene."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Index, Mask, Real, from_db
from twin.channel.generated import CAR_LOSS_DB, WithSites, without_system_keys
from twin.channel.models import Buildings
from twin.channel.rays import Rays
from twin.channel.traced import store, tracer
from twin.channel.traced.anchors import Anchors, strongest
from twin.errors import InputError
from twin.progress import progress
from twin.streams import Streams
from twin.world.events import NewEnvironment
from twin.world.location import Location
from twin.world.network import Mast
from twin.world.recorded.recordings import recordings
from twin.world.scene import Scene

if TYPE_CHECKING:
    from twin.channel.link import Link

_TARGETS_IN_A_CALL = 64  # always, since Sionna RT compiles anew for each number of them
_MOST_ANCHORS = 400_000  # times the sites
_MAP_PIXELS, _LOWEST_ROOF_M = 400, 2.5
_USUAL_HEIGHT_M, _USUAL_MAST_M = 1.5, 25.0


@dataclass(frozen=True)
class Receiver:
    """A UE, as a site knows it."""

    ue: int
    car_loss_db: float = 0.0


@dataclass
class TracedSite:
    """The paths from one site to each UE's anchors."""

    anchors: list[Anchors]

    def rays(self, xy_m: Real, terminal: Receiver) -> Rays:
        return self.anchors[terminal.ue].nearest(xy_m[:, 0] + 1j * xy_m[:, 1])


class RayTraced(WithSites):
    """Paths that Sionna RT finds in a scene, at anchors along the tracks. It needs twin[rt]."""

    model: Literal["ray-traced"] = "ray-traced"
    """Its name."""
    scene: str
    """A Mitsuba .xml file, or a scene that comes with Sionna RT, such as "munich"."""
    depth: int = Field(3, ge=0, le=10)
    """The most interactions of a path."""
    refraction: bool = False
    """Whether paths go through walls, each of which is taken as one thin slab."""
    diffraction: bool = True
    """Whether a path may bend once around an edge."""
    materials: dict[str, str] = {}
    """ITU-R P.2040 materials in the place of the scene's, such as { marble = "brick" }."""
    samples: int = Field(200_000, ge=1000, le=10**8)
    """Rays that are shot from each site to find the paths."""
    anchor_m: float = Field(1, ge=0.01, le=50)
    """Distance between the points of a track that are traced."""
    scene_hash: str | None = None
    """Of the scene and its meshes. It is always filled in."""

    _switchable = model_validator(mode="before")(without_system_keys)

    @property
    def random(self) -> bool:  # type: ignore[override]
        return vars(self).get("_drops_ues", True)

    def fit(self, world: Scene) -> None:
        groups = world.ues.each_group()
        if world.network and isinstance(world.network.sites, int):
            raise InputError("network.sites: a scene has no grid; list its [[network.sites]]")
        if world.timeline(NewEnvironment):
            raise InputError("events: the environment of a scene cannot change")
        if any(group.indoor_fraction for group in groups):
            raise InputError("ues.indoor_fraction: a scene's walls decide that; remove the key")
        self.scene_hash = store.scene_hash(self.scene)
        self._drops_ues = not all(group.track_path for group in groups)
        self._fit_sites(world, "uma", _USUAL_MAST_M)

    def buildings(self, world: Scene) -> Buildings:
        groups, masts = world.ues.each_group(), _masts(world)
        reach_m = max(abs(complex(*mast.position_m)) for mast in masts)
        reach_m += max(group.max_distance_m * (not group.track_path) for group in groups)
        for group in groups:
            for own in recordings(group, world)[: group.count] if group.track_path else ():
                reach_m = max(reach_m, float(abs(own.xy_m).max()))
        reach_m = 50 * (reach_m // 50 + 2)
        steps = ((np.arange(_MAP_PIXELS) + 0.5) * 2 / _MAP_PIXELS - 1) * reach_m
        points = (world.site or Location()).on_map((steps + 1j * steps[:, None]).ravel())
        found = self._traced(tracer.heights, world, np.column_stack([points.real, points.imag]))
        return Buildings(found["z_m"].reshape(_MAP_PIXELS, -1), reach_m)

    def _outdoors(self, world: Scene) -> Callable[[Complex], Mask]:
        buildings = self.buildings(world)
        return lambda points: buildings.height_m(points) < _LOWEST_ROOF_M

    def start(self, world: Scene, streams: Streams) -> None:
        super().start(world, streams)
        self._numbers = [self._anchor_numbers(ue) for ue in range(len(self.tracks))]
        if (count := sum(map(len, self._numbers)) * len(_masts(world))) > _MOST_ANCHORS:
            raise InputError(
                f"channel.anchor_m: the tracks need {count:,} anchors over all sites, past the "
                f"limit of {_MOST_ANCHORS:,}; raise it, or shorten the run"
            )
        self._sites: dict[int, TracedSite] = {}

    def _anchor_numbers(self, ue: int) -> Index:
        """Those on the stretch that the UE covers in the run."""
        first, last = self.tracks[ue].distance(np.array([0, self._world.slots - 1]))
        return np.arange(first // self.anchor_m, last // self.anchor_m + 2, dtype=int)

    def _places(self, ue: int) -> tuple[Complex, Real]:
        """The x + jy and the z of a UE's anchors."""
        track, own, (group, _) = self.tracks[ue], self._recordings[ue], self._members[ue]
        distance_m = self._numbers[ue] * self.anchor_m
        x, y = track.point(distance_m).T
        z_m = np.full(len(x), group.height_m or _USUAL_HEIGHT_M)
        if own and own.heights_m is not None and not group.height_m:
            z_m = np.interp(distance_m, track.travelled_m, own.heights_m)
        elif own:
            z_m += np.interp(distance_m, track.travelled_m, own.ground_m)
        return x + 1j * y, z_m

    def site(self, era: int, number: int = 0, mast: Mast | None = None) -> TracedSite:
        if number not in self._sites:
            self._sites[number] = self._trace(mast or Mast(position_m=[0, 0]))
        return self._sites[number]

    def _trace(self, mast: Mast) -> TracedSite:
        world, location = self._world, self._world.site or Location()
        places = [self._places(ue) for ue in range(len(self.tracks))]
        points, z_m = map(np.concatenate, zip(*places, strict=True))
        points, source = (
            location.on_map(points),
            location.on_map(np.array(complex(*mast.position_m))),
        )
        source_m = np.array([source.real, source.imag, mast.height_m or world.cell.height_m])
        targets_m = np.column_stack([points.real, points.imag, z_m])
        solver = self.model_dump(include={"refraction", "diffraction"})
        solver |= {"max_depth": self.depth, "samples_per_src": self.samples}
        targets_m = np.pad(targets_m, [(0, -len(z_m) % _TARGETS_IN_A_CALL), (0, 0)], "edge")
        calls = list(targets_m.reshape(-1, _TARGETS_IN_A_CALL, 3))
        paths = strongest(
            [
                self._traced(tracer.paths, world, solver, source_m, own)
                for own in progress(calls, "ray tracing")
            ]
        )
        for azimuth in "aod", "aoa":
            paths[azimuth] -= np.float32(np.radians(location.bearing_deg))
        edges = np.cumsum([0, *map(len, self._numbers)])
        each = ({key: x[..., a:b, :] for key, x in paths.items()} for a, b in pairwise(edges))
        wavelength_m = world.cell.wavelength_m
        return TracedSite(
            [Anchors(*at, own, wavelength_m) for at, own in zip(places, each, strict=True)]
        )

    def _traced(self, function: Any, world: Scene, *given: Any) -> tracer.Arrays:
        path, materials = (
            str(store.scene_file(self.scene)),
            tuple(sorted(self.materials.items())),
        )
        setting = tracer.Setting(path, world.cell.carrier_ghz, materials)
        return store.traced(function, str(self.scene_hash), setting, *given)

    def terminals(self, site: TracedSite) -> list[Receiver]:
        return [
            Receiver(ue, group.in_car * self._streams("terminal", ue).normal(*CAR_LOSS_DB))
            for ue, (group, _) in enumerate(self._members)
        ]

    def link(self, ue: int, site: TracedSite, terminal: Receiver, **settings: Any) -> Link:
        from twin.channel.link import Link

        def rays_at(distance_m: Real) -> Rays:
            numbers = np.rint(distance_m / self.anchor_m).astype(int) - self._numbers[ue][0]
            rays = site.anchors[ue].along(numbers)
            rays.power *= np.float32(from_db(-terminal.car_loss_db))
            return rays

        track, cell = self.tracks[ue], self._world.cell
        return Link(
            rays_at, track, cell, self.anchor_m, self.handset(ue), is_traced=True, **settings
        )


def _masts(world: Scene) -> list[Mast]:
    return world.network.masts() if world.network else [Mast(position_m=[0, 0])]
