"""What the log holds of one cell's UEs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from twin.arrays import Complex, Index
from twin.choices import Part
from twin.errors import PartError
from twin.exchange import Decision
from twin.feedback.measurement import on_ports
from twin.logs.schema import SGCS_COLUMNS
from twin.logs.writer import UnitLog
from twin.nr.report import Message
from twin.phy.directions import AZIMUTHS_DEG, azimuth_patterns
from twin.phy.modes import sgcs
from twin.sim.outcomes import Outcome
from twin.sim.sector import Sector


def own_columns(part: Part, slot: int) -> Iterator[tuple[str, Any]]:
    for name, values in part.log(slot).items() if part.columns else ():
        if name not in part.columns:
            raise PartError(f"{type(part).__name__} logs {name!r}, which is not in its columns")
        yield name, values


class CellRows:
    """Writes into the rows of the UEs that the cell has in each slot."""

    def __init__(self, sector: Sector, log: UnitLog) -> None:
        self._sector, self._air, self._log = sector, sector.air, log
        self._logging_parts = [part for part in sector.parts.values() if part.columns]
        self._unscored = defaultdict[int, list[tuple[Message, Index, Complex]]](list)
        self._is_alone = bool((sector.air.ues >= 0).all())  # a network's cells start empty

    def write(self, outcome: Outcome) -> None:
        columns, row, ues = self._log.columns, self._log.row(outcome.slot), self._air.ues
        found: dict[str, Any] = self._belief(outcome.decision) | {
            "rate": outcome.rates,
            "power": outcome.power,
            "scheduled": outcome.decision.scheduled,
            "rank": outcome.decision.ranks,
            "pilot_ports": outcome.pilot_ports,
        }
        if "interference_db" in columns:
            found["interference_db"] = 10 * np.log10(self._air.rise)
        for part in self._logging_parts:
            for name, values in own_columns(part, outcome.slot):  # an estimator's may be by antenna
                by_ue = np.broadcast_to(values, max(np.size(values), len(ues))).reshape(
                    len(ues), -1
                )
                found[name] = by_ue.mean(axis=1)
        if self._is_alone:
            for name, values in found.items():
                columns[name][row] = values
        else:
            places, taken = np.flatnonzero(ues >= 0), ues[ues >= 0]
            for name, values in found.items():
                columns[name][row, taken] = values[places] if np.ndim(values) else values
        self._write_reports(outcome.slot, row)

    def _belief(self, decision: Decision) -> dict[str, Any]:
        estimate, count = decision.estimate, len(decision.eligible)
        ues = (
            slice(count)
            if np.count_nonzero(decision.eligible) == count
            else decision.eligible.nonzero()
        )
        believed, alike = estimate.principal[ues], np.full(count, np.nan)
        if estimate.basis is not None:
            believed = believed @ estimate.basis.T
        (alike[ues],) = sgcs(believed[:, :, None], self._air.channel[ues])
        version: Any = estimate.model_version
        found = {
            "angle_deg": alike,
            "model_version": version[:count] if isinstance(version, np.ndarray) else version,
        }
        if estimate.age_slots is not None:
            found["csi_age_slots"] = np.where(estimate.known, estimate.age_slots, -1)[:count]
        return found

    def _write_reports(self, slot: int, row: int) -> None:
        columns, air = self._log.columns, self._air
        period = self._sector.context.pilot_period_slots
        for report, layers in self._sector.terminals.sent:
            ues = air.ues[report.ues]
            columns["pmi_bits"][row][ues] += report.pmi_bits
            columns["cqi_bits"][row][ues] += report.cqi_bits
            columns["ri"][row][ues] = report.rank
            if report.quantised:
                columns["cqi"][row][ues] = report.cqi
            for k in range(layers.shape[1]):
                self._unscored[report.target_slot + k * period].append((report, ues, layers[:, k]))
        for report, ues, layers in self._unscored.pop(slot, ()):
            scores = sgcs(layers, on_ports(air.channel.take(report.ues, axis=0), report.pilots))
            for name, score in zip(SGCS_COLUMNS, scores, strict=False):
                columns[name][row][ues] = score

    def beams(self, outcome: Outcome) -> dict[int, dict[str, Any]]:
        """For the replay, by the network's numbers: each UE's direction, rate and beam."""
        cell, air, decision = self._sector.context.cell, self._air, outcome.decision
        powers = np.zeros((len(air.ues), len(AZIMUTHS_DEG)))
        each_layer = azimuth_patterns(cell, decision.precoder[0].T) ** 2
        np.add.at(powers, decision.estimate.owners, each_layer)
        patterns = np.rint(255 * np.sqrt(powers)).astype(np.uint8)
        azimuths = AZIMUTHS_DEG[azimuth_patterns(cell, air.channel[:, 0, 0]).argmax(axis=1)]
        return {
            ue: {
                "azimuth_deg": float(azimuths[place]) if air.present[place] else None,
                "rate": outcome.rates[place],
                "pattern": patterns[place],
            }
            for place, ue in enumerate(air.ues.tolist())
            if ue >= 0
        }
