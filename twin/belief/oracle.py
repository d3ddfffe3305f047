"""The upper bound: the one belief that is shown the true channel."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from twin.arrays import Complex, Index
from twin.exchange import Context, Estimate, Request, layer_rows
from twin.nr.report import Report
from twin.parts import Belief


class Oracle(Belief):
    """Knows the true channel of the current slot, on every antenna."""

    is_oracle: ClassVar[bool] = True
    handles_layers: ClassVar[bool] = True

    def start(self, context: Context) -> None:
        ranks = np.full(context.ues, min(context.max_rank, context.cell.antennas))
        ues, layers = layer_rows(ranks)
        self._ues: Index | None = ues
        self._places: Any = np.s_[ues, :, layers]
        if context.max_rank == 1:
            self._ues, self._places = None, np.s_[:, :, 0]

    def reveal(self, channel: Complex) -> None:
        self._modes = channel[self._places]

    def observe(self, reports: Sequence[Report]) -> None:
        """Reports tell it nothing new."""

    def estimate(self, request: Request) -> Estimate:
        known = np.asarray(self._modes.any(axis=(1, 2)))
        age_slots = np.zeros(len(known), np.int64)
        return Estimate(known, self._modes, age_slots=age_slots, error=0, ues=self._ues)
