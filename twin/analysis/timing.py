"""When one policy overtakes another, and how long it takes to recover from an event."""

import numpy as np

from twin.arrays import Real

RECOVERED_SHARE = 0.95


def moving_mean(series: Real, window: int) -> Real:
    """The mean over a window centred on each slot of the last axis; shorter at the ends."""
    slots = np.arange(series.shape[-1])
    low, high = (
        np.maximum(slots - window // 2, 0),
        np.minimum(slots + (window + 1) // 2, len(slots)),
    )
    sums = np.concatenate([0 * series[..., :1], series.cumsum(axis=-1, dtype=float)], axis=-1)
    return (sums[..., high] - sums[..., low]) / (high - low)


def ahead_from(lead: Real, hold: int) -> int | None:
    """The slot after which `lead` is never negative again, if it then stays so for `hold` slots.

    None if it is not ahead at the end. Ties, such as slots before any report, decide nothing.
    """
    behind = np.flatnonzero(lead < 0)
    first = int(behind[-1]) + 1 if len(behind) else 0
    return first if lead[-1] > 0 and len(lead) - first >= min(hold, len(lead)) else None


def recovery_slots(rate: Real, slot: int, end: int, window: int) -> int | None:
    """Slots from an event until a window's mean is back to 95% of that before it.

    The window must close by `end`. 0 means that no window that opens within one window of the
    event is that low, and None that the rate stayed low.
    """
    before = rate[max(slot - window, 0) : slot].mean(dtype=float)
    window = min(window, end - slot)
    sums = np.concatenate([[0], rate[slot:end].cumsum(dtype=float)])
    low = (sums[window:] - sums[:-window]) / window < RECOVERED_SHARE * before
    if not low[:window].any():
        return 0
    back = np.flatnonzero(~low & (np.arange(len(low)) > low.argmax()))
    return int(back[0]) + window // 2 if len(back) else None
