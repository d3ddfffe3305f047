"""The contract of a channel model."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.choices import Part
from twin.streams import Streams
from twin.world.events import Event
from twin.world.scene import Scene


@dataclass
class Buildings:
    """A square around the origin, seen from above."""

    heights_m: Real
    """(y, x), from the lower left corner."""
    reach_m: float
    """From the origin to each edge."""

    def height_m(self, points: Complex) -> Real:
        """At points x + jy. Beyond the edge it is as on the edge."""
        size = len(self.heights_m)
        pixels = (np.array([np.imag(points), np.real(points)]) / self.reach_m + 1) * size / 2
        return self.heights_m[*pixels.astype(int).clip(0, size - 1)]


class ChannelModel(Part):
    """Gives the channel of every UE, slot after slot."""

    random: ClassVar[bool] = True
    """Whether each seed gives another channel."""

    recorded: ClassVar[bool] = False
    """Whether it was made beforehand, so that no key of [ues] but `count` can change it."""

    has_cells: ClassVar[bool] = False
    """Whether it gives the links of a [network]."""

    def described(self) -> dict[str, Any]:
        """What it knows of its world, as a scenario's tables. The scenario's own keys go on top."""
        return {}

    def stand_in(self) -> dict[str, Any]:
        """The [channel] in which offline models train for it."""
        return {"model": "uma"}

    def plays(self, world: Scene, event: Event) -> bool:
        """Whether its channel shows this event by itself, so that it must not be applied again."""
        return False

    def fit(self, world: Scene) -> None:
        """Before any work: check the world, and fill in the keys that it leaves to the model."""

    def start(self, world: Scene, streams: Streams) -> None:
        """Set up for one pass from slot 0. All randomness must come from `streams`."""

    @abstractmethod
    def respond(self, slots: Index) -> Complex:
        """h at the next consecutive slots, as (slot, ue, subband, antenna), for y = h^H v.

        With several `ues.antennas` it is (slot, ue, subband, rx, antenna), as `world.shape` says.
        Under `cell.snr_db`, each UE's mean power per antenna should be 1.
        """

    def present(self, channel: Complex) -> Mask | None:
        """(slot, ue): who is there in a block that `respond` gave, if not everyone is."""
        return None

    def positions(self, slots: Index) -> Real | None:
        """(slot, ue, xy) in metres, if the model knows them."""
        return None

    def buildings(self, world: Scene) -> Buildings | None:
        """Those of a fitted world, for the replay, if the model knows them."""
        return None
