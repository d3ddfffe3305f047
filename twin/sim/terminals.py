"""The UEs' process, which serves all of them at once."""

from collections.abc import Callable

import numpy as np

from twin.arrays import Complex, all_finite
from twin.errors import PartError
from twin.exchange import Context, Measurement, Plan
from twin.feedback.ends import Encoder
from twin.feedback.measurement import Window, received
from twin.nr import levels
from twin.nr.codebook import Codebook
from twin.nr.report import Message, Occasion
from twin.parts import Estimator, FeedbackScheme
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.sim.delay_line import DelayLine


class Terminals:
    """`sent` holds this slot's messages, lost or not, and `pilot_ports` what they measured."""

    def __init__(
        self,
        clock: Clock,
        context: Context,
        air: Air,
        estimator: Estimator,
        encoder_of: Callable[[FeedbackScheme | Codebook], Encoder],
        console: Console,
    ) -> None:
        self._clock, self._slots, self._air, self._console = clock, context.slots, air, console
        self._estimator, self._encoder_of = estimator, encoder_of
        self._window = Window(context.feedback)
        self._always_sounded = estimator.remembers or context.feedback.window_slots > 1
        self._meter = levels.LevelMeter(
            context.cell, context.ues, context.slot_s, context.feedback.level_period_slots
        )
        self.sent: list[Message] = []

    def report(self, plan_for: Callable[[int], Plan], uplink: DelayLine[list[Message]]) -> Process:
        air, ask = self._air, self._console.ask
        for slot in range(self._slots):
            yield self._clock.at(slot, Phase.MEASURE)
            plan = plan_for(slot)
            sounded = self._always_sounded or any(
                np.count_nonzero(asked) for _, asked in plan.reports
            )
            self.pilot_ports = sounded * plan.pilots.size // plan.pilots.shape[-2]
            heard = received(air.channel, plan.pilots, air.noise)
            noise_power = air.pilot_noise.power * air.noise_rise
            measurement = Measurement(slot, plan.pilots, heard, air.present, noise_power)
            estimate = yield from ask("estimator", self._estimator.estimate, measurement)
            self.sent = self._messages(plan, measurement, self._checked(estimate, measurement))
            arriving = self.sent
            if np.count_nonzero(air.lost):
                arriving = [message.only(~air.lost[message.ues]) for message in arriving]
            uplink.send(slot, [message for message in arriving if len(message.ues)])

    def hear_of_loss(self, _slot: int, loss: tuple[FeedbackScheme, Occasion]) -> None:
        scheme, occasion = loss
        self._encoder_of(scheme).own.lost(occasion)

    def _checked(self, estimate: Complex, measurement: Measurement) -> Complex:
        estimate, wanted = np.asarray(estimate, np.complex64), measurement.received.shape
        if estimate.shape != wanted or not all_finite(estimate):
            raise PartError(
                f"{type(self._estimator).__name__}.estimate must give finite values of shape "
                f"(ue, subband, port) = {wanted}; in slot {measurement.slot} it gave "
                f"{estimate.shape}"
            )
        return estimate

    def _messages(self, plan: Plan, measurement: Measurement, estimate: Complex) -> list[Message]:
        air, slot, messages = self._air, measurement.slot, []
        snapshots = self._window.slide(estimate[None], plan.pilots, air.noise_power)[:, 0]
        for scheme, asked in plan.reports:
            (ues,) = (asked & air.present).nonzero()
            if not len(ues):
                continue
            occasion = Occasion.of(ues, slot, slot + self._estimator.lead_slots(), plan.pilots)
            own = snapshots if len(ues) == len(asked) else snapshots[:, ues]
            message, _ = self._encoder_of(scheme).send(own, occasion)
            message.levels = self._meter.measure(
                slot, ues, message.saturated, measurement.received, air.noise_rise
            )
            if message.levels is not None:
                message.cqi_bits += levels.BITS * (message.levels != levels.NOT_SENT).sum(axis=1)
            messages.append(message)
        return messages
