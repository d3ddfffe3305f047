"""The recorder, which listens to a unit and writes its log. Nothing depends on it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from twin.exchange import Fit
from twin.logs.writer import UnitLog
from twin.scenario.schema import Scenario
from twin.sim.air import LoneAir
from twin.sim.cell_rows import CellRows, own_columns
from twin.sim.clock import Clock, Phase, Process
from twin.sim.network_air import NetworkAir
from twin.sim.outcomes import NetworkOutcome, Outcome
from twin.sim.sector import Sector
from twin.world.events import EVENTS, Event, UeEvent

_FRAMES, _NETWORK_FRAMES = 120, 30  # of the replay


class Recorder:
    def __init__(
        self,
        clock: Clock,
        scenario: Scenario,
        air: LoneAir | NetworkAir,
        sectors: Sequence[Sector],
        log: UnitLog,
    ) -> None:
        self._clock, self._scenario, self._air, self._log = clock, scenario, air, log
        self._sectors, self._rows = sectors, [CellRows(sector, log) for sector in sectors]
        self._frame_slots = -(-scenario.slots // (_NETWORK_FRAMES if scenario.network else _FRAMES))
        log.complete = self._complete
        kinds: dict[type, int] = {}
        for number, sector in enumerate(sectors):  # cells of one policy start from the same models
            if kinds.setdefault(type(sector.policy), number) == number:
                for key, part in sector.parts.items():
                    self.on_job(number, key, None, 0, part.pretraining(), True)

    def on_slot(self, outcome: Outcome | NetworkOutcome, by_cell: Sequence[Outcome]) -> None:
        log, slot = self._log, outcome.slot
        columns, row = log.columns, log.row(slot)
        for rows, own in zip(self._rows, by_cell, strict=True):
            rows.write(own)
        columns["present"][row] = outcome.present
        columns["cell"][row] = outcome.cell if isinstance(outcome, NetworkOutcome) else 0
        for name, values in (*outcome.link.items(), *own_columns(self._air.model, slot)):
            columns[name][row] = values
        if slot % self._frame_slots == 0:
            self._log_frame(slot, by_cell)
        for packet in outcome.packets:
            log.add("packets", **vars(packet))
        if slot < self._scenario.slots - 1:
            log.end_slot(slot)

    def _complete(self) -> None:
        """The cells leave a squared cosine in the place of each angle (Li et al., equation 34)."""
        columns = self._log.columns
        columns["feedback_bits"][:] = columns["pmi_bits"] + columns["cqi_bits"]
        columns["angle_deg"][:] = np.degrees(np.arccos(np.sqrt(columns["angle_deg"].clip(max=1))))
        sinr = np.expm1(columns["rate"] * np.log(2) / columns["rank"].clip(1)).clip(1e-10)
        columns["sinr_db"][:] = np.where(columns["scheduled"], 10 * np.log10(sinr), np.nan)

    def _log_frame(self, slot: int, by_cell: Sequence[Outcome]) -> None:
        places, found = self._air.positions(slot), dict[int, dict[str, Any]]()
        for cell, (rows, outcome) in enumerate(zip(self._rows, by_cell, strict=True)):
            found |= {ue: own | {"cell": cell} for ue, own in rows.beams(outcome).items()}
        for ue in range(self._scenario.ues.count):
            x_m, y_m = (None, None) if places is None else places[ue].tolist()
            self._log.add("beams", slot, ue=ue, x_m=x_m, y_m=y_m, **found.get(ue, {"rate": 0}))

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
        self,
        cell: int,
        part: str,
        slot: int | None,
        ready_slot: int,
        fits: list[Fit],
        deployed: bool,
    ) -> None:
        for fit in fits:
            self._log.add(
                "training",
                slot,
                ue=self._sectors[cell].number_of(fit.ue),
                cell=cell,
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

    def on_event(self, kind: str, ue: int | None, cell: int, detail: dict[str, Any]) -> None:
        self._log.add(
            "events", self._clock.slot, kind=kind, ue=ue, cell=cell, detail=json.dumps(detail)
        )
