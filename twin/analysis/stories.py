"""The rows of the tables of crossings and recoveries."""

from collections.abc import Iterator
from typing import Any

from twin.analysis import timing
from twin.analysis.collect import Group, Series
from twin.analysis.timing import Timing

Row = dict[str, Any]
CROSSING_COLUMNS = [
    *("against", "overtakes_s", "overtakes", "repaid_s", "repaid"),
    *("overtakes_low_s", "overtakes_high_s", "repaid_low_s", "repaid_high_s", "window_s"),
]
RECOVERY_COLUMNS = [
    *("event", "time_s", "recovery_s", "recovery"),
    *("recovery_low_s", "recovery_high_s", "window_s", "description"),
]
NO_MODEL = Timing(words="no model served")
AHEAD_BEFORE = "first model; ahead before it"


def crossing_row(group: Group, series: Series, other: Series, window: int) -> Row:
    """A learner is credited with nothing from before its first model served."""
    seeds, lead = series.shared_seeds(other), group.lead(series, other)
    learning = series.learning(seeds)
    firsts = [slot for unit in learning if (slot := unit.first_model_slot) is not None]
    if learning and not firsts:
        overtakes = repaid = NO_MODEL
    else:
        swaps = [slot for unit in learning for slot in unit.decisions["swap"]]
        first = min(firsts, default=0)
        overtakes = _not_before(timing.overtaking(lead, window, [*group.events, *swaps]), first)
        repaid = timing.repayment(lead, window)
    return (
        {"policy": series.name, "against": other.name, "window_s": window * group.slot_s}
        | _cells("overtakes", overtakes, group.slot_s)
        | _cells("repaid", repaid, group.slot_s)
    )


def _not_before(crossing: Timing, first: int) -> Timing:
    if not first or crossing.words not in ("", timing.FROM_THE_START.words):
        return crossing
    if crossing.high >= first:
        return Timing(max(crossing.slot, first), max(crossing.low, first), crossing.high)
    return Timing(first, words=AHEAD_BEFORE)


def recovery_rows(group: Group, series: Series, window: int) -> Iterator[Row]:
    rate = group.course(series.sum_rates())
    for slot, kinds in group.events.items():
        if slot == 0:
            continue
        taken = timing.recovery(rate, list(group.events), slot, window)
        yield {
            "policy": series.name,
            "event": kinds,
            "description": group.script[slot],
            "time_s": slot * group.slot_s,
            "window_s": window * group.slot_s,
        } | _cells("recovery", taken, group.slot_s)


def _cells(name: str, found: Timing, slot_s: float) -> Row:
    seconds, low, high = (slot * slot_s for slot in (found.slot, found.low, found.high))
    detail = found.words or f"{low:.4g} to {high:.4g}"
    return {
        f"{name}_s": seconds,
        name: found.words if found.words and not seconds > 0 else f"{seconds:.4g} s ({detail})",
        f"{name}_low_s": low,
        f"{name}_high_s": high,
    }
