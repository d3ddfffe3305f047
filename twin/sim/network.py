"""One unit's processes, wired together and run a slot at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from twin.channel.world import World
from twin.logs.writer import UnitLog
from twin.parts import Belief, PolicyPart
from twin.scenario.policy import CellPolicy, Policy
from twin.scenario.schema import Scenario
from twin.sim.air import LoneAir
from twin.sim.clock import Clock, Phase, Process
from twin.sim.mobility import Mobility
from twin.sim.network_air import NetworkAir
from twin.sim.outcomes import NetworkOutcome, Outcome
from twin.sim.parts import start_parts
from twin.sim.queues import Queues
from twin.sim.recorder import Recorder
from twin.sim.sector import Sector
from twin.streams import Streams, stream


class Network:
    """A policy in a fitted scenario: its `sectors`, the world that they share, and the traffic.

    The caller may decide for the first cell, and `policy` holds that cell's parts as they are now.
    """

    def __init__(
        self,
        scenario: Scenario,
        policy: Policy,
        seed: int | Streams,
        model_folders: Sequence[Path] = (),
        log: UnitLog | None = None,
        shared_channel: Path | None = None,
    ) -> None:
        self._clock = clock = Clock()
        self._scenario, self._model_folders = scenario, model_folders
        self._recorder: Recorder | None = None
        self._outcome: Outcome | NetworkOutcome | None = None
        self.slots_run, self.steered = 0, False
        """`steered` says whether a caller has decided anything."""
        streams = partial(stream, seed) if isinstance(seed, int) else seed
        self._air = air = (
            NetworkAir(clock, scenario, streams)
            if scenario.network
            else LoneAir(clock, scenario, streams, shared_channel)
        )
        self._queues = Queues(scenario, streams) if scenario.link else None
        self.sectors = sectors = list(self._sectors(policy, streams))
        first = sectors[0]
        self.policy, self.context, self.console = first.policy, first.context, first.console

        clock.process(air.advance())
        if log:
            self._recorder = Recorder(clock, scenario, air, sectors, log)
            clock.process(self._recorder.script())
        start_anew: Callable[[int], None] = partial(first.admit, learned={})
        if isinstance(air, NetworkAir):
            mobility = Mobility(clock, scenario, air, sectors, streams, self._note)
            clock.process(mobility.measure())
            start_anew = mobility.start_anew
        if self._queues or scenario.network:
            clock.process(self._arrivals(start_anew))
        for number, sector in enumerate(sectors):
            sector.start(partial(self._log_job, number))
        clock.process(self._downlink())

    @property
    def parts(self) -> dict[str, PolicyPart]:
        """The parts at work in all the cells, by their keys."""
        return {
            key + f"-cell{number}" * bool(number): part
            for number, sector in enumerate(self.sectors)
            for key, part in sector.parts.items()
        }

    def run_to(self, part: str) -> tuple[Any, ...]:
        """Run until a part that is still to decide this slot is asked, and give its arguments."""
        console = self.console
        if console.held != part:
            console.held, console.inputs = part, None
        while console.inputs is None:
            self._clock.step()
        return console.inputs

    def step(self, **decisions: Any) -> Outcome | NetworkOutcome:
        """Run to the end of the slot, with these decisions in the place of their parts'."""
        console, self._outcome = self.console, None
        console.held, console.inputs, console.decisions = None, None, decisions
        while self._outcome is None:
            self._clock.step()
        console.decisions, console.asked = {}, set()
        self.slots_run, self.steered = self.slots_run + 1, self.steered or bool(decisions)
        return self._outcome

    def _sectors(self, policy: Policy, streams: Streams) -> Iterator[Sector]:
        scenario, air, folders = self._scenario, self._air, self._model_folders
        airs = air.cells if isinstance(air, NetworkAir) else [air]
        upgraded = scenario.network.upgraded if scenario.network else []
        policies = [policy if k in upgraded else policy.others or policy for k in range(len(airs))]
        pools: dict[int, dict[str, Any]] = {}
        for number, (own_air, own) in enumerate(zip(airs, policies, strict=True)):
            started = start_parts(
                scenario,
                own,
                partial(streams, "cell", number) if number else streams,
                pools.setdefault(id(own), {}) if own.pooled else None,
                numbers=own_air.ues,
                cells=len(airs),
                pooled_cells=sum(each is own for each in policies) if own.pooled else 1,
                model_folders=folders,
                note=partial(self._note_of_cell, number),
                rehearse=partial(_rehearse, scenario, own, folders),
            )
            yield Sector(self._clock, scenario, *started, own_air, self._queues)

    def _arrivals(self, start_anew: Callable[[int], None]) -> Process:
        """Packets come at the start of a slot, and wake their UEs."""
        for slot in range(self._scenario.slots):
            yield self._clock.at(slot, Phase.ARRIVE)
            for ue in self._queues.arrive(slot, self._air.present) if self._queues else ():
                start_anew(ue)
            for sector in self.sectors:
                ues, listening = sector.air.ues, sector.context.listening
                listening[:] = (ues >= 0) & (self._queues.awake[ues] if self._queues else True)
                sector.air.wake(listening)

    def _downlink(self) -> Process:
        air, queues, slots = self._air, self._queues, self._scenario.slots
        for slot in range(slots):
            yield self._clock.at(slot, Phase.RECEIVE)
            beams = [sector.downlink.transmit(slot) for sector in self.sectors]
            if isinstance(air, NetworkAir):
                air.on_air(beams)
            outcomes = []
            for sector in self.sectors:
                outcomes.append((yield from sector.downlink.receive(slot)))
            outcome: Outcome | NetworkOutcome = outcomes[0]
            if isinstance(air, NetworkAir):
                outcome = NetworkOutcome.of(outcomes, [cell.ues for cell in air.cells], air.present)
            if queues:
                outcome.link = {**outcome.link, **queues.columns()}
                outcome.packets = queues.ended_packets(is_last=slot == slots - 1)
            self._outcome = outcome
            if self._recorder:
                self._recorder.on_slot(outcome, outcomes)

    def _note_of_cell(self, cell: int, /, kind: str, ue: int | None = None, **detail: Any) -> None:
        if self._recorder:
            self._note(kind, self.sectors[cell].number_of(ue), cell, **detail)

    def _note(self, kind: str, ue: int | None, cell: int, /, **detail: Any) -> None:
        if self._recorder:
            self._recorder.on_event(kind, ue, cell, detail)

    def _log_job(self, *job: Any) -> None:
        if self._recorder:
            self._recorder.on_job(*job)


def _rehearse(
    scenario: Scenario,
    policy: CellPolicy,
    model_folders: Sequence[Path],
    world: World,
    streams: Streams,
    belief: Belief,
) -> list[Belief]:
    """Run a policy's plan and estimator in another fitted world, with another belief."""
    simulator = Scenario.model_construct(**dict(world), feedback=scenario.feedback)
    kept = {"plan": policy.plan, "estimator": policy.estimator}
    cell = policy.own_cell(scenario.cell).model_dump(include={"pilots", "tilt_deg"})
    rank = policy.rank_limit(world.ues.antennas, scenario.feedback)
    listener = Policy.parse(cell).model_copy(update=kept | {"belief": belief, "max_rank": rank})
    network = Network(simulator, listener, streams, model_folders)
    for _ in range(world.slots):
        network.step()
    return [sector.policy.belief for sector in network.sectors]
