"""Running one unit into a run folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle
import pyarrow as pa
from threadpoolctl import threadpool_limits

from twin.errors import InputError
from twin.files import writing
from twin.logs.folder import RunFolder
from twin.logs.manifest import UnitRecord
from twin.logs.writer import UnitLog
from twin.provenance import plug_ins
from twin.provenance.imports import Imports
from twin.provenance.own import own_code_hash
from twin.provenance.reads import Reads
from twin.scenario.leaks import origin
from twin.scenario.units import Unit
from twin.sim.network import Network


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

    def run(self) -> Reads:
        """Write the unit's files, and return what its plug-ins read."""
        watch = plug_ins.running(self.unit.settings, self.imports, self.sources)
        with (
            watch if self.unit.plug_ins else nullcontext(Reads()) as reads,
            threadpool_limits(1),
            self.network() as network,
        ):
            for _ in range(network.context.slots):
                network.step()
        return reads

    @contextmanager
    def network(self) -> Iterator[Network]:
        """The unit at slot 0, with its log, which is finished if all the slots are then run."""
        unit, scenario = self.unit, self.unit.point.scenario
        self._check_code()
        constants = {"policy": unit.name, "seed": unit.seed, **unit.point.values}
        sizes = scenario.ues.count, scenario.slot_ms
        log = UnitLog(self.folder, self.record.id, self.schemas, constants, *sizes)
        yield (network := Network(scenario, unit.policy, unit.seed, self.model_folders, log))
        if network.slots_run == scenario.slots:
            with writing(path := self.folder.models / self.record.model_name):
                network.policy.belief.save(path, origin(scenario, unit.seed))
            self._check_code()
            log.close(scenario.slots)

    def pack(self) -> Callable[[], "Task"]:
        """What makes this task again in a worker.

        A class whose state cannot be read cannot be sent either, so the worker imports it.
        """
        if not self.unit.plug_ins:
            return partial(cloudpickle.loads, cloudpickle.dumps(self))
        known = all(plug_ins.identity(cls).known for cls in self.unit.plug_ins)
        return partial(
            self.imports.unpack, (self.imports.pack if known else cloudpickle.dumps)(self)
        )

    def _check_code(self) -> None:
        if own_code_hash() != self.record.code:
            raise InputError(
                "twin's source or libraries differ from those that the run began with; give every "
                "worker the same environment, and run it again"
            )
