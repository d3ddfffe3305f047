"""Deciding what of an existing run folder may be kept."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from twin.channel.events import EVENTS, Event
from twin.errors import InputError
from twin.files import file_hash, is_path_key
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, PointRecord, UnitRecord
from twin.scenario.policy import PARTS
from twin.scenario.study import Study
from twin.scenario.units import Point, Unit

_PACKAGES = ["twin", "numpy", "numba", "scipy", "torch", "simpy", "pyarrow"]


def plan_manifest(
    study: Study, folder: RunFolder, overwrite: bool, update: bool
) -> tuple[Manifest, list[tuple[Unit, UnitRecord]]]:
    """The folder's next manifest, and the units still to run. Nothing is written.

    Policies, seeds and swept values may be added to a folder. Any other change is refused, unless
    `overwrite` drops all its units, or `update` those that the change affects.
    """
    old = folder.manifest() if folder.exists() else None
    before = old.units if old and not overwrite else []
    old_seeds = sorted({record.seed for record in before})
    everyone = [name for point in study.points for name in point.scenario.policies]
    possible = {unit.key: unit for unit in study.units(everyone, old_seeds)} if before else {}
    packages = {name: version(name) for name in _PACKAGES}
    compatible = old and old.columns == study.columns() and old.packages["twin"] == packages["twin"]
    if old and before and not study.sweep and study.seeds[0] != old.seeds[0]:
        compatible = False
    kept = {record.key: record for record in before if compatible and record.key in possible}
    if old and len(kept) < len(before) and not update:
        raise InputError(
            f"{folder.path} holds a different scenario ({_difference(study, folder, old)}). Choose "
            "another --out, or pass --update to redo what changed, or --overwrite to redo it all"
        )
    wanted = {unit.key: unit for unit in study.units()}
    units, places = (
        {key: possible[key] for key in kept} | wanted,
        {id(p): k for k, p in enumerate(study.points)},
    )
    number, records = max((int(record.id.partition("-")[0]) for record in before), default=0), {}
    # The files decide, since a kill or a full disk may come between them and the manifest.
    rows = folder.row_counts(record.id for record in kept.values() if not record.error)
    for key, unit in units.items():
        world = unit.point.scenario
        number += key not in kept
        records[key] = UnitRecord(
            id=kept[key].id if key in kept else f"{number:05d}-{key[:8]}",
            key=key,
            policy=unit.name,
            settings=unit.settings_hash,
            belief=PARTS["belief"].document(unit.policy.belief)["kind"],
            seed=unit.seed,
            point=places[id(unit.point)],
            finished=key in kept and rows.get(kept[key].id) == world.slots * world.ues.count,
        )
    manifest = Manifest(
        name=study.document.name,
        packages=packages,
        seeds=sorted({record.seed for record in records.values()}),
        inputs=_inputs(study),
        columns=study.columns(),
        points=[_point_record(point) for point in study.points],
        units=list(records.values()),
    )
    return manifest, [
        (unit, records[key]) for key, unit in wanted.items() if not records[key].finished
    ]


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
    )


def _leaves(table: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(table, list) and table and isinstance(table[0], dict):
        table = dict(enumerate(table))
    if not isinstance(table, dict):
        yield prefix[:-1], table
        return
    for key, value in table.items():
        yield from _leaves(value, f"{prefix}{key}.")


def _inputs(study: Study) -> dict[str, str]:
    leaves = (leaf for point in study.points for leaf in _leaves(point.scenario.document()))
    paths = {value for key, value in leaves if is_path_key(key) and isinstance(value, str)}
    return {path: file_hash(Path(path)) for path in sorted(paths) if Path(path).is_file()}


def _difference(study: Study, folder: RunFolder, old: Manifest) -> str:
    inputs = _inputs(study)
    if changed := [path for path, known in old.inputs.items() if inputs.get(path, known) != known]:
        return f"{changed[0]} has changed"
    then, now = dict(_leaves(folder.scenario())), dict(_leaves(study.resolved()))
    for key in then | now:
        if key != "seeds" and then.get(key) != now.get(key):
            return f"{key} was {then.get(key, 'left out')} and is now {now.get(key, 'left out')}"
    return "the code of twin or of a plug-in has changed"
