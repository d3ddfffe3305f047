"""A quantity over time, and how far noise may have moved its mean over a stretch of slots."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from twin.analysis.intervals import BLOCKS, OVERLAP_WORTH
from twin.arrays import Mask, Real

TAIL = 0.025
"""The chance on either side of a 95% interval."""
_MOST_STEPS = 8


def _running_sums(values: Real | Mask) -> Real:
    """The sum before each slot of the last axis, and the whole."""
    return np.insert(values.cumsum(axis=-1, dtype=float), 0, 0, axis=-1)


def window_means(values: Real | Mask, window: int) -> Real:
    """The mean over each whole window of the last axis. Entry k opens at slot k."""
    sums = _running_sums(values)
    return (sums[..., window:] - sums[..., :-window]) / window


class Course:
    """The mean of (drop, slot) values. A margin is NaN if the run is too short to have one.

    With several drops, noise is how they differ. With one, it is how the values vary about their
    steps. `breaks` are slots at which a step is expected.
    """

    def __init__(self, by_drop: Real, breaks: Sequence[int] = ()) -> None:
        self.drops, self.slots = by_drop.shape
        self.mean: Real = by_drop.mean(axis=0, dtype=float)
        self._by_drop, self._breaks = by_drop, breaks

    def with_breaks(self, breaks: Sequence[int]) -> Course:
        return Course(self._by_drop, breaks)

    def band(self, window: int, tail: float = TAIL) -> Real:
        """The margin of each of the mean's `window_means`."""
        if self.drops > 1:
            return self._over_drops(window_means(self._noise, window), tail)
        return np.full(self.slots - window + 1, self._over_time(window, tail))

    def margin(self, start: int, stop: int, tail: float = TAIL) -> float:
        """Of the mean over these slots."""
        if self.drops > 1:
            return float(self._over_drops(self._noise[:, start:stop].mean(axis=1), tail))
        return self._over_time(stop - start, tail)

    def cumulative_band(self, tail: float = TAIL) -> Real:
        """The margin of the mean's sum up to and including each slot."""
        if self.drops > 1:
            return self._over_drops(self._noise.cumsum(axis=1), tail)
        return self.margin(0, self.slots, tail) * np.sqrt(self.slots * np.arange(1, self.slots + 1))

    def change(self, start: int, slot: int, stop: int, tail: float = TAIL) -> tuple[float, float]:
        """The mean from `slot` to `stop` less that from `start` to `slot`, and its margin.

        The noise is the same difference taken at every other time, which a few drops tell far
        better than their one value each. A quiet end does not vouch for a noisy beginning.
        """
        before, after = slot - start, stop - slot
        elsewhere = (
            window_means(self._noise[:, before:], after)
            - window_means(self._noise[:, :-after], before)
        ) ** 2
        earlier = elsewhere[:, : max(start - after, 0)]
        variance = max(elsewhere.mean(), earlier.mean() if earlier.size else 0)
        if self.drops > 1:
            freedom = (self.drops - 1) * self.slots / (before + after)
            margin = stdtrit(freedom, 1 - tail) * variance**0.5
        else:
            margin = self._widened(variance, max(before, after), tail)
        return float(self.mean[slot:stop].mean() - self.mean[start:slot].mean()), margin

    @cached_property
    def _edges(self) -> list[int]:
        return _steps(self.mean, self._breaks)

    @cached_property
    def _noise(self) -> Real:
        """(drop, slot): series that vary as much as the error of `mean` does."""
        if self.drops > 1:
            return (self._by_drop - self.mean) / (self.drops - 1) ** 0.5
        return _residual(self.mean, self._edges)[None]

    def _over_drops(self, noise: Real, tail: float) -> Real:
        """Student's t."""
        return stdtrit(self.drops - 1, 1 - tail) * np.sqrt((noise**2).mean(axis=0))

    def _over_time(self, length: int, tail: float) -> float:
        """What a circular block bootstrap converges to, for a mean over so many slots."""
        block = min(length, max(self.slots // BLOCKS, 1))
        variance = _block_variance(self._noise[0], block) * block / length
        return self._widened(variance, block, tail)

    def _widened(self, variance: float, block: int, tail: float) -> float:
        """The margin for a variance from blocks of a length. Each fitted level uses up to one."""
        if self.slots < BLOCKS:
            return np.nan
        blocks = self.slots / block
        free = max(blocks - np.minimum(np.diff(self._edges) / block, 1).sum(), blocks / 3)
        return float(stdtrit(OVERLAP_WORTH * free, 1 - tail) * (variance * blocks / free) ** 0.5)


def _block_variance(noise: Real, block: int) -> float:
    return float((window_means(np.append(noise, noise[: block - 1]), block) ** 2).mean())


def _residual(values: Real, edges: Sequence[int]) -> Real:
    return np.concatenate([values[a:b] - values[a:b].mean() for a, b in pairwise(edges)])


def _steps(values: Real, breaks: Sequence[int]) -> list[int]:
    """The edges of the stretches over which the values are level, by binary segmentation.

    Steps are kept only if, on average, each halves the variance over a sixteenth of the run. Slow
    noise seldom does that, so it stays noise.
    """
    edges, block = sorted({0, *breaks, len(values)}), max(len(values) // 16, 1)
    fits = []
    for steps in range(_MOST_STEPS + 1):
        residual = _residual(values, edges)
        fits.append((_block_variance(residual, block) * 2**steps, steps, edges))
        explained = np.zeros(len(values))
        for a, b in pairwise(edges):
            left = np.arange(1, b - a)
            explained[a + 1 : b] = residual[a : b - 1].cumsum() ** 2 * (b - a) / (left * left[::-1])
        edges = sorted({*edges, int(explained.argmax())})
    return min(fits)[2]
