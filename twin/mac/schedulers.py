"""Schedulers."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from twin import precoding
from twin.arrays import Index, Real
from twin.exchange import Context, Decision, Estimate, Request
from twin.parts import Scheduler


class Everyone(Scheduler):
    """Serves every UE about which there is a belief. The precoder may give some no power."""

    handles_layers: ClassVar[bool] = True

    def select(self, estimate: Estimate, request: Request) -> Request:
        return request


class RoundRobin(Scheduler):
    """Serves the UEs in turn."""

    handles_layers: ClassVar[bool] = True

    max_ues: int = Field(4, ge=1)
    """UEs served in a slot."""

    def start(self, context: Context) -> None:
        self._next = 0

    def select(self, estimate: Estimate, request: Request) -> Request:
        waiting = np.unique(estimate.owners[request.active])
        chosen = np.roll(waiting, -waiting.searchsorted(self._next))[: self.max_ues]
        self._next = chosen[-1] + 1
        return request.only(np.isin(estimate.owners, chosen))


class MaxRate(Scheduler):
    """Adds UEs, or their layers, one by one while the predicted sum rate grows."""

    handles_layers: ClassVar[bool] = True

    max_ues: int | None = Field(None, ge=1)
    """The most UEs served in a slot. Left out: no limit."""
    leakage: float | None = Field(None, ge=0, le=1)
    """The share of a UE's power that escapes the other beams' nulls. Left out: the belief's."""

    def select(self, estimate: Estimate, request: Request) -> Request:
        weighted = request.only(request.active, request.weights * self.priorities(estimate.owners))
        if self.leakage is not None:
            estimate, weighted.leakage = replace(estimate, error=0.0), self.leakage
        return precoding.best_of(estimate, weighted, self.max_ues)

    def priorities(self, ues: Index) -> Real | float:
        return 1.0


class ProportionalFair(MaxRate):
    """The same selection, with each UE weighted by the inverse of its recent delivered rate."""

    window_slots: float = Field(100, ge=1)
    """Time constant of the mean rate."""

    def start(self, context: Context) -> None:
        self._mean_rates = np.zeros(context.ues)

    def release(self, ue: int) -> float:
        return float(self._mean_rates[ue])

    def admit(self, ue: int, learned: float | None) -> None:
        self._mean_rates[ue] = learned or 0

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        self._mean_rates += (rates - self._mean_rates) / self.window_slots

    def priorities(self, ues: Index) -> Real:
        floor = 1e-3 * self._mean_rates.mean() or 1.0
        return 1 / (self._mean_rates[ues] + floor)
