"""Running a study into a folder."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from twin.learning.store import cache_folder
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest
from twin.logs.schema import schemas
from twin.logs.writer import part_slots
from twin.scenario.study import Study
from twin.sim import workers
from twin.sim.resume import plan_manifest
from twin.sim.unit import Task

Progress = Callable[[int, int], None]
"""Called now and then with the slots written so far, and the slots to write in all."""
_MANIFEST_SHARE = 0.02  # of the time


def execute(
    study: Study,
    folder: RunFolder,
    jobs: int | None = None,
    overwrite: bool = False,
    update: bool = False,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Manifest:
    """Run the units that the folder lacks. One that fails is marked so, and the others go on."""
    from loky import cpu_count

    layout = schemas(study.points[0].values, study.columns())
    with ExitStack() as stack:
        client = cluster and stack.enter_context(closing(workers.connect(cluster)))
        stack.enter_context(folder.claimed())
        manifest, to_run = plan_manifest(study, folder, overwrite, update)
        _clear(manifest, folder)
        if to_run:
            folder.figure.unlink(missing_ok=True)
            folder.report.unlink(missing_ok=True)
        folder.save_scenario(study.resolved())
        folder.lay_out(layout)

        tasks = _slowest_first(
            [Task(unit, record.id, folder, layout, cache_folder()) for unit, record in to_run]
        )
        jobs = min(jobs or cpu_count(), len(tasks))
        if client:
            outcomes = workers.on_cluster(tasks, study.document.folders, client)
        elif jobs > 1:
            outcomes = workers.in_local_workers(tasks, study.document.folders, jobs)
        else:
            outcomes = workers.in_this_process(tasks)
        if progress and tasks:
            stack.enter_context(_watching(folder, tasks, progress))
        _record(stack.enter_context(closing(outcomes)), manifest, folder)
    return manifest


def _clear(manifest: Manifest, folder: RunFolder) -> None:
    """Delete what is not kept. The manifest says so first, or after a kill it could pass."""
    unfinished = [record for record in manifest.units if not record.finished]
    for record in unfinished:
        record.error = "its old rows were being deleted; run it again"
    folder.save_manifest(manifest)
    folder.keep_only({record.id for record in manifest.units if record.finished}, manifest.inputs)
    for record in unfinished:
        record.error = None
    folder.save_manifest(manifest)


def _record(outcomes: workers.Outcomes, manifest: Manifest, folder: RunFolder) -> None:
    """Mark the units as they end. A large sweep's manifest is slow to write, so not each time."""
    records, due_s = {record.id: record for record in manifest.units}, 0.0
    try:
        for task, error in outcomes:
            records[task.id].finished, records[task.id].error = error is None, error
            if (start_s := time.monotonic()) >= due_s:
                folder.save_manifest(manifest)
                due_s = start_s + (time.monotonic() - start_s) / _MANIFEST_SHARE
    finally:
        folder.save_manifest(manifest)


def _slowest_first(tasks: list[Task]) -> list[Task]:
    """Start on each offline model at once, and put last the units that would wait for it."""
    seen, ranks = set(), []
    for task in tasks:
        parts = task.unit.policy.parts().values()
        models = str([part.document() for part in parts if getattr(part, "simulator", None)])
        ranks.append(1 if models == "[]" else 2 if models in seen else 0)
        seen.add(models)
    return [tasks[k] for k in sorted(range(len(tasks)), key=ranks.__getitem__)]


@contextmanager
def _watching(folder: RunFolder, tasks: Sequence[Task], progress: Progress) -> Iterator[None]:
    """Report progress by counting part files, which works wherever the workers are."""
    worlds = {task.id: task.unit.point.scenario for task in tasks}
    total, stop = sum(world.slots for world in worlds.values()), threading.Event()

    def count() -> None:
        parts = folder.parts("slots")
        done = (min(len(parts[k]) * part_slots(w.ues.count), w.slots) for k, w in worlds.items())
        progress(sum(done), total)

    def watch() -> None:
        count()
        while not stop.wait(0.25 + len(tasks) / 200):
            count()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        count()
