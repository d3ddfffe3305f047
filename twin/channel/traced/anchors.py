"""Rays at any point of a track, from the paths that were traced at its anchors.

A reflected path is a spherical wave from the source's mirror image, so its delay, arrival and phase
near an anchor follow exactly. Each anchor's paths fade out towards its two neighbours, where theirs
take over. A path that both have adds up to itself, and so none needs to be matched.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real, power
from twin.channel.rays import Rays
from twin.channel.traced.tracer import Arrays
from twin.world.cell import LIGHT_M_PER_S

_MOST_PATHS, _WEAKEST = 64, 1e-4  # of an anchor's power
_BANKS = 3  # an anchor and its two neighbours each have their own rays


@dataclass
class Anchors:
    """One UE's anchors, and the (anchor, path) arrays of the paths to them from one site."""

    points_m: Complex
    z_m: Real
    paths: Arrays
    wavelength_m: float

    def nearest(self, points_m: Complex) -> Rays:
        """For mean gains, anywhere near the track."""
        anchors = abs(points_m[:, None] - self.points_m).argmin(axis=1)
        return self._moved(anchors, points_m, self.z_m[anchors], np.ones(len(anchors)))

    def along(self, numbers: Index) -> Rays:
        """At consecutive anchors, for a link to move between."""
        own, banks = numbers.clip(0, len(self.z_m) - 1), []
        for bank in range(_BANKS):
            step = (bank - numbers + 1) % _BANKS - 1
            anchors = (numbers + step).clip(0, len(self.z_m) - 1)
            banks.append(self._moved(anchors, self.points_m[own], self.z_m[own], step == 0))
        return Rays.join(banks)

    def _moved(self, anchors: Index, points_m: Complex, z_m: Real, shares: np.ndarray) -> Rays:
        """The paths of some anchors, as they arrive at other points."""
        own = {key: values[..., anchors, :] for key, values in self.paths.items()}
        length_m, zoa, aoa = (own[key].astype(float) for key in ("delay_s", "zoa", "aoa"))
        length_m *= LIGHT_M_PER_S
        across = length_m * np.sin(zoa) * np.exp(1j * aoa)
        across += (self.points_m[anchors] - points_m)[:, None]
        up = length_m * np.cos(zoa) + (self.z_m[anchors] - z_m)[:, None]
        length_m = np.hypot(abs(across), up)
        columns: list[Any] = [
            np.broadcast_to(shares[:, None], up.shape),
            length_m / LIGHT_M_PER_S,
            *(own["aod"], np.angle(across), own["zod"], np.arctan2(abs(across), up)),
        ]
        columns = [
            *(each.astype(np.float32) for each in columns),
            *own["gains"].reshape(4, *up.shape),
        ]
        phase = (-length_m / self.wavelength_m % 1).astype(np.float32)
        return Rays(np.arange(up.shape[1]), *columns, phase=phase)


def strongest(batches: list[Arrays]) -> Arrays:
    """The targets of several calls as one, each with the paths that matter, strongest first."""
    kept = []
    for batch in batches:
        powers = power(batch["gains"]).sum(axis=(0, 1))
        matters = powers > _WEAKEST * powers.sum(axis=1, keepdims=True)
        order = np.argsort(-powers, kind="stable")[:, :_MOST_PATHS]
        rows = np.arange(len(order))[:, None]
        kept.append({k: np.where(matters, x, 0)[..., rows, order] for k, x in batch.items()})
    width = max(1, *(own["gains"].any(axis=(0, 1, 2)).sum() for own in kept))

    def fitted(values: np.ndarray) -> np.ndarray:
        spare = max(width - values.shape[-1], 0)
        return np.pad(values[..., :width], [(0, 0)] * (values.ndim - 1) + [(0, spare)])

    return {key: np.concatenate([fitted(own[key]) for own in kept], axis=-2) for key in kept[0]}
