"""The clustered delay line models of TR 38.901 clause 7.7.1."""

import numpy as np

from twin.arrays import Real, from_db
from twin.channel.environments import table
from twin.channel.rays import RADIANS, RAYS, Rays, ray_draws


def _rows(model: str) -> Real:
    """The clusters, after the direct path where there is one, with linear powers that sum to 1."""
    cdl = table("cdl")[model]
    rows = np.array([cdl["direct"], *cdl["clusters"]] if "direct" in cdl else cdl["clusters"])
    rows[:, 1] = from_db(rows[:, 1]) / from_db(rows[:, 1]).sum()
    return rows


def mean_tilt_deg(model: str) -> float:
    """How far below the horizon the model's power leaves the base station."""
    rows = _rows(model)
    return float(rows[:, 1] @ rows[:, 4] - 90)


class ClusteredDelayLine:
    """One draw of a model's ray coupling and phases. Its angles and powers never change."""

    def __init__(self, model: str, delay_spread_s: float, rng: np.random.Generator) -> None:
        cdl, rows = table("cdl")[model], _rows(model)
        clusters = rows[-len(cdl["clusters"]) :]
        uniform = rng.random((7, len(clusters), RAYS), np.float32)
        offsets, entries = ray_draws(uniform, cdl["xpr_db"])
        spreads = np.array(cdl["spreads_deg"])[:, None, None]
        angles = (clusters[:, 2:].T[..., None] + spreads * offsets) * RADIANS
        aod, aoa, zod, zoa = angles.reshape(4, 1, -1).astype(np.float32)
        delay, power = np.repeat(clusters[:, :2].T, RAYS, axis=1)[:, None].astype(np.float32)
        self._rays = Rays(
            1 + np.arange(power.size),
            power / RAYS,
            delay * delay_spread_s,
            aod,
            aoa,
            zod,
            zoa,
            *(entry.reshape(1, -1) for entry in entries),
        )
        if "direct" in cdl:
            direct = Rays.direct(0, rows[:1, 1], rows[:1, 2:].T * RADIANS)
            self._rays = Rays.join([direct, self._rays])

    def rays(self, xy_m: Real, follow_ue: bool = False) -> Rays:
        """The rays at each (point, xy). `follow_ue` turns them to the UE's azimuth (7.7.5.1)."""
        fixed = {k: v for k, v in vars(self._rays).items() if k not in ("ids", "phase")}
        repeated = {k: np.repeat(v, len(xy_m), axis=0) for k, v in fixed.items()}
        rays = Rays(self._rays.ids, **repeated)
        if follow_ue:
            azimuth = np.arctan2(xy_m[:, 1:], xy_m[:, :1]).astype(np.float32)
            rays.aod += azimuth
            rays.aoa += azimuth
        return rays
