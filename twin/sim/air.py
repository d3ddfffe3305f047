"""The world's process: the true channel, which only the UEs and the downlink may look at."""

import numpy as np

from twin.arrays import Real
from twin.channel.neighbours import Interference
from twin.channel.world import Playback, by_receiver
from twin.feedback.measurement import PilotNoise
from twin.parts import Belief
from twin.phy.modes import eigenmodes
from twin.scenario.schema import Scenario
from twin.sim.clock import Clock, Phase, Process
from twin.streams import Streams
from twin.world.events import Block


class Air:
    """This slot's `channel`, who is `present`, the pilots' `noise`, and whose report is `lost`.

    The channel is (ue, subband, rx, antenna). `noise_power` is each UE's noise plus interference at
    one antenna, `noise_rise` that over the noise, and `covariance` the same between its antennas.
    """

    def __init__(self, clock: Clock, scenario: Scenario, streams: Streams) -> None:
        self.playback = Playback(scenario.world(), streams)
        self.pilot_noise = PilotNoise(scenario, scenario.feedback, streams)
        self._clock, self._loss, self._slots = clock, scenario.feedback.loss, scenario.slots
        ues = range(scenario.ues.count if self._loss else 0)
        self._loss_rngs = [streams("uplink loss", ue) for ue in ues]
        self._thermal_power, self._ues = scenario.cell.noise_power, scenario.ues.count
        self._white = np.eye(scenario.ues.antennas, dtype=complex)
        self.interference = scenario.neighbours and Interference(
            scenario, scenario.neighbours, self.playback.model, streams
        )

    def advance(self) -> Process:
        for block in self.playback.blocks(start_small=True):
            count, block.channel = len(block.slots), by_receiver(block.channel)
            noise = self.pilot_noise.draw(count)
            rise: Real = np.ones((count, self._ues))
            if self.interference:
                rise = self._interfere(self.interference, block)
                noise *= np.sqrt(rise, dtype=np.float32)[..., None, None, None]
            noise_power, lost = rise * self._thermal_power, np.zeros_like(block.present)
            covariance = noise_power[..., None, None, None] * self._white
            for ue, rng in enumerate(self._loss_rngs):
                lost[:, ue] = rng.random(count) < self._loss
            for k, slot in enumerate(block.slots.tolist()):
                yield self._clock.at(slot, Phase.WORLD)
                self.channel, self.present, self.lost = block.channel[k], block.present[k], lost[k]
                self.noise, self.noise_rise, self.noise_power = noise[k], rise[k], noise_power[k]
                self.covariance = covariance[k]

    def reveal_to(self, oracle: Belief) -> Process:
        """A belief is at the cell's noise power, as a CQI is."""
        for slot in range(self._slots):
            yield self._clock.at(slot, Phase.MEASURE)
            scale = np.sqrt(self.noise_rise, dtype=np.float32)[:, None, None, None]
            modes = eigenmodes(self.channel / scale)
            oracle.reveal(modes if oracle.handles_layers else modes[:, :, 0])

    def _interfere(self, neighbours: Interference, block: Block) -> Real:
        """Give the block its handovers, and return its (slot, ue) noise rise."""
        boost, interference = neighbours.advance(block.slots)
        block.channel = block.channel * np.sqrt(boost, dtype=np.float32)[..., None, None, None]
        return 1 + interference / self._thermal_power
