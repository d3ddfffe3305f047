"""The recorder's process: scores each slot on the true channel, and logs it."""

import json
from collections.abc import Sequence

import numpy as np

from twin.arrays import Real
from twin.channel.events import EVENTS, Event, UeEvent
from twin.choices import Part
from twin.errors import PartError
from twin.logs.writer import UnitLog
from twin.parts import Decision, Fit
from twin.scenario.schema import Scenario
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.delivery import AZIMUTHS_DEG, azimuth_patterns, deliver, principal_angles
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.transport import Transport
from twin.sim.uplink import Uplink

_FRAMES = 120  # of the replay
_POWER_LIMIT = 1 + 1e-4


class Recorder:
    def __init__(
        self, clock: Clock, scenario: Scenario, air: Air, log: UnitLog, parts: Sequence[Part]
    ) -> None:
        self._clock, self._scenario, self._air, self._log = clock, scenario, air, log
        self._logging_parts = [part for part in parts if part.columns]
        self._noise_power, self._sinr = scenario.cell.noise_power, np.empty(scenario.shape[:2])

    def record(
        self,
        station: BaseStation,
        terminals: Terminals,
        acknowledgements: Uplink[Real],
        transport: Transport | None,
    ) -> Process:
        log, slots = self._log, self._scenario.slots
        frame_slots = -(-slots // _FRAMES)
        for slot in range(slots):
            yield self._clock.at(slot, Phase.RECORD)
            row = log.row(slot)
            rates = self._score(slot, row, station.decision)
            acknowledgements.send(slot, rates.copy())
            log.columns["pilot_ports"][row] = terminals.pilot_ports
            for report in terminals.sent:
                log.columns["feedback_bits"][row, report.ues] += report.bits
                if report.quantised:
                    log.columns["cqi"][row, report.ues] = report.cqi
            for part in self._logging_parts:
                self._log_own_columns(part, slot, row)
            if slot % frame_slots == 0:
                self._log_frame(slot, station.decision, rates)
            if self._air.noise_rise is not None:
                log.columns["interference_db"][row] = 20 * np.log10(self._air.noise_rise.ravel())
            if transport:
                for name, values in transport.send(
                    station.decision, self._sinr, terminals.pilot_ports
                ).items():
                    log.columns[name][row] = values
            if slot < slots - 1:
                log.end_slot(slot)
            elif transport:
                transport.finish()

    def _score(self, slot: int, row: int, decision: Decision) -> Real:
        columns, channel = self._log.columns, self._air.channel
        estimate, scheduled = decision.estimate, decision.served.active
        rates, shares = columns["rate"][row], columns["power"][row]
        used = deliver(channel, decision.precoder, self._noise_power, self._sinr, shares)
        rates[:] = np.log1p(self._sinr).sum(axis=1) / (np.log(2) * self._sinr.shape[1])
        if not used <= _POWER_LIMIT or shares[~scheduled].any():
            raise PartError(
                f"the precoder of slot {slot} has power {used:.6g}; it must be finite, at most 1, "
                "and zero for the UEs that are not scheduled"
            )
        believed = (
            estimate.principal if estimate.basis is None else estimate.principal @ estimate.basis.T
        )
        principal_angles(
            channel, np.asarray(believed, np.complex64, order="C"), columns["angle_deg"][row]
        )
        columns["angle_deg"][row, ~decision.eligible] = np.nan
        sinr = np.maximum(np.expm1(rates * np.log(2)), 1e-10)
        columns["sinr_db"][row] = np.where(scheduled, 10 * np.log10(sinr), np.nan)
        columns["present"][row], columns["scheduled"][row] = self._air.present, scheduled
        columns["model_version"][row] = estimate.model_version
        if estimate.age_slots is not None:
            columns["csi_age_slots"][row] = np.where(estimate.known, estimate.age_slots, -1)
        return rates

    def _log_own_columns(self, part: Part, slot: int, row: int) -> None:
        for name, values in part.log(slot).items():
            if name not in part.columns:
                raise PartError(f"{type(part).__name__} logs {name!r}, which is not in its columns")
            self._log.columns[name][row] = values

    def _log_frame(self, slot: int, decision: Decision, rates: Real) -> None:
        cell, air = self._scenario.cell, self._air
        places = air.playback.model.positions(np.array([slot]))
        beams = np.rint(255 * azimuth_patterns(cell, decision.precoder[0].T)).astype(np.uint8)
        azimuths = AZIMUTHS_DEG[azimuth_patterns(cell, air.channel[:, 0]).argmax(axis=1)]
        for ue, beam in enumerate(beams):
            x_m, y_m = (None, None) if places is None else places[0, ue].tolist()
            azimuth = float(azimuths[ue]) if air.present[ue] else None
            self._log.add(
                "beams",
                slot,
                ue=ue,
                x_m=x_m,
                y_m=y_m,
                azimuth_deg=azimuth,
                rate=rates[ue],
                pattern=beam,
            )

    def script(self) -> Process:
        """Log the scripted events as they happen."""
        for slot, event in self._scenario.timeline(Event):
            yield self._clock.at(slot, Phase.WORLD)
            settings = EVENTS.document(event)
            named = isinstance(event, UeEvent) and event.ue is not None
            for ue in event.ues(0) if isinstance(event, UeEvent) and named else [None]:
                self._log.add(
                    "events", slot, kind=settings["kind"], ue=ue, detail=json.dumps(settings)
                )

    def on_job(self, slot: int | None, ready_slot: int, fits: list[Fit]) -> None:
        for fit in fits:
            self._log.add(
                "training",
                slot,
                ue=fit.ue,
                ready_slot=ready_slot,
                model_version=fit.version,
                deployed=fit.usable and ready_slot < self._scenario.slots,
                labels=fit.labels,
                steps=fit.steps,
                loss=fit.losses[-1] if fit.losses else None,
                kl=fit.kl,
                losses=fit.losses,
            )
            if slot is not None:
                self._log_model_event(slot, "training", fit)

    def on_swap(self, slot: int, fits: list[Fit]) -> None:
        for fit in fits:
            self._log_model_event(slot, "swap" if fit.usable else "diverged", fit)

    def _log_model_event(self, slot: int, kind: str, fit: Fit) -> None:
        self._log.add(
            "events", slot, kind=kind, ue=fit.ue, detail=json.dumps({"model_version": fit.version})
        )
