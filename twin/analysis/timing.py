"""When one policy overtakes another, and how long it takes to recover from an event.

A time is that of the last slot of the window that shows it, so it lags by up to one window and
its interval allows for that. Nothing is timed that noise explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twin.analysis.course import Course, window_means
from twin.arrays import Mask

RECOVERED_SHARE = 0.95
# Several stretches are tried for each claim, so each must pass a stricter test than 95%.
_STRICT_TAIL = 0.008


@dataclass(frozen=True)
class Timing:
    """A slot with its 95% interval, and words if the slot does not say it all."""

    slot: float = np.nan
    low: float = np.nan
    high: float = np.nan
    words: str = ""


WITHIN_NOISE = Timing(words="within noise")
FROM_THE_START = Timing(0, words="from the start")
NO_CROSSING = Timing(words="no crossing")
NOT_REPAID = Timing(words="not repaid")
NO_CLEAR_LOSS = Timing(words="loss within noise")
NO_DROP = Timing(0, words="no drop")
NOT_RECOVERED = Timing(words="not recovered")
NO_CLEAR_RECOVERY = Timing(words="drop; recovery within noise")


def _first(holds: Mask, start: int, otherwise: int) -> int:
    return start + int(holds[start:].argmax()) if holds[start:].any() else otherwise


def _last(holds: Mask, lasting: int = 1) -> int:
    """The last place at which something has held so many times in a row, or -1."""
    found = np.flatnonzero(window_means(holds, lasting) == 1)
    return int(found[-1]) + lasting - 1 if len(found) else -1


def _final_sign(lead: Course, start: int, stop: int, window: int) -> int:
    """1 or -1 if the lead is clear over these slots or their last half, quarter and so on.

    The shortest such stretch decides, and 0 means that there is none.
    """
    lengths = [(stop - start) >> k for k in range(4, -1, -1)]
    for length in (n for n in lengths if n >= window):
        mean = lead.mean[stop - length : stop].mean()
        if abs(mean) > lead.margin(stop - length, stop, _STRICT_TAIL):
            return int(np.sign(mean))
    return 0


def overtaking(lead: Course, window: int, causes: Sequence[int]) -> Timing:
    """When a lead became clear, never to be clearly lost again.

    A crossing is not dated ahead of the nearest of `causes`, if that lies within its interval.
    """
    smooth, band = window_means(lead.mean, window), lead.band(window)
    behind = _last(smooth < -band, min(max(window // 2, 1), len(smooth)))
    earliest, start = max(behind, 0), lead.slots
    while _final_sign(lead, earliest, start, window) > 0:  # step back over each level of the lead
        sums = lead.mean[earliest:start][::-1].cumsum()
        score = sums / np.sqrt(np.arange(1, len(sums) + 1))
        start -= window + int(score[window - 1 :].argmax())
    if start == lead.slots:
        lost = behind == len(smooth) - 1 or _final_sign(lead, 0, lead.slots, window) < 0
        return NO_CROSSING if lost else WITHIN_NOISE
    if start < window and behind < 0 and smooth[0] > 0:
        return FROM_THE_START
    last, lag = len(smooth) - 1, window - 1
    slot = _first(smooth > 0, max(start - lag, behind + 1), last) + lag
    high = max(_first(smooth > band, start, last) + lag, slot)
    cause = min(causes, key=lambda at: abs(at - start), default=slot)
    return Timing(cause if slot < cause <= high else slot, earliest, high)


def repayment(lead: Course, window: int) -> Timing:
    """When the cumulative lead had made good a loss."""
    total, band = lead.mean.cumsum(), lead.cumulative_band()
    if not abs(total[-1]) > band[-1]:
        return WITHIN_NOISE
    if total[-1] < 0:
        return NOT_REPAID
    slot = _last(total < 0) + 1
    if slot < window:
        return FROM_THE_START
    if _last(total < -lead.cumulative_band(_STRICT_TAIL), max(window // 2, 1)) < 0:
        return NO_CLEAR_LOSS
    return Timing(slot, _last(total < -band) + 1, _last(total <= band) + 1)


def recovery(rate: Course, events: Sequence[int], slot: int, window: int) -> Timing:
    """Slots from an event until a window's mean is back to 95% of the window before the event.

    No window reaches across any other of the `events`.
    """
    opening = max(slot - window, 0, *(at for at in events if at < slot))
    end = min([rate.slots, *(at for at in events if at > slot)])
    window = min(window, end - slot)
    rate = rate.with_breaks([*events, *(min(slot + k * window, end) for k in (1, 2, 4))])
    before, after = rate.mean[opening:slot].mean(), rate.mean[slot:end]
    excess = window_means(after, window) - RECOVERED_SHARE * before
    lengths = {min(max(round(k * window), 1), len(after)) for k in (0.5, 1, 2, 4)}
    if not (excess[: max(lengths) - window + 1] < 0).any():
        return NO_DROP
    changes = [rate.change(opening, slot, slot + n, _STRICT_TAIL) for n in lengths]
    if not any(change < -margin for change, margin in changes):
        return WITHIN_NOISE

    halfway = (before + RECOVERED_SHARE * before + excess.min()) / 2
    turn = int((after - halfway).cumsum().argmin()) + 1  # where the low stretch ends
    margin = rate.change(opening, slot, slot + window)[1]
    trough = int(excess[:turn].argmin())
    back = _first(excess >= 0, max(turn - window + 1, trough), -1)
    if back < 0 or turn == len(after):
        return NOT_RECOVERED if excess[-1] < -margin else NO_CLEAR_RECOVERY
    rise = after[back : back + 4 * window].mean() - after[:turn].mean()
    if not rise > rate.change(opening, slot, slot + min(turn, window), _STRICT_TAIL)[1]:
        return NO_CLEAR_RECOVERY
    # A climb flattens, so allow twice as long for a margin above the goal as for the one below.
    low, last = max(_last(excess[:back] < -margin), 0), len(excess) - 1
    high = min(back + 2 * (back - low), _first(excess > margin, back, last))
    return Timing(back + window - 1, low, max(high + window - 1, turn))
