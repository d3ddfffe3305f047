"""One unit's processes, wired together and run a slot at a time."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twin.feedback.schemes import Schemes
from twin.logs.writer import UnitLog
from twin.parts import PolicyPart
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
from twin.streams import stream


class Network:
    """A policy in a fitted scenario. `policy` holds its parts as they are now."""

    def __init__(
        self,
        scenario: Scenario,
        policy: Policy,
        seed: int,
        model_folders: Sequence[Path] = (),
        log: UnitLog | None = None,
    ) -> None:
        self.policy, self.context = policy, context = start_parts(
            scenario, policy, seed, model_folders
        )
        self._clock = clock = Clock()
        self.console = console = Console(clock)
        self._outcome: Outcome | None = None
        self.slots_run, self.steered = 0, False
        """`steered` says whether a caller has decided anything."""
        streams, everyone = partial(stream, seed), np.ones(context.ues, bool)
        schemes, own = Schemes(context), policy.schemes()
        self.parts = policy.parts() | {key: schemes.decoder(own[key]).own for key in own}
        """The parts at work, by their keys; of a feedback scheme, the base station's end."""
        parts = list(self.parts.values())

        air = Air(clock, scenario, streams, policy.belief)
        terminals = Terminals(clock, context, air, policy.estimator, schemes.encoder, console)
        station = BaseStation(
            clock, context, policy, schemes.decoder, terminals.hear_of_loss, console
        )
        transport = None
        if scenario.link:
            transport = Transport(scenario, scenario.link, policy.adaptation, streams, console)
        downlink = Downlink(clock, air, station, terminals, transport)
        reports = DelayLine(clock, scenario.feedback.delay_slots, station.receive)
        self._recorder = log and Recorder(clock, scenario, air, log, [*parts, air.playback.model])

        clock.process(air.advance())
        if self._recorder:
            self._recorder.on_job(None, 0, [fit for part in parts for fit in part.pretraining()])
            clock.process(self._recorder.script())
        clock.process(terminals.report(station.plan_for, reports))
        for part in [*parts, *(schemes.encoder(scheme).own for scheme in own.values())]:
            if type(part).next_job is not PolicyPart.next_job:
                clock.process(retrain(clock, part, scenario.slots, *self._training_listeners()))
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

    def _training_listeners(self) -> tuple[Any, Any]:
        if self._recorder:
            return self._recorder.on_job, self._recorder.on_swap
        return (lambda *_: None,) * 2
