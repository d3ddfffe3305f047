"""The second paper's data: short tracks of UEs in UMa, seen by a line array."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from twin.arrays import Complex, Real, unit
from twin.channel import Site, Terminal
from twin.streams import stream
from twin.world.cell import Cell

CELL = Cell(columns=32, rows=1, polarisations=1)
SNAPSHOTS = 8
_SNAPSHOT_S = 0.5e-3
_SPEED_SCALE_M_PER_S = 2.0
_TRACKS_AT_A_SITE = 25

Factors = tuple[Complex, Complex]
"""Each ray's (track, snapshot, ray) phasors, and its (track, ray, bin) response."""


def _phasors(turns: Real) -> Complex:
    angle = (2 * np.pi * turns).astype(np.float32)
    return np.cos(angle) + 1j * np.sin(angle)


def ray_factors(purpose: str, count: int, speed_m_per_s: float | None = None) -> Iterator[Factors]:
    """Batches of tracks. A UE moves a centimetre, so its rays stay as they are.

    Speeds are Rayleigh unless one is given, and nothing else depends on that.
    """
    dft = np.fft.fft(np.eye(CELL.antennas), norm="ortho").astype(np.complex64)
    for first in range(0, count, _TRACKS_AT_A_SITE):
        streams, size = (
            partial(stream, "tracks", purpose, first),
            min(_TRACKS_AT_A_SITE, count - first),
        )
        rng = streams("drop")
        places = np.sqrt(rng.uniform(25**2, 500**2, size)) * np.exp(
            1j * np.radians(rng.uniform(-60, 60, size))
        )
        terminal, xy_m = (
            Terminal.draw("uma", 0.8, 0.5, rng),
            np.stack([places.real, places.imag], -1),
        )
        rays = Site(streams=streams).rays(xy_m, terminal, path_gain=False)
        speeds, heading = (
            rng.rayleigh(_SPEED_SCALE_M_PER_S, (size, 1)),
            rng.uniform(0, 2 * np.pi, (size, 1)),
        )
        if speed_m_per_s is not None:
            speeds[:] = speed_m_per_s
        along_x, along_y = rays.arrival()
        doppler_hz = (
            speeds * (along_x * np.cos(heading) + along_y * np.sin(heading)) / CELL.wavelength_m
        )
        times_s = np.arange(SNAPSHOTS)[:, None] * _SNAPSHOT_S
        (gains,), (across, _) = rays.through(CELL)
        gains = unit(gains) * _phasors(rng.random(gains.shape))
        response = gains[..., None] * _phasors(
            across[..., None] * CELL.positions()[0].astype(np.float32)
        )
        yield _phasors(doppler_hz[:, None] * times_s), response @ dft


def tracks(purpose: str, count: int, speed_m_per_s: float | None = None) -> Complex:
    """(track, snapshot, bin) channels, each divided by its rays' expected power."""
    return np.concatenate(
        [turning @ response for turning, response in ray_factors(purpose, count, speed_m_per_s)]
    )


def covariances(purpose: str, count: int, speed_m_per_s: float | None = None) -> Iterator[Complex]:
    """Each of those tracks' own covariance, flattened: what only a genie could know."""
    for batch in ray_factors(purpose, count, speed_m_per_s):
        for turning, response in zip(*batch, strict=True):
            rays = (turning[:, None] * response.T).reshape(-1, len(response))
            yield (rays @ rays.conj().T).astype(complex)
