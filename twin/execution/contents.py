"""A folder's scenario: keeping it true to the units, and saying how another differs from it."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from twin.errors import InputError, suggest
from twin.files import file_hash, is_path_key
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, PointRecord, UnitRecord
from twin.provenance.own import own_code_hash
from twin.provenance.plug_ins import identity
from twin.provenance.reads import changed_files
from twin.scenario.keys import dotted, leaves, parse_key
from twin.scenario.study import Study
from twin.scenario.templates import written
from twin.scenario.units import Unit
from twin.settings import FILLED_IN

Tables = dict[str, Any]


def spelt(value: Any) -> str:
    """A swept value as text, the same whichever type its column has."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, default=repr)


def _values_held(sweep: Tables, manifest: Manifest, units: Sequence[UnitRecord]) -> Tables:
    """A [sweep] table with only the values at which these units are."""
    points = [manifest.points[place].values for place in {unit.point for unit in units}]
    held = {(key, spelt(value)) for values in points for key, value in values.items()}
    axes = {key: values for key, values in sweep.items() if key != "seeds"}
    return {key: [v for v in values if (key, spelt(v)) in held] for key, values in axes.items()}


def with_earlier_values(study: Study, before: Tables, old: Manifest) -> Study:
    """The study, also at the swept values that only the folder has."""
    earlier = _values_held(before.get("sweep", {}), old, [u for u in old.units if u.finished])
    sweep = dict(study.sweep)
    for key in sweep.keys() & earlier.keys():
        own, texts = sweep[key], written(sweep[key], parse_key(key))
        if any(value not in texts for value in earlier[key]):
            every = earlier[key] + [text for text in texts if text not in earlier[key]]
            sweep[key] = [own[texts.index(text)] if text in texts else text for text in every]
    if any(sweep[key] is not study.sweep[key] for key in sweep):
        with suppress(InputError):  # an earlier value no longer fits, so its units are stranded
            document = study.document.changed({("sweep",): sweep | {"seeds": study.seeds}})
            return Study.of(document, study.chosen, swept=True, quiet=True)
    return study


def described(tables: Tables, manifest: Manifest, before: Tables, kept: Collection[str]) -> Tables:
    """A scenario with the manifest's seeds and swept values, and the `kept` policies as before."""
    earlier = {name: table for name, table in before.get("policies", {}).items() if name in kept}
    seeds, sweep = manifest.seeds, _values_held(tables.get("sweep", {}), manifest, manifest.units)
    tables = {key: value for key, value in tables.items() if key != "sweep"}
    if earlier:
        tables["policies"] = tables.get("policies", {}) | earlier
    if seeds and seeds[-1] - seeds[0] + 1 == len(seeds):
        tables |= {"seed": seeds[0], "seeds": len(seeds)}
    elif seeds:
        tables, sweep = tables | {"seed": seeds[0], "seeds": 1}, sweep | {"seeds": seeds}
    return tables | ({"sweep": sweep} if sweep else {})


def _settings(tables: Tables) -> dict[str, Any]:
    """Each value by its dotted key, without the marks of what was filled in."""
    return {dotted(key): value for key, value in leaves(tables) if FILLED_IN not in key}


def inputs(study: Study) -> dict[str, str]:
    settings = (each for p in study.points for each in _settings(p.scenario.document()).items())
    paths = {value for key, value in settings if is_path_key(key, value) and isinstance(value, str)}
    return {path: file_hash(Path(path)) for path in sorted(paths) if Path(path).is_file()}


def _changed_setting(study: Study, before: Tables, old: Manifest, policy: str | None) -> str | None:
    """The first change to an input file, the world, or one policy."""
    now = inputs(study)
    if changed := [path for path, known in old.inputs.items() if now.get(path, known) != known]:
        return f"{changed[0]} has changed"
    then, now = _settings(before), _settings(study.resolved())
    others, own = ("seeds", "sweep.", "policies."), dotted(("policies", str(policy), ""))
    for key in then | now:
        counts = key.startswith(own) or not (key == "seed" or key.startswith(others))
        if counts and then.get(key) != now.get(key):
            return f"{key} was {then.get(key, 'left out')} and is now {now.get(key, 'left out')}"
    return None


def difference(
    study: Study, before: Tables, old: Manifest, outdated: tuple[UnitRecord, Unit] | None = None
) -> str:
    """Why a finished unit cannot be reused."""
    if not outdated:
        return f"seed was {old.seeds[0]} and is now {study.seeds[0]}"
    record, unit = outdated
    if not record.code:
        return "an earlier twin made it, and did not record its code"
    if setting := _changed_setting(study, before, old, unit.name):
        return setting
    if record.code != own_code_hash():
        return "the code of twin or the version of a library has changed"
    if changed := changed_files(record.reads):
        return f"{changed[0]}, which a plug-in reads, has changed"
    if record.key == unit.key or not all(identity(cls).known for cls in unit.plug_ins):
        return f"not all the code and data behind {unit.name} can be known to be the same"
    return "the code or data of a plug-in has changed"


def stranded_message(
    folder: RunFolder,
    study: Study,
    before: Tables,
    old: Manifest,
    stranded: Sequence[tuple[UnitRecord, PointRecord]],
) -> str:
    """For finished units of another world, which this call would neither redo nor may delete."""
    names = list(dict.fromkeys(record.policy for record, _ in stranded))
    removal = f"twin remove {folder.path} " + " ".join(f"--policy {name}" for name in names)
    then, now = (" and ".join(sorted(p.values)) for p in (stranded[0][1], study.points[0]))
    if then != now:
        held, asked = (
            f"a sweep over {keys}" if keys else "a run with no sweep" for keys in (then, now)
        )
        return (
            f"{folder.path} holds a different scenario ({held}, and this is {asked}). Choose "
            f"another --out, or first delete its results: {removal}"
        )
    cause = _changed_setting(study, before, old, None) or "its channel or swept values differ"
    return (
        f"{folder.path} holds a different scenario ({cause}), with finished units of "
        f"{', '.join(names)} that this call would not redo. Choose another --out, or run those too "
        f"with --update, or first delete them: {removal}"
    )


def remove(
    folder: RunFolder, policies: Sequence[str], seeds: Sequence[int], at: Mapping[str, Any]
) -> int:
    """Delete the units that match all that is named, and return how many there were."""
    if not (policies or seeds or at):
        raise InputError("name what to remove: a --policy, a --seed, or a swept value with --at")
    folder.manifest()  # so that no folder is made
    with folder.claimed():
        manifest, tables = folder.manifest(), folder.scenario()
        held = list(dict.fromkeys(unit.policy for unit in manifest.units))
        for name in (name for name in policies if name not in held):
            raise InputError(f"{folder.path} has no policy {name!r}; {suggest(name, held)}")

        def is_named(unit: UnitRecord) -> bool:
            values = manifest.points[unit.point].values
            return (
                (not policies or unit.policy in policies)
                and (not seeds or unit.seed in seeds)
                and all(key in values and spelt(values[key]) == spelt(at[key]) for key in at)
            )

        gone = list(filter(is_named, manifest.units))
        if not gone:
            raise InputError(f"no unit of {folder.path} matches all that is named")
        manifest.discarded += gone
        manifest.units = [unit for unit in manifest.units if not is_named(unit)]
        manifest.seeds = sorted({unit.seed for unit in manifest.units})
        manifest.drop_unused_points()
        for name in set(held) - {unit.policy for unit in manifest.units}:
            tables.get("policies", {}).pop(name, None)
        folder.adopt_early_scenario()
        folder.save_scenario(manifest, described(tables, manifest, {}, ()))
        folder.discard_drawings()
        folder.delete_discarded(manifest)
    return len(gone)
