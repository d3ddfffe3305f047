"""The base station's process. It holds no reference to the true channel."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import numpy as np
import simpy

from twin import precoding
from twin.arrays import Complex, Mask, Real
from twin.exchange import Context, Decision, Estimate, Plan, Request
from twin.feedback.ends import Decoder
from twin.mac.leakage import LeakageLoop
from twin.nr import levels
from twin.nr.codebook import Codebook
from twin.nr.report import Message, Occasion, Report
from twin.parts import FeedbackScheme
from twin.scenario.policy import CellPolicy
from twin.sim import contracts
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.sim.delay_line import DelayLine

_MOST_KNOWN_PILOTS = 8


class BaseStation:
    """`decision` holds what it believed and sent in this slot."""

    def __init__(
        self,
        clock: Clock,
        context: Context,
        policy: CellPolicy,
        decoder_of: Callable[[FeedbackScheme | Codebook], Decoder],
        tell_of_loss: Callable[[int, tuple[FeedbackScheme, Occasion]], None],
        console: Console,
    ) -> None:
        self._clock, self._context, self._policy, self._console = clock, context, policy, console
        self._decoder_of = decoder_of
        self._learning_schemes = [each for each in policy.schemes().values() if each.needs_labels()]
        self._leakage = LeakageLoop(context.ues, context.cell.ports)
        self._missed = np.zeros(context.ues, int)
        self._newest_slot, self._later = (
            np.full(context.ues, -1),
            defaultdict[int, list[Report]](list),
        )
        self._admitted, self._last_admitted = np.zeros(context.ues, int), 0
        self._port_snr = np.zeros(context.ues)
        self._noise_power = np.full(context.ues, context.cell.noise_power)
        self._weights = np.ones(context.ues)
        self._noise_power.flags.writeable = self._weights.flags.writeable = False
        self._known_pilots: dict[tuple[tuple[int, ...], bytes], Complex] = {}
        # A plan is made after a slot's decision, and takes as long to arrive as a report.
        self.lead_slots = max(context.feedback.delay_slots, 1)
        self._notices = DelayLine(clock, self.lead_slots, tell_of_loss, Phase.WORLD)
        self._unanswered: deque[Decision] = deque()
        self._plans: dict[int, Plan] = {}
        for slot in range(min(self.lead_slots, context.slots)):
            self._adopt(slot, policy.plan.plan(slot, None))

    def plan_for(self, slot: int) -> Plan:
        return self._plans[slot]

    def release(self, ue: int) -> Any:
        return self._leakage.release(ue)

    def admit(self, ue: int, learned: Any) -> None:
        """It is not served before its first report, since a belief may be of its forerunner."""
        self._leakage.admit(ue, learned)
        self._newest_slot[ue], self._admitted[ue] = -1, self._clock.slot
        self._last_admitted = self._clock.slot
        self._port_snr[ue], waits = 0, not self._policy.belief.is_oracle
        self._missed[ue] = waits * self._context.feedback.missed_reports

    def receive(self, slot: int, messages: list[Message]) -> None:
        """Decode the messages on a past slot, and note who failed to send one."""
        plan, reports = self._plans.pop(slot), []
        if asked := [mask for _, mask in plan.reports]:
            self._missed += asked[0] if len(asked) == 1 else np.any(asked, axis=0)
        if slot < self._last_admitted:  # a report may be of the UE that had its place before
            kept = (message.only(self._admitted[message.ues] <= slot) for message in messages)
            messages = [message for message in kept if len(message.ues)]
        for message in messages:
            self._missed[message.ues] = 0
            if message.levels is not None:
                sent = message.levels[:, 0] != levels.NOT_SENT
                snr = levels.port_snr(message.levels[sent], self._context.cell)
                self._port_snr[message.ues[sent]] = snr
            first, *later = self._decoder_of(message.scheme).receive(message, self._port_snr)
            reports.append(first)
            self._newest_slot[message.ues] = slot
            for report in later:
                self._later[slot + report.target_slot - first.target_slot].append(report)
        if np.count_nonzero(self._missed):
            self._note_losses(slot, plan)
        if reports:
            self._policy.plan.observe(reports)
            for scheme in self._learning_schemes:
                if labels := [report for report in reports if report.scheme is plan.labels]:
                    self._decoder_of(scheme).own.observe(labels)
        if reports := [*self._intervals_that_begin(slot), *reports]:
            self._policy.belief.observe(reports)

    def _intervals_that_begin(self, slot: int) -> list[Report]:
        """Those of earlier reports, for the UEs that have sent nothing since."""
        due = self._later.pop(slot, ())
        kept = (report.only(self._newest_slot[report.ues] == report.slot) for report in due)
        return [report for report in kept if len(report.ues)]

    def _note_losses(self, slot: int, plan: Plan) -> None:
        """Tell both ends of each scheme whose reports were asked for and did not come."""
        target_slot = slot + self._policy.estimator.lead_slots()
        may_have_sent = self._context.listening | (self._context.feedback.loss > 0)
        for scheme, asked in plan.reports:
            if len(ues := np.flatnonzero(asked & (self._missed > 0) & may_have_sent)):
                decoder = self._decoder_of(scheme)
                occasion = Occasion.of(ues, slot, target_slot, plan.pilots)
                decoder.own.lost(occasion.occasion())
                now = slot + self._context.feedback.delay_slots
                self._notices.send(now, (decoder.asked, occasion))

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
        limits = context.coded, context.cell.max_layers, context.ue_antennas
        request = Request(slot, heard & waiting, self._noise_power, self._weights, 0, *limits)

        estimate = yield from ask("belief", policy.belief.estimate, request)
        contracts.check_estimate(policy.belief, estimate, slot, context)
        if estimate.basis is not None and estimate.basis.shape[1] == len(estimate.basis):
            estimate = self._on_antennas(estimate)
        by_row = request if estimate.ues is None else request.for_rows(estimate.ues)
        eligible = by_row.only(estimate.known)
        eligible.leakage = self._leakage.leakage(estimate)

        chosen = yield from ask("scheduler", self._own_selection, estimate, eligible)
        served = self._served(estimate, eligible, chosen)

        precoder = yield from ask("precoder", self._own_precoder, estimate, served)
        precoder = np.asarray(precoder, np.complex64, order="C")
        contracts.check_precoder(policy.precoder, precoder, estimate, context)
        return Decision(estimate, waiting, eligible.active[: context.ues], served, precoder)

    def _on_antennas(self, estimate: Estimate) -> Estimate:
        """No shape would tell the coordinates in a square basis from those on the antennas."""
        assert estimate.basis is not None
        is_plain = estimate.basis.trace() == len(estimate.basis)
        return replace(estimate, basis=None) if is_plain else estimate.on_antennas()

    def _served(self, estimate: Estimate, eligible: Request, chosen: Request) -> Request:
        """What the scheduler chose of the eligible UEs or layers, within the DM-RS ports."""
        if len(chosen.active) < len(eligible.active):
            chosen = chosen.for_rows(estimate.owners)
        served = eligible.only(chosen.active, chosen.weights)
        contracts.check_weights(self._policy.scheduler, served)
        if chosen.promised_rate is not None:
            served.promised_rate, served.leakage = chosen.promised_rate, chosen.leakage
        if 0 < served.max_layers < np.count_nonzero(served.active):
            return precoding.best_of(estimate, served)
        return served

    def _own_selection(self, estimate: Estimate, request: Request) -> Request:
        return (
            self._policy.scheduler.select(estimate, request)
            if np.count_nonzero(request.active)
            else request
        )

    def _own_precoder(self, estimate: Estimate, request: Request) -> Complex:
        if np.count_nonzero(request.active):
            return self._policy.precoder.precode(estimate, request)
        return np.zeros((1, len(self._context.pilots), len(request.active)), np.complex64)

    def _own_plan(self, slot: int, latest: Decision) -> Plan | None:
        return self._policy.plan.plan(slot, latest) if slot < self._context.slots else None

    def _adopt(self, slot: int, plan: Plan) -> None:
        self._plans[slot] = replace(plan, pilots=self._frozen(plan.pilots, slot))

    def _frozen(self, pilots: Complex, slot: int) -> Complex:
        """A checked copy that nobody can change, and the same one for the same values."""
        if pilots is self._context.pilots:
            return pilots
        if (key := (pilots.shape, pilots.tobytes())) not in self._known_pilots:
            contracts.check_pilots(self._policy.plan, pilots, slot, self._context)
            if len(self._known_pilots) == _MOST_KNOWN_PILOTS:
                self._known_pilots.clear()
            self._known_pilots[key] = frozen = np.array(pilots, np.complex64)
            frozen.flags.writeable = False
        return self._known_pilots[key]
