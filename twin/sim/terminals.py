"""The UEs' process, which serves all of them at once."""

from collections.abc import Callable, Generator
from itertools import product

import numpy as np
import simpy

from twin.arrays import Complex, Real, all_finite
from twin.errors import PartError
from twin.exchange import Context, Measurement, Plan
from twin.feedback.ends import Encoder
from twin.feedback.measurement import Window, on_ports
from twin.feedback.monitoring import Monitor
from twin.nr import levels
from twin.nr.codebook import Codebook
from twin.nr.report import Message, Occasion
from twin.parts import Estimator, FeedbackScheme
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
        self._clock, self._slots, self._air, self._console = clock, context.slots, air, console
        self._estimator, self._encoder_of = estimator, encoder_of
        self._window, self._listening = Window(context.feedback), context.listening
        self._noise_power = context.cell.noise_power
        self._pilot_noise_power = context.feedback.pilot_noise_power(self._noise_power)
        self._context, self._period = context, context.pilot_period_slots
        self._monitor: Monitor | None = None
        self._always_sounded = estimator.remembers or context.feedback.window_slots > 1
        self._meter = levels.LevelMeter(
            context.cell, context.ues, context.slot_s, context.feedback.level_period_slots
        )
        self.sent: list[tuple[Message, Complex]] = []

    def report(self, plan_for: Callable[[int], Plan], uplink: DelayLine[list[Message]]) -> Process:
        air, listening = self._air, self._listening
        for slot in range(self._slots):
            yield self._clock.at(slot, Phase.MEASURE)
            plan, self.sent = plan_for(slot), []
            sounded = (self._always_sounded and slot % self._period == 0) or any(
                np.count_nonzero(asked) for _, asked in plan.reports
            )
            self.pilot_ports = sounded * plan.pilots.size // plan.pilots.shape[-2]
            if sounded or self._console.wants("estimator"):
                present = air.present & listening
                noise = air.noise(present)
                heard = on_ports(air.channel, plan.pilots) + noise.on_pilots
                measurement = Measurement(
                    slot, plan.pilots, heard, present, self._pilot_noise_power * noise.rise
                )
                estimate = yield from self._estimate(measurement)
                self.sent = self._send(plan, measurement, estimate, noise)
            arriving = [message for message, _ in self.sent]
            if np.count_nonzero(air.lost):
                arriving = [message.only(~air.lost[message.ues]) for message in arriving]
            uplink.send(slot, [message for message in arriving if len(message.ues)])

    def forget(self, ue: int) -> None:
        self._window.forget(ue)
        self._meter.forget(ue)
        if self._monitor:
            self._monitor.forget(ue)

    def hear_of_loss(self, _slot: int, loss: tuple[FeedbackScheme, Occasion]) -> None:
        scheme, occasion = loss
        self._encoder_of(scheme).own.lost(occasion)

    def _estimate(self, measurement: Measurement) -> Generator[simpy.Event, None, Complex]:
        """The estimator's answer to (ue, subband, rx, port) pilots, in that shape."""
        estimator, heard, slot = self._estimator, measurement.received, measurement.slot
        if heard.shape[2] == 1:
            facts = measurement.present, measurement.noise_power
            measurement = Measurement(slot, measurement.pilots, heard[:, :, 0], *facts)
        elif not estimator.sees_antennas:
            measurement = _by_antenna(measurement)
        estimate = yield from self._console.ask("estimator", estimator.estimate, measurement)
        estimate, wanted = np.asarray(estimate, np.complex64), measurement.received.shape
        if estimate.shape != wanted or not all_finite(estimate):
            raise PartError(
                f"{type(estimator).__name__}.estimate must give finite values of shape "
                f"(ue, subband, port) = {wanted}; in slot {slot} it gave {estimate.shape}"
            )
        return self._by_ue(estimate)

    def _send(
        self, plan: Plan, measurement: Measurement, estimate: Complex, noise: Noise
    ) -> list[tuple[Message, Complex]]:
        slot, noise_power = measurement.slot, self._noise_power * noise.rise
        target_slot, present = slot + self._estimator.lead_slots(), measurement.present
        groups = [(present, target_slot)]
        if plan.predicting is not None and not plan.predicting.all():
            groups = [(present & plan.predicting, target_slot), (present & ~plan.predicting, slot)]
        self._monitor_predictions(plan, measurement, estimate, target_slot)
        snapshots = self._window.slide(
            self._used(plan, measurement, estimate)[None], plan.pilots, noise_power
        )[:, 0]
        sent = []
        for (scheme, asked), (members, target_slot) in product(plan.reports, groups):
            (ues,) = (asked & members).nonzero()
            if len(ues):
                encoder = self._encoder_of(scheme)
                own = snapshots if len(ues) == len(asked) else snapshots[:, ues]
                if encoder.intervals > 1:
                    later = self._further() if target_slot > slot else []
                    own = _with_intervals(
                        own, [each[ues] for each in later], noise_power[ues], encoder.intervals
                    )
                colour = None if noise.colour is None else noise.colour[ues]
                sent += encoder.send(own, Occasion.of(ues, slot, target_slot, plan.pilots), colour)
        for message, _ in sent:
            if self._monitor:
                self._monitor.attach(message)
            message.levels = self._meter.measure(
                slot, message.ues, message.saturated, measurement.received, noise.rise
            )
            if message.levels is not None:
                message.cqi_bits += levels.BITS * (message.levels != levels.NOT_SENT).sum(axis=1)
        return sent

    def _monitor_predictions(
        self, plan: Plan, measurement: Measurement, estimate: Complex, target_slot: int
    ) -> None:
        if plan.monitored is not None and len(
            ues := np.flatnonzero(plan.monitored & measurement.present)
        ):
            self._monitor = self._monitor or Monitor(self._context)
            self._monitor.hold(ues, target_slot, estimate, measurement.received)
        if self._monitor:
            self._monitor.compare(measurement.slot, plan.pilots, measurement.received)

    @staticmethod
    def _used(plan: Plan, measurement: Measurement, estimate: Complex) -> Complex:
        if plan.predicting is None:
            return estimate
        return np.where(plan.predicting[:, None, None, None], estimate, measurement.received)

    def _further(self) -> list[Complex]:
        return [self._by_ue(np.asarray(each, np.complex64)) for each in self._estimator.further()]

    def _by_ue(self, estimate: Complex) -> Complex:
        """(ue, subband, rx, port), from the estimator's own shape."""
        if estimate.ndim == 4:
            return estimate
        return estimate.reshape(self._context.ues, -1, *estimate.shape[1:]).swapaxes(1, 2)


def _with_intervals(first: Complex, later: list[Complex], noise_power: Real, count: int) -> Complex:
    """Several intervals along the subband axis. The last stands for any that are missing."""
    scale = np.asarray(noise_power**-0.5, np.float32)[:, None, None, None]
    given = [first, *(np.broadcast_to(each * scale, first.shape) for each in later)]
    return np.concatenate((given + given[-1:] * count)[:count], axis=2)


def _by_antenna(measurement: Measurement) -> Measurement:
    """The same, with each antenna of a UE as a UE of its own."""
    (_, subbands, antennas, ports), pilots = measurement.received.shape, measurement.pilots
    return Measurement(
        measurement.slot,
        pilots if pilots.ndim == 2 else pilots.repeat(antennas, axis=0),
        measurement.received.swapaxes(1, 2).reshape(-1, subbands, ports),
        measurement.present.repeat(antennas),
        measurement.noise_power.repeat(antennas),
    )
