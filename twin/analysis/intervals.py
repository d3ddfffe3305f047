"""95% intervals: Student's t over seeds, or a block bootstrap over the time of one drop."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from twin.arrays import Real
from twin.streams import stream

BLOCKS = 8
OVERLAP_WORTH = 1.5
"""The degrees of freedom that a block is worth, when blocks may overlap."""
_RESAMPLES = 400


class Interval(NamedTuple):
    """A mean with its 95% interval, whose ends are NaN if there is too little to have one."""

    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 if it lies clearly above or below zero, and else 0."""
        return int(self.low > 0) - int(self.high < 0)


def over_seeds(values: Real) -> Real:
    """The half-width for the mean along the first axis, whose entries are independent or NaN."""
    known = np.isfinite(values)
    count = np.where(known.sum(axis=0) > 1, known.sum(axis=0), np.nan)
    squares = ((values - values.sum(axis=0, where=known) / count) ** 2).sum(axis=0, where=known)
    return stdtrit(count - 1, 0.975) * np.sqrt(squares / (count - 1) / count)


@cache
def resampling_weights(stretches: int) -> Real:
    """How often each stretch of time enters each resample of a circular block bootstrap.

    Row 0 is the run itself. A block is an eighth of the run, because a moving UE's rate stays
    correlated for tens of metres, far longer than its fading suggests.
    """
    length = max(stretches // BLOCKS, 1)
    starts = stream("bootstrap").integers(stretches, size=(_RESAMPLES, -(-stretches // length), 1))
    drawn = (starts + np.arange(length)).reshape(_RESAMPLES, -1)[:, :stretches] % stretches
    counts = [np.bincount(row, minlength=stretches) for row in drawn]
    return np.array([np.ones(stretches), *counts], np.float32)


def over_blocks(values: Real, stretches: int) -> float:
    """The half-width for a statistic, from its value on each row of `resampling_weights`."""
    resampled = values[1:][np.isfinite(values[1:])]
    if stretches < BLOCKS or len(resampled) < 2:
        return np.nan
    # So few blocks understate the variance and leave it uncertain.
    spread = resampled.std() * (BLOCKS / (BLOCKS - 1)) ** 0.5
    return float(stdtrit(OVERLAP_WORTH * (BLOCKS - 1), 0.975) * spread)
