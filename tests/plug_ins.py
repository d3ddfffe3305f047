"""Plug-ins as users would write them, sound and faulty."""

import os
import signal
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

import twin
from twin.belief.codebook import Codeword
from twin.belief.paper.offline import PaperOffline
from twin.mac.plans import Periodic
from twin.mac.schedulers import Everyone
from twin.precoding.parts import StochasticWmmse


class MatchedFilter(twin.Precoder):
    backoff: float = Field(1, gt=0)
    columns: ClassVar = {"served": "UE"}

    def start(self, context):
        self.served = 0

    def precode(self, estimate, request):
        beams = estimate.on_antennas().principal.transpose(1, 2, 0) * request.active
        self.served = request.active.sum()
        return self.backoff**0.5 * beams / np.linalg.norm(beams, axis=(1, 2), keepdims=True)

    def log(self, slot):
        return {"served": self.served}


class Strongest(twin.Scheduler):
    def select(self, estimate, request):
        gains = np.sum(abs(estimate.principal) ** 2, axis=(1, 2)) * request.active
        return request.only(np.arange(len(gains)) == gains.argmax())


class Averaging(twin.Estimator):
    def start(self, context):
        self.mean = 0

    def estimate(self, measurement):
        self.mean = 0.2 * self.mean + 0.8 * measurement.received
        return self.mean


class Hopping(Periodic):
    """Turns the pilots by one port in every slot."""

    def plan(self, slot, latest):
        plan = super().plan(slot, latest)
        return twin.Plan(np.roll(plan.pilots, 2 * slot, axis=1), plan.reports)


class Rayleigh(twin.ChannelModel):
    columns: ClassVar = {"twice_slot": "slot"}

    def start(self, world, streams):
        self.rng, self.shape = streams("fading"), world.shape

    def respond(self, slots):
        return self.rng.standard_normal((len(slots), *self.shape, 2)) @ [1, 1j] / 2**0.5

    def log(self, slot):
        return {"twice_slot": 2 * slot}


class Restless(Rayleigh):
    def respond(self, slots):
        return super().respond(slots) * np.exp(1j * slots[0])


class Unseeded(MatchedFilter):
    def precode(self, estimate, request):
        return super().precode(estimate, request) * np.random.default_rng().random() ** 0.5


class Transposed(MatchedFilter):
    def precode(self, estimate, request):
        return super().precode(estimate, request).swapaxes(1, 2)


class NotANumber(MatchedFilter):
    def precode(self, estimate, request):
        return super().precode(estimate, request) * np.nan


class Unweighable(Everyone):
    def select(self, estimate, request):
        return request.only(request.active, request.weights * np.nan)


class Fragile(Everyone):
    """Raises, or kills its process, in slot 30; just once if a marker file is named."""

    fault: str = "none"
    marker: str = ""

    def select(self, estimate, request):
        if (
            request.slot == 30
            and self.fault != "none"
            and not (self.marker and Path(self.marker).exists())
        ):
            if self.marker:
                Path(self.marker).touch()
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "allocate":
                np.empty(2**60, np.uint8)
            raise ZeroDivisionError("a bug in the plug-in")
        return request


SEEN = []
"""What the watchers below saw, in order. They must run in the test's own process."""


class WatchedPrecoder(StochasticWmmse):
    def precode(self, estimate, request):
        SEEN.append((request.slot, super().precode(estimate, request)))
        return SEEN[-1][1]


class WatchedPlan(Periodic):
    def plan(self, slot, latest):
        SEEN.append(("plan", slot, latest and latest.served.slot))
        return super().plan(slot, latest)


class WatchedBelief(Codeword):
    def observe(self, reports):
        SEEN.append(("report", reports[0].slot))
        super().observe(reports)

    def estimate(self, request):
        SEEN.append(("estimate", request.slot))
        return super().estimate(request)


class WatchedScheduler(Everyone):
    def acknowledge(self, decision, rates):
        SEEN.append(("rates", decision.served.slot))


class WatchedEstimator(twin.Estimator):
    def estimate(self, measurement):
        SEEN.append(measurement.received)
        return measurement.received


class CountingCvae(PaperOffline):
    def _train(self):
        with Path("trainings").open("a") as file:
            file.write("x")
        return super()._train()


class Counting(twin.Scheduler):
    """Counts each UE's turns, and hands the count on."""

    def start(self, context):
        self._turns = np.zeros(context.ues, int)

    def select(self, estimate, request):
        self._turns += request.active
        return request

    def release(self, ue):
        return self._turns[ue]

    def admit(self, ue, learned):
        self._turns[ue] = learned or 0
