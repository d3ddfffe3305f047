"""The UEs' process, which serves all of them at once."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from twin.arrays import Complex, Mask
from twin.exchange import Context, Measurement, Plan
from twin.feedback.ends import Encoder
from twin.feedback.measurement import Window, on_ports
from twin.feedback.monitoring import Monitor
from twin.nr import levels
from twin.nr.codebook import Codebook
from twin.nr.report import Message, Occasion
from twin.parts import Estimator, FeedbackScheme
from twin.sim import estimation
from twin.sim.air import Air, Noise
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.sim.delay_line import DelayLine


class Terminals:
    """`sent` holds this slot's messages, lost or not, each with the layers that it stands for, and
    `pilot_ports` what they measured."""

    def __init__(
        self,
        clock: Clock,
        context: Context,
        air: Air,
        estimator: Estimator,
        encoder_of: Callable[[FeedbackScheme | Codebook], Encoder],
        console: Console,
    ) -> None:
        self._clock, self._context, self._air, self._console = clock, context, air, console
        self._estimator, self._encoder_of = estimator, encoder_of
        self._window, self._monitor = Window(context.feedback), Monitor(context)
        self._pilot_noise_power = context.feedback.pilot_noise_power(context.cell.noise_power)
        self._always_sounded = estimator.remembers or context.feedback.window_slots > 1
        self._meter = levels.LevelMeter(
            context.cell, context.ues, context.slot_s, context.feedback.level_period_slots
        )
        self.sent: list[tuple[Message, Complex]] = []

    def report(self, plan_for: Callable[[int], Plan], uplink: DelayLine[list[Message]]) -> Process:
        air, context = self._air, self._context
        for slot in range(context.slots):
            yield self._clock.at(slot, Phase.MEASURE)
            plan, self.sent = plan_for(slot), []
            sounded = self._always_sounded and slot % context.pilot_period_slots == 0
            sounded = sounded or any(np.count_nonzero(asked) for _, asked in plan.reports)
            self.pilot_ports = sounded * plan.pilots.size // plan.pilots.shape[-2]
            if sounded or self._console.wants("estimator"):
                yield from self._measure(slot, plan)
            arriving = [message for message, _ in self.sent]
            if np.count_nonzero(air.lost):
                arriving = [message.only(~air.lost[message.ues]) for message in arriving]
            uplink.send(slot, [message for message in arriving if len(message.ues)])

    def forget(self, ue: int) -> None:
        for keeper in self._window, self._meter, self._monitor:
            keeper.forget(ue)

    def hear_of_loss(self, _slot: int, loss: tuple[FeedbackScheme, Occasion]) -> None:
        scheme, occasion = loss
        self._encoder_of(scheme).own.lost(occasion)

    def _measure(self, slot: int, plan: Plan) -> Process:
        """Receive the pilots, and fill `sent`."""
        present = self._air.present & self._context.listening
        noise = self._air.noise(present)
        heard = on_ports(self._air.channel, plan.pilots) + noise.on_pilots
        noise_power = self._pilot_noise_power * noise.rise
        measurement = Measurement(slot, plan.pilots, heard, present, noise_power)
        estimate = yield from estimation.estimate(self._estimator, measurement, self._console)

        target_slot = slot + self._estimator.lead_slots()
        self._monitor.follow(measurement, plan.monitored, target_slot, estimate)
        groups = [(present, target_slot)]
        if plan.predicting is not None:
            estimate = np.where(plan.predicting[:, None, None, None], estimate, heard)
            groups = [(present & plan.predicting, target_slot), (present & ~plan.predicting, slot)]
        self.sent = list(self._encode(slot, plan, estimate, groups, noise))
        for message, _ in self.sent:
            self._monitor.attach(message)
            message.levels = self._meter.measure(
                slot, message.ues, message.saturated, heard, noise.rise
            )
            if message.levels is not None:
                message.cqi_bits += levels.BITS * (message.levels != levels.NOT_SENT).sum(axis=1)

    def _encode(
        self, slot: int, plan: Plan, estimate: Complex, groups: list[tuple[Mask, int]], noise: Noise
    ) -> Iterator[tuple[Message, Complex]]:
        """Each group of UEs reports on its own target slot."""
        noise_power = self._context.cell.noise_power * noise.rise
        snapshots = self._window.slide(estimate[None], plan.pilots, noise_power)[:, 0]
        for (scheme, asked), (members, target_slot) in product(plan.reports, groups):
            (ues,) = (asked & members).nonzero()
            if not len(ues):
                continue
            encoder = self._encoder_of(scheme)
            own = snapshots if len(ues) == len(asked) else snapshots[:, ues]
            if encoder.intervals > 1:
                later = estimation.further(self._estimator, len(asked)) * (target_slot > slot)
                scale = np.asarray(noise_power[ues] ** -0.5, np.float32)[:, None, None, None]
                own = _one_after_another(own, [x[ues] * scale for x in later], encoder.intervals)
            colour = None if noise.colour is None else noise.colour[ues]
            yield from encoder.send(own, Occasion.of(ues, slot, target_slot, plan.pilots), colour)


def _one_after_another(first: Complex, later: list[Complex], count: int) -> Complex:
    """Intervals along the subband axis. The last stands for any that are missing."""
    given = [first, *(np.broadcast_to(each, first.shape) for each in later)]
    return np.concatenate((given + given[-1:] * count)[:count], axis=2)
