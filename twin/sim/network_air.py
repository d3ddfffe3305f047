"""The true channels of a network, and what its cells' beams do to each other's UEs."""

import math
from itertools import pairwise

import numpy as np

from twin.arrays import Complex, Index, Mask, power
from twin.channel.coverage import Coverage
from twin.channel.interferers import Interferers
from twin.channel.link import Link
from twin.channel.world import Playback
from twin.feedback.measurement import PilotNoise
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
        self.model = self._playback.model
        self.coverage = Coverage(scenario, self.model)  # type: ignore[arg-type]
        self.pilot_noise = PilotNoise(scenario, scenario.feedback, streams)
        self._losses, self.gains = Losses(scenario, streams), self.coverage.at(0)
        self.shape = scenario.cell.subbands, scenario.ues.antennas, scenario.cell.antennas
        self.thermal = scenario.cell.noise_power * np.eye(scenario.ues.antennas, dtype=complex)
        counts = np.bincount(self.gains.argmax(axis=1), minlength=self.gains.shape[1])
        self.cells = [CellAir(self, k, _places(counts, k)) for k in range(len(counts))]
        self._loads, self._interferers = np.zeros(len(counts)), dict[int, Interferers]()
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
        self.events, self.has_events = (
            self._playback.script.play(slots, ones),
            bool(self._scenario.events),
        )
        self._order = np.argsort(-self.gains, axis=1)
        if era != self.coverage.era:
            self._interferers.clear()
            for cell in self.cells:
                cell.renew_links()

    def on_air(self) -> None:
        """Take note of the beams that all the cells have just chosen."""
        self._loads = np.array(
            [cell.beams.shares.sum() if cell.beams else 0 for cell in self.cells]
        )

    def covariance(self, ue: int, serving: int, out: Complex) -> None:
        """One UE's (subband, rx, rx) noise and interference, from the other cells' latest beams."""
        order = self._order[ue]
        faded = np.sort(order[order != serving][: self._faded])
        gains, factor = (
            self.gains[ue].copy(),
            self.events.channel[self.slot - self.events.slots[0], ue],
        )
        gains[faded] = gains[serving] = 0
        rest = gains @ self._loads * (power(factor).mean() if self.has_events else 1)
        out[:] = self.thermal * (1 + rest / self.thermal[0, 0].real)
        if ue not in self._interferers:
            self._interferers[ue] = Interferers(self.coverage, ue, self.shape, self._scenario.slots)
        for cell, channel in self._interferers[ue].at(self.slot, faded, self._loads[faded] > 0):
            beams = self.cells[cell].beams
            assert beams
            beams.interfere(channel * factor if self.has_events else channel, out)


def _places(counts: Index, cell: int) -> int:
    """Enough for the UEs that a cell starts with, and for nearly any number that may come."""
    mean = counts.mean()
    return int(min(max(counts[cell], mean) + 3 * math.sqrt(mean) + 3, counts.sum()))


class CellAir(Air):
    """One cell's view. A UE's channel is computed only while it listens."""

    def __init__(self, network: NetworkAir, number: int, places: int) -> None:
        self._network, self._number, self.ues = network, number, np.full(places, -1)
        subbands = network.shape[0]
        self._channels = np.zeros((_BLOCK_SLOTS, places, *network.shape), np.complex64)
        self._covariance: Complex = np.tile(network.thermal, (places, subbands, 1, 1))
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
        level = rise * network.thermal[0, 0].real
        return Noise(on_pilots, rise, covariance / level[:, None, None, None])

    def covariance(self, served: Mask) -> Complex:
        network, self.rise = self._network, np.full(len(served), np.nan)
        for place in np.flatnonzero(served).tolist():
            network.covariance(int(self.ues[place]), self._number, self._covariance[place])
        levels = np.einsum("utrr->u", self._covariance[served]).real / network.shape[0]
        self.rise[served] = levels / network.thermal.trace().real
        return self._covariance
