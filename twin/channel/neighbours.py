"""Interference from the surrounding sectors of a hexagonal network. They do not learn."""

from typing import Literal, cast

import numpy as np
from pydantic import Field

from twin.arrays import Index, Real, power
from twin.channel.generated import SystemLevel
from twin.channel.models import ChannelModel
from twin.errors import InputError
from twin.settings import Settings
from twin.streams import Streams
from twin.world.network import SITE_DISTANCES_M, Mast, hexagonal
from twin.world.scene import Scene

_KNOT_S = 0.05  # path gains are computed this far apart in time
_KNOTS = 128  # and this many at once
_BEAM_FADING = 4  # the order of the gamma fading that a sector's changing beams cause


class Neighbours(Settings):
    """The other two sectors of the cell's site, and rings of three-sector sites like it."""

    load: float = Field(0.5, ge=0, le=1)
    """The share of the time in which each sector sends at full power."""
    rings: Literal[1, 2] = 2
    """1 ring has 6 sites, and 2 have 18."""
    site_distance_m: float | None = Field(None, ge=50, le=10_000)
    """Left out: 500 for UMa, 200 for UMi, 1732 for RMa."""
    burst_slots: float = Field(50, ge=1)
    """The mean time for which a sector stays busy or idle before it is drawn again."""
    handover: bool = True
    """Where another sector is stronger, the UE gets the SINR that it would have there."""

    def fit(self, world: Scene, channel: ChannelModel) -> None:
        if not isinstance(channel, SystemLevel):
            raise InputError("neighbours: need the positions and path loss of uma, umi or rma")
        if world.network:
            raise InputError("neighbours: stand in for a [network]; keep one of the two")
        if world.cell.snr_db is not None:
            raise InputError("neighbours: need a link budget; remove cell.snr_db")
        self.site_distance_m = self.site_distance_m or SITE_DISTANCES_M[channel.model]

    def sites_m(self) -> Real:
        """(site, xy), the cell's own first. Each sector faces a neighbouring site."""
        places = hexagonal(7 if self.rings == 1 else 19, self.site_distance_m or 0)
        return np.stack([places.real, places.imag], axis=-1)


class Interference:
    """One pass from slot 0. Powers are mean received powers, for a transmit power of 1."""

    def __init__(
        self, world: Scene, settings: Neighbours, model: ChannelModel, streams: Streams
    ) -> None:
        self._world, self._settings, self._model = world, settings, cast(SystemLevel, model)
        self._load_rng = streams("neighbours' load")
        self._beam_rngs = [streams("neighbours' beams", ue) for ue in range(world.ues.count)]
        self._busy = (
            streams("neighbours' start").random(3 * len(settings.sites_m())) < settings.load
        )
        self._knot_slots, self._stretch = max(round(_KNOT_S / world.slot_s), 1), (-1, -1)

    def advance(self, slots: Index) -> tuple[Real, Real]:
        """For the next slots, as (slot, ue): the factor on each UE's channel power that a
        handover stands for, and the interference power."""
        gains = self.gains(slots)
        serving = gains.argmax(axis=2)[..., None] * self._settings.handover
        signal = np.take_along_axis(gains, serving, axis=2)[..., 0]
        boost = signal / gains[..., 0]
        np.put_along_axis(gains, serving, 0, axis=2)
        shape = len(slots), gains.shape[2]
        beams = np.stack(
            [rng.gamma(_BEAM_FADING, 1 / _BEAM_FADING, shape) for rng in self._beam_rngs], axis=1
        )
        return boost, np.einsum("tus,tus,ts->tu", gains, beams, self._activity(len(slots)))

    def _activity(self, count: int) -> Real:
        draws = self._load_rng.random((count, 2, len(self._busy)))
        drawn = np.vstack([self._busy, draws[:, 1] < self._settings.load])
        latest = np.where(
            draws[:, 0] < 1 / self._settings.burst_slots, np.arange(1, count + 1)[:, None], 0
        )
        busy = np.take_along_axis(drawn, np.maximum.accumulate(latest), axis=0)
        self._busy = busy[-1]
        return busy.astype(float)

    def gains(self, slots: Index) -> Real:
        """(slot, ue, sector) from every sector, the cell's own first."""
        knots, late = np.divmod(slots / self._knot_slots, 1)
        stretches, knots = np.divmod(knots.astype(int), _KNOTS)
        keys, pieces = np.stack([self._model.eras(slots), stretches], axis=1), []
        for key in np.unique(keys, axis=0):
            if tuple(key) != self._stretch:
                self._stretch, self._levels = tuple(key), np.log(self._at_knots(*key))
            own = (keys == key).all(axis=1)
            share = late[own, None, None]
            pieces.append(
                (1 - share) * self._levels[knots[own]] + share * self._levels[knots[own] + 1]
            )
        return np.exp(np.concatenate(pieces))

    def _at_knots(self, era: int, stretch: int) -> Real:
        from twin.channel.rays import Rays

        cell, sites_m = self._world.cell, self._settings.sites_m()
        places = self._model.positions(
            (stretch * _KNOTS + np.arange(_KNOTS + 1)) * self._knot_slots
        )
        gains = np.empty((*places.shape[:2], len(sites_m), 3))
        heights = np.arange(cell.rows) * cell.row_spacing
        for number, position_m in enumerate(sites_m):
            site = self._model.site(era, number, Mast(position_m=position_m.tolist()))
            terminals = self._model.terminals(site)
            for terminal in set(terminals):
                ues = [other == terminal for other in terminals]
                gain, angles = site.mean_path(places[:, ues].reshape(-1, 2), terminal)
                for sector in range(3):
                    fields, (_, up) = Rays.direct(0, np.ones(len(gain)), angles).through(
                        cell, 120 * sector
                    )
                    # Beams point anywhere in azimuth, so only a column's gain remains on average.
                    column = np.exp(
                        2j * np.pi * heights * (up + np.sin(np.radians(cell.tilt_deg or 0)))
                    ).sum(axis=1)
                    pattern = power(fields).mean(axis=0)[:, 0] * power(column) / cell.rows
                    gains[:, ues, number, sector] = (gain * pattern + 1e-30).reshape(
                        len(places), -1
                    )
        return gains.reshape(*places.shape[:2], -1)
