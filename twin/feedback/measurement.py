"""What the UEs measure of the pilots, in a run and in a data set alike."""

import numpy as np

from twin.arrays import Complex, Real
from twin.nr.report import Feedback
from twin.streams import Streams, complex_normal
from twin.world.pilots import same_pilots
from twin.world.scene import Scene


class PilotNoise:
    """Each UE has its own stream, so its noise is the same whatever else a run holds."""

    def __init__(self, world: Scene, feedback: Feedback, streams: Streams) -> None:
        self._power = feedback.pilot_noise_power(world.cell.noise_power)
        self._shape = world.cell.subbands, world.ues.antennas, world.cell.ports
        self._rngs = [streams("pilot noise", ue) for ue in range(world.ues.count)]

    def draw(self, slots: int) -> Complex:
        """The next slots' noise, as (slot, ue, subband, rx, port)."""
        return np.stack([self.of_ue(ue, slots) for ue in range(len(self._rngs))], axis=1)

    def of_ue(self, ue: int, slots: int = 1) -> Complex:
        return complex_normal(self._rngs[ue], slots, *self._shape) * self._power**0.5


def on_ports(channel: Complex, pilots: Complex) -> Complex:
    """Q^H h, for ([slot,] ue, subband, rx, antenna) channels and any UE's own pilots."""
    rows = channel.reshape(*pilots.shape[:-2], -1, pilots.shape[-2])
    return (rows @ pilots.conj()).reshape(*channel.shape[:-1], pilots.shape[-1])


class Window:
    """The latest estimates on the same pilots, which a UE chooses its report for."""

    def __init__(self, feedback: Feedback) -> None:
        self._length = feedback.window_slots
        self._earlier: Complex | None = None
        self._pilots: Complex = np.empty(0, complex)

    def forget(self, ue: int) -> None:
        if self._earlier is not None:
            self._earlier[:, ue] = 0

    def slide(self, estimates: Complex, pilots: Complex, noise_power: Real | float) -> Complex:
        """(snapshot, slot, ue, subband, rx, port) at a noise power of 1, oldest snapshot first.

        `estimates` is (slot, ue, subband, rx, port), and `noise_power` that of each UE's data.
        Until the window has filled, its first estimate stands in for the earlier ones.
        """
        scaled = estimates * np.asarray(noise_power**-0.5, np.float32)[..., None, None, None]
        if self._length == 1:
            return scaled[None]
        if self._earlier is None or not same_pilots(pilots, self._pilots):
            self._earlier = np.repeat(scaled[:1], self._length - 1, axis=0)
        padded = np.concatenate([self._earlier, scaled])
        self._earlier, self._pilots = padded[len(scaled) :], pilots
        return padded[np.arange(self._length)[:, None] + np.arange(len(scaled))]
