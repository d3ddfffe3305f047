"""The built-in channel models, in which UEs move along tracks."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Complex, Index, Real
from twin.channel.cdl import ClusteredDelayLine, mean_tilt_deg
from twin.channel.environments import ENVIRONMENTS
from twin.channel.models import ChannelModel
from twin.errors import InputError
from twin.streams import Streams, stream
from twin.world.areas import Area, NetworkArea
from twin.world.events import Event, NewEnvironment, Speed
from twin.world.network import Mast
from twin.world.scene import Scene
from twin.world.track_file import read_tracks
from twin.world.tracks import Track, random_track, recorded_track
from twin.world.ues import MOST_UES, USUAL_HIGH_LOSS_FRACTION, Group, Handset

if TYPE_CHECKING:
    from twin.channel.link import Link
    from twin.channel.site import Site, Terminal

_LONGEST_TRACK_KM = 10_000
_USUAL_PER_CELL = 10
_CAR_LOSS_DB = 9, 5  # mean and standard deviation (TR 38.901 clause 7.4.3.2)


def without_system_keys(table: Any) -> Any:
    """Drop the keys of UMa, UMi and RMa, so that setting `model` alone switches a scenario."""
    if not isinstance(table, dict):
        return table
    return {key: value for key, value in table.items() if key not in ("los", "release")}


class Moving(ChannelModel):
    """A model that gives the rays at any position."""

    def stand_in(self) -> dict[str, Any]:
        return self.document()

    def plays(self, world: Scene, event: Event) -> bool:
        return not event.applies_to_any_channel

    def fit(self, world: Scene) -> None:
        ues = world.ues
        if ues.groups and ues.per_cell:
            raise InputError("ues.per_cell: has no effect beside groups; give each group its own")
        groups = [self._fit_group(group, world) for group in ues.each_group()]
        count = sum(group.count for group in groups)
        if ues.groups and "count" in ues.model_fields_set and ues.count != count:
            raise InputError(f"ues.count: is {ues.count}, but the groups add up to {count}")
        if count > MOST_UES:
            raise InputError(f"ues: there are {count} UEs; the limit is {MOST_UES}")
        ues.count, ues.per_cell = count, None if ues.groups else groups[0].per_cell
        ues.groups = groups if ues.groups else []
        members = _members(world)
        for _, event in world.timeline(Speed):
            if any(members[ue][0].track_path for ue in event.ues(count) if ue < count):
                raise InputError("events: a UE on a track file cannot change speed; edit the file")
        speeds = [event.speed_kmh for _, event in world.timeline(Speed)]
        fastest = max(speeds + [group.speed_kmh for group in groups])
        if fastest * world.slots * world.slot_s / 3600 > _LONGEST_TRACK_KM:
            raise InputError(f"slots: a UE would travel past the limit of {_LONGEST_TRACK_KM} km")

    @staticmethod
    def _fit_group(group: Group, world: Scene) -> Group:
        _count_by_cells(group, world)
        if group.track_path is None:
            area = _area(world, group)
            if group.position_m and not area.holds(complex(*group.position_m)):
                raise InputError(
                    f"ues.position_m: {group.position_m} lies outside the sector that "
                    "min_distance_m, max_distance_m and sector_deg describe"
                )
            random_track(area, [], 1, world.slot_s, stream(0))  # fails if no route fits
            return group
        tracks = read_tracks(Path(group.track_path))
        if "count" not in group.model_fields_set:
            group.count = len(tracks)
        if group.count > len(tracks):
            raise InputError(
                f"ues.count: is {group.count}, but {group.track_path} has {len(tracks)} tracks"
            )
        end_s = (world.slots - 1) * world.slot_s
        for rows in tracks[: group.count]:
            if len(rows) > 1 and (rows[0, 0] > 1e-9 or rows[-1, 0] < end_s - 1e-9):
                raise InputError(
                    f"ues.track_path: a track in {group.track_path} runs from {rows[0, 0]:g} to "
                    f"{rows[-1, 0]:g} s, but the slots run from 0 to {end_s:g} s"
                )
        return group

    def start(self, world: Scene, streams: Streams) -> None:
        self._world, self._streams, self._members = world, streams, _members(world)
        paths = {group.track_path for group, _ in self._members if group.track_path}
        recorded = {path: read_tracks(Path(path)) for path in paths}
        self.tracks = [
            recorded_track(recorded[group.track_path][place], world.slot_s)
            if group.track_path
            else self._random_track(ue, _area(world, group, place))
            for ue, (group, place) in enumerate(self._members)
        ]
        self._changes = np.array([slot for slot, _ in world.timeline(NewEnvironment)])
        self._era = -1

    def _random_track(self, ue: int, area: Area) -> Track:
        world = self._world
        changes = [
            (slot, event.speed_kmh)
            for slot, event in world.timeline(Speed)
            if ue in event.ues(world.ues.count)
        ]
        return random_track(area, changes, world.slots, world.slot_s, self._streams("track", ue))

    def handset(self, ue: int) -> Handset:
        """A UE's antennas, as it holds them."""
        group, antennas = self._members[ue][0], self._world.ues.antennas
        bearing_deg = group.bearing_deg
        if bearing_deg is None:
            bearing_deg = self._streams("handset", ue).uniform(0, 360)
        return Handset(antennas, bearing_deg, group.downtilt_deg, group.slant_deg)

    def eras(self, slots: Index) -> Index:
        """How often the environment has changed by each slot."""
        return np.searchsorted(self._changes, slots, side="right")

    def respond(self, slots: Index) -> Complex:
        eras, out = self.eras(slots), np.empty((len(slots), *self._world.shape), np.complex64)
        by_rx = out.reshape(*out.shape[:3], -1, out.shape[-1])
        for era in np.unique(eras).tolist():
            if era != self._era:
                self._era, self._links = era, self._lay_links(era)
            during = slice(*eras.searchsorted([era, era + 1]))
            for ue, link in enumerate(self._links):
                link.respond(slots[during], by_rx[during], ue)
        return out

    def positions(self, slots: Index) -> Real:
        return np.stack([track.point(track.distance(slots)) for track in self.tracks], axis=1)

    @abstractmethod
    def _lay_links(self, era: int) -> list["Link"]:
        """Every UE's link, after this many changes of environment."""


def _count_by_cells(group: Group, world: Scene) -> None:
    given = group.model_fields_set
    if not world.network:
        if group.per_cell:
            raise InputError("ues.per_cell: needs a [network]; use ues.count")
    elif group.per_cell or not ("count" in given or group.track_path):
        count = (group.per_cell or _USUAL_PER_CELL) * len(world.network.cells())
        if "count" in given and group.count != count:
            raise InputError(f"ues.count: is {group.count}, but per_cell gives {count}; keep one")
        group.count, group.per_cell = count, group.per_cell or _USUAL_PER_CELL


def _area(world: Scene, group: Group, place: int = 0) -> Area:
    """Where the UE at this place in its group may be."""
    if not world.network:
        return Area(group)
    cells = world.network.cells()
    return NetworkArea(
        group, world.network, cells, cells[place % len(cells)] if group.per_cell else None
    )


def _members(world: Scene) -> list[tuple[Group, int]]:
    """Each UE's group, and its place in it."""
    return [(group, place) for group in world.ues.each_group() for place in range(group.count)]


def cell_radius_m(world: Scene) -> float:
    """How far a cell's UEs reach. In a grid, that is the radius of a disc of a site's area."""
    if world.network and world.network.site_distance_m:
        return world.network.site_distance_m * (3**0.5 / 2 / np.pi) ** 0.5
    return max(group.max_distance_m for group in world.ues.each_group())


class SystemLevel(Moving):
    """TR 38.901 clause 7.5 with spatial consistency."""

    model: Literal["uma", "umi", "rma"] = "uma"
    """Urban macro, urban micro (street canyon) or rural macro."""
    los: Literal["auto", "los", "nlos"] = "auto"
    """The LOS state: by position and Table 7.4.2-1, or forced."""
    release: Literal[16, 19] = 16
    """The parameter set."""

    has_cells: ClassVar[bool] = True

    def fit(self, world: Scene) -> None:
        if world.network:
            world.network.fit(self.model)
        super().fit(world)
        cell, groups = world.cell, world.ues.each_group()
        cell.height_m = cell.height_m or ENVIRONMENTS[self.model].height_m
        if cell.tilt_deg is None:
            nearest = min(group.min_distance_m for group in groups)
            median_m = np.hypot(nearest, cell_radius_m(world)) / 2**0.5
            down_deg = np.degrees(np.arctan2(cell.height_m - 1.5, median_m)) - cell.downtilt_deg
            cell.tilt_deg = round(min(float(down_deg), 90), 2)

    def site(self, era: int, number: int = 0, mast: Mast | None = None) -> "Site":
        """The cell's own site, or another, after this many changes of environment."""
        from twin.channel.site import Site

        cell, settings = self._world.cell, {key: getattr(self, key) for key in _SYSTEM_KEYS}
        for _, change in self._world.timeline(NewEnvironment)[:era]:
            settings |= change.model_dump(include=_SYSTEM_KEYS, exclude_none=True)
        network = self._world.network
        if number and not network:  # a forced LOS state is that of the serving link
            settings["los"] = "auto"
        streams = partial(self._streams, "environment", era)
        return Site(
            carrier_ghz=cell.carrier_ghz,
            position_m=(mast.position_m[0], mast.position_m[1]) if mast else (0, 0),
            height_m=(mast and mast.height_m) or cell.height_m,
            repeat_m=network.repeat_m if network else None,
            number=number,
            streams=streams,
            **settings,
        )

    def terminals(self, site: "Site") -> list["Terminal"]:
        """Whether each UE is indoors, and where."""
        from twin.channel.site import Terminal

        fixed_walls = ENVIRONMENTS[site.model].has_fixed_walls(site.carrier_ghz)
        usual = None if fixed_walls else USUAL_HIGH_LOSS_FRACTION
        terminals = []
        for ue, (group, _) in enumerate(self._members):
            rng = self._streams("terminal", ue)
            high_loss = usual if group.high_loss_fraction is None else group.high_loss_fraction
            terminal = Terminal.draw(site.model, group.indoor_fraction, high_loss, rng)
            if group.height_m:
                terminal = replace(terminal, floor=0, own_height_m=group.height_m)
            if group.in_car and not terminal.indoor:
                terminal = replace(terminal, car_loss_db=rng.normal(*_CAR_LOSS_DB))
            terminals.append(terminal)
        return terminals

    def link(self, ue: int, site: "Site", terminal: "Terminal", **settings: Any) -> "Link":
        """From a site to a UE. `settings` are further fields of the link."""
        from twin.channel.link import Link, anchor_spacing_m

        cell, handset, (group, _) = self._world.cell, self.handset(ue), self._members[ue]
        rays_at = partial(
            site.rays,
            terminal=terminal,
            path_gain=cell.snr_db is None,
            both=not handset.is_vertical,
        )
        spacing_m = anchor_spacing_m(cell, site.cluster_distance_m(terminal), group.min_distance_m)
        return Link(rays_at, self.tracks[ue], cell, spacing_m, handset, **settings)

    def _lay_links(self, era: int) -> list["Link"]:
        """In a network, each UE's link is from the cell that is strongest when the era begins."""
        if not self._world.network:
            site = self.site(era)
            return [self.link(ue, site, each) for ue, each in enumerate(self.terminals(site))]
        from twin.channel.coverage import Coverage

        coverage = Coverage(self._world, self)
        strongest = coverage.at(int(self._changes[era - 1]) if era else 0).argmax(axis=1)
        return [coverage.link(ue, cell) for ue, cell in enumerate(strongest.tolist())]


_SYSTEM_KEYS = {"model", "los", "release"}


class Cdl(Moving):
    """The clustered delay lines of TR 38.901 clause 7.7.1. They need `cell.snr_db`."""

    model: Literal["cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"] = "cdl-a"
    """A to C are NLOS, D and E are LOS."""
    delay_spread_ns: float = Field(300, gt=0, le=10_000)
    """Scales the tables' delays."""
    follow_ue: bool = False
    """Turn the tables' azimuths to where each UE is. Otherwise all UEs share the same angles."""

    _switchable = model_validator(mode="before")(without_system_keys)

    def fit(self, world: Scene) -> None:
        super().fit(world)
        if world.cell.snr_db is None:
            raise InputError(
                f"cell.snr_db: missing; {self.model} has no path loss for a link budget"
            )
        if world.timeline(NewEnvironment):
            raise InputError(
                f"events: the environment of {self.model} cannot change; use uma, umi or rma"
            )
        if world.cell.tilt_deg is None:
            down_deg = mean_tilt_deg(self.model) - world.cell.downtilt_deg
            world.cell.tilt_deg = round(float(np.clip(down_deg, -90, 90)), 2)

    def _lay_links(self, era: int) -> list["Link"]:
        from twin.channel.link import Link, anchor_spacing_m

        cell, links = self._world.cell, []
        for ue, (group, _) in enumerate(self._members):
            cdl = ClusteredDelayLine(
                self.model, self.delay_spread_ns * 1e-9, self._streams("cdl", ue)
            )
            spacing_m = anchor_spacing_m(cell, 50, group.min_distance_m)
            rays_at = partial(cdl.rays, follow_ue=self.follow_ue)
            links.append(Link(rays_at, self.tracks[ue], cell, spacing_m, self.handset(ue)))
        return links
