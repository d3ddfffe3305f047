"""The world's process: the true channel, which only the UEs and the recorder may look at."""

import numpy as np

from twin.arrays import Real
from twin.channel.neighbours import Interference
from twin.channel.world import Playback
from twin.feedback.measurement import PilotNoise
from twin.parts import Belief
from twin.scenario.schema import Scenario
from twin.sim.clock import Clock, Phase, Process
from twin.streams import Streams


class Air:
    """This slot's `channel`, who is `present`, the pilots' `noise`, and whose report is `lost`.

    With neighbours, `channel` is divided by each UE's `noise_rise`, the root of its interference
    plus noise over its noise, so that the cell's noise power still gives the true SINR.
    """

    def __init__(self, clock: Clock, scenario: Scenario, streams: Streams, belief: Belief) -> None:
        self.playback = Playback(scenario.world(), streams)
        self.pilot_noise = PilotNoise(scenario, scenario.feedback, streams)
        self._loss_rngs = [streams("uplink loss", ue) for ue in range(scenario.ues.count)]
        self._clock, self._loss, self._belief = clock, scenario.feedback.loss, belief

        self._interference: Interference | None = None
        if scenario.neighbours:
            model = self.playback.model
            self._interference = Interference(scenario, scenario.neighbours, model, streams)
        self._noise_power = scenario.cell.noise_power
        self.noise_power = np.full(scenario.ues.count, self._noise_power)
        self.noise_rise: Real | None = None

    def advance(self) -> Process:
        for block in self.playback.blocks():
            noise = self.pilot_noise.draw(len(block.slots))
            lost = (
                np.stack([rng.random(len(block.slots)) for rng in self._loss_rngs], 1) < self._loss
            )
            if self._interference:
                boost, interference = self._interference.advance(block.slots)
                rises = np.sqrt(1 + interference / self._noise_power, dtype=np.float32)[
                    ..., None, None
                ]
                block.channel = block.channel * (
                    np.sqrt(boost, dtype=np.float32)[..., None, None] / rises
                )
            for k, slot in enumerate(block.slots.tolist()):
                yield self._clock.at(slot, Phase.WORLD)
                self.channel, self.present = block.channel[k], block.present[k]
                self.noise, self.lost = noise[k], lost[k]
                if self._interference:
                    self.noise_rise = rises[k]
                if self._belief.is_oracle:
                    self._belief.reveal(self.channel)
