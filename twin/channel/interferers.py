"""The links from a UE's strongest other cells, computed only when they are asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.channel.coverage import Coverage
from twin.channel.link import Link
from twin.channel.rays import Rays

_HELD_WAVELENGTHS = 0.25  # of travel, for which a channel is held
_AT_ONCE = 4  # such channels
_STRETCH, _LEAST_SPACING_M = 2, 1.0


@dataclass
class _Held:
    link: Link
    channels: Complex
    """(time, 1, subband, rx, antenna)."""
    block: int = -1


class Interferers:
    """Of one UE. Each channel is a function of the world and the slot, whichever were asked for."""

    def __init__(
        self, coverage: Coverage, ue: int, shape: tuple[int, ...], most_slots: int
    ) -> None:
        self._coverage, self._ue, self._shape, self._most_slots = coverage, ue, shape, most_slots
        self._held: dict[int, _Held] = {}
        self._rays: tuple[tuple[int, bytes], Rays] | None = None

    def at(self, slot: int, cells: Index, sending: Mask) -> Iterator[tuple[int, Complex]]:
        """Those of these cells that are `sending`, each with its (subband, rx, antenna) channel.

        The links from all other cells are dropped. The cells of one site should come together.
        """
        if self._held.keys() != set(cells.tolist()):
            self._held = {cell: self._held.get(cell) or self._new(cell) for cell in cells.tolist()}
        for cell in cells[sending].tolist():
            held, (block, place) = self._held[cell], divmod(slot // self._hold_slots, _AT_ONCE)
            if block != held.block:
                held.block, slots = block, (block * _AT_ONCE + np.arange(_AT_ONCE))
                held.link.respond(slots * self._hold_slots, held.channels, 0)
            yield cell, held.channels[place, 0]
        self._rays = None

    def _new(self, cell: int) -> _Held:
        link = self._coverage.link(self._ue, cell, stretch=_STRETCH, restarts=True)
        slots = _HELD_WAVELENGTHS * link.cell.wavelength_m / (link.track.most_m_per_slot + 1e-12)
        self._hold_slots = int(np.clip(slots, 1, self._most_slots))
        rays_at = self._shared(link.rays_at, self._coverage.cells[cell].site)
        link = replace(link, rays_at=rays_at, spacing_m=max(link.spacing_m, _LEAST_SPACING_M))
        return _Held(link, np.empty((_AT_ONCE, 1, *self._shape), np.complex64))

    def _shared(self, rays_at: Callable[[Real], Rays], site: int) -> Callable[[Real], Rays]:
        """A site's sectors have the same rays."""

        def remembered(xy_m: Real) -> Rays:
            if self._rays is None or self._rays[0] != (site, xy_m.tobytes()):
                self._rays = (site, xy_m.tobytes()), rays_at(xy_m)
            return self._rays[1]

        return remembered
