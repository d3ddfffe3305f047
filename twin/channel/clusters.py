"""Steps 5 to 10 of TR 38.901 clause 7.5, at many positions at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from twin.arrays import Real, from_db
from twin.channel.environments import Parameters
from twin.channel.fields import Tilings, uniforms
from twin.channel.rays import RADIANS, RAYS, Rays, ray_draws

# Table 7.5-5: the extra delay of each ray of the two strongest clusters, in cluster delay spreads.
_SUB_DELAYS = np.float32(1.28) * np.array([0] * 8 + [1] * 4 + [2] * 4 + [1, 1, 0, 0], np.float32)


@dataclass
class LargeScale:
    """The conditions of one propagation state. Each is (point,) unless it says otherwise."""

    gain_db: Real
    """Path loss, penetration loss and shadowing together, as a gain."""
    shadowing_db: Real
    k_db: Real | None
    ds_s: Real
    spreads_deg: Real
    """(4, point): ASD, ASA, ZSD and ZSA."""
    centres_deg: Real
    """(4, point): the AOD, AOA, ZOD and ZOA about which the clusters lie."""
    ray_zsd_deg: Real


def cluster_rays(
    xy_m: Real, large: LargeScale, table: Parameters, tilings: Tilings, first_id: int, both: bool
) -> Rays:
    """The rays at each (point, xy), with a total power of 1 less the clusters that are dropped.

    They have the polarisation matrix's second row only if `both` are asked for.
    """
    keys, which, fade = tilings.at(xy_m)
    draws = uniforms(keys, 10 + (8 if both else 6) * RAYS)
    exponential, shadowing = -np.log(draws[:, 0])[which], ndtri(draws[:, 1])[which]
    signs, jitter = np.sign(draws[:, 2:6].T - 0.5), ndtri(draws[:, 6:10].T) / 7
    per_ray = draws[:, 10:].reshape(len(keys), -1, RAYS).swapaxes(0, 1)

    # The delays beyond the least are again exponential, so cluster 0 can always be the first.
    delay = table.delay_scaling * exponential
    delay[:, 0] = 0
    power = np.exp(-delay * (1 - 1 / table.delay_scaling))
    power *= from_db(table.cluster_shadowing_db * shadowing)
    presence = fade**2
    power /= (power * presence).sum(axis=1, keepdims=True)
    present = power * presence
    present *= present >= from_db(-25) * present.max(axis=1, keepdims=True)

    scaling = np.repeat(table.angle_scaling, 2)[:, None, None]
    k = 0 * large.ds_s[:, None]
    if large.k_db is not None:
        k_db = np.clip(large.k_db, -8, 30)[:, None]  # the fits below turn negative beyond
        k = from_db(large.k_db)[:, None]
        delay = delay / np.polyval([0.000017, 0.0002, -0.0433, 0.7705], k_db)
        azimuth = np.polyval([0.0001, -0.002, -0.028, 1.1035], k_db)
        zenith = np.polyval([0.0002, -0.0077, 0.0339, 1.3086], k_db)
        scaling = scaling * np.stack([azimuth, azimuth, zenith, zenith])
        power[:, :1] = present[:, :1] + k

    # Equation 7.5-9 asks for the strongest cluster; one that fades must give way smoothly.
    standing = power * fade
    if large.k_db is not None:
        standing[:, 0] = power[:, 0]
    depth = np.maximum(np.log(standing.max(axis=1, keepdims=True) / power), 0)
    reach = np.stack([np.sqrt(depth) / 0.7] * 2 + [depth] * 2) / scaling
    offset = signs.take(which, axis=1) * reach + jitter.take(which, axis=1)
    if large.k_db is not None:  # equation 7.5-12: the first cluster lies on the direct path
        offset[..., 1:] -= offset[..., :1] * fade[:, :1]
        offset[..., 0] = 0
    centres = large.centres_deg[..., None] + large.spreads_deg[..., None] * offset

    xpr_db = table.xpr_db[0] + table.xpr_db[1] * ndtri(per_ray[5])
    ray_offsets, entries = ray_draws(np.delete(per_ray, 5, axis=0), xpr_db)
    asd, asa, zsa = table.cluster_spreads_deg
    widths = np.empty((4, len(xy_m)))
    widths[0], widths[1], widths[2], widths[3] = asd, asa, large.ray_zsd_deg, zsa
    angles = ray_offsets.take(which, axis=1)
    angles *= (widths * RADIANS).astype(np.float32)[..., None, None]
    angles += (centres * RADIANS).astype(np.float32)[..., None]

    two_strongest = present >= np.sort(present, axis=1)[:, -2:-1]
    sub_delays = two_strongest[..., None] * (_SUB_DELAYS * (table.cluster_ds_ns * 1e-9))
    delay_s = (delay * large.ds_s[:, None]).astype(np.float32)[..., None] + sub_delays

    points = len(xy_m)
    aod, aoa, zod, zoa = angles.reshape(4, points, -1)
    scattered = Rays(
        first_id + 1 + np.arange(table.clusters * RAYS),
        np.repeat((present / (1 + k) / RAYS).astype(np.float32), RAYS, axis=1),
        delay_s.reshape(points, -1),
        aod,
        aoa,
        zod,
        zoa,
        *(entry[which].reshape(points, -1) for entry in entries),
    )
    if large.k_db is None:
        return scattered
    direct = Rays.direct(first_id, (k / (1 + k))[:, 0], large.centres_deg * RADIANS)
    return Rays.join([direct, scattered])
