"""The noise on the pilots that each UE receives."""

import numpy as np

from twin.arrays import Complex
from twin.channel.world import World
from twin.nr.report import Feedback
from twin.streams import Streams, complex_normal


class PilotNoise:
    """Each UE has its own stream, so its noise is the same whatever else a run holds."""

    def __init__(self, world: World, feedback: Feedback, streams: Streams) -> None:
        self.power = feedback.pilot_noise_power(world.cell.noise_power)
        self._shape = world.cell.subbands, world.cell.ports
        self._rngs = [streams("pilot noise", ue) for ue in range(world.ues.count)]

    def draw(self, slots: int) -> Complex:
        """The next slots' noise, as (slot, ue, subband, port)."""
        noise = np.stack([complex_normal(rng, slots, *self._shape) for rng in self._rngs], axis=1)
        return noise * self.power**0.5
