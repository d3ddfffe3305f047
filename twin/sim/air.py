"""The true channel of one cell, which only its UEs and the downlink may look at."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.channel.neighbours import Interference
from twin.channel.shared import SharedChannel
from twin.channel.world import Playback, by_receiver
from twin.feedback.measurement import PilotNoise
from twin.scenario.schema import Scenario
from twin.sim.clock import Clock, Phase, Process
from twin.streams import Streams
from twin.world.events import Block


@dataclass
class Noise:
    """What the UEs find beside the pilots."""

    on_pilots: Complex
    """(ue, subband, rx, port)."""
    rise: Real
    """(ue,): interference and noise at one antenna, over the noise."""
    colour: Complex | None = None
    """(ue, subband, rx, rx): their covariance over that level, unless it is white."""


class Air(ABC):
    """What one cell's processes see of this slot. Its arrays have a row for each of `ues`."""

    ues: Index
    """The network's number of the UE in each of the cell's places, or -1 for a free one."""
    channel: Complex
    """(ue, subband, rx, antenna)."""
    present: Mask
    lost: Mask
    """Whose reports on this slot do not arrive."""
    rise: Real
    """As in `Noise`, for this slot's data. NaN where it is not known."""

    @abstractmethod
    def wake(self, listening: Mask) -> None:
        """Make the channels of these UEs ready. Any other's may be zero."""

    @abstractmethod
    def noise(self, listening: Mask) -> Noise:
        """What these UEs measure, before this slot's beams are chosen."""

    @abstractmethod
    def covariance(self, served: Mask) -> Complex:
        """(ue, subband or 1, rx, rx): of the noise and interference in these UEs' data."""


class LoneAir(Air):
    """That of a single cell, with or without [neighbours]."""

    def __init__(
        self, clock: Clock, scenario: Scenario, streams: Streams, shared: Path | None = None
    ) -> None:
        """`shared` names the file in which this seed's policies may share their channel."""
        world, self.ues = scenario.world(), np.arange(scenario.ues.count)
        self._shared = SharedChannel.at(shared, world, streams) if shared else None
        self.model = world.channel
        if not self._shared or scenario.neighbours:
            playback = Playback(world, streams)
            self.model, self._blocks = playback.model, playback.blocks(start_small=True)
        if self._shared:
            self._blocks = self._shared.blocks()
        self._pilot_noise = PilotNoise(scenario, scenario.feedback, streams)
        self._clock, self._losses = clock, Losses(scenario, streams)
        self._thermal = scenario.cell.noise_power * np.eye(scenario.ues.antennas, dtype=complex)
        self._neighbours = scenario.neighbours and Interference(
            scenario, scenario.neighbours, self.model, streams
        )
        self._noise_power = scenario.cell.noise_power

    def advance(self) -> Process:
        for block in self._blocks:
            count, block.channel = len(block.slots), by_receiver(block.channel)
            noise, lost = self._pilot_noise.draw(count), self._losses.draw(count)
            rise: Real = np.ones(block.present.shape)
            if self._neighbours:
                rise = self._interfere(self._neighbours, block)
                noise *= np.sqrt(rise, dtype=np.float32)[..., None, None, None]
            covariance = rise[..., None, None, None] * self._thermal
            for k, slot in enumerate(block.slots.tolist()):
                yield self._clock.at(slot, Phase.WORLD)
                self.channel, self.present, self.lost = block.channel[k], block.present[k], lost[k]
                self.rise, self._noise, self._covariance = rise[k], noise[k], covariance[k]

    def positions(self, slot: int) -> Real | None:
        """(ue, xy) in this slot, if the model knows them."""
        if self._shared:
            return self._shared.positions(slot)
        places = self.model.positions(np.array([slot]))
        return None if places is None else places[0]

    def wake(self, listening: Mask) -> None:
        """All are ready."""

    def noise(self, listening: Mask) -> Noise:
        return Noise(self._noise, self.rise)

    def covariance(self, served: Mask) -> Complex:
        return self._covariance

    def _interfere(self, neighbours: Interference, block: Block) -> Real:
        """Give the block its handovers, and return its (slot, ue) noise rise."""
        boost, interference = neighbours.advance(block.slots)
        block.channel = block.channel * np.sqrt(boost, dtype=np.float32)[..., None, None, None]
        return 1 + interference / self._noise_power


class Losses:
    """Which UEs' reports the uplink loses."""

    def __init__(self, scenario: Scenario, streams: Streams) -> None:
        self._loss, self._ues = scenario.feedback.loss, scenario.ues.count
        self._rngs = [streams("uplink loss", ue) for ue in range(self._ues if self._loss else 0)]

    def draw(self, slots: int) -> Mask:
        """(slot, ue) for the next slots."""
        lost = np.zeros((slots, self._ues), bool)
        for ue, rng in enumerate(self._rngs):
            lost[:, ue] = rng.random(slots) < self._loss
        return lost
