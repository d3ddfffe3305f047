"""A comparison's outcome, in a few sentences."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from twin.analysis.collect import Group
from twin.analysis.comparison import Comparison
from twin.analysis.metrics import METRICS, Metric

_MOST_WORLDS = 6


def verdict(comparison: Comparison) -> list[str]:
    """The most important sentence first. An oracle is a bound, and never the winner."""
    groups = comparison.groups
    if len(groups) == 1:
        return _one_world(comparison, groups[0])
    wins = Counter(_best(comparison, group)["policy"] for group in groups)
    name, count = wins.most_common(1)[0]
    lines = [
        f"{name} has the highest {_deciding(comparison)[1].label.lower()} at {count} of "
        f"{len(groups)} points."
    ]
    return lines + [
        f"At {g.label}: {' '.join(_one_world(comparison, g)[:2])}" for g in groups[:_MOST_WORLDS]
    ]


def _rows(frame: pd.DataFrame, group: Group) -> list[dict[str, Any]]:
    for key, value in group.keys.items():
        frame = frame[frame[key] == value]
    return [row for row in frame.to_dict("records") if row["policy"] in group.series]


def _deciding(comparison: Comparison) -> tuple[str, Metric]:
    """With packets, what matters is how fast they get through, not how much was offered."""
    summary = comparison.summary
    name = next(
        n for n in ("user_throughput_mbps", "goodput_mbps", "sum_rate") if summary[n].notna().all()
    )
    return name, METRICS[name]


def _best(comparison: Comparison, group: Group) -> dict[str, Any]:
    rows, (name, _) = _rows(comparison.summary, group), _deciding(comparison)
    return max(rows, key=lambda row: (group.series[row["policy"]].belief != "oracle", row[name]))


def _one_world(comparison: Comparison, group: Group) -> list[str]:
    best, (name, metric) = _best(comparison, group), _deciding(comparison)
    what, unit = metric.label.lower(), metric.unit
    claim = f"has the highest {what}:" if len(group.series) > 1 else f"has a {what} of"
    lines = [
        f"{best['policy']} {claim} {best[name]:.2f} {unit}, for "
        f"{best['feedback_bits']:.1f} feedback bits per UE and slot."
    ]
    rivals = [
        row
        for row in _rows(comparison.differences, group)
        if row["metric"] == name and group.series[row["policy"]].belief != "oracle"
    ]
    if rivals:
        row = max(rivals, key=lambda row: row["difference"])
        lines.append(_against_baseline(row, unit))
    for row in _rows(comparison.crossings, group):
        if row["against"] == comparison.baseline:
            continue
        names = row["policy"], row["against"]
        if np.isnan(row["overtakes_s"]):
            lead = "{} does not overtake {} for good".format(*names)
        else:
            lead = (
                "{} leads {} ".format(*names)
                + ("" if row["overtakes_s"] == 0 else "from ")
                + row["overtakes"]
            )
        if np.isnan(row["repaid_s"]):
            lines.append(f"{lead}, and ends with less delivered.")
        else:
            lines.append(
                f"{lead}, and "
                + (
                    f"has repaid its early loss by {row['repaid']}."
                    if row["repaid_s"]
                    else "has no early loss."
                )
            )
    for row in _rows(comparison.summary, group):
        if group.series[row["policy"]].belief == "oracle" and row["policy"] != best["policy"]:
            lines.append(f"With the true channel, {row['policy']} reaches {row[name]:.2f} {unit}.")
    return lines


def _against_baseline(row: dict[str, Any], unit: str) -> str:
    side = "above" if row["difference"] > 0 else "below"
    size = f"{abs(row['difference']):.2f} {unit}" + (
        f" ({abs(row['percent']):.1f}%)" if np.isfinite(row["percent"]) else ""
    )
    sentence = f"{row['policy']} is {size} {side} {row['baseline']}"
    if np.isnan(row["low"]):
        return f"{sentence}; the run is too short for an interval."
    doubt = ", so the two cannot be told apart" if row["low"] <= 0 <= row["high"] else ""
    interval = f"{row['low']:+.2f} to {row['high']:+.2f}"
    return f"{sentence}; the 95% interval of the difference is {interval}{doubt}."
