"""One unit's processes, wired together and run a slot at a time."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import simpy

from twin.channel.world import World
from twin.feedback.schemes import Schemes
from twin.logs.writer import UnitLog
from twin.parts import Belief, PolicyPart
from twin.scenario.policy import Policy
from twin.scenario.schema import Scenario
from twin.sim.air import Air
from twin.sim.clock import Clock
from twin.sim.console import Console
from twin.sim.delay_line import DelayLine
from twin.sim.downlink import Downlink, Outcome
from twin.sim.parts import start_parts
from twin.sim.recorder import Recorder
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.training import retrain
from twin.sim.transport import Transport
from twin.streams import Streams, stream


class Network:
    """A policy in a fitted scenario. `policy` holds its parts as they are now."""

    def __init__(
        self,
        scenario: Scenario,
        policy: Policy,
        seed: int | Streams,
        model_folders: Sequence[Path] = (),
        log: UnitLog | None = None,
    ) -> None:
        self._clock = clock = Clock()
        self._recorder: Recorder | None = None
        self._outcome: Outcome | None = None
        self.console = console = Console(clock)
        self.slots_run, self.steered = 0, False
        """`steered` says whether a caller has decided anything."""
        streams = partial(stream, seed) if isinstance(seed, int) else seed
        rehearse = partial(_rehearse, scenario, policy, model_folders)
        self.policy, self.context = policy, context = start_parts(
            scenario,
            policy,
            streams,
            model_folders=model_folders,
            note=self._note,
            rehearse=rehearse,
        )
        schemes, own = Schemes(context), policy.schemes()
        self.parts = policy.parts() | {key: schemes.decoder(own[key]).own for key in own}
        """The parts at work, by their keys; of a feedback scheme, the base station's end."""

        air = Air(clock, scenario, streams)
        terminals = Terminals(clock, context, air, policy.estimator, schemes.encoder, console)
        station = BaseStation(
            clock, context, policy, schemes.decoder, terminals.hear_of_loss, console
        )
        transport = None
        if scenario.link:
            transport = Transport(scenario, scenario.link, policy.adaptation, streams, console)
        downlink = Downlink(clock, air, station, terminals, transport)
        reports = DelayLine(clock, scenario.feedback.delay_slots, station.receive)
        everyone = np.ones(context.ues, bool)

        clock.process(air.advance())
        if policy.belief.is_oracle:
            clock.process(air.reveal_to(policy.belief))
        if log:
            listed = [*self.parts.values(), air.playback.model]
            self._recorder = Recorder(clock, scenario, air, terminals, log, listed)
            clock.process(self._recorder.script())
        clock.process(terminals.report(station.plan_for, reports))
        self._start_training({key: schemes.encoder(own[key]).own for key in own})
        if transport:
            clock.process(transport.arrivals(clock, air))
        clock.process(station.serve(transport.waiting if transport else lambda: everyone))
        clock.process(downlink.transmit(scenario.slots, self._on_slot))

    def run_to(self, part: str) -> tuple[Any, ...]:
        """Run until a part that is still to decide this slot is asked, and give its arguments."""
        console = self.console
        if console.held != part:
            console.held, console.inputs = part, None
        while console.inputs is None:
            self._clock.step()
        return console.inputs

    def step(self, **decisions: Any) -> Outcome:
        """Run to the end of the slot, with these decisions in the place of their parts'."""
        console, self._outcome = self.console, None
        console.held, console.inputs, console.decisions = None, None, decisions
        while self._outcome is None:
            self._clock.step()
        console.decisions, console.asked = {}, set()
        self.slots_run, self.steered = self.slots_run + 1, self.steered or bool(decisions)
        return self._outcome

    def _on_slot(self, outcome: Outcome) -> None:
        self._outcome = outcome
        if self._recorder:
            self._recorder.on_slot(outcome)

    def _start_training(self, encoders: Mapping[str, PolicyPart]) -> None:
        """The base station's parts share one processor, and the UEs' parts another."""
        for key, part in self.parts.items():
            self._log_job(key, None, 0, part.pretraining(), True)
        at_station, at_ues = (simpy.Resource(self._clock) for _ in range(2))
        learners = [
            (key, part, at_ues if key == "estimator" else at_station)
            for key, part in self.parts.items()
        ]
        learners += [(f"{key} at the UEs", part, at_ues) for key, part in encoders.items()]
        for key, part, processor in learners:
            if type(part).next_job is not PolicyPart.next_job:
                listeners = self._note, partial(self._log_job, key)
                self._clock.process(
                    retrain(self._clock, part, processor, self.context.slots, *listeners)
                )

    def _note(self, kind: str, ue: int | None = None, **detail: Any) -> None:
        if self._recorder:
            self._recorder.on_event(kind, ue, detail)

    def _log_job(self, *job: Any) -> None:
        if self._recorder:
            self._recorder.on_job(*job)


def _rehearse(
    scenario: Scenario,
    policy: Policy,
    model_folders: Sequence[Path],
    world: World,
    streams: Streams,
    belief: Belief,
) -> Belief:
    """Run a policy's plan and estimator in another fitted world, for a belief that only listens."""
    simulator = Scenario.model_construct(**dict(world), feedback=scenario.feedback)
    kept = {"plan": policy.plan, "estimator": policy.estimator}
    cell = policy.own_cell(scenario.cell).model_dump(include={"pilots", "tilt_deg"})
    rank = policy.rank_limit(world.ues.antennas, scenario.feedback)
    listener = Policy.parse(cell).model_copy(update=kept | {"belief": belief, "max_rank": rank})
    network = Network(simulator, listener, streams, model_folders)
    for _ in range(world.slots):
        network.step()
    return network.policy.belief
