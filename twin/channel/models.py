"""The contract of a channel model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from twin.arrays import Complex, Index, Mask, Real
from twin.choices import Part
from twin.streams import Streams

if TYPE_CHECKING:
    from twin.channel.events import Event
    from twin.channel.world import World


class ChannelModel(Part):
    """Gives the channel of every UE, slot after slot."""

    random: ClassVar[bool] = True
    """Whether each seed gives another channel."""

    recorded: ClassVar[bool] = False
    """Whether it was made beforehand, so that no key of [ues] but `count` can change it."""

    def described(self) -> dict[str, Any]:
        """What it knows of its world, as a scenario's tables. The scenario's own keys go on top."""
        return {}

    def stand_in(self) -> dict[str, Any]:
        """For a file or a plug-in: the [channel] in which offline models train in its place."""
        return {"model": "uma"}

    def shows(self, slot: int, event: "Event") -> bool:
        """Whether this event is in its channel already, and must not be applied again."""
        return False

    def fit(self, world: "World") -> None:
        """Before any work: check the world, and fill in the keys that it leaves to the model."""

    def start(self, world: "World", streams: Streams) -> None:
        """Set up for one pass from slot 0. All randomness must come from `streams`."""

    @abstractmethod
    def respond(self, slots: Index) -> Complex:
        """h at the next consecutive slots, as (slot, ue, subband, antenna), for y = h^H v.

        Under `cell.snr_db`, each UE's mean power per antenna should be 1.
        """

    def present(self, channel: Complex) -> Mask | None:
        """(slot, ue): who is there in a block that `respond` gave, if not everyone is."""
        return None

    def positions(self, slots: Index) -> Real | None:
        """(slot, ue, xy) in metres, if the model knows them."""
        return None
