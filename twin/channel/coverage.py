"""The mean gain from every cell of a network to every UE, which depends on the world alone."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from twin.arrays import Index, Real, from_db, power
from twin.channel.link import Link
from twin.channel.rays import Rays, phasors
from twin.world.network import Mast
from twin.world.pilots import pilot_matrix
from twin.world.scene import Scene
from twin.world.tracks import Track

_KNOT_M = 4.0  # gains are computed at most this far apart along a track


class Surroundings(Protocol):
    """A started channel model that has sites."""

    tracks: list[Track]

    def eras(self, slots: Index) -> Index: ...
    def site(self, era: int, number: int, mast: Mast) -> Any: ...
    def terminals(self, site: Any) -> list[Any]: ...
    def link(self, ue: int, site: Any, terminal: Any, **settings: Any) -> Link: ...


class Coverage:
    """A gain is that of the first pilot port, summed over the rays: the RSRP of TR 36.873."""

    def __init__(self, world: Scene, model: Surroundings) -> None:
        assert world.network
        self._cell, self._model, self.tracks = world.cell, model, model.tracks
        self._masts, self.cells = world.network.masts(), world.network.cells()
        # In powers of two, so that UEs of like speed are due together.
        steps_m = np.array([track.most_m_per_slot for track in model.tracks]) + 1e-9
        self._periods = 2 ** np.log2(_KNOT_M / steps_m).clip(0).astype(int)
        ports = pilot_matrix(world.cell)[:, : 1 if world.cell.pilots == "subarray" else None]
        elements = world.cell.positions()
        weights = ports.reshape(-1, elements.shape[1], ports.shape[1]).swapaxes(0, 1)
        used = weights.any(axis=(1, 2))
        self._elements = elements[:, used].astype(np.float32)
        self._weights = weights[used].reshape(used.sum(), -1) / np.float32(ports.shape[1] ** 0.5)
        self._logs = np.zeros((2, len(self._periods), len(self.cells)))
        self._knots: Index = np.empty(0, int)
        self.era = -1

    def at(self, slot: int) -> Real:
        """(ue, cell) linear gains. Call it with slots that never go back."""
        if (era := int(self._model.eras(np.array([slot]))[0])) != self.era:
            self._begin(era)
        knots, rest = np.divmod(slot, self._periods)
        if len(due := np.flatnonzero(knots != self._knots)):
            self._logs[0, due] = self._logs[1, due]
            skipped = due[knots[due] != self._knots[due] + 1]
            self._knots = knots
            self._logs[0, skipped] = np.log(self._gains(skipped, 0))
            self._logs[1, due] = np.log(self._gains(due, 1))
        late = (rest / self._periods)[:, None]
        return np.exp((1 - late) * self._logs[0] + late * self._logs[1])

    def link(self, ue: int, cell: int, **settings: Any) -> Link:
        """With fast fading, in the environment of the slot that was last asked for."""
        place = self.cells[cell]
        site, terminal = self.sites[place.site], self._terminals[ue]
        return self._model.link(ue, site, terminal, bearing_deg=place.bearing_deg, **settings)

    def _begin(self, era: int) -> None:
        self.era, self._knots = era, np.full(len(self._periods), -2)
        self.sites = [self._model.site(era, *numbered) for numbered in enumerate(self._masts)]
        self._terminals = self._model.terminals(self.sites[0])

    def _gains(self, ues: Index, ahead: int) -> Real:
        """At each of these UEs' own knot, or one that lies `ahead` of it."""
        gains, xy_m = np.empty((len(ues), len(self.cells))), np.empty((len(ues), 2))
        alike = defaultdict(list)
        for row, ue in enumerate(ues.tolist()):
            track, terminal = self.tracks[ue], self._terminals[ue]
            xy_m[row] = track.going_on((self._knots[ue] + ahead) * self._periods[ue])
            gains[row] = from_db(-terminal.car_loss_db)
            alike[replace(terminal, car_loss_db=0)].append(row)
        for terminal, rows in alike.items():
            for number, place in enumerate(self.cells):
                if number == 0 or place.site != self.cells[number - 1].site:
                    rays = self.sites[place.site].rays(xy_m[rows], terminal)
                gains[rows, number] *= self._port_gain(rays, place.bearing_deg)
        return gains + 1e-30

    def _port_gain(self, rays: Rays, bearing_deg: float) -> Real:
        """Over both slants, a vertical antenna gets what a crossed pair gets of one slant."""
        fields, directions = rays.through(self._cell, bearing_deg)
        gains = power(fields).mean(axis=0)
        if self._elements.shape[1] > 1:
            steering = phasors(directions.reshape(2, -1).T @ self._elements)
            gains *= power(steering @ self._weights).sum(axis=1).reshape(gains.shape)
        return gains.sum(axis=1)
