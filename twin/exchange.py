"""What the parts of a policy are told, and what they pass to each other.

Arrays are in the convention y = h^H v. Above rank 1, an estimate has a row for each layer: first
every UE's first layer, and then the further ones. Requests and precoders follow its rows, so where
these classes say (ue,), a part that handles layers gets (row,).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from twin import kernels
from twin.arrays import Complex, Index, Mask, Real, power
from twin.channel.world import World
from twin.choices import Part
from twin.nr.report import Feedback
from twin.streams import Streams, complex_normal
from twin.world.cell import Cell
from twin.world.pilots import pilot_matrix, port_layout


@cache
def _in_order(count: int) -> Index:
    numbers = np.arange(count)
    numbers.flags.writeable = False
    return numbers


def layer_rows(ranks: Index) -> tuple[Index, Index]:
    """The UE and the layer of each row of an estimate, for UEs of these ranks."""
    layers, ues = np.nonzero(np.arange(ranks.max(initial=1))[:, None] < np.maximum(ranks, 1))
    return ues, layers


@dataclass(frozen=True)
class Context:
    """What a part may know before the first slot."""

    cell: Cell
    feedback: Feedback
    ues: int
    """In a network, the cell's places for UEs. The parts know a UE by its place."""
    slots: int
    slot_s: float
    pilots: Complex
    """The cell's Q, as (antenna, port)."""
    layout: tuple[int, int]
    """The ports' (N1, N2)."""
    streams: Streams
    """Gives a generator for any keys, such as `streams("samples", ue)`, fixed by the run's seed."""
    ue_antennas: int = 1
    max_rank: int = 1
    """The most layers that a UE reports and is sent, under this policy."""
    pilot_period_slots: int = 1
    intervals: int = 1
    """The most periods of the pilots that a report covers."""
    listening: Mask = field(default_factory=lambda: np.empty(0, bool))
    """(ue,): the UEs that the cell now has, less those that sleep. It changes in place."""
    numbers: Index = field(default_factory=lambda: np.empty(0, int))
    """(ue,): each one's number in the network, or -1 for a free place. It changes in place."""
    all_ues: int = 0
    """How many UEs the network has. In a single cell that is `ues`."""
    pool: dict[str, Any] = field(default_factory=dict)
    """What this part shares with its like in the other cells, if the policy is `pooled`."""
    cells: int = 1
    """How many the network has."""
    pooled_cells: int = 1
    """How many of them share that pool."""
    coded: bool = False
    """Whether the scenario has a [link], so that a delivered rate is that of an ACKed MCS."""
    model_folders: Sequence[Path] = ()
    """Where trained models are looked for and kept, nearest first."""
    has_neighbours: bool = False
    """Whether other cells interfere, so that a reported SNR may jump while the channel stays."""
    wants_samples: bool = False
    """Whether the precoder may read an estimate's samples."""
    note: Callable[..., None] = lambda *_kind, **_detail: None
    """Logs an event of this slot, as `note(kind, **detail)`."""
    reporting: Sequence[Part] = ()
    """The policy's plan and estimator, as they were set."""
    rehearse: Callable[[World, Streams, Any], list[Any]] = lambda _world, _streams, belief: [belief]
    """Runs those in another world with another belief, and returns each cell's as it ends up."""

    @classmethod
    def of(
        cls,
        world: World,
        feedback: Feedback,
        streams: Streams,
        cell: Cell | None = None,
        **others: Any,
    ) -> Context:
        """What a fitted world shows, with its own cell or a policy's."""
        cell = cell or world.cell
        pilots = pilot_matrix(cell)
        pilots.flags.writeable = False
        numbers = others.pop("numbers", np.arange(world.ues.count))
        others |= {"numbers": numbers, "listening": numbers >= 0, "all_ues": world.ues.count}
        facts = len(numbers), world.slots, world.slot_s, pilots, port_layout(cell)
        return cls(cell, feedback, *facts, streams, world.ues.antennas, **others)


@dataclass
class Plan:
    """One slot's pilots, and who reports on them."""

    pilots: Complex
    """Q as (antenna, port) with Q^H Q = I, or as (ue, antenna, port) to give each UE its own."""
    reports: Sequence[tuple[Any, Mask]]
    """Each started scheme or standard codebook, with the (ue,) mask of those who report with it."""
    predicting: Mask | None = None
    """The UEs that report their estimator's prediction, and not their measurement; None for all."""
    monitored: Mask | None = None
    """The UEs that are to compare those two, once the predicted slot has come."""
    labels: Any = None
    """The scheme among `reports` from which any that `needs_labels` is to learn."""


@dataclass
class Measurement:
    """What the UEs received of one slot's pilots."""

    slot: int
    pilots: Complex
    received: Complex
    """Q^H h plus noise, as (ue, subband, port), or with rx third for one who `sees_antennas`."""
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
    max_layers: int = 0
    """The most rows that may be served, for want of DM-RS ports; 0 for any number."""
    ue_antennas: int = 1
    promised_rate: float | None = None
    """The weighted sum rate of the active UEs, if they were chosen as those worth serving."""

    def only(self, active: Mask, weights: Real | None = None) -> Request:
        """The same request for some of its UEs, perhaps with other weights."""
        weights = self.weights if weights is None else weights
        limits = self.leakage, self.coded, self.max_layers, self.ue_antennas
        return Request(self.slot, self.active & active, self.noise_power, weights, *limits)

    def for_rows(self, ues: Index) -> Request:
        """A request on UEs, repeated for each of their layers."""
        return replace(
            self,
            active=self.active[ues],
            noise_power=self.noise_power[ues],
            weights=self.weights[ues],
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
    ues: Index | None = None
    """Above rank 1, the UE of each row. A layer counts as a UE with one antenna, but for a UE's
    receiver telling its own layers apart."""

    @property
    def owners(self) -> Index:
        """The UE of each row."""
        return _in_order(len(self.known)) if self.ues is None else self.ues

    @classmethod
    def from_samples(cls, known: Mask, samples: Complex, **others: Any) -> Estimate:
        return cls(known, kernels.principal.principal_components(samples), samples, **others)

    def expected_powers(self, precoder: Complex) -> tuple[Real, Real]:
        """The (ue, subband) mean signal and interference under a (subband, antenna, ue) V.

        They follow from the moments or, without those, from the principal components. Both are
        zero for a UE without a beam.
        """
        v = precoder if self.basis is None else self.basis.conj().T @ precoder
        sent = np.flatnonzero(v.any(axis=(0, 1)))
        v, (rows, subbands, _) = v[..., sent], self.principal.shape
        if self.moment is None:
            received = power(self.principal[sent].swapaxes(0, 1).conj() @ v).swapaxes(0, 1)
        else:
            received = np.vecdot(v.mT, (self.moment[sent] @ v.astype(complex)).mT).real
        signal, rest = np.zeros((2, rows, max(subbands, len(v))))
        signal[sent], owners = received.diagonal(0, 0, 2).T, self.owners[sent]
        rest[sent] = received.sum(axis=2, where=(owners[:, None] != owners)[:, None])
        return np.maximum(signal, 0), np.maximum(rest, 0)

    def moment_by_ue(self) -> Complex:
        """The sum of the moments of each UE's layers."""
        assert self.moment is not None
        if self.ues is None:
            return self.moment
        layers = np.arange(self.ues.max() + 1)[:, None] == self.ues
        return np.tensordot(layers.astype(np.float32), self.moment, 1)

    def with_samples(self, count: int, rng: np.random.Generator) -> Estimate:
        """The same estimate, with Gaussian draws that have its moments."""
        assert self.moment is not None
        values, vectors = np.linalg.eigh(self.moment)
        white = complex_normal(rng, *values.shape, count) * np.sqrt(values.clip(0))[..., None]
        return replace(self, samples=np.moveaxis(vectors @ white, -1, 0).astype(np.complex64))

    def on_antennas(self) -> Estimate:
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

    def by_ue(self, values: np.ndarray) -> np.ndarray:
        """Each UE's sum of a value of the rows; of a mask, whether any of its rows has it."""
        if self.estimate.ues is None:
            return values
        return np.bincount(self.estimate.ues, values, len(self.waiting)).astype(values.dtype)

    @property
    def scheduled(self) -> Mask:
        """The UEs of which the scheduler chose any layer."""
        return self.by_ue(self.served.active)

    @cached_property
    def ranks(self) -> Index:
        """How many layers with power each UE is sent."""
        return self.by_ue(self.powered.astype(int))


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
    """Training in the background. It waits for the processor, runs for `duration_slots`, and is
    then put into service by `deploy`."""

    duration_slots: int
    deploy: Callable[[], None]
    fits: list[Fit] = field(default_factory=list)
    verdict: Callable[[], bool | None] = lambda: True
    """Asked in each slot from then on: whether to deploy it, or None while it is still on trial."""
