"""The true channels of a network, and what its cells' beams do to each other's UEs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from twin.arrays import Complex, Index, Mask, Real, power
from twin.channel.coverage import Coverage
from twin.channel.generated import WithSites
from twin.channel.interferers import Interferers
from twin.channel.link import Link
from twin.channel.world import Playback
from twin.feedback.measurement import PilotNoise
from twin.phy.reception import AllBeams, Beams
from twin.scenario.schema import Scenario
from twin.sim.air import Air, Losses, Noise
from twin.sim.clock import Clock, Phase, Process
from twin.streams import Streams
from twin.world.events import NewEnvironment

_BLOCK_SLOTS = 16  # for which the serving channels, the mean gains and the events are made at once
_STRETCH = 8


class NetworkAir:
    """The world's process. `cells` holds each cell's view, and `gains` is (ue, cell)."""

    def __init__(self, clock: Clock, scenario: Scenario, streams: Streams) -> None:
        assert scenario.network
        self._clock, self._scenario, self._faded = clock, scenario, scenario.network.faded_links
        self._playback = Playback(scenario.world(), streams)
        self.model = cast(WithSites, self._playback.model)
        self.coverage = Coverage(scenario, self.model)
        self.pilot_noise = PilotNoise(scenario, scenario.feedback, streams)
        self._losses, self.gains = Losses(scenario, streams), self.coverage.at(0)
        self.shape = scenario.cell.subbands, scenario.ues.antennas, scenario.cell.antennas
        self.noise_power = scenario.cell.noise_power
        counts = np.bincount(self.gains.argmax(axis=1), minlength=self.gains.shape[1])
        self.cells = [CellAir(self, k, _places(counts, k)) for k in range(len(counts))]
        self._interferers = dict[int, Interferers]()
        self._beams: AllBeams | None = None
        self.slot, self.ports = 0, scenario.cell.ports

    def advance(self) -> Process:
        scenario = self._scenario
        changes = [slot for slot, _ in scenario.timeline(NewEnvironment)]
        edges = {*range(0, scenario.slots, _BLOCK_SLOTS), *changes, scenario.slots}
        for first, end in pairwise(sorted(edges)):
            yield self._clock.at(first, Phase.WORLD)
            self.slot = first
            self._begin_block(np.arange(first, end))
            lost = self._losses.draw(end - first)
            for k, slot in enumerate(range(first, end)):
                if k:
                    yield self._clock.at(slot, Phase.WORLD)
                self.slot, self.present, self.lost = slot, self.events.present[k], lost[k]

    def _begin_block(self, slots: Index) -> None:
        """Events become a factor on each antenna of all the links of a UE."""
        era, self.gains = self.coverage.era, self.coverage.at(int(slots[0]))
        ones = np.ones((len(slots), len(self.gains), 1, 1, self.shape[2]), np.complex64)
        self.events = self._playback.script.play(slots, ones)
        present = self.model.on_their_tracks(slots)
        self.has_events = bool(self._scenario.events) or present is not None
        if present is not None:
            self.events.present &= present
            self.events.channel[~present] = 0
        self._mean_gains: dict[tuple[int, int], Real] = {}
        if era != self.coverage.era:
            self._interferers.clear()
            for cell in self.cells:
                cell.renew_links()

    def positions(self, slot: int) -> Real:
        return self.model.positions(np.array([slot]))[0]

    def on_air(self, beams: Sequence[Beams]) -> None:
        """Take note of what all the cells have just chosen."""
        self._beams = AllBeams(beams, self.shape[0])

    def interfere(self, ue: int, serving: int, covariance: Complex) -> float:
        """Add the latest beams of a UE's strongest other cells to its (subband, rx, rx) covariance,
        and return the mean power from the rest."""
        if self._beams is None:
            return 0.0
        if (ue, serving) not in self._mean_gains:
            self._choose_interferers(ue, serving)
        interferers, loads = self._interferers[ue], self._beams.loads
        sending, rest = loads[interferers.cells] > 0, self._mean_gains[ue, serving] @ loads
        channels = interferers.at(self.slot, sending)
        if self.has_events:
            factor = self.events.channel[self.slot - self.events.slots[0], ue]
            channels, rest = channels * factor, rest * power(factor).mean()
        self._beams.interfere(channels, np.where(sending, interferers.cells, -1), covariance)
        return float(rest)

    def _choose_interferers(self, ue: int, serving: int) -> None:
        self._mean_gains[ue, serving] = gains = self.gains[ue].copy()
        gains[serving] = 0
        faded = np.argsort(-gains)[: min(self._faded, len(gains) - 1)]
        gains[faded] = 0
        if ue not in self._interferers:
            self._interferers[ue] = Interferers(self.coverage, ue, self._scenario, len(faded))
        self._interferers[ue].follow(faded.tolist())


def _places(counts: Index, cell: int) -> int:
    """Enough for the UEs that a cell starts with, and for nearly any number that may come."""
    mean = counts.mean()
    return int(min(max(counts[cell], mean) + 3 * math.sqrt(mean) + 3, counts.sum()))


class CellAir(Air):
    """One cell's view. A UE's channel is computed only while it listens."""

    def __init__(self, network: NetworkAir, number: int, places: int) -> None:
        self._network, self._number, self.ues = network, number, np.full(places, -1)
        subbands, antennas, _ = network.shape
        self._channels = np.zeros((_BLOCK_SLOTS, places, *network.shape), np.complex64)
        self._covariance: Complex = np.zeros((places, subbands, antennas, antennas), complex)
        self._links: dict[int, tuple[int, Link]] = {}
        self._ready_until, self.rise = np.zeros(places, int), np.ones(places)

    def attach(self, place: int, ue: int) -> None:
        """Put a UE, or -1 for none, into a place."""
        self.ues[place], self._ready_until[place], self._channels[:, place] = ue, 0, 0
        self._links.pop(place, None)
        if ue >= 0:
            link = self._network.coverage.link(ue, self._number, stretch=_STRETCH)
            self._links[place] = self._network.slot, link

    def renew_links(self) -> None:
        for place in list(self._links):
            self.attach(place, int(self.ues[place]))

    def wake(self, listening: Mask) -> None:
        network, slots = self._network, self._network.events.slots
        row, taken = network.slot - slots[0], self.ues >= 0
        self.present, self.lost = network.present[self.ues] & taken, network.lost[self.ues]
        for place in np.flatnonzero(self._ready_until <= network.slot).tolist():
            if listening[place]:
                self._fill(place, slots[row:], self._channels[row : len(slots)])
            elif self._ready_until[place]:
                self._ready_until[place], self._channels[:, place] = 0, 0
        self.channel = self._channels[row]

    def _fill(self, place: int, slots: Index, out: Complex) -> None:
        (first_slot, link), events = self._links[place], self._network.events
        link.catch_up(first_slot, int(slots[0]))
        link.respond(slots, out, place)
        if self._network.has_events:
            out[:, place] *= events.channel[-len(slots) :, self.ues[place]]
        self._ready_until[place] = slots[-1] + 1

    def noise(self, listening: Mask) -> Noise:
        covariance, network = self.covariance(listening), self._network
        rise = np.nan_to_num(self.rise, nan=1)
        on_pilots = np.zeros((*self.channel.shape[:3], network.ports), np.complex64)
        for place in np.flatnonzero(listening).tolist():
            on_pilots[place] = (
                network.pilot_noise.of_ue(self.ues[place])[0] * float(rise[place]) ** 0.5
            )
        level = rise * network.noise_power
        return Noise(on_pilots, rise, covariance / level[:, None, None, None])

    def covariance(self, served: Mask) -> Complex:
        network, covariance, (places,) = self._network, self._covariance, served.nonzero()
        covariance[places], self.rise = 0, np.full(len(served), np.nan)
        rest = [network.interfere(int(self.ues[k]), self._number, covariance[k]) for k in places]
        diagonals = np.einsum("utrr->utr", covariance)
        diagonals[places] += np.array(rest)[:, None, None] + network.noise_power
        self.rise[places] = diagonals[places].real.mean(axis=(1, 2)) / network.noise_power
        return covariance
