"""Running a study into a folder."""

import math
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pyarrow as pa

from twin.errors import InputError
from twin.execution import workers
from twin.execution.resume import Plan, plan
from twin.execution.task import SLOTS, Task
from twin.files import cache_folder
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, UnitRecord
from twin.logs.schema import schemas
from twin.progress import Count, is_heard, posted, reporting
from twin.provenance.imports import Imports
from twin.provenance.own import check_own_code_is_current
from twin.provenance.reads import Reads, changed_files
from twin.scenario.study import Study
from twin.sim.network import Network

_MANIFEST_SHARE = 0.02  # of the time
_MOST_SHARED_BYTES, _SHARE_OF_FREE_DISK = 8e9, 0.25


def execute(
    study: Study,
    folder: RunFolder,
    jobs: int | None = None,
    overwrite: bool = False,
    update: bool = False,
    cluster: str | None = None,
) -> Manifest:
    """Run the units that the folder lacks. One that fails is marked so, and the others go on."""
    from loky import cpu_count

    check_own_code_is_current()
    schemas(study.points[0].values, study.columns())  # a clash of names is refused before any work
    with ExitStack() as stack:
        client = cluster and stack.enter_context(closing(workers.connect(cluster)))
        stack.enter_context(folder.claimed())
        planned = plan(study, folder, overwrite, update)
        tasks = _slowest_first(_prepare(planned, folder))
        _share_channels(tasks, folder)
        stack.callback(folder.delete_drafts)
        jobs = min(jobs or cpu_count(), len(tasks))
        if client:
            outcomes = workers.on_cluster(tasks, client)
        elif jobs > 1:
            outcomes = workers.in_local_workers(tasks, jobs)
        else:
            outcomes = workers.in_this_process(tasks)
        stack.enter_context(reporting(partial(_counts, tasks, folder)))
        _record(stack.enter_context(closing(outcomes)), planned, folder)
        _tidy(planned, folder)
    return planned.manifest


@contextmanager
def by_hand(study: Study, folder: RunFolder, overwrite: bool) -> Iterator[Network]:
    """A study's one unit, for the caller to step. If the caller decides anything, the unit is
    never reused, and is not taken for the same policy's in another folder."""
    with folder.claimed():
        planned = plan(study, folder, overwrite, update=False, by_hand=True)
        if len(planned.to_run) != 1:
            raise InputError(
                f"{folder.path} already holds {study.chosen[0]}; choose another out or name, "
                "or pass overwrite=True to redo this seed"
            )
        planned.to_run[0][1].reusable = False
        (task,) = _prepare(planned, folder)
        with task.network() as network:
            yield network
        if network.slots_run == network.context.slots:
            task.record.steered = network.steered
            reads = Reads(complete=not (network.steered or task.unit.plug_ins))
            _record(iter([(task, workers.Finished(reads, task.saved))]), planned, folder)
            _tidy(planned, folder)


def _prepare(planned: Plan, folder: RunFolder) -> list[Task]:
    """Bring the folder to the plan's start, which deletes only what never finished."""
    manifest = planned.manifest
    finished = [record for record in manifest.units if record.finished]
    layout = schemas(planned.swept, manifest.columns)
    if finished:
        layout = _with_columns_of(folder.layout(), layout)
    if folder.exists():
        folder.adopt_early_scenario()
    folder.delete_drafts()
    folder.delete_discarded(manifest)
    if not planned.replaced:
        folder.save_scenario(manifest, planned.scenario)
    folder.lay_out(layout, [record for record in finished if not record.successor])
    models, imports = [folder.models, cache_folder()], Imports.current
    return [
        Task(
            unit,
            record,
            folder.staging(record) if record.number in planned.replaced else folder,
            layout,
            models,
            imports,
            imports.reads,
            folder.progress / record.id if is_heard() else None,
        )
        for unit, record in planned.to_run
    ]


def _with_columns_of(old: dict[str, pa.Schema], new: dict[str, pa.Schema]) -> dict[str, pa.Schema]:
    """The new schemas, with any other columns that finished units have."""
    return {
        name: pa.schema({field.name: field for field in [*old.get(name, ()), *schema]}.values())
        for name, schema in new.items()
    }


def _record(
    outcomes: Iterator[tuple[Task, workers.Outcome]], planned: Plan, folder: RunFolder
) -> None:
    """Enter the units as they end. A large sweep's manifest is slow to write, so in batches."""
    ended: list[UnitRecord] = []
    due_s, first = 0.0, True

    def enter() -> None:
        nonlocal first
        batch, ended[:] = ended[:], []
        _replace_predecessors(batch, planned, folder)
        if first and any(record.finished for record in batch):
            first = False
            folder.discard_drawings()
            folder.save_scenario(planned.manifest, planned.scenario)
        else:
            folder.save_manifest(planned.manifest)

    try:
        for task, outcome in outcomes:
            record = task.record
            if isinstance(outcome, str):
                record.error = outcome
            else:
                reads, record.saved = outcome
                record.finished, record.reads = True, reads.files
                record.reusable = reads.complete and not changed_files(planned.inputs)
            ended.append(record)
            if (start_s := time.monotonic()) >= due_s:
                enter()
                due_s = start_s + (time.monotonic() - start_s) / _MANIFEST_SHARE
    finally:
        enter()


def _replace_predecessors(ended: list[UnitRecord], planned: Plan, folder: RunFolder) -> None:
    """A unit that was redone takes the old one's place. If it failed, the old one stays."""
    manifest, successors = planned.manifest, []
    for record in (record for record in ended if record.number in planned.replaced):
        place = planned.replaced[record.number]
        if record.finished:
            manifest.discarded.append(manifest.units[place])
            manifest.units[place] = record.model_copy(update={"finished": False})
            successors.append((place, record))
        else:
            manifest.units[place].error = record.error
    if successors:
        folder.delete_discarded(manifest)
    for place, record in successors:
        folder.take_staged(record)
        manifest.units[place] = record


def _tidy(planned: Plan, folder: RunFolder) -> None:
    """Drop the columns, inputs and points that only replaced units had."""
    manifest = planned.manifest
    if all(record.key in planned.keys and not record.successor for record in manifest.units):
        manifest.columns, manifest.inputs = planned.columns, planned.inputs
        finished = [record for record in manifest.units if record.finished]
        folder.lay_out(schemas(planned.swept, manifest.columns), finished)
    manifest.drop_unused_points()
    folder.save_manifest(manifest)


def _slowest_first(tasks: list[Task]) -> list[Task]:
    """Start on each offline model at once, and put last the units that would wait for it."""
    seen, ranks = set(), []
    for task in tasks:
        parts = task.unit.policy.every_part().values()
        models = str([part.document() for part in parts if part.trained_in()])
        ranks.append(1 if models == "[]" else 2 if models in seen else 0)
        seen.add(models)
    return [tasks[k] for k in sorted(range(len(tasks)), key=ranks.__getitem__)]


def _share_channels(tasks: Sequence[Task], folder: RunFolder) -> None:
    """Give the units of each world and seed one file for their channel, while there is room.

    A network computes only the links that its policy's awake UEs need, and a model that logs
    columns has to run in each unit.
    """
    alike = defaultdict(list)
    for task in tasks:
        scenario = task.unit.point.scenario
        if not (scenario.network or scenario.channel.recorded or scenario.channel.columns):
            alike[f"{task.unit.point.world_hash}-{task.unit.seed}"].append(task)
    room = min(_MOST_SHARED_BYTES, _SHARE_OF_FREE_DISK * shutil.disk_usage(folder.path).free)
    for name, own in alike.items():
        scenario = own[0].unit.point.scenario
        if len(own) > 1 and (size := 8 * scenario.slots * math.prod(scenario.shape)) < room:
            room -= size
            for task in own:
                task.shared_channel = folder.channels / f"{name}.npy"


def _counts(tasks: Sequence[Task], folder: RunFolder) -> list[Count]:
    """The slots of all the tasks together, and then whatever else each one is busy with."""
    running, done, total, others = posted(folder.progress), 0, 0, []
    for task in tasks:
        record, slots = task.record, task.unit.point.scenario.slots
        total += slots
        if record.finished or record.error:
            done += slots
            continue
        for count in running.get(record.id, ()):
            if count.label == SLOTS:
                done += count.done
            else:
                label = f"{record.policy}, seed {record.seed}, {count.label}"
                others.append(count._replace(label=label))
    return [Count(SLOTS, done, total), *others]
