"""Gathering examples: from a simulator's true channels, and from the fine reports of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from twin.arrays import Complex, Index, Real, power
from twin.exchange import Context, Estimate, Request
from twin.feedback.standard import Type1, Type2
from twin.learning.frame import Frame
from twin.learning.history import Histories, History, Labels
from twin.nr.cqi import level_change
from twin.nr.report import Occasion, Report
from twin.parts import Belief
from twin.streams import complex_normal

_LEAST_NOISE = 0.001  # of the UE's power, in each coordinate: no null need be deeper
_LOAD, _BURST_SLOTS = 0.5, 20
_GOLDEN_TURNS = (5**0.5 - 1) / 2
_SUBBANDS_IN_A_LABEL = 2  # more of one report are too alike to pay


@dataclass
class Pairs:
    """Examples: histories with their labels."""

    history: History
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, parts: Sequence[Pairs]) -> Pairs:
        histories, labels = zip(*((part.history, part.labels) for part in parts), strict=True)
        return cls(History.joined(histories), Labels.joined(labels))


def _labels(values: Complex, measure: Complex, on_ports: Complex, noise: Real) -> Labels:
    measures = np.broadcast_to(measure.astype(np.complex64), (len(values), *measure.shape))
    arrays = (each.astype(np.complex64) for each in (values, on_ports))
    return Labels(
        next(arrays), measures.copy(), next(arrays), (noise + _LEAST_NOISE).astype(np.float32)
    )


def _added_up(modes: Complex, slot: int) -> Complex:
    """The sum of (..., layer, port) modes, at phases that are unrelated from slot to slot."""
    return np.exp(2j * np.pi * _GOLDEN_TURNS * slot * np.arange(modes.shape[-2])) @ modes


def reported(
    report: Report, frame: Frame, ues: Index, history: History, scale: Real
) -> tuple[Pairs, Index]:
    """A fine report as labels for the histories of `ues`, and the rows of those that it labels."""
    subbands = len(history) // len(ues)
    _, own, reporting = np.intersect1d(ues, report.ues, True, return_indices=True)
    count = min(subbands, _SUBBANDS_IN_A_LABEL)
    chosen = (report.slot * 5 + np.arange(count) * subbands // count) % subbands
    rows = (own[:, None] * subbands + chosen).ravel()
    vectors = _added_up(report.modes, report.slot)
    values = vectors[reporting[:, None], chosen % vectors.shape[1]].reshape(len(rows), frame.ports)
    values = values / np.sqrt(scale[rows, None])
    sighting, history = frame.sighting(report.pilots), history[rows]
    on_ports = values if sighting.to_ports is None else values @ sighting.to_ports
    noise = history.noise / 2 + report.error / frame.ports
    return Pairs(history, _labels(values, sighting.measure, on_ports, noise)), rows


def at_reported_level(examples: Pairs) -> Pairs:
    """Without the jumps in the labels' power that neighbours' interference causes.

    A model's mean would follow the rare quiet spells, and promise rates that most slots miss.
    """
    history, labels = examples.history, examples.labels
    newest = np.where(history.counts[:, 0] > 0, np.argmin(history.tilts[:, :-1] ** 2, axis=1), -1)
    level = power(history.layers[np.arange(len(newest)), newest]).sum(axis=(1, 2))
    factor = level_change(power(labels.on_ports).sum(axis=1), level).astype(np.float32) ** -0.5
    values, on_ports = labels.values * factor[:, None], labels.on_ports * factor[:, None]
    return Pairs(history, replace(labels, values=values, on_ports=on_ports))


class Collector(Belief):
    """In a simulator: pairs some slots' histories with the true channel.

    It serves nobody, except that in a network it interferes, in bursts, with one UE's beam.
    """

    is_oracle: ClassVar[bool] = True
    handles_layers: ClassVar[bool] = True

    share: float
    """Of the UEs' slots."""
    type2: bool
    """Whether a label is the channel's Type II vector, and not the channel."""
    label_noise: float

    def start(self, context: Context) -> None:
        self._frame = Frame(context)
        self._histories, self._rng = Histories(context, self._frame), context.streams("examples")
        self._type1_error = Type1().started(context).error()
        self._type2 = Type2().started(context) if self.type2 else None
        self._noise_power, self._due = context.cell.noise_power, 0.0
        nothing = np.zeros((context.ues, 1, context.cell.antennas), np.complex64)
        self._nothing = Estimate(np.zeros(context.ues, bool), nothing)
        self._has_neighbours, self._cells = context.has_neighbours, context.cells
        self._served: int | None = None
        self.found: list[Pairs] = []

    def admit(self, ue: int, learned: None) -> None:
        self._histories.forget(ue)

    def reveal(self, channel: Complex) -> None:
        self._channel = channel

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._histories.add(report, report.error < self._type1_error)

    def estimate(self, request: Request) -> Estimate:
        ues = np.flatnonzero(self._histories.known & self._channel.any(axis=(1, 2, 3)))
        self._due += self.share * 2 * self._rng.random()  # irregular, so as to meet every age
        if self._due >= 1 and len(ues):
            self._due -= 1
            examples = self._examples(request.slot, ues)
            self.found.append(at_reported_level(examples) if self._has_neighbours else examples)
        if self._cells > 1 and self._rng.random() < 1 / _BURST_SLOTS:
            self._served = (
                self._rng.choice(len(self._channel)) if self._rng.random() < _LOAD else None
            )
        if self._served is None or not len(ues):
            return self._nothing
        known = np.arange(len(self._channel)) == ues[self._served % len(ues)]
        return Estimate(known, self._channel[:, :, 0], error=0)

    def _examples(self, slot: int, ues: Index) -> Pairs:
        frame, subbands = self._frame, self._histories.subbands
        history, scale = self._histories.at(slot, ues)
        chosen = self._rng.integers(subbands, size=len(ues))
        rows = np.arange(len(ues)) * subbands + chosen
        modes = self._channel[ues] @ frame.basis.conj() / self._noise_power**0.5
        reported = np.arange(modes.shape[2]) < self._histories.layers.ranks[ues, None]
        values = _added_up(modes * reported[:, None, :, None], slot)
        if self._type2:
            values, occasion = values[..., : frame.ports], Occasion(ues, slot, slot, frame.pilots)
            vectors = self._type2.decode(self._type2.encode(values, occasion), occasion)
            values = vectors * np.abs(np.vecdot(vectors, values))[..., None]
        values = values[np.arange(len(ues)), chosen] / np.sqrt(scale[rows, None])
        spread = np.sqrt(self.label_noise * power(values).mean(axis=1, keepdims=True))
        values = values + spread * complex_normal(self._rng, *values.shape)
        history = history[rows]
        history.ue[:] = -1
        measure = np.eye(values.shape[1], frame.size, dtype=np.complex64)
        return Pairs(history, _labels(values, measure, values[:, : frame.ports], history.noise / 2))
