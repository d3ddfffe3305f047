"""The measures of a policy. Each gives one value for each stretch of time in some totals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from twin.analysis.digest import ANGLE_STEP_DEG, ANGLES_DEG, LINK_SUMS, PACKET_SUMS, Totals
from twin.arrays import Real


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str
    decimals: int
    of: Callable[[Totals], Real]
    least: float = 0.0
    most: float = np.inf

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def ratio(top: Real, bottom: Real) -> Real:
    """NaN where the bottom is zero."""
    return top / np.where(bottom > 0, bottom, np.nan)


def _ue_rates(totals: Totals) -> Real:
    """(stretch, ue): each UE's mean rate while present, or NaN if it never was."""
    return ratio(totals.rates, totals.present)


def user_means(totals: Totals, name: str) -> Real:
    """(stretch, ue): the mean of one of PACKET_SUMS over each UE's packets; NaN without any."""
    return ratio(_packets(totals, name), _packets(totals, "count"))


def _mean(by_ue: Real) -> Real:
    """Over the UEs that have a value."""
    return ratio(np.nansum(by_ue, axis=1), np.isfinite(by_ue).sum(axis=1))


def _percentile(by_ue: Real, percent: float) -> Real:
    """Over the UEs that have a value. NumPy's nanpercentile would loop over the rows."""
    place = percent / 100 * np.maximum(np.isfinite(by_ue).sum(axis=1) - 1, 0)
    ordered, rows = np.sort(by_ue), np.arange(len(by_ue))
    low, high = (ordered[rows, nearest(place).astype(int)] for nearest in (np.floor, np.ceil))
    return low + (high - low) * (place % 1)


def _geometric_mean(totals: Totals) -> Real:
    return np.exp(_mean(np.log(_ue_rates(totals) + 1e-300)))


def _fairness(totals: Totals) -> Real:
    rates = _ue_rates(totals)
    return ratio(_mean(rates) ** 2, _mean(rates**2))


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


def _packets(totals: Totals, name: str) -> Real:
    return totals.packets[..., PACKET_SUMS.index(name)]


def packet_counts(totals: Totals) -> Real:
    """(ue,): over the whole run."""
    return _packets(totals, "count").sum(axis=0)


def _unfinished_share(totals: Totals) -> Real:
    return ratio(_packets(totals, "unfinished").sum(axis=1), _packets(totals, "count").sum(axis=1))


def _rank_share(rank: int, totals: Totals) -> Real:
    return ratio(totals.ranks[:, rank - 1], totals.ranks.sum(axis=1))


def _layer_sgcs(layer: int, totals: Totals) -> Real:
    return ratio(*totals.sgcs[..., layer - 1].T)


def _in_a_network(measure: Callable[..., Real], *args: Any) -> Callable[[Totals], Real]:
    return lambda t: np.full(len(t.slots), np.nan) if t.cells is None else measure(t, *args)


def _cell_efficiency(totals: Totals) -> Real:
    assert totals.cells is not None
    return totals.cells / totals.slots[:, None]


def ue_efficiency(totals: Totals) -> Real:
    """(stretch, ue) in bit/s/Hz."""
    assert totals.ue_efficiency is not None
    return ratio(totals.ue_efficiency, totals.present)


def _handover_rate(totals: Totals, kind: int) -> Real:
    assert totals.handovers is not None and totals.ue_minutes is not None
    return ratio(totals.handovers[:, kind], totals.ue_minutes)


def _of_group(totals: Totals, upgraded: bool, of_cells: bool) -> Real:
    """The mean over the upgraded cells or the others, or over their users' packet throughputs."""
    values = _cell_efficiency(totals) if of_cells else user_means(totals, "throughput_mbps")
    members = totals.groups[not of_cells] == upgraded if totals.groups else False
    return _mean(np.where(members, values, np.nan))


RANKS = 1, 2, 3, 4
CELL_METRICS = {
    "sum_rate": Metric("Sum rate", "bit/s/Hz", 2, lambda t: t.rates.sum(axis=1) / t.slots),
    "p5_ue_rate": Metric("5th-pct UE rate", "bit/s/Hz", 3, lambda t: _percentile(_ue_rates(t), 5)),
    "geomean_ue_rate": Metric("Geometric-mean UE rate", "bit/s/Hz", 3, _geometric_mean),
    "fairness": Metric("Jain fairness", "", 3, _fairness, most=1),
    "median_angle_deg": Metric("Median angle", "deg", 1, _median_angle, most=90),
    "sgcs": Metric("Mean squared cosine", "", 3, _sgcs, most=1),
    "feedback_bits": Metric(
        "Feedback", "bit/UE/slot", 1, lambda t: ratio(t.bits, t.present.sum(axis=1))
    ),
}
RANK_METRICS = {
    "mean_rank": Metric(
        "Mean rank", "", 2, lambda t: ratio(t.ranks @ RANKS, t.ranks.sum(axis=1)), 1, 4
    ),
    **{
        f"rank_{k}_share": Metric(f"Rank {k}", "share", 3, partial(_rank_share, k), most=1)
        for k in RANKS
    },
}
SGCS_METRICS = {
    f"sgcs_{k}": Metric(f"Layer {k}", "", 3, partial(_layer_sgcs, k), most=1) for k in RANKS
}
BLOCK_METRICS = {
    "goodput_mbps": Metric("Goodput", "Mbit/s", 2, lambda t: _link(t, "goodput") / t.slots),
    "first_error_rate": Metric(
        "First-transmission errors",
        "",
        3,
        lambda t: ratio(_link(t, "first_errors"), _link(t, "firsts")),
        most=1,
    ),
    "resource_use": Metric("Resource use", "", 3, lambda t: _link(t, "busy") / t.slots, most=1),
}
PACKET_METRICS = {
    "user_throughput_mbps": Metric(
        "User throughput", "Mbit/s", 2, lambda t: _mean(user_means(t, "throughput_mbps"))
    ),
    "p5_user_throughput_mbps": Metric(
        "5th-pct throughput",
        "Mbit/s",
        2,
        lambda t: _percentile(user_means(t, "throughput_mbps"), 5),
    ),
    "packet_delay_ms": Metric("Packet delay", "ms", 1, lambda t: _mean(user_means(t, "delay_ms"))),
    "p95_packet_delay_ms": Metric(
        "95th-pct delay", "ms", 1, lambda t: _percentile(user_means(t, "delay_ms"), 95)
    ),
    "unfinished_share": Metric("Unfinished", "", 3, _unfinished_share, most=1),
}
NETWORK_METRICS = {
    "spectral_efficiency": Metric(
        "Spectral efficiency",
        "bit/s/Hz/cell",
        2,
        _in_a_network(lambda t: _mean(_cell_efficiency(t))),
    ),
    "p5_spectral_efficiency": Metric(
        "5th-pct UE", "bit/s/Hz", 3, _in_a_network(lambda t: _percentile(ue_efficiency(t), 5))
    ),
    **{
        f"{label.lower().replace('-', '_')}_per_ue_min": Metric(
            label, "per UE and min", 2, _in_a_network(_handover_rate, kind)
        )
        for kind, label in enumerate(["Handovers", "Ping-pongs", "Failures"])
    },
}
GROUP_METRICS = {
    f"{group}_{name}": Metric(
        f"{group.title()} {label}", unit, 2, _in_a_network(_of_group, group == "upgraded", of_cells)
    )
    for name, label, unit, of_cells in [
        ("spectral_efficiency", "cells", "bit/s/Hz", True),
        ("user_throughput_mbps", "cells' users", "Mbit/s", False),
    ]
    for group in ("upgraded", "other")
}
USUAL_METRICS = CELL_METRICS | BLOCK_METRICS | PACKET_METRICS
METRICS = USUAL_METRICS | RANK_METRICS | SGCS_METRICS | NETWORK_METRICS | GROUP_METRICS
"""One that a run does not have, such as goodput without a [link], is NaN."""
