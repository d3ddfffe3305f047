"""Rays at any point of a track, from the paths that were traced at its anchors.

Each anchor's paths fade out towards its two neighbours, where theirs take over. A path that both
have keeps one phase on the way, and so adds up to itself. One that ends is continued as a spherical
wave from the source's mirror image, which is exact for reflections.
"""

from dataclasses import dataclass, replace

import numpy as np

from twin.arrays import Complex, Index, Mask, Real, power
from twin.channel.rays import Rays
from twin.channel.traced.tracer import Arrays
from twin.world.cell import LIGHT_M_PER_S

_MOST_PATHS, _WEAKEST = 64, 1e-4  # of an anchor's power
_BANKS = 3  # an anchor and its two neighbours each have their own rays
_GEOMETRY = "delay_s", "aod", "aoa", "zod", "zoa"
# How far one path's length, departure and arrival may differ between anchors, for each metre.
_LENGTH_ERROR_M, _DEPARTURE_TURN, _ARRIVAL_TURN = 0.02, 0.03, 0.3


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
        geometry = self._continued(anchors, points_m, self.z_m[anchors])
        return self._rays(anchors, geometry, np.ones(len(anchors)))

    def along(self, numbers: Index) -> Rays:
        """At consecutive anchors, for a link to move between."""
        near = slice(max(numbers[0] - 1, 0), numbers[-1] + 2)
        width = max(self.paths["gains"][..., near, :].any(axis=(0, 1, 2)).sum(), 1)
        paths = {key: values[..., :width] for key, values in self.paths.items()}
        return replace(self, paths=paths)._in_banks(numbers)

    def _in_banks(self, numbers: Index) -> Rays:
        own, banks = numbers.clip(0, len(self.z_m) - 1), []
        for bank in range(_BANKS):
            step = (bank - numbers + 1) % _BANKS - 1
            anchors = (numbers + step).clip(0, len(self.z_m) - 1)
            geometry = self._continued(anchors, self.points_m[own], self.z_m[own])
            same, is_found = self._same_paths(anchors, own)
            traced = (self.paths[key][own[:, None], same] for key in _GEOMETRY)
            banks.append(self._rays(anchors, np.where(is_found, [*traced], geometry), step == 0))
        return Rays.join(banks)

    def _same_paths(self, anchors: Index, others: Index) -> tuple[Index, Mask]:
        """For each (anchor, path), the likeliest path at the other anchor, and whether it is one.

        A path's length changes by the step along its mean direction of arrival, whatever bent it.
        """
        step_m = self.points_m[others] - self.points_m[anchors]
        step_m = np.stack([step_m.real, step_m.imag, self.z_m[others] - self.z_m[anchors]], axis=1)
        departure, arrival = (
            [_direction(self.paths[zenith][k], self.paths[azimuth][k]) for k in (anchors, others)]
            for zenith, azimuth in [("zod", "aod"), ("zoa", "aoa")]
        )
        before_m, after_m = (
            LIGHT_M_PER_S * self.paths["delay_s"][k]
            + sign * np.vecdot(towards, step_m[:, None]) / 2
            for k, towards, sign in zip((anchors, others), arrival, (-1, 1), strict=True)
        )
        misfit = ((before_m[..., None] - after_m[:, None]) / _LENGTH_ERROR_M) ** 2
        for (a, b), turn in (departure, _DEPARTURE_TURN), (arrival, _ARRIVAL_TURN):
            misfit += 2 * (1 - a @ b.mT) / turn**2
        return misfit.argmin(axis=2), misfit.min(axis=2) < np.vecdot(step_m, step_m)[:, None]

    def _continued(self, anchors: Index, points_m: Complex, z_m: Real) -> Real:
        """The (_GEOMETRY, point, path) of some anchors' paths, as spherical waves elsewhere."""
        delay_s, aod, aoa, zod, zoa = (self.paths[key][anchors].astype(float) for key in _GEOMETRY)
        across = LIGHT_M_PER_S * delay_s * np.sin(zoa) * np.exp(1j * aoa)
        across += (self.points_m[anchors] - points_m)[:, None]
        up = LIGHT_M_PER_S * delay_s * np.cos(zoa) + (self.z_m[anchors] - z_m)[:, None]
        delay_s = np.hypot(abs(across), up) / LIGHT_M_PER_S
        return np.array([delay_s, aod, np.angle(across), zod, np.arctan2(abs(across), up)])

    def _rays(self, anchors: Index, geometry: Real, shares: np.ndarray) -> Rays:
        shape = geometry.shape[1:]
        return Rays(
            np.arange(shape[1]),
            np.broadcast_to(shares[:, None], shape).astype(np.float32),
            *geometry.astype(np.float32),
            *self.paths["gains"][..., anchors, :].reshape(4, *shape),
            phase=(-geometry[0] * LIGHT_M_PER_S / self.wavelength_m % 1).astype(np.float32),
        )


def _direction(zenith: Real, azimuth: Real) -> Real:
    """Unit vectors, with xyz last."""
    across = np.sin(zenith)
    return np.stack([across * np.cos(azimuth), across * np.sin(azimuth), np.cos(zenith)], axis=-1)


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
