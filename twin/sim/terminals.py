"""The UEs' process, which serves all of them at once."""

from collections import deque
from collections.abc import Callable

import numpy as np

from twin.arrays import Complex
from twin.errors import PartError
from twin.nr.levels import LevelMeter
from twin.nr.pilots import same_pilots
from twin.nr.report import Report, choose_csi
from twin.parts import Context, Estimator, Measurement, Plan
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.sim.uplink import Uplink


class Terminals:
    """`sent` holds this slot's reports, lost or not, and `pilot_ports` what they measured."""

    def __init__(
        self, clock: Clock, context: Context, air: Air, estimator: Estimator, console: Console
    ) -> None:
        self._console = console
        self._clock, self._context, self._air, self._estimator = clock, context, air, estimator
        self._window: deque[Complex] = deque(maxlen=context.feedback.window_slots)
        self._pilots = context.pilots
        self._noise_power = context.cell.noise_power
        self._always_sounded = estimator.remembers or context.feedback.window_slots > 1
        self._pilot_noise_power = np.full(context.ues, air.pilot_noise.power)
        self._no_rise = np.ones(context.ues)
        self._meter = LevelMeter(
            context.cell, context.ues, context.slot_s, context.feedback.level_period_slots
        )
        self.sent: list[Report] = []

    def report(self, plan_for: Callable[[int], Plan], uplink: Uplink[list[Report]]) -> Process:
        air = self._air
        for slot in range(self._context.slots):
            yield self._clock.at(slot, Phase.MEASURE)
            plan = plan_for(slot)
            sounded = self._always_sounded or any(asked.any() for _, asked in plan.reports)
            self.pilot_ports = sounded * plan.pilots.size // plan.pilots.shape[-2]
            measurement = self._measure(slot, plan.pilots)
            estimate = yield from self._console.ask(
                "estimator", self._estimator.estimate, measurement
            )
            self.sent = self._reports(slot, plan, self._snapshots(measurement, estimate))
            arriving = (
                [r.only(~air.lost[r.ues]) for r in self.sent] if air.lost.any() else self.sent
            )
            uplink.send(slot, [report for report in arriving if len(report.ues)])

    def _measure(self, slot: int, pilots: Complex) -> Measurement:
        air = self._air
        rows = air.channel.reshape(-1, len(pilots)) if pilots.ndim == 2 else air.channel
        on_ports = rows @ pilots.conj()
        received = on_ports.reshape(air.noise.shape) + air.noise
        noise_power, rise = self._pilot_noise_power, air.noise_rise
        if rise is not None:  # the UE receives the channel itself, in more noise
            received, noise_power = received * rise, noise_power * rise.ravel() ** 2
        self._heard = received, self._no_rise if rise is None else rise.ravel() ** 2
        return Measurement(slot, pilots, received, air.present, noise_power)

    def _snapshots(self, measurement: Measurement, estimate: Complex) -> Complex:
        """The (snapshot, ue, subband, port) estimates on these pilots, oldest first."""
        slot, pilots, received = measurement.slot, measurement.pilots, measurement.received
        window, rise, estimate = (
            self._window,
            self._air.noise_rise,
            np.asarray(estimate, np.complex64),
        )
        if estimate.shape != received.shape or not np.isfinite(estimate).all():
            raise PartError(
                f"{type(self._estimator).__name__}.estimate must give finite values of shape "
                f"(ue, subband, port) = {received.shape}; in slot {slot} it gave {estimate.shape}"
            )
        if rise is not None:
            estimate = estimate / rise
        if window.maxlen == 1:
            return estimate[None]
        if not same_pilots(pilots, self._pilots):
            window.clear()
        self._pilots = pilots
        window.extend([estimate.copy()] * (1 if window else window.maxlen or 1))
        return np.array(window)

    def _reports(self, slot: int, plan: Plan, snapshots: Complex) -> list[Report]:
        reports, target_slot = [], slot + self._estimator.lead_slots()
        for codebook, asked in plan.reports:
            (ues,) = (asked & self._air.present).nonzero()
            if len(ues):
                own = snapshots if len(ues) == len(asked) else snapshots[:, ues]
                csi = choose_csi(codebook, own, self._noise_power, self._context.feedback)
                pilots = plan.pilots if plan.pilots.ndim == 2 else plan.pilots[ues]
                report = Report(ues, slot, target_slot, pilots, codebook, *csi)
                report.levels = self._meter.measure(slot, ues, report.saturated, *self._heard)
                reports.append(report)
        return reports
