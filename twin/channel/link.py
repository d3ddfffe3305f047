"""The channel of one moving UE.

Rays are evaluated at anchors, a metre or two apart along the track. Between two anchors each
ray's antenna response and delay are interpolated, and its phase is the integral of its Doppler.
Nothing depends on how the slots are cut into blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.channel.rays import Rays
from twin.channel.site import RAY_IDS
from twin.kernels.ray_sum import carry_phases, sum_rays
from twin.world.cell import Cell
from twin.world.tracks import Track
from twin.world.ues import Handset


def anchor_spacing_m(cell: Cell, cluster_distance_m: float, nearest_m: float) -> float:
    """Close enough that no ray turns by more than about 0.3 rad at the panel's edge."""
    reach = max(float(np.abs(cell.positions()).max()), 0.75)
    return min(cluster_distance_m / 25, 0.064 * nearest_m) * 0.75 / reach


@dataclass
class Link:
    """Call `respond` with slots that never go back."""

    rays_at: Callable[[Real], Rays]
    track: Track
    cell: Cell
    spacing_m: float
    handset: Handset
    bearing_deg: float = 0.0
    """Of the cell's panel."""
    stretch: int = 32
    """Intervals whose anchors are computed together."""
    restarts: bool = False
    """Whether each stretch starts its phases afresh, so that none depends on those before."""
    is_traced: bool = False
    """Whether `rays_at` takes distances along the track, not points, and gives the phases."""

    def __post_init__(self) -> None:
        self._positions, self._offsets_mhz = self.cell.positions(), self.cell.subband_offsets_mhz()
        self._phases = np.full(RAY_IDS, np.nan)
        self._laid = -1

    def respond(self, slots: Index, out: Complex, ue: int) -> None:
        """Write h at these slots into one UE's place in (slot, ue, subband, rx, antenna)."""
        distance_m = self.track.distance(slots)
        interval, fraction = np.divmod(distance_m / self.spacing_m, 1)
        stretch, interval = np.divmod(interval.astype(np.int64), self.stretch)
        points_m = self.track.point(distance_m)
        edges = [0, *(np.flatnonzero(np.diff(stretch)) + 1), len(slots)]
        for part in starmap(slice, pairwise(edges)):
            if stretch[part.start] != self._laid:
                self._lay_anchors(int(stretch[part.start]))
            moved_m = points_m[part] - self._anchors_m[interval[part]]
            sum_rays(
                *self._anchors,
                self._positions,
                self._offsets_mhz,
                interval[part],
                fraction[part],
                moved_m,
                out[part],
                ue,
            )

    def catch_up(self, first_slot: int, slot: int) -> None:
        """Carry the phases through any slots that were skipped, as if none had been."""
        distances_m = self.track.distance(np.array([first_slot, slot]))
        first, last = (distances_m / self.spacing_m // self.stretch).astype(int).tolist()
        for stretch in range(max(self._laid + 1, first), last):
            self._lay_anchors(stretch)

    def _lay_anchors(self, stretch: int) -> None:
        cell, anchors = self.cell, stretch * self.stretch + np.arange(self.stretch + 1)
        points = self.track.point(anchors * self.spacing_m)
        rays = self.rays_at(anchors * self.spacing_m if self.is_traced else points)
        gains, departure = rays.between(cell, self.bearing_deg, self.handset)
        if cell.snr_db is not None:
            pairs = gains.view(np.float32)
            pairs *= np.vecdot(pairs, pairs).mean(axis=(0, 1))[:, None].clip(1e-36) ** -0.5
        arrival = rays.arrival() / np.float32(cell.wavelength_m)
        if (phases := rays.phase) is None:
            last = np.full(len(rays.ids), np.nan) if self.restarts else self._phases[rays.ids]
            phases = carry_phases(arrival, points, last)
            self._phases[rays.ids] = last
        self._anchors = (phases, *arrival, rays.delay_s * np.float32(1e6), *departure), gains
        self._anchors_m, self._laid = points, stretch
