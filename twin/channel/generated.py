"""The built-in channel models of TR 38.901."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from twin.channel.cdl import ClusteredDelayLine, mean_tilt_deg
from twin.channel.environments import ENVIRONMENTS
from twin.channel.moving import Moving
from twin.errors import InputError
from twin.world.events import NewEnvironment
from twin.world.network import Mast
from twin.world.recorded.recordings import Recording
from twin.world.scene import Scene
from twin.world.ues import USUAL_HIGH_LOSS_FRACTION, Group

if TYPE_CHECKING:
    from twin.channel.link import Link
    from twin.channel.site import Site, Terminal

_HIGHEST_UE_M, _ONE_FLOOR_M = 22.5, 3.0
CAR_LOSS_DB = 9, 5  # mean and standard deviation (TR 38.901 clause 7.4.3.2)


def without_system_keys(table: Any) -> Any:
    """Drop the keys of UMa, UMi and RMa, so that setting `model` alone switches a scenario."""
    if not isinstance(table, dict):
        return table
    return {key: value for key, value in table.items() if key not in ("los", "release")}


def _cell_radius_m(world: Scene) -> float:
    """How far a cell's UEs reach. In a grid, that is the radius of a disc of a site's area."""
    if world.network and world.network.site_distance_m:
        return world.network.site_distance_m * (3**0.5 / 2 / np.pi) ** 0.5
    return max(group.max_distance_m for group in world.ues.each_group())


class WithSites(Moving):
    """A model with masts, and so with path loss and networks."""

    has_cells: ClassVar[bool] = True

    @abstractmethod
    def site(self, era: int, number: int = 0, mast: Mast | None = None) -> Any:
        """The cell's own site, or another, after this many changes of environment. Its `rays` gives
        those at some (point, xy) for one of the `terminals`."""

    @abstractmethod
    def terminals(self, site: Any) -> list[Any]:
        """What, beside its position, shapes each UE's channel. That includes a `car_loss_db`."""

    @abstractmethod
    def link(self, ue: int, site: Any, terminal: Any, **settings: Any) -> Link:
        """From a site to a UE. `settings` are further fields of the link."""

    def _fit_sites(self, world: Scene, environment: str, usual_height_m: float) -> None:
        if world.network:
            world.network.fit(environment)
        super().fit(world)
        cell, groups = world.cell, world.ues.each_group()
        cell.height_m = cell.height_m or usual_height_m
        if cell.tilt_deg is None:
            nearest = min(group.min_distance_m for group in groups)
            median_m = np.hypot(nearest, _cell_radius_m(world)) / 2**0.5
            down_deg = np.degrees(np.arctan2(cell.height_m - 1.5, median_m)) - cell.downtilt_deg
            cell.tilt_deg = round(min(float(down_deg), 90), 2)

    def _lay_links(self, era: int) -> list[Link]:
        """In a network, each UE's link is from the cell that is strongest when the era begins."""
        if not self._world.network:
            site = self.site(era)
            return [self.link(ue, site, each) for ue, each in enumerate(self.terminals(site))]
        from twin.channel.coverage import Coverage

        coverage = Coverage(self._world, self)
        strongest = coverage.at(int(self._changes[era - 1]) if era else 0).argmax(axis=1)
        return [coverage.link(ue, cell) for ue, cell in enumerate(strongest.tolist())]


class SystemLevel(WithSites):
    """TR 38.901 clause 7.5 with spatial consistency."""

    model: Literal["uma", "umi", "rma"] = "uma"
    """Urban macro, urban micro (street canyon) or rural macro."""
    los: Literal["auto", "los", "nlos"] = "auto"
    """The LOS state: by position and Table 7.4.2-1, or forced."""
    release: Literal[16, 19] = 16
    """The parameter set."""

    def fit(self, world: Scene) -> None:
        self._fit_sites(world, self.model, ENVIRONMENTS[self.model].height_m)

    def _check_recording(self, recording: Recording, group: Group) -> None:
        if (heights_m := recording.heights_m) is None or group.height_m:
            return
        lowest, highest = heights_m.min(), heights_m.max()
        if lowest < 1 or highest > _HIGHEST_UE_M or highest - lowest > _ONE_FLOOR_M:
            raise InputError(
                f"{group.track_path}, UE {recording.name}: is {lowest:g} to {highest:g} m high, "
                f"but {self.model} holds for one height from 1 to {_HIGHEST_UE_M:g} m above flat "
                'ground; replace the file\'s by ues.height_m, or use channel.model = "ray-traced"'
            )

    def site(self, era: int, number: int = 0, mast: Mast | None = None) -> Site:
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

    def terminals(self, site: Site) -> list[Terminal]:
        """Whether each UE is indoors, and where."""
        from twin.channel.site import Terminal

        fixed_walls = ENVIRONMENTS[site.model].has_fixed_walls(site.carrier_ghz)
        usual = None if fixed_walls else USUAL_HIGH_LOSS_FRACTION
        terminals = []
        for ue, (group, _) in enumerate(self._members):
            rng = self._streams("terminal", ue)
            high_loss = usual if group.high_loss_fraction is None else group.high_loss_fraction
            terminal = Terminal.draw(site.model, group.indoor_fraction, high_loss, rng)
            recorded_m = own.heights_m if (own := self._recordings[ue]) else None
            if height_m := group.height_m or (
                recorded_m is not None and float(np.mean(recorded_m))
            ):
                terminal = replace(terminal, floor=0, own_height_m=height_m)
            if group.in_car and not terminal.indoor:
                terminal = replace(terminal, car_loss_db=rng.normal(*CAR_LOSS_DB))
            terminals.append(terminal)
        return terminals

    def link(self, ue: int, site: Site, terminal: Terminal, **settings: Any) -> Link:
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

    def _lay_links(self, era: int) -> list[Link]:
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
