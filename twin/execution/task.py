"""Running one unit into a run folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cloudpickle
import pyarrow as pa
from threadpoolctl import threadpool_limits

from twin.errors import InputError
from twin.execution.workers import Finished
from twin.logs.folder import RunFolder
from twin.logs.manifest import UnitRecord
from twin.logs.writer import UnitLog
from twin.parts import PolicyPart
from twin.progress import posting, progress
from twin.provenance import plug_ins
from twin.provenance.imports import Imports
from twin.provenance.own import own_code_hash
from twin.provenance.reads import Reads
from twin.scenario.leaks import origin
from twin.scenario.units import Unit
from twin.sim.network import Network

SLOTS = "Simulating slots"


@dataclass
class Task:
    """A unit, and where its results go."""

    unit: Unit
    record: UnitRecord
    folder: RunFolder
    schemas: dict[str, pa.Schema]
    model_folders: list[Path]
    imports: Imports
    sources: Reads
    """What was read to import its plug-ins when it was planned."""
    progress_path: Path | None = None
    """Where it says how far it has got, if anyone listens."""
    shared_channel: Path | None = None
    saved: dict[str, list[str]] = field(default_factory=dict)

    def run(self) -> Finished:
        """Write the unit's files."""
        watch = plug_ins.running(self.unit.settings, self.imports, self.sources)
        with (
            posting(self.progress_path) if self.progress_path else nullcontext(),
            watch if self.unit.plug_ins else nullcontext(Reads()) as reads,
            threadpool_limits(1),
            self.network() as network,
        ):
            for _ in progress(range(network.context.slots), SLOTS):
                network.step()
        return Finished(reads, self.saved)

    @contextmanager
    def network(self) -> Iterator[Network]:
        """The unit at slot 0, with its log, which is finished if all the slots are then run."""
        unit, scenario = self.unit, self.unit.point.scenario
        self._check_code()
        constants = {"policy": unit.name, "seed": unit.seed, **unit.point.values}
        sizes = scenario.ues.count, scenario.slot_ms
        log = UnitLog(self.folder, self.record.id, self.schemas, constants, *sizes)
        files = self.model_folders, log, self.shared_channel
        yield (network := Network(scenario, unit.policy, unit.seed, *files))
        if network.slots_run == scenario.slots:
            self._save(network.parts)
            self._check_code()
            log.close(scenario.slots)

    def pack(self) -> Callable[[], Task]:
        """What makes this task again in a worker.

        A class whose state cannot be read cannot be sent either, so the worker imports it.
        """
        if not self.unit.plug_ins:
            return partial(cloudpickle.loads, cloudpickle.dumps(self))
        known = all(plug_ins.identity(cls).known for cls in self.unit.plug_ins)
        return partial(
            self.imports.unpack, (self.imports.pack if known else cloudpickle.dumps)(self)
        )

    def _save(self, parts: dict[str, PolicyPart]) -> None:
        learned_in = origin(self.unit.point.scenario, self.unit.seed)
        for key, part in parts.items():
            names: list[str] = []
            if type(part).save is not PolicyPart.save:
                with self.folder.saving(self.record, key, names) as path:
                    part.save(path, learned_in)
            if names:
                self.saved[key] = names

    def _check_code(self) -> None:
        if own_code_hash() != self.record.code:
            raise InputError(
                "twin's source or libraries differ from those that the run began with; give every "
                "worker the same environment, and run it again"
            )
