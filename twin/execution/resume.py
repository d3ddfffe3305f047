"""Deciding which units of a run folder are kept, redone or added.

A folder holds one scenario, which grows by policies, seeds and swept values. A finished unit leaves
it only when it has been redone.
"""

import base64
import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tomli_w

from twin.channel.models import Buildings
from twin.errors import InputError
from twin.execution import contents
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, MapRecord, NetworkRecord, PointRecord, UnitRecord
from twin.provenance.own import own_code_hash, versions
from twin.provenance.reads import changed_files
from twin.scenario.leaks import check_leaks
from twin.scenario.study import Study
from twin.scenario.units import Point, Unit
from twin.world.events import EVENTS, Event
from twin.world.network import Deployment


@dataclass
class Plan:
    manifest: Manifest
    """As the run starts. Its columns and inputs include those of the units from before."""
    scenario: dict[str, Any]
    """The tables that will describe the folder."""
    swept: dict[str, Any]
    """A value of each swept key."""
    columns: dict[str, str]
    inputs: dict[str, str]
    keys: set[str] = field(default_factory=set)
    """Of the units that today's scenario and code would make."""
    to_run: list[tuple[Unit, UnitRecord]] = field(default_factory=list)
    replaced: dict[int, int] = field(default_factory=dict)
    """For the number of each unit that is redone, its place among the manifest's units."""


def plan(
    asked: Study, folder: RunFolder, overwrite: bool, update: bool, by_hand: bool = False
) -> Plan:
    """What to do to a folder. Nothing is written.

    `overwrite` redoes the units that are asked for. Both it and `update` allow the chosen policies'
    outdated units to be redone, at every seed and point, so that a name keeps one meaning. A unit
    that is stepped `by_hand` may join others that were.
    """
    old = folder.manifest() if folder.exists() else _empty(asked)
    whole = _whole_units(folder, old)
    for record in old.units:
        record.finished |= record.id in whole
    if not any(record.finished for record in old.units):
        old = _empty(asked).model_copy(update={"discarded": old.discarded + old.units})
    before = folder.scenario() if old.units else {}
    sorter = _Sorter(asked, contents.with_earlier_values(asked, before, old), old, whole, overwrite)
    study, planned, manifest = sorter.study, sorter.planned, sorter.planned.manifest
    for record in old.units:
        sorter.take(record, is_trusted=by_hand and record.steered)

    if sorter.stranded:
        raise InputError(contents.stranded_message(folder, study, before, old, sorter.stranded))
    other_seed = old.units and not (asked.sweep or by_hand) and asked.seeds[0] not in old.seeds
    if (sorter.outdated or other_seed) and not (update or overwrite):
        cause = contents.difference(study, before, old, *sorter.outdated[:1])
        raise InputError(
            f"{folder.path} holds a different scenario ({cause}). Choose another --out, or pass "
            "--update to redo what changed, or --overwrite to redo it all"
        )
    sorter.add_new_units()
    manifest.seeds = sorted({record.seed for record in manifest.units})
    manifest.columns, manifest.inputs = old.columns | planned.columns, old.inputs | planned.inputs
    manifest.scenario = tomli_w.dumps(before) if before else None
    planned.scenario = contents.described(study.resolved(), manifest, before, sorter.as_before)
    return planned


class _Sorter:
    """Sorts a folder's units into a plan. `study` is `asked`, at the folder's points too."""

    def __init__(
        self, asked: Study, study: Study, old: Manifest, whole: set[str], overwrite: bool
    ) -> None:
        self.study, self._chosen = study, asked.chosen
        self._old, self._whole, self._overwrite = old, whole, overwrite
        self._points = {_place(point.values): k for k, point in enumerate(study.points)}
        self._wanted = {
            (unit.name, unit.seed, self._points.get(_place(unit.point.values))): True
            for unit in asked.units()
        }
        self.outdated: list[tuple[UnitRecord, Unit]] = []
        """Those that may be redone only with the user's consent."""
        self.stranded: list[tuple[UnitRecord, PointRecord]] = []
        """Those of another world, which this call does not redo."""
        self.as_before: set[str] = set()
        """The policies that stay as they were, whatever the scenario now says of them."""
        manifest = _empty(study)
        manifest.points = [*map(_point_record, study.points), *old.points]
        manifest.discarded = old.discarded + [unit for unit in old.units if not unit.finished]
        swept, inputs = study.points[0].values, contents.inputs(study)
        self.planned = Plan(manifest, {}, swept, study.columns(), inputs)

    def take(self, record: UnitRecord, is_trusted: bool) -> None:
        then = self._old.points[record.point]
        place = self._points.get(_place(then.values))
        is_wanted = self._wanted.pop((record.policy, record.seed, place), False)
        unit = self._unit(record.policy, record.seed, place)
        if not record.finished:
            if unit:
                self._add(unit, record.number, is_wanted)
            return
        same_world = place is not None and self.study.points[place].world_hash == then.world
        record.point = (
            place if same_world and place is not None else len(self._points) + record.point
        )
        record.error = None
        if not unit or record.successor != unit.key:
            record.successor = None
        if unit and unit.name in self._chosen:
            is_current = _is_current(record, unit) or (is_trusted and record.key == unit.key)
            self._keep_or_redo(record, unit, is_wanted, is_current)
        elif not same_world:
            self.stranded.append((record, then))
        elif not unit or unit.settings_hash != record.settings:
            self.as_before.add(record.policy)
        self.planned.manifest.units.append(record)

    def add_new_units(self) -> None:
        first = max((record.number for record in self._old.units), default=0) + 1
        for number, wanted in enumerate(self._wanted, first):
            unit = self._unit(*wanted)
            assert unit
            self._add(unit, number, True)

    def _unit(self, name: str, seed: int, place: int | None) -> Unit | None:
        """What today's scenario makes of a policy at a point, if it has both."""
        if place is None or name not in self.study.points[place].scenario.policies:
            return None
        unit = Unit(self.study.points[place], name, seed)
        self.planned.keys.add(unit.key)
        return unit

    def _keep_or_redo(
        self, record: UnitRecord, unit: Unit, is_wanted: bool, is_current: bool
    ) -> None:
        if not (record.successor or is_current):
            self.outdated.append((record, unit))
        elif not (record.successor or (self._overwrite and is_wanted)) and record.id in self._whole:
            return
        if not is_wanted:
            check_leaks(unit.point.scenario, [unit.seed])
        record.successor = unit.key
        self.planned.replaced[record.number] = len(self.planned.manifest.units)
        self.planned.to_run.append((unit, self._record(unit, record.number)))

    def _add(self, unit: Unit, number: int, run: bool) -> None:
        self.planned.manifest.units.append(record := self._record(unit, number))
        if run:
            self.planned.to_run.append((unit, record))

    def _record(self, unit: Unit, number: int) -> UnitRecord:
        return UnitRecord(
            id=f"{number:05d}-{unit.key[:8]}",
            key=unit.key,
            policy=unit.name,
            settings=unit.settings_hash,
            belief=unit.policy.belief_kind,
            mixed=unit.policy.others is not None,
            seed=unit.seed,
            point=self._points[_place(unit.point.values)],
            code=own_code_hash(),
            reusable=not unit.plug_ins,  # what a plug-in reads is known only once it has run
        )


def _empty(study: Study) -> Manifest:
    name = study.document.name
    return Manifest(
        name=name, packages=versions(), seeds=[], inputs={}, columns={}, points=[], units=[]
    )


def _whole_units(folder: RunFolder, manifest: Manifest) -> set[str]:
    """The files decide, since a kill or a full disk may come between them and the manifest."""
    deleting = {record.id for record in manifest.discarded}
    sizes = {
        record.id: manifest.points[record.point].slots * manifest.points[record.point].ues
        for record in manifest.units
        if record.finished or (record.reusable and not record.error and record.id not in deleting)
    }
    return {unit_id for unit_id, rows in folder.row_counts(sizes).items() if rows == sizes[unit_id]}


def _is_current(record: UnitRecord, unit: Unit) -> bool:
    return record.key == unit.key and record.reusable and not changed_files(record.reads)


def _place(values: dict[str, Any]) -> frozenset[tuple[str, Any]]:
    return frozenset((key, contents.spelt(value)) for key, value in values.items())


def _point_record(point: Point) -> PointRecord:
    scenario = point.scenario
    return PointRecord(
        values=point.values,
        world=point.world_hash,
        slots=scenario.slots,
        slot_ms=scenario.slot_ms,
        ues=scenario.ues.count,
        one_drop=not scenario.channel.random,
        coded=scenario.link is not None,
        events=[(slot, EVENTS.document(event)["kind"]) for slot, event in scenario.timeline(Event)],
        mean_power=getattr(scenario.channel, "mean_power", None),
        network=scenario.network and _network_record(scenario.network, scenario.cell.bandwidth_mhz),
        map=_map_record(scenario.channel.buildings(scenario)),
    )


def _map_record(buildings: Buildings | None) -> MapRecord | None:
    if buildings is None:
        return None
    from matplotlib.image import imsave

    picture, shades = io.BytesIO(), np.sqrt(buildings.heights_m - buildings.heights_m.min()).round()
    imsave(picture, shades, 0, 2.2 * shades.max() + 1, "Greys", "png", "lower")
    return MapRecord(
        reach_m=buildings.reach_m, picture=base64.b64encode(picture.getvalue()).decode()
    )


def _network_record(network: Deployment, bandwidth_mhz: float) -> NetworkRecord:
    cells, step = network.cells(), network.repeat_m
    return NetworkRecord(
        cells=[(cell.position_m.real, cell.position_m.imag, cell.bearing_deg) for cell in cells],
        repeat_m=None if step is None else (step.real, step.imag),
        upgraded=network.upgraded,
        bandwidth_mhz=bandwidth_mhz,
    )
