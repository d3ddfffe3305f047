"""The contract of a channel model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from twin.arrays import Complex, Index, Real
from twin.choices import Part
from twin.streams import Streams

if TYPE_CHECKING:
    from twin.channel.world import World


class ChannelModel(Part):
    """Gives the channel of every UE, slot after slot."""

    random: ClassVar[bool] = True
    """Whether each seed gives another channel."""

    def fit(self, world: "World") -> None:
        """Before any work: check the world, and fill in the keys that it leaves to the model."""

    def start(self, world: "World", streams: Streams) -> None:
        """Set up for one pass from slot 0. All randomness must come from `streams`."""

    @abstractmethod
    def respond(self, slots: Index) -> Complex:
        """h at the next consecutive slots, as (slot, ue, subband, antenna), for y = h^H v.

        Under `cell.snr_db`, each UE's mean power per antenna should be 1.
        """

    def positions(self, slots: Index) -> Real | None:
        """(slot, ue, xy) in metres, if the model knows them."""
        return None
