"""Rays: what a channel model gives, and what a panel makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.world.cell import Panel

# Table 7.5-3: the offsets of a cluster's rays, in units of its spread.
_HALF = [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551]
RAY_OFFSETS = np.outer(_HALF, [1, -1]).ravel().astype(np.float32)
RAYS = len(RAY_OFFSETS)
RADIANS = np.pi / 180


@dataclass
class Rays:
    """Plane waves from a base station to a vertically polarised, isotropic UE antenna.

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
    """What the UE receives of a unit theta field, for a ray of power 1."""
    from_phi: Complex

    @staticmethod
    def join(pieces: Sequence["Rays"]) -> "Rays":
        """All the rays of several sets at the same points."""
        if len(pieces) == 1:
            return pieces[0]
        columns = ([getattr(piece, field.name) for piece in pieces] for field in fields(Rays))
        return Rays(*(np.concatenate(column, axis=-1) for column in columns))

    @staticmethod
    def direct(ray_id: int, power: Real, angles: Real) -> "Rays":
        """The LOS ray, from (point,) powers and (4, point) AOD, AOA, ZOD and ZOA."""
        power = power.astype(np.float32)[:, None]
        aod, aoa, zod, zoa = angles.astype(np.float32)[..., None]
        one = np.ones(power.shape, np.complex64)
        return Rays(np.array([ray_id]), power, 0 * power, aod, aoa, zod, zoa, one, 0 * one)

    def arrival(self) -> Real:
        """(xy, point, ray): the horizontal part of the unit vector towards each arrival."""
        return np.abs(np.sin(self.zoa)) * np.stack([np.cos(self.aoa), np.sin(self.aoa)])

    def through(self, panel: Panel, bearing_deg: float = 0) -> tuple[Complex, Real]:
        """The (pol, point, ray) gains at the panel's centre, and the (yz, point, ray) directions.

        The element at position p, in wavelengths, adds a phase of 2 pi p.direction to H.
        """
        azimuth = self.aod - np.float32(bearing_deg * RADIANS)
        sin_z, cos_z = np.abs(np.sin(self.zod)), np.cos(self.zod)
        sin_a, cos_a = np.sin(azimuth), np.cos(azimuth)
        x, y, z = sin_z * cos_a, sin_z * sin_a, cos_z
        theta, phi = self.from_theta, self.from_phi
        if panel.downtilt_deg:  # clause 7.1.3: the panel's own axes and polarisation
            tilt = np.float32(panel.downtilt_deg * RADIANS)
            sin_t, cos_t = np.sin(tilt), np.cos(tilt)
            x, z = cos_t * x - sin_t * z, sin_t * x + cos_t * z
            psi = np.arctan2(sin_t * sin_a, cos_t * sin_z - sin_t * cos_z * cos_a)
            sin_p, cos_p = np.sin(psi), np.cos(psi)
            theta, phi = theta * cos_p + phi * sin_p, phi * cos_p - theta * sin_p
        amplitude = np.sqrt(self.power / panel.polarisations)
        if panel.element == "38.901":
            amplitude *= element_amplitude(x, y, z)
        gains = np.stack([theta + phi, theta - phi] if panel.polarisations == 2 else [theta])
        gains *= amplitude
        return gains, np.stack([y, z])


def element_amplitude(x: Real, y: Real, z: Real) -> Real:
    """The field strength of the element of Table 7.3-1, towards a unit vector."""
    off_axis = np.arctan2(y, x) ** 2 + np.arcsin(np.clip(z, -1, 1)) ** 2
    gain_db = 8 - np.minimum(12 / (65 * RADIANS) ** 2 * off_axis, 30)
    return np.exp(gain_db * float(np.log(10) / 20))


def ray_draws(uniform: Real, xpr_db: Real | float) -> tuple[Real, Complex, Complex]:
    """Steps 8 to 10, from (5, cluster, ray) uniform values and each ray's XPR.

    Gives the coupled (4, cluster, ray) offsets of AOD, AOA, ZOD and ZOA, and the two fields.
    """
    aod, zod, zoa = RAY_OFFSETS[uniform[:3].argsort(axis=-1)]
    angle = 2 * np.pi * uniform[3:]
    theta, phi = np.cos(angle) + 1j * np.sin(angle)
    offsets = np.stack([aod, np.broadcast_to(RAY_OFFSETS, aod.shape), zod, zoa])
    return offsets, theta, phi * 10 ** (-xpr_db / 20)
