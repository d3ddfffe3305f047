"""The upper bound: the one belief that is shown the true channel."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from twin.arrays import Complex
from twin.exchange import Estimate, Request
from twin.nr.report import Report
from twin.parts import Belief


class Oracle(Belief):
    """Knows the true channel of the current slot, on every antenna."""

    is_oracle: ClassVar[bool] = True

    def reveal(self, channel: Complex) -> None:
        self._channel = channel

    def observe(self, reports: Sequence[Report]) -> None:
        """Reports tell it nothing new."""

    def estimate(self, request: Request) -> Estimate:
        known = np.asarray(self._channel.any(axis=(1, 2)))
        return Estimate(known, self._channel, age_slots=np.zeros(len(known), np.int64), error=0)
