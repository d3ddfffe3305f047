"""The base station's process. It holds no reference to the true channel."""

from collections import deque
from collections.abc import Callable, Generator

import numpy as np
import simpy

from twin.arrays import Complex, Mask, Real
from twin.mac.leakage import LeakageLoop
from twin.nr import levels
from twin.nr.report import Report
from twin.parts import Context, Decision, Estimate, Plan, Request
from twin.scenario.policy import Policy
from twin.sim import contracts
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console


class BaseStation:
    """`decision` holds what it believed and sent in this slot."""

    def __init__(self, clock: Clock, context: Context, policy: Policy, console: Console) -> None:
        self._console = console
        self._clock, self._context, self._policy = clock, context, policy
        self._leakage = LeakageLoop(context.ues)
        self._missed = np.zeros(context.ues, int)
        self._port_snr = np.zeros(context.ues)
        self._noise_power = np.full(context.ues, context.cell.noise_power)
        self._weights = np.ones(context.ues)
        self._noise_power.flags.writeable = self._weights.flags.writeable = False
        self._checked_pilots = context.pilots
        # A plan is made after a slot's decision, and takes as long to arrive as a report.
        self.lead_slots = max(context.feedback.delay_slots, 1)
        self._unanswered: deque[Decision] = deque()
        self._plans: dict[int, Plan] = {}
        for slot in range(min(self.lead_slots, context.slots)):
            self._adopt(slot, policy.plan.plan(slot, None))

    def plan_for(self, slot: int) -> Plan:
        return self._plans[slot]

    def receive(self, slot: int, reports: list[Report]) -> None:
        """Take in the reports on a past slot, and count who failed to send one."""
        asked = [mask for _, mask in self._plans.pop(slot).reports]
        if asked:
            self._missed += asked[0] if len(asked) == 1 else np.any(asked, axis=0)
        for report in reports:
            self._missed[report.ues] = 0
            if report.levels is not None:
                sent = report.levels[:, 0] != levels.NOT_SENT
                snr = levels.port_snr(report.levels[sent], self._context.cell)
                self._port_snr[report.ues[sent]] = snr
            report.port_snr = self._port_snr[report.ues]
        if reports:
            self._policy.plan.observe(reports)
            self._policy.belief.observe(reports)

    def acknowledge(self, rates: Real) -> None:
        """Take in the rates of the oldest decision that is still unanswered."""
        policy, decision = self._policy, self._unanswered.popleft()
        self._leakage.acknowledge(decision, rates)
        for part in policy.plan, policy.belief, policy.scheduler, policy.precoder:
            part.acknowledge(decision, rates)

    def serve(self, waiting: Callable[[], Mask]) -> Process:
        """Decide each slot, and then plan the first that a change can still reach."""
        for slot in range(self._context.slots):
            yield self._clock.at(slot, Phase.TRANSMIT)
            self.decision = decision = yield from self._decide(slot, waiting())
            self._unanswered.append(decision)
            ahead = slot + self.lead_slots
            plan = yield from self._console.ask("plan", self._own_plan, ahead, decision)
            if ahead < self._context.slots:
                self._adopt(ahead, plan)

    def _decide(self, slot: int, waiting: Mask) -> Generator[simpy.Event, None, Decision]:
        policy, context, ask = self._policy, self._context, self._console.ask
        heard = self._missed < context.feedback.missed_reports
        request = Request(slot, heard & waiting, self._noise_power, self._weights, 0, context.coded)

        estimate = yield from ask("belief", policy.belief.estimate, request)
        contracts.check_estimate(policy.belief, estimate, slot, context)
        if estimate.basis is not None and estimate.basis.shape[1] == len(estimate.basis):
            estimate = estimate.on_antennas()  # or no shape would tell its coordinates from those
        eligible = request.only(estimate.known)
        eligible.leakage = self._leakage.leakage(estimate)

        chosen = yield from ask("scheduler", self._own_selection, estimate, eligible)
        served = eligible.only(chosen.active, chosen.weights)
        contracts.check_weights(policy.scheduler, served)

        precoder = yield from ask("precoder", self._own_precoder, estimate, served)
        precoder = np.asarray(precoder, np.complex64, order="C")
        contracts.check_precoder(policy.precoder, precoder, estimate, context)
        return Decision(estimate, waiting, eligible.active, served, precoder)

    def _own_selection(self, estimate: Estimate, request: Request) -> Request:
        return self._policy.scheduler.select(estimate, request) if request.active.any() else request

    def _own_precoder(self, estimate: Estimate, request: Request) -> Complex:
        if request.active.any():
            return self._policy.precoder.precode(estimate, request)
        return np.zeros((1, len(self._context.pilots), self._context.ues), np.complex64)

    def _own_plan(self, slot: int, latest: Decision) -> Plan | None:
        return self._policy.plan.plan(slot, latest) if slot < self._context.slots else None

    def _adopt(self, slot: int, plan: Plan) -> None:
        self._plans[slot] = plan
        if plan.pilots is not self._checked_pilots:
            contracts.check_pilots(self._policy.plan, plan.pilots, slot, self._context)
            plan.pilots = self._checked_pilots = np.asarray(plan.pilots, np.complex64)
