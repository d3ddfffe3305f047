"""Rays: what a channel model gives, and what a panel makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.world.cell import Panel
from twin.world.ues import Handset

# Table 7.5-3: the offsets of a cluster's rays, in units of its spread.
_HALF = [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551]
RAY_OFFSETS = np.outer(_HALF, [1, -1]).ravel().astype(np.float32)
RAYS = len(RAY_OFFSETS)
RADIANS = np.pi / 180


@dataclass
class Rays:
    """Plane waves from a base station to a UE.

    All but `ids` are (point, ray). Angles are global and in radians. A zenith angle may lie
    outside 0..pi, as drawn; it then stands for its mirror image in that range.
    """

    ids: Index
    """(ray,): a ray with the same id at the next point is the same ray, moved."""
    power: Real
    delay_s: Real
    aod: Real
    aoa: Real
    zod: Real
    zoa: Real
    from_theta: Complex
    """What a vertical UE antenna receives of a unit theta field, for a ray of power 1."""
    from_phi: Complex
    across_theta: Complex | None = None
    """The same for a horizontal one: the polarisation matrix's second row, if it was drawn."""
    across_phi: Complex | None = None
    phase: Real | None = field(default=None, kw_only=True)
    """In turns, where the model knows each path's length. Otherwise it follows from the Doppler."""

    @staticmethod
    def join(pieces: Sequence[Rays]) -> Rays:
        """All the rays of several sets at the same points."""
        if len(pieces) == 1:
            return pieces[0]
        columns = {name: [getattr(piece, name) for piece in pieces] for name in vars(pieces[0])}
        drawn = (name for name in columns if all(each is not None for each in columns[name]))
        return Rays(**{name: np.concatenate(columns[name], axis=-1) for name in drawn})

    @staticmethod
    def direct(ray_id: int, power: Real, angles: Real) -> Rays:
        """The LOS ray, from (point,) powers and (4, point) AOD, AOA, ZOD and ZOA."""
        power = power.astype(np.float32)[:, None]
        aod, aoa, zod, zoa = angles.astype(np.float32)[..., None]
        one = np.ones(power.shape, np.complex64)
        return Rays(
            np.array([ray_id]), power, 0 * power, aod, aoa, zod, zoa, one, 0 * one, 0 * one, -one
        )

    def arrival(self) -> Real:
        """(xy, point, ray): the horizontal part of the unit vector towards each arrival."""
        return np.abs(np.sin(self.zoa)) * np.stack([np.cos(self.aoa), np.sin(self.aoa)])

    def through(self, panel: Panel, bearing_deg: float = 0) -> tuple[Complex, Real]:
        """The (pol, point, ray) gains at the panel's centre, and the (yz, point, ray) directions.

        The element at position p, in wavelengths, adds a phase of 2 pi p.direction to H. The UE
        has one vertical antenna.
        """
        gains, directions = self.between(panel, bearing_deg, Handset())
        return gains[0], directions

    def between(self, panel: Panel, bearing_deg: float, handset: Handset) -> tuple[Complex, Real]:
        """The same for any UE, with gains as (rx, pol, point, ray)."""
        theta, phi = self._received(handset)
        (x, y, z), psi = _in_own_axes(self.zod, self.aod, bearing_deg, panel.downtilt_deg)
        if psi is not None:
            theta, phi = _turned(theta, phi, psi)
        amplitude = np.sqrt(self.power / panel.polarisations) * panel.stack_amplitude(z)
        if panel.element == "38.901":
            amplitude *= element_amplitude(x, y, z)
        shape = len(theta), handset.columns, panel.polarisations, *amplitude.shape
        gains = np.empty(shape, np.complex64)
        for pol, own in enumerate([theta + phi, theta - phi] if shape[2] == 2 else [theta]):
            np.multiply(own, amplitude, out=gains[:, 0, pol])
        if handset.columns == 2:  # half a wavelength apart
            azimuth = self.aoa - np.float32(handset.bearing_deg * RADIANS)
            turn = phasors(np.abs(np.sin(self.zoa)) * np.sin(azimuth) / 2)
            np.multiply(gains[:, 0], turn, out=gains[:, 1])
        return gains.reshape(-1, *shape[2:]), np.stack([y, z])

    def _received(self, handset: Handset) -> tuple[Complex, Complex]:
        """(UE's polarisation, point, ray): what each receives of a theta and of a phi field."""
        if handset.is_vertical:
            return self.from_theta[None], self.from_phi[None]
        assert self.across_theta is not None and self.across_phi is not None
        rows = (self.from_theta, self.across_theta), (self.from_phi, self.across_phi)
        if handset.slant_deg or handset.downtilt_deg:
            _, psi = _in_own_axes(self.zoa, self.aoa, handset.bearing_deg, handset.downtilt_deg)
            slant = np.float32(handset.slant_deg * RADIANS) + (0 if psi is None else psi)
            rows = _turned(*rows[0], slant), _turned(*rows[1], slant)
        return np.stack(rows[0][: handset.antennas]), np.stack(rows[1][: handset.antennas])


def _in_own_axes(
    zenith: Real, azimuth: Real, bearing_deg: float, downtilt_deg: float
) -> tuple[tuple[Real, Real, Real], Real | None]:
    """Directions as a panel sees them, and how far its tilt turns their fields (clause 7.1.3)."""
    azimuth = azimuth - np.float32(bearing_deg * RADIANS)
    sin_z, cos_z = np.abs(np.sin(zenith)), np.cos(zenith)
    sin_a, cos_a = np.sin(azimuth), np.cos(azimuth)
    x, y, z = sin_z * cos_a, sin_z * sin_a, cos_z
    if not downtilt_deg:
        return (x, y, z), None
    tilt = np.float32(downtilt_deg * RADIANS)
    sin_t, cos_t = np.sin(tilt), np.cos(tilt)
    psi = np.arctan2(sin_t * sin_a, cos_t * sin_z - sin_t * cos_z * cos_a)
    return (cos_t * x - sin_t * z, y, sin_t * x + cos_t * z), psi


def _turned(theta: Complex, phi: Complex, angle: Any) -> tuple[Complex, Complex]:
    sin, cos = np.sin(angle), np.cos(angle)
    return theta * cos + phi * sin, phi * cos - theta * sin


def phasors(turns: Real) -> Complex:
    """exp(2 pi j turns) in single precision, which NumPy's complex exponential is slow at."""
    angle, found = 2 * np.pi * turns, np.empty(turns.shape, np.complex64)
    found.real, found.imag = np.cos(angle), np.sin(angle)
    return found


def element_amplitude(x: Real, y: Real, z: Real) -> Real:
    """The field strength of the element of Table 7.3-1, towards a unit vector."""
    off_axis = np.arctan2(y, x) ** 2 + np.arcsin(np.clip(z, -1, 1)) ** 2
    gain_db = 8 - np.minimum(12 / (65 * RADIANS) ** 2 * off_axis, 30)
    return np.exp(gain_db * float(np.log(10) / 20))


def ray_draws(uniform: Real, xpr_db: Real | float) -> tuple[Real, list[Complex]]:
    """Steps 8 to 10, from (5 or 7, cluster, ray) uniform values and each ray's XPR.

    Gives the coupled (4, cluster, ray) offsets of AOD, AOA, ZOD and ZOA, and the entries of the
    polarisation matrix: its first row and, from 7 values, its second.
    """
    aod, zod, zoa = RAY_OFFSETS[uniform[:3].argsort(axis=-1)]
    offsets = np.stack([aod, np.broadcast_to(RAY_OFFSETS, aod.shape), zod, zoa])
    entries = phasors(uniform[3:])
    entries[1:3] *= 10 ** (-xpr_db / 20)
    return offsets, list(entries)
