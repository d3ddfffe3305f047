"""The base station's processes. They hold no reference to the true channel."""

from collections import deque
from collections.abc import Callable

import numpy as np

from twin.arrays import Mask, Real
from twin.errors import PartError
from twin.mac.leakage import LeakageLoop
from twin.nr import levels
from twin.nr.feedback import Report
from twin.parts import Context, Decision, Estimate, Fit, Plan, Request
from twin.scenario.policy import Policy
from twin.sim.clock import Clock, Phase, Process


class BaseStation:
    """`decision` holds what it believed and sent in this slot."""

    def __init__(self, clock: Clock, context: Context, policy: Policy) -> None:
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
            self._plan(slot, None)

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
        for slot in range(self._context.slots):
            yield self._clock.at(slot, Phase.TRANSMIT)
            self.decision = self._decide(slot, waiting())
            self._unanswered.append(self.decision)
            if slot + self.lead_slots < self._context.slots:
                self._plan(slot + self.lead_slots, self.decision)

    def retrain(
        self,
        on_job: Callable[[int, int, list[Fit]], None],
        on_swap: Callable[[int, list[Fit]], None],
    ) -> Process:
        """Run the belief's training jobs, one at a time; the old model serves until one is done."""
        belief, slot = self._policy.belief, 0
        while slot < self._context.slots:
            yield self._clock.at(slot, Phase.TRAIN)
            job = belief.next_job(slot)
            if job is not None:
                on_job(slot, slot + job.duration_slots, job.fits)
                slot += job.duration_slots
                yield self._clock.at(slot, Phase.TRAIN)
                job.deploy()
                on_swap(slot, job.fits)
            if job is None or job.duration_slots == 0:
                slot += 1

    def _decide(self, slot: int, waiting: Mask) -> Decision:
        policy, (antennas, _) = self._policy, self._context.pilots.shape
        heard = self._missed < self._context.feedback.missed_reports
        coded = self._context.coded
        request = Request(slot, heard & waiting, self._noise_power, self._weights, coded=coded)
        estimate = policy.belief.estimate(request)
        self._check_estimate(estimate, slot)
        request = request.only(estimate.known)
        request.leakage = self._leakage.leakage(estimate)
        eligible = request.active
        if request.active.any():
            chosen = policy.scheduler.select(estimate, request)
            request = request.only(chosen.active, chosen.weights)
            if not np.isfinite(request.weights[request.active]).all():
                raise PartError(
                    f"{type(policy.scheduler).__name__} gave NaN or infinite weights in slot {slot}"
                )
        if not request.active.any():
            return Decision(
                estimate,
                waiting,
                eligible,
                request,
                np.zeros((1, antennas, len(heard)), np.complex64),
            )
        precoder = np.asarray(policy.precoder.precode(estimate, request), np.complex64, order="C")
        self._check_shape(
            policy.precoder, "(subband, antenna, ue)", precoder.shape, 0, (antennas, len(heard))
        )
        return Decision(estimate, waiting, eligible, request, precoder)

    def _check_estimate(self, estimate: Estimate, slot: int) -> None:
        belief, ues = self._policy.belief, self._context.ues
        size = len(self._context.pilots) if estimate.basis is None else estimate.basis.shape[1]
        self._check_shape(
            belief, "(ue, subband, antenna)", estimate.principal.shape, 1, (ues, size)
        )
        if estimate.samples is not None and estimate.samples.shape[1:] != estimate.principal.shape:
            raise PartError(
                f"{type(belief).__name__} gave samples of shape {estimate.samples.shape}, "
                "not (sample, ue, subband, antenna)"
            )
        if np.count_nonzero(np.floor(estimate.error)):
            raise PartError(f"{type(belief).__name__} gave an error outside [0, 1) in slot {slot}")
        if not np.isfinite(estimate.principal).all():
            raise PartError(f"{type(belief).__name__} gave NaN or infinite values in slot {slot}")

    def _check_shape(
        self,
        part: object,
        axes: str,
        shape: tuple[int, ...],
        subband_axis: int,
        others: tuple[int, int],
    ) -> None:
        subbands = self._context.cell.subbands
        rest = shape[:subband_axis] + shape[subband_axis + 1 :]
        if rest != others or shape[subband_axis] not in (1, subbands):
            wanted = (*others[:subband_axis], subbands, *others[subband_axis:])
            raise PartError(f"{type(part).__name__} gave shape {shape}, not {axes} = {wanted}")

    def _plan(self, slot: int, latest: Decision | None) -> None:
        plan = self._plans[slot] = self._policy.plan.plan(slot, latest)
        pilots, (antennas, ports) = plan.pilots, self._context.pilots.shape
        if pilots is self._checked_pilots:
            return
        shapes = (antennas, ports), (self._context.ues, antennas, ports)
        if pilots.shape not in shapes or not np.allclose(
            pilots.conj().swapaxes(-1, -2) @ pilots, np.eye(ports), atol=1e-3
        ):
            raise PartError(
                f"{type(self._policy.plan).__name__} must give (antenna, port) = {antennas, ports} "
                f"pilots with Q^H Q = I; those of slot {slot} are not"
            )
        plan.pilots = self._checked_pilots = np.asarray(pilots, np.complex64)
