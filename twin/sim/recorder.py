"""The recorder, which listens to a unit and writes its log. Nothing depends on it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from twin.arrays import Complex, Real
from twin.choices import Part
from twin.errors import PartError
from twin.exchange import Decision, Fit
from twin.feedback.measurement import on_ports
from twin.logs.schema import SGCS_COLUMNS
from twin.logs.writer import UnitLog
from twin.nr.report import Message
from twin.phy.directions import AZIMUTHS_DEG, azimuth_patterns
from twin.phy.modes import sgcs
from twin.scenario.schema import Scenario
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.downlink import Outcome
from twin.sim.terminals import Terminals
from twin.world.events import EVENTS, Event, UeEvent

_FRAMES = 120  # of the replay


class Recorder:
    def __init__(
        self,
        clock: Clock,
        scenario: Scenario,
        air: Air,
        terminals: Terminals,
        log: UnitLog,
        parts: Sequence[Part],
    ) -> None:
        self._clock, self._scenario, self._air, self._log = clock, scenario, air, log
        self._terminals = terminals
        self._unscored = defaultdict[int, list[tuple[Message, Complex]]](list)
        self._logging_parts = [part for part in parts if part.columns]
        self._frame_slots = -(-scenario.slots // _FRAMES)

    def on_slot(self, outcome: Outcome) -> None:
        log, slot = self._log, outcome.slot
        columns, row = log.columns, log.row(slot)
        self._log_rates(outcome, row)
        self._log_belief(outcome.decision, row)
        columns["pilot_ports"][row] = outcome.pilot_ports
        self._log_reports(slot, row)
        for part in self._logging_parts:
            self._log_own_columns(part, slot, row)
        if slot % self._frame_slots == 0:
            self._log_frame(slot, outcome.decision, outcome.rates)
        if self._air.interference:
            columns["interference_db"][row] = 10 * np.log10(self._air.noise_rise)
        for name, values in outcome.link.items():
            columns[name][row] = values
        for packet in outcome.packets:
            log.add("packets", **vars(packet))
        if slot < self._scenario.slots - 1:
            log.end_slot(slot)

    def _log_rates(self, outcome: Outcome, row: int) -> None:
        columns, scheduled = self._log.columns, outcome.decision.scheduled
        columns["rank"][row] = ranks = outcome.decision.ranks
        columns["rate"][row], columns["power"][row] = outcome.rates, outcome.power
        columns["present"][row], columns["scheduled"][row] = outcome.present, scheduled
        sinr = np.maximum(np.expm1(outcome.rates / np.maximum(ranks, 1) * np.log(2)), 1e-10)
        columns["sinr_db"][row] = np.where(scheduled, 10 * np.log10(sinr), np.nan)

    def _log_reports(self, slot: int, row: int) -> None:
        columns = self._log.columns
        for report, layers in self._terminals.sent:
            columns["pmi_bits"][row, report.ues] += report.pmi_bits
            columns["cqi_bits"][row, report.ues] += report.cqi_bits
            columns["ri"][row, report.ues] = report.rank
            if report.quantised:
                columns["cqi"][row, report.ues] = report.cqi
            self._unscored[report.target_slot].append((report, layers))
        columns["feedback_bits"][row] = columns["pmi_bits"][row] + columns["cqi_bits"][row]
        for report, layers in self._unscored.pop(slot, ()):
            scores = sgcs(layers, on_ports(self._air.channel[report.ues], report.pilots))
            for name, score in zip(SGCS_COLUMNS, scores, strict=False):
                columns[name][row, report.ues] = score

    def _log_belief(self, decision: Decision, row: int) -> None:
        columns, estimate = self._log.columns, decision.estimate
        believed = estimate.principal[: len(decision.waiting)]
        if estimate.basis is not None:
            believed = believed @ estimate.basis.T
        (alike,) = sgcs(believed[:, :, None], self._air.channel)
        angles = np.degrees(np.arccos(np.sqrt(np.minimum(alike, 1))))  # Li et al., equation 34
        columns["angle_deg"][row] = np.where(decision.eligible, angles, np.nan)
        ues, versions = len(angles), estimate.model_version
        columns["model_version"][row] = (
            versions[:ues] if isinstance(versions, np.ndarray) else versions
        )
        if estimate.age_slots is not None:
            columns["csi_age_slots"][row] = np.where(estimate.known, estimate.age_slots, -1)[:ues]

    def _log_own_columns(self, part: Part, slot: int, row: int) -> None:
        for name, values in part.log(slot).items():
            if name not in part.columns:
                raise PartError(f"{type(part).__name__} logs {name!r}, which is not in its columns")
            column = self._log.columns[name][row]
            if np.size(values) > len(column):  # an estimator's, for each antenna
                values = np.reshape(values, (len(column), -1)).mean(axis=1)
            column[:] = values

    def _log_frame(self, slot: int, decision: Decision, rates: Real) -> None:
        cell, air = self._scenario.cell, self._air
        places = air.playback.model.positions(np.array([slot]))
        powers = np.zeros((len(rates), len(AZIMUTHS_DEG)))
        np.add.at(
            powers, decision.estimate.owners, azimuth_patterns(cell, decision.precoder[0].T) ** 2
        )
        beams = np.rint(255 * np.sqrt(powers)).astype(np.uint8)
        azimuths = AZIMUTHS_DEG[azimuth_patterns(cell, air.channel[:, 0, 0]).argmax(axis=1)]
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

    def on_job(
        self, part: str, slot: int | None, ready_slot: int, fits: list[Fit], deployed: bool
    ) -> None:
        for fit in fits:
            self._log.add(
                "training",
                slot,
                ue=fit.ue,
                ready_slot=ready_slot,
                model_version=fit.version,
                deployed=fit.usable and deployed,
                labels=fit.labels,
                steps=fit.steps,
                loss=fit.losses[-1] if fit.losses else None,
                kl=fit.kl,
                losses=fit.losses,
                part=part,
            )

    def on_event(self, kind: str, ue: int | None, detail: dict[str, Any]) -> None:
        self._log.add("events", self._clock.slot, kind=kind, ue=ue, detail=json.dumps(detail))
