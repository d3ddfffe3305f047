"""The links from a UE's strongest other cells, computed only when they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from twin.arrays import Complex, Mask, Real
from twin.channel.coverage import Coverage
from twin.channel.link import Link
from twin.channel.rays import Rays
from twin.world.scene import Scene

_HELD_WAVELENGTHS = 0.25  # of travel, for which a channel is held
_AT_ONCE = 8  # such channels
_STRETCH, _LEAST_SPACING_M = 2, 1.0


class Interferers:
    """Of one UE. Each channel is a function of the world and the slot, whichever were asked for."""

    def __init__(self, coverage: Coverage, ue: int, world: Scene, count: int) -> None:
        self._coverage, self._ue = coverage, ue
        shape = count, world.cell.subbands, world.ues.antennas, world.cell.antennas
        self._channels = np.zeros((_AT_ONCE, *shape), np.complex64)
        self.cells, self._blocks = np.full((2, count), -1)
        """The cell of each link."""
        self._links: dict[int, Link] = {}
        self._rays: tuple[tuple[int, bytes], Rays] | None = None
        step_m = coverage.tracks[ue].most_m_per_slot + 1e-12
        self._hold_slots = max(int(_HELD_WAVELENGTHS * world.cell.wavelength_m / step_m), 1)

    def follow(self, cells: Sequence[int]) -> None:
        """Have links from these cells, and keep those that it had."""
        new = [cell for cell in cells if cell not in self._links]
        for k, old in enumerate(self.cells.tolist()):
            if old not in cells:
                self._links.pop(old, None)
                self.cells[k], self._blocks[k] = new.pop(), -1
                self._links[int(self.cells[k])] = self._link(int(self.cells[k]))

    def at(self, slot: int, wanted: Mask) -> Complex:
        """(link, subband, rx, antenna), of which only the `wanted` links are sure to be right."""
        block, place = divmod(slot // self._hold_slots, _AT_ONCE)
        (due,) = (wanted & (self._blocks != block)).nonzero()
        if len(due):
            slots = (block * _AT_ONCE + np.arange(_AT_ONCE)) * self._hold_slots
            for cell, k in sorted(zip(self.cells[due].tolist(), due.tolist(), strict=True)):
                self._links[cell].respond(slots, self._channels, k)
            self._blocks[due], self._rays = block, None
        return self._channels[place]

    def _link(self, cell: int) -> Link:
        link = self._coverage.link(self._ue, cell, stretch=_STRETCH, restarts=True)
        if link.is_traced:
            return link
        rays_at = self._shared(link.rays_at, self._coverage.cells[cell].site)
        return replace(link, rays_at=rays_at, spacing_m=max(link.spacing_m, _LEAST_SPACING_M))

    def _shared(self, rays_at: Callable[[Real], Rays], site: int) -> Callable[[Real], Rays]:
        """A site's sectors have the same rays."""

        def remembered(xy_m: Real) -> Rays:
            if self._rays is None or self._rays[0] != (site, xy_m.tobytes()):
                self._rays = (site, xy_m.tobytes()), rays_at(xy_m)
            return self._rays[1]

        return remembered
