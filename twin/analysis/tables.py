"""A comparison's tables as people read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twin.analysis.metrics import (
    BLOCK_METRICS,
    CELL_METRICS,
    GROUP_METRICS,
    METRICS,
    NETWORK_METRICS,
    PACKET_METRICS,
    RANK_METRICS,
    SGCS_METRICS,
)
from twin.analysis.statistics import Statistics

HEADLINE = ["sum_rate", "p5_ue_rate", "median_angle_deg", "feedback_bits"]
_PACKET_DIFFERENCES = [name for name in PACKET_METRICS if name != "p95_packet_delay_ms"]


@dataclass
class Shown:
    """A table whose cells are text."""

    name: str
    title: str
    headings: list[str]
    rows: list[list[str]]
    labels: int
    """How many of the first columns are names rather than numbers."""


def number(value: float, decimals: int, half: float = np.nan, sign: str = "") -> str:
    """A value, with the half-width of its interval if it has one."""
    if np.isnan(value):
        return "-"
    text = f"{value:{sign}z.{decimals}f}"
    return text if np.isnan(half) else f"{text} ± {half:.{decimals}f}"


def interval(value: float, low: float, high: float, decimals: int, sign: str = "") -> str:
    """With a half-width, or with both ends if one was cut to what is possible."""
    if not abs(low + high - 2 * value) > 10**-decimals / 2:
        return number(value, decimals, high - value, sign)
    return "{} ({} to {})".format(*(number(x, decimals, sign=sign) for x in (value, low, high)))


def _keys(frame: pd.DataFrame) -> list[str]:
    """The columns up to and including the policy."""
    return list(frame.columns[: frame.columns.get_loc("policy") + 1])


def _labels(row: dict[str, Any], keys: list[str]) -> list[str]:
    return ["-" if pd.isna(row[key]) else str(row[key]) for key in keys]


def measures(comparison: Statistics, title: str, names: list[str]) -> Shown:
    """Some measures of each policy, with their intervals and what they were taken over."""
    keys, rows = _keys(comparison.summary), []
    counts = ["seeds", "users", "packets"] if names[0] in PACKET_METRICS else ["seeds"]
    for row in comparison.summary.to_dict("records"):
        cells = [
            number(row[n], METRICS[n].decimals)
            if n == "feedback_bits"
            else interval(row[n], row[f"{n}_low"], row[f"{n}_high"], METRICS[n].decimals)
            for n in names
        ]
        rows.append(_labels(row, keys) + cells + _labels(row, counts))
    headings = [*keys, *(METRICS[name].heading for name in names), *map(str.title, counts)]
    return Shown("summary", title, headings, rows, len(keys))


def _measured(comparison: Statistics, names: Iterable[str]) -> list[str]:
    """Those of the measures that some policy has."""
    return [name for name in names if comparison.summary[name].notna().any()]


def headline(comparison: Statistics) -> list[Shown]:
    """The tables that close a run."""
    tables = {
        "The network": _measured(comparison, NETWORK_METRICS),
        "Upgraded cells and the others": _measured(comparison, GROUP_METRICS),
        "Over the coded link": _measured(comparison, BLOCK_METRICS),
        "Packets, unfinished ones included": _measured(comparison, PACKET_METRICS),
        "Policies": HEADLINE,
    }
    return [measures(comparison, title, names) for title, names in tables.items() if names]


def _layers(comparison: Statistics) -> list[Shown]:
    tables = {
        "Layers sent to a UE": [*RANK_METRICS] * int(comparison.summary["mean_rank"].max() > 1),
        "SGCS of the reports": _measured(comparison, SGCS_METRICS),
    }
    return [measures(comparison, title, names) for title, names in tables.items() if names]


def _costs(comparison: Statistics) -> Shown:
    keys = _keys(comparison.summary)
    columns = {
        "training_jobs": ("Jobs", 0, 1),
        "training_s": ("Training (simulated s)", 1, 1),
        "online_steps": ("Online steps", 0, 1),
        "offline_steps": ("Offline steps", 0, 1),
        "cqi_saturated": ("CQI saturated (%)", 2, 100),
    }
    rows = [
        _labels(row, keys)
        + [number(row[k] * scale, decimals) for k, (_, decimals, scale) in columns.items()]
        for row in comparison.summary.to_dict("records")
    ]
    return Shown(
        "summary", "Training cost and CQI", keys + [c[0] for c in columns.values()], rows, len(keys)
    )


def _learners(comparison: Statistics) -> Shown:
    keys = _keys(comparison.summary)
    rows = [
        [
            *_labels(row, keys),
            row["learning"] or "deployed",
            number(row["swaps"], 1),
            number(100 * row["fallback_share"], 1),
            number(100 * row["second_half_fallback_share"], 1),
        ]
        for row in comparison.summary.dropna(subset="swaps").to_dict("records")
    ]
    headings = ["models", "Swaps", "Fallback (% of slots)", "Fallback (% of second half)"]
    return Shown("summary", "Learners", keys + headings, rows, len(keys) + 1)


def _differences(comparison: Statistics) -> Shown:
    frame, names = comparison.differences, ["sum_rate", "p5_ue_rate", "median_angle_deg"]
    if comparison.coded:
        names = _measured(comparison, _PACKET_DIFFERENCES) or ["goodput_mbps", "sum_rate"]
    names += [
        name
        for name in GROUP_METRICS
        if (frame["metric"] == name).sum() == (frame["metric"] == names[0]).sum() > 0
    ]
    keys, rows = _keys(frame), []
    by_metric = [frame[frame["metric"] == name].to_dict("records") for name in names]
    for first, *others in zip(*by_metric, strict=True):
        cells = [
            interval(row["difference"], row["low"], row["high"], METRICS[name].decimals, "+")
            for name, row in zip(names, [first, *others], strict=True)
        ]
        percent = number(first["percent"], 1, sign="+")
        rows.append([*_labels(first, keys), percent, *cells, str(first["seeds"])])
    headings = [*keys, f"{METRICS[names[0]].label} (%)"]
    headings += [*(METRICS[name].heading for name in names), "Seeds"]
    return Shown(
        "differences", f"Paired differences from {comparison.baseline}", headings, rows, len(keys)
    )


def _words(name: str, title: str, frame: pd.DataFrame, columns: dict[str, str]) -> Shown:
    keys, columns = _keys(frame), columns | {"window_s": "Trailing window (s)"}
    rows = [_labels(row, keys + list(columns)) for row in frame.round(6).to_dict("records")]
    return Shown(name, title, keys + list(columns.values()), rows, len(keys) + 1)


def shown(comparison: Statistics) -> list[Shown]:
    """Every table that has rows."""
    crossings = {
        "against": "against",
        "overtakes": "Overtakes (95% interval)",
        "repaid": "Early loss repaid (95% interval)",
    }
    recoveries = {"description": "event", "time_s": "At (s)", "recovery": "Recovery (95% interval)"}
    tables = [
        *headline(comparison),
        measures(
            comparison, "Fairness and accuracy", [n for n in CELL_METRICS if n not in HEADLINE]
        ),
        *_layers(comparison),
        _costs(comparison),
        _learners(comparison),
        _differences(comparison),
        _words("crossings", "Crossings", comparison.crossings, crossings),
        _words("recoveries", "Recovery after scripted events", comparison.recoveries, recoveries),
    ]
    return [table for table in tables if table.rows]
