"""One cell's processes, wired together."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import simpy

from twin.exchange import Context
from twin.parts import FeedbackScheme, PolicyPart
from twin.phy.modes import eigenmodes
from twin.scenario.policy import CellPolicy
from twin.scenario.schema import Scenario
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.console import Console
from twin.sim.delay_line import DelayLine
from twin.sim.downlink import Downlink
from twin.sim.parts import rows_of_a_ue
from twin.sim.queues import Queues
from twin.sim.schemes import Schemes
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.training import retrain
from twin.sim.transport import Transport

Learned = dict[tuple[str, type], list[Any]]
"""What a cell's parts have learned of a UE, by their keys and kinds."""


class Sector:
    """A cell with its started policy. `parts` holds those at work, by their keys; of a feedback
    scheme, that is the base station's end."""

    def __init__(
        self,
        clock: Clock,
        scenario: Scenario,
        policy: CellPolicy,
        context: Context,
        air: Air,
        queues: Queues | None,
    ) -> None:
        self.policy, self.context, self.air = policy, context, air
        self._clock, self.console = clock, (console := Console(clock))
        schemes, own = Schemes(context), policy.schemes()
        at_station = {key: schemes.decoder(own[key]).own for key in own}
        self._at_ues = {f"{key} at the UEs": schemes.encoder(own[key]).own for key in own}
        self.parts = policy.parts() | at_station
        self._ends = list(zip(at_station.values(), self._at_ues.values(), strict=True))
        self.terminals = Terminals(clock, context, air, policy.estimator, schemes.encoder, console)
        self.station = BaseStation(
            clock, context, policy, schemes.decoder, self.terminals.hear_of_loss, console
        )
        self._transport = None
        if queues:
            self._transport = Transport(scenario, queues, air.ues, policy.adaptation, console)
        self.downlink = Downlink(clock, air, self.station, self.terminals, self._transport)

    def start(self, log_job: Callable[..., None]) -> None:
        clock, context, station = self._clock, self.context, self.station
        if self.policy.belief.is_oracle:
            clock.process(self._reveal())
        uplink = DelayLine(clock, context.feedback.delay_slots, station.receive)
        clock.process(self.terminals.report(station.plan_for, uplink))
        self._start_training(log_job)
        for at_station, at_ues in self._ends:
            if type(at_station).announce is not FeedbackScheme.announce:
                clock.process(self._announce(at_station, at_ues))
        waiting = self._transport.waiting if self._transport else context.listening.copy
        clock.process(station.serve(waiting))

    def number_of(self, ue: int | None) -> int | None:
        """The network's number of the UE in one of the cell's places."""
        known = ue is not None and ue < len(self.air.ues) and self.air.ues[ue] >= 0
        return int(self.air.ues[ue]) if known else None

    def release(self, ue: int) -> Learned:
        """The UE in this place leaves."""
        if self._transport:
            self._transport.release(ue)
        return {
            (key, type(keeper)): [keeper.release(row) for row in rows]
            for key, keeper, rows in self._keepers(ue)
        }

    def admit(self, ue: int, learned: Learned) -> None:
        """A part takes over only what a part of its own kind has learned."""
        self.terminals.forget(ue)
        for key, keeper, rows in self._keepers(ue):
            given = learned.get((key, type(keeper))) if self.policy.hand_on else None
            for row, state in zip(rows, given or [None] * len(rows), strict=True):
                keeper.admit(row, state)

    def _keepers(self, ue: int) -> list[tuple[str, PolicyPart | BaseStation, range]]:
        """All that may keep something of a UE, each with its rows for this one."""
        found: list[Any] = [("station", self.station, range(ue, ue + 1))]
        for key, part in (self.parts | self._at_ues).items():
            rows = rows_of_a_ue(part, self.context)
            found.append((key, part, range(ue * rows, (ue + 1) * rows)))
        return found

    def _reveal(self) -> Process:
        """Show an oracle the channel. A belief is at the cell's noise power, as a CQI is."""
        air, oracle = self.air, self.policy.belief
        for slot in range(self.context.slots):
            yield self._clock.at(slot, Phase.MEASURE)
            air.covariance(self.context.listening)
            scale = np.sqrt(np.fmax(air.rise, 1), dtype=np.float32)[:, None, None, None]
            modes = eigenmodes(air.channel / scale)
            oracle.reveal(modes if oracle.handles_layers else modes[:, :, 0])

    def _announce(self, at_station: FeedbackScheme, at_ues: FeedbackScheme) -> Process:
        downlink = DelayLine[Any](
            self._clock, self.station.lead_slots, lambda _, news: at_ues.hear(news), Phase.WORLD
        )
        for slot in range(self.context.slots):
            yield self._clock.at(slot, Phase.TRANSMIT)
            if (news := at_station.announce()) is not None:
                downlink.send(slot, news)

    def _start_training(self, log_job: Callable[..., None]) -> None:
        """The base station's parts share one processor, and the UEs' parts another."""
        at_station, at_ues = (simpy.Resource(self._clock) for _ in range(2))
        for key, part in (self.parts | self._at_ues).items():
            if type(part).next_job is not PolicyPart.next_job:
                processor = at_ues if key == "estimator" or key in self._at_ues else at_station
                listeners = self.context.note, partial(log_job, key)
                self._clock.process(
                    retrain(self._clock, part, processor, self.context.slots, *listeners)
                )
