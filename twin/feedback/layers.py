"""Each UE's rank, and the rows that an estimate has for its layers."""

from typing import Any

import numpy as np

from twin import kernels
from twin.arrays import Complex, Index, Real
from twin.exchange import Context, layer_rows
from twin.nr.report import Report


class Layers:
    """`ranks` holds the highest rank that each UE gave in its latest slot of reports, or 0."""

    def __init__(self, context: Context) -> None:
        self.most = context.max_rank
        self.ranks, self.slot = np.zeros((2, context.ues), int)
        self.ues: Index | None = None
        """The UE of each row, as an `Estimate` takes it."""
        self.of_rows: Any = slice(None)
        """The index that takes an array of UEs to one of rows."""
        self.places: Any = np.s_[:, :, 0]
        """The same for one of (ue, subband, layer)."""
        self._rows = np.arange(context.ues)[:, None]  # of each (ue, layer), or -1
        self._lay_out()

    def follow(self, report: Report, keep_higher: bool = True) -> None:
        ues, rank = report.ues, report.rank
        if self.most > 1 and keep_higher:
            rank = np.maximum(self.ranks[ues] * (self.slot[ues] == report.slot), rank)
        self.ranks[ues], self.slot[ues] = rank, report.slot
        self._lay_out()

    def forget(self, ue: int) -> None:
        self.ranks[ue] = 0
        self._lay_out()

    def _lay_out(self) -> None:
        if self.most > 1:
            self.ues, layers = layer_rows(self.ranks)
            self.of_rows, self.places = self.ues, np.s_[self.ues, :, layers]
            self._rows = np.full((len(self.ranks), self.most), -1)
            self._rows[self.ues, layers] = np.arange(len(layers))

    def facts(self, slot: int) -> dict[str, Any]:
        """The fields of an `Estimate` for this slot that follow from who reported what when."""
        known, age_slots = self.ranks[self.of_rows] > 0, slot - self.slot[self.of_rows]
        return {"known": known, "age_slots": age_slots, "ues": self.ues}

    def of_moments(
        self, matrices: Complex, gains: Real, ues: Index, subbands: int
    ) -> dict[str, Any]:
        """The other fields, from the E[sum of h h^H] of each subband of some UEs, times gains.

        A layer takes one eigenmode, and an equal share of what the UE's modes leave.
        """
        count, rows = (
            len(self.ranks if self.ues is None else self.ues),
            self._rows.take(ues, axis=0),
        )
        moment, principal, error = kernels.principal.of_moments(
            matrices, gains, rows, count, subbands
        )
        return {"moment": moment, "principal": principal, "error": error}
