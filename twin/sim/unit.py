"""Running one unit: wiring the processes of a cell together."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from twin.arrays import Real
from twin.belief.oracle import Oracle
from twin.errors import InputError
from twin.files import writing
from twin.logs.folder import RunFolder
from twin.logs.manifest import UnitRecord
from twin.logs.writer import UnitLog
from twin.nr.pilots import pilot_matrix, port_layout
from twin.parts import Belief, Context
from twin.provenance import plug_ins
from twin.provenance.imports import Imports
from twin.provenance.own import own_code_hash
from twin.provenance.reads import Reads
from twin.scenario.leaks import origin
from twin.scenario.policy import Policy
from twin.scenario.schema import Scenario
from twin.scenario.units import Unit
from twin.sim.air import Air
from twin.sim.clock import Clock
from twin.sim.recorder import Recorder
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.transport import Transport
from twin.sim.uplink import Uplink
from twin.streams import stream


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
        unit, scenario = self.unit, self.unit.point.scenario
        self._check_code()
        constants = {"policy": unit.name, "seed": unit.seed, **unit.point.values}
        log = UnitLog(
            self.folder,
            self.record.id,
            self.schemas,
            constants,
            scenario.ues.count,
            scenario.slot_ms,
        )
        watch = plug_ins.running(unit.settings, self.imports, self.sources)
        with watch if unit.plug_ins else nullcontext(Reads()) as reads, threadpool_limits(1):
            policy = simulate(scenario, unit.policy, unit.seed, log, self.model_folders)
            with writing(path := self.folder.models / self.record.model_name):
                policy.belief.save(path, origin(scenario, unit.seed))
        self._check_code()
        log.close(scenario.slots)
        return reads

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


def started(
    scenario: Scenario, policy: Policy, seed: int, model_folders: Sequence[Path] = ()
) -> tuple[Policy, Context]:
    """A fresh copy of a policy with its parts started, and the cell as it sees it."""
    policy, cell = policy.model_copy(deep=True), policy.own_cell(scenario.cell)
    pilots = pilot_matrix(cell)
    pilots.flags.writeable = False
    facts = (
        cell,
        scenario.feedback,
        scenario.ues.count,
        scenario.slots,
        scenario.slot_s,
        pilots,
        port_layout(cell),
    )
    for key, part in policy.parts().items():
        context = Context(
            *facts, partial(stream, seed, "policy", key), scenario.link is not None, model_folders
        )
        part.start(context)
    return policy, context


def simulate(
    scenario: Scenario, policy: Policy, seed: int, log: UnitLog, model_folders: Sequence[Path] = ()
) -> Policy:
    """Run a policy through a fitted scenario, and return its parts as they end up."""
    policy, context = started(scenario, policy, seed, model_folders)
    clock, belief = Clock(), policy.belief
    air = Air(
        clock, scenario, partial(stream, seed), [belief] if isinstance(belief, Oracle) else []
    )
    terminals = Terminals(clock, context, air, policy.estimator)
    station = BaseStation(clock, context, policy)
    recorder = Recorder(clock, scenario, air, log, [*policy.parts().values(), air.playback.model])
    reports = Uplink(clock, scenario.feedback.delay_slots, station.receive)
    transport = None
    if scenario.link:
        transport = Transport(
            scenario, scenario.link, policy.adaptation, partial(stream, seed), log
        )
    everyone = np.ones(scenario.ues.count, bool)

    def acknowledge(slot: int, rates: Real) -> None:
        """Over a coded link the base station hears ACKs, and never the Shannon rates."""
        station.acknowledge(transport.acknowledge(slot) if transport else rates)

    acknowledgements = Uplink(clock, station.lead_slots, acknowledge)

    recorder.on_job(
        None, 0, [fit for part in policy.parts().values() for fit in part.pretraining()]
    )
    clock.process(air.advance())
    clock.process(recorder.script())
    clock.process(terminals.report(station.plan_for, reports))
    if type(belief).next_job is not Belief.next_job:
        clock.process(station.retrain(recorder.on_job, recorder.on_swap))
    if transport:
        clock.process(transport.arrivals(clock, air))
    clock.process(station.serve(transport.waiting if transport else lambda: everyone))
    clock.process(recorder.record(station, terminals, acknowledgements, transport))
    clock.run_slots(scenario.slots)
    return policy
