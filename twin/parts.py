"""The parts of a policy. exchange.py holds what they take and give.

Only an estimator and a scheme's encoder run at the UEs.
"""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from twin.arrays import Complex, Index, Real, Records, unit
from twin.channel.world import World
from twin.choices import Part
from twin.exchange import Context, Decision, Estimate, Fit, Job, Measurement, Plan, Request
from twin.nr.report import Feedback, Occasion, Report


class PolicyPart(Part):
    """What the parts have in common."""

    needs_cell_pilots: ClassVar[bool] = False
    """Whether it is trained for the cell's own Q, and cannot follow a plan that changes it."""
    handles_layers: ClassVar[bool] = False
    """Whether it works with several layers a UE. If any part does not, the policy has rank 1."""

    def fit(self, world: World) -> None:
        """Before any work: fill in settings from the world's, or raise `InputError`."""

    def check_pilots(self, pilots: Complex) -> None:
        """Before any work: raise `InputError` if it cannot work with the cell's Q."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        """Its large arrays' sizes, each with the keys that set it, for the limit on memory."""
        yield from ()

    def trained_in(self) -> dict[str, Any] | None:
        """The world in which it is trained before the run, if it is."""
        return None

    def start(self, context: Context) -> None:
        """Set up for a run. All randomness must come from `context.streams`."""

    def started(self, context: Context) -> Self:
        """A copy of it that is set up for a run."""
        part = self.model_copy(deep=True)
        part.start(context)
        return part

    def release(self, ue: int) -> Any:
        """A UE leaves the cell. Give what was learned of it that would hold in another cell."""

    def admit(self, ue: int, learned: Any) -> None:
        """A new UE takes this number, so forget the last. `learned` is what `release` gave in the
        UE's old cell, or None."""

    def pretraining(self) -> list[Fit]:
        """What was trained before the run."""
        return []

    def next_job(self, slot: int) -> Job | None:
        """Asked in each slot in which no job is running."""
        return None

    def save(self, path: Path, origin: dict[str, Any]) -> None:
        """At the end of the run, write what was learned, marked with where it was learned."""


class StationPart(PolicyPart):
    """A part at the base station."""

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        """Take in the (ue,) rates that a past decision delivered, as they arrive."""


class Planner(StationPart):
    """Chooses the pilots, and who reports what."""

    def observe(self, reports: Sequence[Report]) -> None:
        """Take in the reports on one slot, as they arrive."""

    @abstractmethod
    def plan(self, slot: int, latest: Decision | None) -> Plan:
        """The plan for a slot. `latest` is the last decision that a change could still follow."""

    def suit(self, belief: Belief, estimator: Estimator, feedback: Feedback) -> None:
        """Before any work: fill in the settings that follow from the policy's other parts."""

    def pilot_period(self) -> int:
        """The slots between the pilots for an estimator that `remembers`. It must ask for reports
        only in slots that are multiples of this."""
        return 1

    def intervals(self) -> int:
        """The most `intervals` of the schemes that it asks for, before they are started."""
        return 1

    def changes_pilots(self) -> bool:
        """Whether it is known to send other pilots than the cell's."""
        return False

    def codebooks(self) -> set[str] | None:
        """The names of the codebooks that it asks for, if it can tell beforehand."""
        return None


class Estimator(PolicyPart):
    """Runs at the UEs. Row i of its result may depend on UE i's measurements alone.

    Each of a UE's antennas is a row of its own, and counts in `context.ues`, unless it has
    `sees_antennas`.
    """

    handles_layers: ClassVar[bool] = True
    sees_antennas: ClassVar[bool] = False
    """Whether, with several UE antennas, its arrays are (ue, subband, rx, port)."""
    remembers: ClassVar[bool] = True
    """Whether it needs pilots even in the slots in which nobody reports."""

    @abstractmethod
    def estimate(self, measurement: Measurement) -> Complex:
        """The (ue, subband, port) vectors to report on. Called in each slot with pilots."""

    def lead_slots(self) -> int:
        """How far ahead of the measurement those vectors are meant to hold."""
        return 0

    def further(self) -> Sequence[Complex]:
        """The same vectors for each of the later `context.intervals`. The last one given stands for
        any that are missing."""
        return ()


class FeedbackScheme(PolicyPart):
    """Turns a channel into a few whole numbers at the UE, and back at the base station.

    The UEs and the base station each get their own copy of the started scheme. The UEs' copy also
    decodes what it sends, for the CQI, so whatever `decode` remembers is known at both ends. Row i
    of a result may depend on that UE alone.
    """

    remembers: ClassVar[bool] = True
    """Whether it keeps state or reads the slot. If not, a data set passes it many slots at once."""
    handles_layers: ClassVar[bool] = True

    @cached_property
    def rank(self) -> int:
        """The layers of the reports in hand. Above 1, arrays are (ue, subband, layer, port)."""
        return 1

    def max_rank(self) -> int:
        """The most layers that it can report."""
        return 1

    def at_rank(self, rank: int) -> Self:
        """A view of it for reports of one rank, which shares its arrays and other objects."""
        if rank == self.rank:
            return self
        view = copy.copy(self)
        vars(view)["rank"] = rank
        return view

    def intervals(self) -> int:
        """For how many successive periods of the pilots a report gives precoders. Above 1, the
        subband axis holds them one after the other."""
        return 1

    def subband_step(self) -> int:
        """How many of the cell's subbands share one precoder, and so count as one for it."""
        return 1

    def has_ordered_layers(self) -> bool:
        """Whether its layers are the channel's eigenvectors, strongest first."""
        return True

    @abstractmethod
    def field_bits(self) -> Sequence[int] | Index:
        """The width of each field that is always sent, as in Part 1 of an NR report."""

    def more_field_bits(self, first: Index) -> Index | None:
        """The (ue, field) widths of Part 2, from the (ue, field) values of Part 1; 0 for unsent."""
        return None

    def most_bits(self) -> int:
        """The size of the largest payload. A scheme with a Part 2 must define it."""
        return int(np.sum(self.field_bits()))

    @abstractmethod
    def encode(self, channel: Complex, occasion: Occasion) -> Index:
        """The (ue, field) payload for (ue, subband, port) estimates of Q^H h, in noise of 1."""

    def encode_modes(self, modes: Complex, occasion: Occasion) -> Index:
        """The same from all the (mode, ue, subband, port) eigenmodes of the UEs' antennas and
        windows of estimates, strongest first. By default `encode` gets the first `rank`."""
        layers = modes[0] if self.rank == 1 else np.moveaxis(modes[: self.rank], 0, 2)
        return self.encode(layers, occasion)

    def preview(self, modes: Complex) -> tuple[Complex, float]:
        """For the choice of the rank: the (ue, subband, layer, port) unit vectors that a report
        would hold, and the share of their SINRs to count on. It must change no state."""
        return unit(np.moveaxis(modes[: self.rank], 0, 2)), (1 - self.error()) ** self.rank

    @abstractmethod
    def decode(self, payload: Index, occasion: Occasion) -> Complex:
        """(ue, subband, port) directions, of any length. The subband axis may have length 1."""

    @abstractmethod
    def error(self) -> float:
        """The share of a channel's power that a decoded direction typically misses."""

    def pmi(self, payload: Index) -> Records:
        """Payloads as a data set shows them. A standard scheme gives records of its indices."""
        return payload

    def span(self, payload: Index) -> Complex | None:
        """(ue, k, port) orthonormal rows, if a payload is exact within them and mute beyond."""
        return None

    def lost(self, occasion: Occasion) -> None:
        """These reports did not arrive. The UEs hear of it a delay after the base station."""

    def needs_labels(self) -> bool:
        """Whether the plan must also ask for the standard's Type II now and then."""
        return False

    def observe(self, labels: Sequence[Report]) -> None:
        """At the base station, if it `needs_labels`: take in those on one slot."""

    def announce(self) -> Any:
        """At the base station, in each slot: any news for the UEs, such as a model, or None."""

    def hear(self, news: Any) -> None:
        """At the UEs: take that in, a delay later."""


class Belief(StationPart):
    """Turns reports into what the base station believes about the channels."""

    is_oracle: ClassVar[bool] = False
    """Whether `reveal` shows it the true channel. It is then a bound, and never a winner."""

    learns_from_probes: ClassVar[bool] = False
    """Whether it gains from pilots whose tilt varies."""

    def reveal(self, channel: Complex) -> None:
        """For an oracle: take in this slot's (ue, subband, antenna) channel.

        With several UE antennas that is the strongest eigenmode. A belief that `handles_layers`
        always gets all of them, as (ue, subband, mode, antenna).
        """

    @abstractmethod
    def observe(self, reports: Sequence[Report]) -> None:
        """Take in the reports on one slot, as they arrive."""

    @abstractmethod
    def estimate(self, request: Request) -> Estimate:
        """The belief about `request.slot`."""

    def needs(self) -> set[str]:
        """The names of the codebooks without which it cannot work."""
        return set()


class Scheduler(StationPart):
    """Chooses whom to serve."""

    @abstractmethod
    def select(self, estimate: Estimate, request: Request) -> Request:
        """Some of the active UEs with their weights, as `request.only(mask, weights)`."""


class Precoder(StationPart):
    """Chooses the beams."""

    uses_samples: ClassVar[bool] = True
    """Whether it may read an estimate's samples, so that a belief with moments must draw some."""

    @abstractmethod
    def precode(self, estimate: Estimate, request: Request) -> Complex:
        """V as (subband, antenna, ue), with power at most 1 in each subband.

        The columns of UEs that are not active are zero. The subband axis may have length 1. If it
        `handles_layers`, V has a column for each of the estimate's rows.
        """


class Adapter(PolicyPart):
    """Link adaptation. It is used only in a scenario with a [link]."""

    @abstractmethod
    def choose(self, decision: Decision) -> Index:
        """Each UE's index in MCS table 2 for a new block, or -1 to send it nothing."""

    def hear(self, slot: int, ues: Index, decoded: Index) -> None:
        """Take in the ACKs (1) and NACKs (0) of a past slot's first transmissions."""
