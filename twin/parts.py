"""The parts of a policy, and what they pass to each other.

Arrays are in the convention y = h^H v. Only an estimator and a scheme's encoder run at the UEs.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from twin.arrays import Complex, Index, Mask, Real, Records, power
from twin.channel.world import World
from twin.choices import Part
from twin.nr.codebook import Codebook
from twin.nr.pilots import pilot_matrix, port_layout
from twin.nr.report import Feedback, Occasion, Report
from twin.streams import Streams
from twin.world.cell import Cell


@dataclass(frozen=True)
class Context:
    """What a part may know before the first slot."""

    cell: Cell
    feedback: Feedback
    ues: int
    slots: int
    slot_s: float
    pilots: Complex
    """The cell's Q, as (antenna, port)."""
    layout: tuple[int, int]
    """The ports' (N1, N2)."""
    streams: Streams
    """Gives a generator for any keys, such as `streams("samples", ue)`, fixed by the run's seed."""
    coded: bool = False
    """Whether the scenario has a [link], so that a delivered rate is that of an ACKed MCS."""
    model_folders: Sequence[Path] = ()
    """Where trained models are looked for and kept, nearest first."""

    @classmethod
    def of(
        cls,
        world: World,
        feedback: Feedback,
        streams: Streams,
        cell: Cell | None = None,
        **others: Any,
    ) -> "Context":
        """What a fitted world shows, with its own cell or a policy's."""
        cell = cell or world.cell
        pilots = pilot_matrix(cell)
        pilots.flags.writeable = False
        facts = world.ues.count, world.slots, world.slot_s, pilots, port_layout(cell)
        return cls(cell, feedback, *facts, streams, **others)


@dataclass
class Plan:
    """One slot's pilots, and who reports on them."""

    pilots: Complex
    """Q as (antenna, port) with Q^H Q = I, or as (ue, antenna, port) to give each UE its own."""
    reports: Sequence[tuple["FeedbackScheme | Codebook", Mask]]
    """Each started scheme or standard codebook, with the (ue,) mask of those who report with it."""


@dataclass
class Measurement:
    """What the UEs received of one slot's pilots."""

    slot: int
    pilots: Complex
    received: Complex
    """Q^H h plus noise, as (ue, subband, port)."""
    present: Mask
    noise_power: Real
    """(ue,): of each received value, interference included."""


@dataclass
class Request:
    """The slot to be served and the UEs in question. The arrays are (ue,)."""

    slot: int
    active: Mask
    noise_power: Real
    weights: Real
    leakage: Real | float = 0.0
    """The share of a UE's believed power that reaches it from a beam with a null on it."""
    coded: bool = False
    """Whether rates are those of a [link], and so end at the highest MCS."""

    def only(self, active: Mask, weights: Real | None = None) -> "Request":
        """The same request for some of its UEs, perhaps with other weights."""
        weights = self.weights if weights is None else weights
        return Request(
            self.slot, self.active & active, self.noise_power, weights, self.leakage, self.coded
        )


@dataclass
class Estimate:
    """A belief about every UE's channel in one slot. The subband axis may have length 1."""

    known: Mask
    """(ue,): the UEs about which there is a belief. The others' entries are zero."""
    principal: Complex
    """(ue, subband, antenna): the top eigenvector of E[h h^H], times the root of its eigenvalue."""
    samples: Complex | None = None
    """(sample, ue, subband, antenna) draws of h, if the belief is uncertain."""
    basis: Complex | None = None
    """(antenna, k) orthonormal columns. If set, the arrays above hold k coordinates in them."""
    age_slots: Index | None = None
    """(ue,): slots since the newest measurement that the belief rests on."""
    model_version: Index | int = 0
    moment: Complex | None = None
    """(ue, subband, antenna, antenna): E[h h^H], if the belief gives moments."""
    error: Real | float = 0.3
    """(ue,): the share of each channel's power that `principal` is expected to miss."""

    @classmethod
    def from_samples(cls, known: Mask, samples: Complex, **others: Any) -> "Estimate":
        from twin.kernels.principal import principal_components

        return cls(known, principal_components(samples), samples, **others)

    def expected_powers(self, precoder: Complex) -> tuple[Real, Real]:
        """The (ue, subband) mean signal and interference under a (subband, antenna, ue) V.

        They follow from the moments or, without those, from the principal components.
        """
        v = precoder if self.basis is None else self.basis.conj().T @ precoder
        v = v.astype(np.complex128)
        own, sent = v.transpose(2, 0, 1), v @ v.conj().mT
        if self.moment is None:
            signal = np.abs(np.vecdot(self.principal, own)) ** 2
            total = np.vecdot(
                self.principal, (self.principal.swapaxes(0, 1) @ sent.mT).swapaxes(0, 1)
            )
        else:
            signal = np.vecdot(own, (self.moment @ own[..., None])[..., 0]).real
            total = np.vecdot(
                sent.reshape(len(sent), -1), self.moment.reshape(*self.moment.shape[:2], -1)
            )
        return np.maximum(signal, 0), np.maximum(total.real - signal, 0)

    def on_antennas(self) -> "Estimate":
        """The same estimate without a basis."""
        if self.basis is None:
            return self
        samples = None if self.samples is None else self.samples @ self.basis.T
        moment = None if self.moment is None else self.basis @ self.moment @ self.basis.conj().T
        principal = self.principal @ self.basis.T
        return replace(self, principal=principal, samples=samples, moment=moment, basis=None)


@dataclass
class Decision:
    """What the base station believed and did in one slot."""

    estimate: Estimate
    waiting: Mask
    """(ue,): the UEs that had data to be sent."""
    eligible: Mask
    """(ue,): those of them that the scheduler could choose from."""
    served: Request
    precoder: Complex
    """(subband, antenna, ue)."""

    @cached_property
    def powered(self) -> Mask:
        """(ue,): the UEs whose beams have more than a thousandth of the power."""
        return power(self.precoder).sum(axis=(0, 1)) > 1e-3 * len(self.precoder)


@dataclass
class Fit:
    """The training of one model."""

    ue: int | None
    """None for a model that all UEs share."""
    labels: int
    steps: int
    losses: list[float]
    """The mean loss of each epoch."""
    version: int = 1
    kl: float | None = None
    """The last epoch's KL term, in nats. Near zero, the latent variable is unused."""
    diverged: bool = False
    """Whether it went wrong in a way that its losses may not show."""

    @property
    def usable(self) -> bool:
        return not self.diverged and bool(np.isfinite(self.losses).all())


@dataclass
class Job:
    """Training in the background. `deploy` is called once `duration_slots` have passed."""

    duration_slots: int
    deploy: Callable[[], None]
    fits: list[Fit] = field(default_factory=list)


class PolicyPart(Part):
    """What the parts have in common."""

    needs_cell_pilots: ClassVar[bool] = False
    """Whether it is trained for the cell's own Q, and cannot follow a plan that changes it."""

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

    def changes_pilots(self) -> bool:
        """Whether it is known to send other pilots than the cell's."""
        return False

    def codebooks(self) -> set[str] | None:
        """The names of the codebooks that it asks for, if it can tell beforehand."""
        return None


class Estimator(PolicyPart):
    """Runs at the UEs. Row i of its result may depend on UE i's measurements alone."""

    remembers: ClassVar[bool] = True
    """Whether it needs pilots even in the slots in which nobody reports."""

    @abstractmethod
    def estimate(self, measurement: Measurement) -> Complex:
        """The (ue, subband, port) vectors to report on. Called in every slot."""

    def lead_slots(self) -> int:
        """How far ahead of the measurement those vectors are meant to hold."""
        return 0


class FeedbackScheme(PolicyPart):
    """Turns a channel into a few whole numbers at the UE, and back at the base station.

    The UEs and the base station each get their own copy of the started scheme. The UEs' copy also
    decodes what it sends, for the CQI, so whatever `decode` remembers is known at both ends. Row i
    of a result may depend on that UE alone.
    """

    remembers: ClassVar[bool] = True
    """Whether it keeps state or reads the slot. If not, a data set passes it many slots at once."""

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

    def encode_window(self, snapshots: Complex, occasion: Occasion) -> Index:
        """The same from (snapshot, ue, subband, port); by default, of their principal component."""
        from twin.kernels.principal import principal_components

        one = snapshots[0] if len(snapshots) == 1 else principal_components(snapshots)
        return self.encode(one, occasion)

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


class Belief(StationPart):
    """Turns reports into what the base station believes about the channels."""

    is_oracle: ClassVar[bool] = False
    """Whether `reveal` shows it the true channel. It is then a bound, and never a winner."""

    def reveal(self, channel: Complex) -> None:
        """For an oracle: take in this slot's (ue, subband, antenna) channel."""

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

    @abstractmethod
    def precode(self, estimate: Estimate, request: Request) -> Complex:
        """V as (subband, antenna, ue), with power at most 1 in each subband.

        The columns of UEs that are not active are zero. The subband axis may have length 1.
        """


class Adapter(PolicyPart):
    """Link adaptation. It is used only in a scenario with a [link]."""

    @abstractmethod
    def choose(self, decision: Decision) -> Index:
        """Each UE's index in MCS table 2 for a new block, or -1 to send it nothing."""

    def hear(self, slot: int, ues: Index, decoded: Index) -> None:
        """Take in the ACKs (1) and NACKs (0) of a past slot's first transmissions."""
