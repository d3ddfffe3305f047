"""Random variables that are functions of position (TR 38.901 clause 7.6.3.1)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from twin.arrays import Index, Real, smooth_step

_WAVES = 64
# Waves shorter than about a correlation distance would make angles jitter rather than drift.
_HIGHEST_WAVENUMBER = 5.0
# Two points one correlation distance apart share a square of this side with probability 1/e.
_SIDE = 1.75
_FADE = 0.04

Keys = NDArray[np.uint64]


class GaussianFields:
    """Independent unit Gaussian fields, each with correlation close to exp(-d / distance)."""

    def __init__(self, distances_m: Sequence[float], rng: np.random.Generator) -> None:
        shape = (len(distances_m), _WAVES)
        quantile = (np.arange(_WAVES) + rng.random(shape)) / _WAVES
        wavenumber = np.minimum(np.sqrt((1 - quantile) ** -2 - 1), _HIGHEST_WAVENUMBER)
        wavenumber /= np.array(distances_m)[:, None]
        waves = wavenumber * np.exp(2j * np.pi * rng.random(shape))
        self._x, self._y = waves.real.astype(np.float32), waves.imag.astype(np.float32)
        self._phase = 2 * np.pi * rng.random(shape, np.float32)

    def at(self, xy_m: Real) -> Real:
        """(field, point) values at (point, xy)."""
        x, y = xy_m.T.astype(np.float32)[..., None, None]
        return np.cos(x * self._x + y * self._y + self._phase).sum(axis=-1).T * (2 / _WAVES) ** 0.5


class Tilings:
    """Square tilings of the plane, one for each cluster, at random angles and offsets.

    A cluster's random draws belong to a square. It fades out towards the square's edge, and the
    next square's cluster fades in, so clusters are replaced one at a time and are found again.
    """

    def __init__(self, count: int, distance_m: float, rng: np.random.Generator) -> None:
        self._turn = np.exp(2j * np.pi * rng.random(count)) / (_SIDE * distance_m)
        self._offset = rng.random(count) + 1j * rng.random(count)
        self._keys = rng.integers(2**64, size=count, dtype=np.uint64)

    def at(self, xy_m: Real) -> tuple[Keys, Index, Real]:
        """The squares' keys, then for each (point, cluster) which square and its amplitude."""
        local = (xy_m[:, :1] + 1j * xy_m[:, 1:]) * self._turn + self._offset
        place = np.stack([local.real, local.imag])
        square = np.floor(place)
        fade = smooth_step((0.5 - np.abs(place - square - 0.5)) / _FADE)
        across, up = square.astype(np.int64).view(np.uint64)
        keys, which = np.unique(_mix(_mix(self._keys + across) + up), return_inverse=True)
        return keys, which.reshape(local.shape), (fade[0] * fade[1]).astype(np.float32)


def uniforms(keys: Keys, count: int) -> Real:
    """(key, count) uniform values in (0, 1) that depend on the key alone."""
    counters = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((_mix(keys[:, None] + counters) >> 41).astype(np.float32) + 0.5) / 2**23


def _mix(x: Keys) -> Keys:
    """The output function of the SplitMix64 generator."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
