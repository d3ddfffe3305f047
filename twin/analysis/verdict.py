"""A comparison's outcome, in a few sentences."""

from collections import Counter
from itertools import takewhile

import numpy as np
import pandas as pd

from twin.analysis import stories, timing
from twin.analysis.collect import Group
from twin.analysis.comparison import Comparison
from twin.analysis.metrics import METRICS, PACKET_METRICS, Metric
from twin.analysis.stories import Row

_MOST_WORLDS = 6
# A policy can speed up most users by abandoning the slowest. To win, its unfinished share must be
# within this of the least, which allows for the few packets that any run's end cuts short.
_UNFINISHED_MARGIN = 0.05
_AMONG = " of the policies that finish the most packets"
_LEADS = {
    timing.NO_CROSSING.words: "does not overtake {against} for good",
    timing.WITHIN_NOISE.words: "has no lasting lead over {against} that noise does not explain",
    timing.FROM_THE_START.words: "leads {against} from the start",
}
_REPAYMENTS = {
    timing.NOT_REPAID.words: "ends with less delivered",
    timing.WITHIN_NOISE.words: "noise explains the difference in what they deliver",
    timing.NO_CLEAR_LOSS.words: "has no early loss that noise does not explain",
    timing.FROM_THE_START.words: "has no early loss",
}


def verdict(comparison: Comparison) -> list[str]:
    """The most important sentence first. An oracle is a bound, and never the winner."""
    groups = comparison.groups
    if len(groups) == 1:
        return _one_world(comparison, groups[0]) + comparison.caveats
    wins = Counter(_best(comparison, group)["policy"] for group in groups)
    name, count = wins.most_common(1)[0]
    among = _AMONG if any(_passed_over(comparison, group) for group in groups) else ""
    what = _deciding(comparison)[1].label.lower()
    lines = [f"{name} has the highest {what}{among} at {count} of {len(groups)} points."]
    lines += [
        f"At {g.label}: {' '.join(_one_world(comparison, g)[:2])}" for g in groups[:_MOST_WORLDS]
    ]
    return lines + comparison.caveats


def _rows(frame: pd.DataFrame, group: Group) -> list[Row]:
    for key, value in group.keys.items():
        frame = frame[frame[key] == value]
    return [row for row in frame.to_dict("records") if row["policy"] in group.series]


def _deciding(comparison: Comparison) -> tuple[str, Metric]:
    """With packets, what matters is how fast they get through, not how much was offered."""
    summary = comparison.summary
    names = "user_throughput_mbps", "spectral_efficiency", "goodput_mbps", "sum_rate"
    name = next(name for name in names if summary[name].notna().all())
    return name, METRICS[name]


def _ranked(comparison: Comparison, group: Group) -> list[Row]:
    """Best first, without the oracles unless there is nothing else."""
    rows, (name, _) = _rows(comparison.summary, group), _deciding(comparison)
    real = [row for row in rows if not _is_oracle(group, row)]
    return sorted(real or rows, key=lambda row: -row[name])


def _is_oracle(group: Group, row: Row) -> bool:
    return group.series[row["policy"]].belief == "oracle"


def _passed_over(comparison: Comparison, group: Group) -> list[Row]:
    """The policies that would rank first, but leave too many packets unfinished."""
    rows = _ranked(comparison, group)
    most = min(row["unfinished_share"] for row in rows) + _UNFINISHED_MARGIN
    return list(takewhile(lambda row: row["unfinished_share"] > most, rows))


def _best(comparison: Comparison, group: Group) -> Row:
    return _ranked(comparison, group)[len(_passed_over(comparison, group))]


def _one_world(comparison: Comparison, group: Group) -> list[str]:
    best, (name, metric) = _best(comparison, group), _deciding(comparison)
    what, unit, passed_over = metric.label.lower(), metric.unit, _passed_over(comparison, group)
    among = _AMONG if passed_over else ""
    claim = f"has the highest {what}{among}:" if len(group.series) > 1 else f"has a {what} of"
    lines = [
        f"{best['policy']} {claim} {best[name]:.2f} {unit}, for "
        f"{best['feedback_bits']:.1f} feedback bits per UE and slot."
    ]
    differences = {
        row["policy"]: row for row in _rows(comparison.differences, group) if row["metric"] == name
    }
    lines += [
        _against_baseline(differences[row["policy"]], unit)
        for row in _ranked(comparison, group)[len(passed_over) :]
        if row["policy"] in differences and not _is_oracle(group, row)
    ][:1]
    if name in PACKET_METRICS:
        lines += map(_packets, [best, *passed_over])
    lines += [
        _crossing(row)
        for row in _rows(comparison.crossings, group)
        if row["against"] != comparison.baseline and row["overtakes"] != stories.NO_MODEL.words
    ]
    return lines + [
        f"With the true channel, {row['policy']} reaches {row[name]:.2f} {unit}."
        for row in _rows(comparison.summary, group)
        if _is_oracle(group, row) and row["policy"] != best["policy"]
    ]


def _packets(row: Row) -> str:
    return (
        f"{row['policy']} leaves {row['unfinished_share']:.1%} of the packets unfinished, and "
        f"gives its users {row['user_throughput_mbps']:.2f} Mbit/s on average and "
        f"{row['p5_user_throughput_mbps']:.2f} at the 5th percentile."
    )


def _crossing(row: Row) -> str:
    if stories.AHEAD_BEFORE in row["overtakes"]:
        lead = "leads {against} even before its first model serves at {overtakes_s:.4g} s"
    else:
        timed = "leads {against} from {overtakes} in a trailing mean over {window_s:.4g} s"
        lead = _LEADS.get(row["overtakes"], timed)
    repaid = _REPAYMENTS.get(row["repaid"], "has repaid its early loss by {repaid}")
    return f"{{policy}} {lead}, and {repaid}.".format_map(row)


def _against_baseline(row: Row, unit: str) -> str:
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
