"""What TR 38.901 says of UMa, UMi and RMa: path loss, LOS probability and parameter tables.

Distances are horizontal and in metres, `bs_m` and `ue_m` are heights, and `f_ghz` the carrier.
"""

import tomllib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy import log10

from twin.arrays import Real, from_db


@dataclass(frozen=True)
class Parameters:
    """One column of Table 7.5-6 at one carrier. tables/system.toml explains the names."""

    ds_mean: float
    ds_std: float
    asd_mean: float
    asd_std: float
    asa_mean: float
    asa_std: float
    zsa_mean: float
    zsa_std: float
    zsd_std: float
    sf_std_db: float
    xpr_db: list[float]
    clusters: int
    delay_scaling: float
    cluster_shadowing_db: float
    cluster_ds_ns: float
    cluster_spreads_deg: list[float]
    angle_scaling: list[float]
    distances_m: list[float]
    cluster_distance_m: float
    mixing: Real
    k_db: list[float] | None = None


@cache
def table(name: str) -> dict[str, Any]:
    """A file of tables/."""
    return tomllib.loads((files(__package__) / "tables" / f"{name}.toml").read_text("utf-8"))


@cache
def parameters(model: str, state: str, release: int, f_ghz: float) -> Parameters:
    """The parameters of a model in the state "los", "nlos" or "indoor"."""
    values = dict(table("system")[model][state])
    changes = values.pop("release19", {})
    if release == 19:
        values |= changes
    f_ghz = max(f_ghz, ENVIRONMENTS[model].least_table_ghz)
    for key, value in values.items():
        if isinstance(value, list) and key.endswith(("_mean", "_std", "_ns")):
            values[key] = float(value[0] * log10(value[1] + f_ghz) + value[2])
    values["cluster_ds_ns"] = max(values["cluster_ds_ns"], 0.25)
    correlation = np.eye(7)
    correlation[np.tril_indices(7, -1)] = np.concatenate(values.pop("correlations"))
    return Parameters(**values, mixing=np.linalg.cholesky(correlation))


def wall_loss_db(f_ghz: float, high_loss: bool, release: int) -> tuple[float, float]:
    """Mean and standard deviation of a low- or high-loss wall's loss (Table 7.4.3-2)."""
    coated_glass = 25.4 + 0.11 * f_ghz if release == 19 else 23 + 0.3 * f_ghz
    glass, share, std = (coated_glass, 0.7, 6.5) if high_loss else (2 + 0.2 * f_ghz, 0.3, 4.4)
    through = share * from_db(-glass) + (1 - share) * from_db(-5 - 4 * f_ghz)
    return 5 - 10 * log10(through), std


class Environment(ABC):
    """The formulas of one scenario of TR 38.901."""

    height_m: float
    least_table_ghz = 0.0
    los_distance_m = 50.0
    deepest_indoors_m = 25.0
    tall_buildings = True

    @abstractmethod
    def los_probability(self, d: Real, ue_m: float) -> Real:
        """Table 7.4.2-1."""

    @abstractmethod
    def los_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float, draw: Real) -> Real:
        """Table 7.4.1-1. `draw` is uniform on (0, 1), for the height of the environment."""

    @abstractmethod
    def nlos_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        """PL' of Table 7.4.1-1. The NLOS loss is the greater of this and the LOS loss."""

    @abstractmethod
    def zenith(
        self, d: Real, f_ghz: float, bs_m: float, ue_m: float, los: bool
    ) -> tuple[Real, Real]:
        """The mean of log10 ZSD, and the ZOD offset in degrees (Tables 7.5-7 to 7.5-9)."""

    def has_fixed_walls(self, f_ghz: float) -> bool:
        """Whether Table 7.4.3-3 applies to buildings: in UMa and UMi below 6 GHz."""
        return self.tall_buildings and f_ghz < 6

    def los_shadowing_scale(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        """The factor on the tabulated shadowing of an outdoor LOS link."""
        return np.ones_like(d)


def _street_los(d: Real, range_m: float) -> Real:
    near = 18 / np.maximum(d, 18)
    return near + np.exp(-d / range_m) * (1 - near)


def _breakpoint_m(f_ghz: float, bs_m: Any, ue_m: Any) -> Any:
    return 4 * bs_m * ue_m * f_ghz / 0.3


class _UrbanMacro(Environment):
    height_m = 25.0
    least_table_ghz = 6.0

    @staticmethod
    def _over_roofs(d: Real, ue_m: float) -> Real:
        return (d > 18) * (max(ue_m - 13, 0) / 10) ** 1.5 * 1.25 * (d / 100) ** 3 * np.exp(-d / 150)

    def los_probability(self, d: Real, ue_m: float) -> Real:
        return np.minimum(_street_los(d, 63) * (1 + self._over_roofs(d, ue_m)), 1)

    def los_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float, draw: Real) -> Real:
        low = 1 / (1 + self._over_roofs(d, ue_m))
        roofs = max((min(ue_m, bs_m) - 13.5) // 3 + 1, 0)
        roof_m = 12 + 3 * np.floor(roofs * (draw - low) / np.maximum(1 - low, 1e-9))
        ground_m = np.where((draw < low) | (roofs == 0), 1, roof_m)
        knee, d3 = _breakpoint_m(f_ghz, bs_m - ground_m, ue_m - ground_m), np.hypot(d, bs_m - ue_m)
        far = 40 * log10(d3) - 9 * log10(knee**2 + (bs_m - ue_m) ** 2)
        return 28 + 20 * log10(f_ghz) + np.where(d <= knee, 22 * log10(d3), far)

    def nlos_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        d3 = np.hypot(d, bs_m - ue_m)
        return 13.54 + 39.08 * log10(d3) + 20 * log10(f_ghz) - 0.6 * (ue_m - 1.5)

    def zenith(
        self, d: Real, f_ghz: float, bs_m: float, ue_m: float, los: bool
    ) -> tuple[Real, Real]:
        mean = np.maximum(-0.5, -2.1e-3 * d - 0.01 * (ue_m - 1.5) + (0.75 if los else 0.9))
        f = log10(max(f_ghz, self.least_table_ghz))
        decay = (0.208 * f - 0.782) * log10(np.maximum(25, d)) - 0.13 * f + 2.03
        return mean, (7.66 * f - 5.96 - 10 ** (decay - 0.07 * (ue_m - 1.5))) * (not los)


class _UrbanMicro(Environment):
    height_m = 10.0
    least_table_ghz = 2.0

    def los_probability(self, d: Real, ue_m: float) -> Real:
        return _street_los(d, 36)

    def los_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float, draw: Real) -> Real:
        knee, d3 = _breakpoint_m(f_ghz, bs_m - 1, ue_m - 1), np.hypot(d, bs_m - ue_m)
        far = 40 * log10(d3) - 9.5 * log10(knee**2 + (bs_m - ue_m) ** 2)
        return 32.4 + 20 * log10(f_ghz) + np.where(d <= knee, 21 * log10(d3), far)

    def nlos_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        d3 = np.hypot(d, bs_m - ue_m)
        return 22.4 + 35.3 * log10(d3) + 21.3 * log10(f_ghz) - 0.3 * (ue_m - 1.5)

    def zenith(
        self, d: Real, f_ghz: float, bs_m: float, ue_m: float, los: bool
    ) -> tuple[Real, Real]:
        if los:
            return np.maximum(-0.21, -14.8e-3 * d + 0.01 * abs(ue_m - bs_m) + 0.83), 0 * d
        mean = np.maximum(-0.5, -3.1e-3 * d + 0.01 * max(ue_m - bs_m, 0) + 0.2)
        return mean, -(10 ** (3.3 - 1.5 * log10(np.maximum(10, d))))


class _RuralMacro(Environment):
    height_m = 35.0
    los_distance_m = 60.0
    deepest_indoors_m = 10.0
    tall_buildings = False
    _building_m, _street_m = 5.0, 20.0

    def los_probability(self, d: Real, ue_m: float) -> Real:
        return np.exp(-np.maximum(d - 10, 0) / 1000)

    @staticmethod
    def _knee_m(f_ghz: float, bs_m: float, ue_m: float) -> float:
        return _breakpoint_m(f_ghz, bs_m, ue_m) * np.pi / 2

    def los_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float, draw: Real) -> Real:
        h, knee, d3 = self._building_m, self._knee_m(f_ghz, bs_m, ue_m), np.hypot(d, bs_m - ue_m)
        near = np.where(d <= knee, d3, knee)
        free_space = 20 * log10(40 * np.pi * near * f_ghz / 3)
        clutter = h**1.72 * (0.03 * log10(near) - 0.044) + 0.002 * log10(h) * near
        return free_space + clutter + 40 * log10(d3 / near)

    def nlos_loss_db(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        h, d3 = self._building_m, np.hypot(d, bs_m - ue_m)
        clutter = 161.04 - 7.1 * log10(self._street_m) + 7.5 * log10(h)
        heights = (24.37 - 3.7 * (h / bs_m) ** 2) * log10(bs_m) + 3.2 * log10(11.75 * ue_m) ** 2
        reach = (43.42 - 3.1 * log10(bs_m)) * (log10(d3) - 3)
        return clutter - heights + 4.97 + reach + 20 * log10(f_ghz)

    def zenith(
        self, d: Real, f_ghz: float, bs_m: float, ue_m: float, los: bool
    ) -> tuple[Real, Real]:
        slope, base = (-0.17e-3, 0.22) if los else (-0.19e-3, 0.28)
        offset = np.degrees(np.arctan(31.5 / d) - np.arctan(33.5 / d))
        return np.maximum(-1, slope * d - 0.01 * (ue_m - 1.5) + base), offset * (not los)

    def los_shadowing_scale(self, d: Real, f_ghz: float, bs_m: float, ue_m: float) -> Real:
        return np.where(d <= self._knee_m(f_ghz, bs_m, ue_m), 0.5, 0.75)  # 4 and 6 of 8 dB


ENVIRONMENTS: dict[str, Environment] = {
    "uma": _UrbanMacro(),
    "umi": _UrbanMicro(),
    "rma": _RuralMacro(),
}
