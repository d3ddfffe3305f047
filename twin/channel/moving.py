"""What the channel models share in which UEs move along tracks."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.channel.models import ChannelModel
from twin.errors import InputError
from twin.streams import Streams, stream
from twin.world.areas import Area, NetworkArea
from twin.world.events import Event, NewEnvironment, Speed
from twin.world.recorded.recordings import Recording, recordings
from twin.world.scene import Scene
from twin.world.tracks import Track, random_track, recorded_track
from twin.world.ues import MOST_UES, Group, Handset

if TYPE_CHECKING:
    from twin.channel.link import Link

_LONGEST_TRACK_KM = 10_000
_USUAL_PER_CELL = 10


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

    def _fit_group(self, group: Group, world: Scene) -> Group:
        _count_by_cells(group, world)
        if group.track_path is None:
            area = _area(world, group, 0, self._outdoors(world))
            if group.position_m and not area.holds(complex(*group.position_m)):
                raise InputError(
                    f"ues.position_m: {group.position_m} lies outside the sector that "
                    "min_distance_m, max_distance_m and sector_deg describe, or in a building"
                )
            random_track(area, [], 1, world.slot_s, stream(0))  # fails if no route fits
            return group
        found = recordings(group, world)
        if "count" not in group.model_fields_set:
            if len(found) > MOST_UES:
                raise InputError(
                    f"ues.track_path: has {len(found)} UEs during the run, past the limit of "
                    f"{MOST_UES}; ues.count takes the first few"
                )
            group.count = len(found)
        if group.count > len(found):
            raise InputError(
                f"ues.count: is {group.count}, but {group.track_path} has {len(found)} tracks "
                "during the run"
            )
        for recording in found[: group.count]:
            self._check_recording(recording, group)
        return group

    def _outdoors(self, world: Scene) -> Callable[[Complex], Mask] | None:
        """Which points x + jy a UE without a track file may be at, if not at all of them."""
        return None

    def _check_recording(self, recording: Recording, group: Group) -> None:
        """Raise `InputError` if the model does not hold along it."""

    def start(self, world: Scene, streams: Streams) -> None:
        self._world, self._streams, self._members = world, streams, _members(world)
        self._recordings: list[Recording | None] = []
        for group in world.ues.each_group():
            found = recordings(group, world) if group.track_path else [None] * group.count
            self._recordings += found[: group.count]
        outdoors = None if all(self._recordings) else self._outdoors(world)
        self.tracks = [
            recorded_track(own, world.slot_s)
            if own
            else self._random_track(ue, _area(world, *member, outdoors))
            for ue, (own, member) in enumerate(zip(self._recordings, self._members, strict=True))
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
        self._present = self.on_their_tracks(slots)
        for era in np.unique(eras).tolist():
            if era != self._era:
                self._era, self._links = era, self._lay_links(era)
            during = slice(*eras.searchsorted([era, era + 1]))
            for ue, link in enumerate(self._links):
                if self._present is None or self._present[during, ue].any():
                    link.respond(slots[during], by_rx[during], ue)
        if self._present is not None:
            out[~self._present] = 0
        return out

    def present(self, channel: Complex) -> Mask | None:
        return self._present

    def on_their_tracks(self, slots: Index) -> Mask | None:
        """(slot, ue): whose tracks have begun and not ended; None if that is everyone's."""
        if not any(self._recordings):
            return None
        found = np.column_stack([track.present(slots) for track in self.tracks])
        return None if found.all() else found

    def positions(self, slots: Index) -> Real:
        return np.stack([track.point(track.distance(slots)) for track in self.tracks], axis=1)

    @abstractmethod
    def _lay_links(self, era: int) -> list[Link]:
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


def _area(
    world: Scene, group: Group, place: int, is_free: Callable[[Complex], Mask] | None
) -> Area:
    """Where the UE at this place in its group may be."""
    if not world.network:
        return Area(group, is_free=is_free)
    cells = world.network.cells()
    home = cells[place % len(cells)] if group.per_cell else None
    return NetworkArea(group, world.network, cells, home, is_free=is_free)


def _members(world: Scene) -> list[tuple[Group, int]]:
    """Each UE's group, and its place in it."""
    return [(group, place) for group in world.ues.each_group() for place in range(group.count)]
