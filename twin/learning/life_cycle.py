"""The life of a model during a run: collect, train, validate, swap and watch."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from twin.arrays import Complex, Real
from twin.exchange import Fit, Job
from twin.learning import fitting
from twin.learning.examples import Buffer, Pairs
from twin.learning.model import Model

_SURE = 2.0  # standard errors, to leave a model that serves
_DRIFT_NATS = 3.0  # the least rise in a label's loss that counts as a change of the world
_USUAL_WINDOWS = 4
# Reports are coarse and UEs move on, so a small gain on recent ones is mostly no gain in rate.
_PRETRAINED_LEAD_NATS = 0.5


@dataclass(frozen=True)
class Rules:
    """The keys of a belief that retrains."""

    buffer_labels: int
    least_labels: int
    validation_labels: int
    retrain_slots: int
    on_drift: bool
    warm_start: bool
    duration_slots: Callable[[float], int]
    """Of a job, from its floating-point operations."""


class Window:
    """The newest of some numbers, of which there is one for each label."""

    def __init__(self, length: int | None = None) -> None:
        self.values: deque[float] = deque(maxlen=length)

    def add(self, values: Real) -> None:
        self.values.extend(values.tolist())

    @property
    def is_full(self) -> bool:
        return len(self.values) == self.values.maxlen

    @property
    def mean(self) -> float:
        return sum(self.values) / len(self.values)

    @property
    def standard_error(self) -> float:
        return float(np.std(self.values)) / len(self.values) ** 0.5


@dataclass
class _Candidate:
    model: Model
    version: int
    behind: Window
    """How much worse it scores than what serves, on labels that came after its own."""


class LifeCycle:
    """`model` is the best so far. It serves unless it has fallen back.

    All are judged by the likelihood of each label as it arrives, before any has trained on it. A
    model that was trained before the run has a head start, and returns once it is ahead again.
    """

    def __init__(
        self,
        first: Model,
        is_trained: bool,
        rules: Rules,
        train: Callable[[Model, Pairs, int], tuple[Model, Fit, float]],
        note: Callable[..., None],
    ) -> None:
        self._rules, self._train, self._note = rules, train, note
        self._first = self._newest = first
        self.model, self.version = (first if is_trained else None), int(is_trained)
        self.fallen_back, self._pretrained = not is_trained, self.model
        self._versions, self._due_slot, self._fresh = self.version, rules.retrain_slots, 0
        self._buffer = Buffer(rules.buffer_labels)
        self._candidate: _Candidate | None = None
        self._behind_fallback = Window(rules.validation_labels)
        self._behind_pretrained = Window(rules.validation_labels)
        self._losses: deque[float] = deque(maxlen=(_USUAL_WINDOWS + 1) * rules.validation_labels)

    def own_part(self, ue: int) -> Any:
        """What the serving model has learned of one UE."""
        return fitting.own_part(self.model or self._first, ue)

    def set_own_part(self, ue: int, part: Any) -> None:
        """Give that to the models trained in this run or, for None, make them forget the UE."""
        part = fitting.own_part(self._first, ue) if part is None else part
        for model in {self.model, self._newest} - {self._first}:
            if model is not None:
                fitting.set_own_part(model, ue, part)

    def learn(self, examples: Pairs, fallback: Complex) -> None:
        """Take in new labels, with the covariances that the fallback had for them."""
        self._buffer.add(examples)
        self._fresh += len(examples.labels)
        serving = None
        if self.model is not None:
            own, others = self._scores(self.model, examples, fallback)
            if not self.fallen_back:
                serving = own - _PRETRAINED_LEAD_NATS * (self.model is self._pretrained)
            self._watch(own, others)
            if self._pretrained not in (None, self.model):
                self._watch_lead(own, examples)
        if self._candidate:
            own, others = self._scores(self._candidate.model, examples, fallback, serving is None)
            self._candidate.behind.add(own - (others if serving is None else serving))

    def _scores(
        self, model: Model, examples: Pairs, fallback: Complex, both: bool = True
    ) -> tuple[Real, Real]:
        """A model's losses and the fallback's, which is lent the model's power so that only its
        shape is judged."""
        labels, covariance = examples.labels, fitting.covariances(model, examples.history)
        own = fitting.scores(covariance, labels)
        if not both:
            return own, own
        measure = labels.measure[..., : covariance.shape[1]]
        power = np.vecdot(measure, measure @ covariance).real.sum(axis=1)
        lent = fallback * (power / np.einsum("eaa->e", fallback).real)[:, None, None]
        return own, fitting.scores(lent.astype(np.complex64), labels.as_measured())

    def _watch(self, own: Real, fallback: Real) -> None:
        behind, length = self._behind_fallback, self._rules.validation_labels
        behind.add(own - fallback)
        self._losses.extend(own.tolist())
        if not behind.is_full:
            return
        side = -1 if self.fallen_back else 1
        if side * behind.mean > _SURE * behind.standard_error:
            self.fallen_back = not self.fallen_back
            kind = "fallback" if self.fallen_back else "restored"
            self._note(kind, model_version=self.version, nats_behind=round(behind.mean, 3))
            if self.fallen_back and self._rules.on_drift:
                self._retrain_on_the_newest()
            return
        earlier = list(self._losses)[:-length]
        if not self._rules.on_drift or len(earlier) < length:
            return
        # Medians, since one UE that turns a corner is no change of the world.
        rise = median(list(self._losses)[-length:]) - median(earlier)
        if rise > _DRIFT_NATS:
            self._note("drift", model_version=self.version, nats_lost=round(rise, 3))
            self._retrain_on_the_newest()

    def _watch_lead(self, own: Real, examples: Pairs) -> None:
        assert self._pretrained
        behind = self._behind_pretrained
        theirs = fitting.covariances(self._pretrained, examples.history)
        behind.add(own - fitting.scores(theirs, examples.labels))
        if behind.is_full and behind.mean > 0:
            if not self.fallen_back:
                self._note("restored", model_version=1, nats_behind=round(behind.mean, 3))
            self._take(self._pretrained, 1)

    def _retrain_on_the_newest(self) -> None:
        self._losses.clear()
        self._buffer.keep(max(2 * self._rules.validation_labels, self._rules.least_labels))
        self._due_slot = 0

    def next_job(self, slot: int) -> Job | None:
        rules = self._rules
        if slot < self._due_slot or not self._fresh or self._buffer.count < rules.least_labels:
            return None
        self._due_slot, self._fresh = slot + rules.retrain_slots, 0
        start = self._newest if rules.warm_start else self._first
        model, fit, flops = self._train(start, self._buffer.examples(), slot)
        fit.version = self._versions = self._versions + 1
        if fit.usable:
            self._newest, self._candidate = model, _Candidate(model, fit.version, Window())
        return Job(rules.duration_slots(flops), self._swap, [fit], self._verdict)

    def _verdict(self) -> bool | None:
        candidate = self._candidate
        if candidate is None:
            return False
        if len(candidate.behind.values) < self._rules.validation_labels:
            return None
        if candidate.behind.mean < -candidate.behind.standard_error:
            return True
        self._candidate = None
        if self.model is not None and self.fallen_back and self._rules.on_drift:
            self._due_slot = 0
        return False

    def _swap(self) -> None:
        assert self._candidate
        self._take(self._candidate.model, self._candidate.version)
        self.fallen_back, self._candidate = False, None

    def _take(self, model: Model, version: int) -> None:
        self.model, self.version = model, version
        self._behind_fallback.values.clear()
        self._behind_pretrained.values.clear()
