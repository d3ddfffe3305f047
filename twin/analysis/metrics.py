"""The measures of a policy. Each gives one value for each stretch of time in some totals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twin.analysis.digest import ANGLE_STEP_DEG, ANGLES_DEG, LINK_SUMS, Totals
from twin.arrays import Real


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str
    decimals: int
    of: Callable[[Totals], Real]

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def ratio(top: Real, bottom: Real) -> Real:
    """NaN where the bottom is zero."""
    return top / np.where(bottom > 0, bottom, np.nan)


def _ue_rates(totals: Totals) -> tuple[Real, Real]:
    """Each UE's mean rate while present, or NaN if it never was; and how many ever were."""
    return ratio(totals.rates, totals.present), (totals.present > 0).sum(axis=1).astype(float)


def _fifth_percentile(totals: Totals) -> Real:
    rates, count = _ue_rates(totals)
    rates, place, rows = np.sort(rates), 0.05 * np.maximum(count - 1, 0), np.arange(len(rates))
    low, high = rates[rows, np.floor(place).astype(int)], rates[rows, np.ceil(place).astype(int)]
    return low + (high - low) * (place % 1)


def _geometric_mean(totals: Totals) -> Real:
    rates, count = _ue_rates(totals)
    return np.exp(ratio(np.nansum(np.log(rates + 1e-300), axis=1), count))


def _fairness(totals: Totals) -> Real:
    rates, count = _ue_rates(totals)
    return ratio(np.nansum(rates, axis=1) ** 2, count * np.nansum(rates**2, axis=1))


def _median_angle(totals: Totals) -> Real:
    below, rows = totals.angles.cumsum(axis=1), np.arange(len(totals.angles))
    half = below[:, -1] / 2
    k = (below >= half[:, None]).argmax(axis=1)
    return ANGLES_DEG[k] + ANGLE_STEP_DEG * (
        0.5 - ratio(below[rows, k] - half, totals.angles[rows, k])
    )


def _sgcs(totals: Totals) -> Real:
    return ratio(totals.angles @ np.cos(np.radians(ANGLES_DEG)) ** 2, totals.angles.sum(axis=1))


def _link(totals: Totals, name: str) -> Real:
    return totals.link[:, LINK_SUMS.index(name)]


METRICS = {
    "sum_rate": Metric("Sum rate", "bit/s/Hz", 2, lambda t: t.rates.sum(axis=1) / t.slots),
    "p5_ue_rate": Metric("5th-pct UE rate", "bit/s/Hz", 3, _fifth_percentile),
    "geomean_ue_rate": Metric("Geometric-mean UE rate", "bit/s/Hz", 3, _geometric_mean),
    "fairness": Metric("Jain fairness", "", 3, _fairness),
    "median_angle_deg": Metric("Median angle", "deg", 1, _median_angle),
    "sgcs": Metric("SGCS", "", 3, _sgcs),
    "feedback_bits": Metric(
        "Feedback", "bit/UE/slot", 1, lambda t: ratio(t.bits, t.present.sum(axis=1))
    ),
    "goodput_mbps": Metric("Goodput", "Mbit/s", 2, lambda t: _link(t, "goodput") / t.slots),
    "first_error_rate": Metric(
        "First-transmission errors",
        "",
        3,
        lambda t: ratio(_link(t, "first_errors"), _link(t, "firsts")),
    ),
    "user_throughput_mbps": Metric(
        "User throughput", "Mbit/s", 2, lambda t: ratio(_link(t, "throughput"), _link(t, "packets"))
    ),
    "packet_delay_ms": Metric(
        "Packet delay", "ms", 1, lambda t: ratio(_link(t, "delay"), _link(t, "timed"))
    ),
}
LINK_METRICS = list(METRICS)[-4:]
"""Null in a run without a [link], and the last two without packets."""
