"""The life of a model during a run: collect, train, validate, swap and watch."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from twin.arrays import Real
from twin.exchange import Fit, Job

_SURE = 2.0  # standard errors, to leave a model that serves
_USUAL_WINDOWS = 4
Examples = Any
"""Anything with a length, and a class method `joined` that makes one of several."""


@dataclass(frozen=True)
class Rules:
    """The keys of a part that retrains."""

    buffer_labels: int
    least_labels: int
    validation_labels: int
    retrain_slots: int
    on_drift: bool
    warm_start: bool
    duration_slots: Callable[[float], int]
    """Of a job, from its floating-point operations."""
    drift_nats: float
    """The least rise in a label's loss that counts as a change of the world."""
    head_start_nats: float
    """Of a pre-trained model. Reports are coarse and UEs move on, so a small gain on recent ones is
    mostly no gain in rate."""


class Buffer:
    """The newest examples, up to a number."""

    def __init__(self, most: int) -> None:
        self._most, self._parts = most, deque[Examples]()
        self.count = 0

    def add(self, examples: Examples) -> None:
        self._parts.append(examples)
        self.count += len(examples)
        self.keep(self._most)

    def keep(self, count: int) -> None:
        """Drop the oldest reports until at most this many examples, or one report's, are left."""
        while self.count > count and len(self._parts) > 1:
            self.count -= len(self._parts.popleft())

    def examples(self) -> Examples:
        return self._parts[0].joined(self._parts)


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
class _Candidate[M]:
    model: M
    version: int
    behind: Window
    """How much worse it scores than what serves, on labels that came after its own."""


class LifeCycle[M]:
    """`model` is the best so far. It serves unless it has fallen back.

    All are judged by their loss on each label as it arrives, before any has trained on it. A model
    that was trained before the run has a head start, and returns once it is ahead again.

    `train` gives a new model with its fit and its operations. `judge` gives a model's losses, and
    those of the fallback or, without one, its own again.
    """

    def __init__(
        self,
        first: M,
        is_trained: bool,
        rules: Rules,
        train: Callable[[M, Examples, int], tuple[M, Fit, float]],
        judge: Callable[[M, Examples, Any], tuple[Real, Real]],
        note: Callable[..., None],
    ) -> None:
        self._rules, self._train, self._judge, self._note = rules, train, judge, note
        self.first = self._newest = first
        self.model, self.version = (first if is_trained else None), int(is_trained)
        self.fallen_back, self._pretrained = not is_trained, self.model
        self._versions, self._due_slot, self._fresh = self.version, rules.retrain_slots, 0
        self._buffer = Buffer(rules.buffer_labels)
        self._candidate: _Candidate[M] | None = None
        self._behind_fallback = Window(rules.validation_labels)
        self._behind_pretrained = Window(rules.validation_labels)
        self._losses: deque[float] = deque(maxlen=(_USUAL_WINDOWS + 1) * rules.validation_labels)

    def trained_in_the_run(self) -> set[M]:
        """The models that may yet serve or be trained further, but for the first."""
        return {each for each in (self.model, self._newest) if each is not None} - {self.first}

    def learn(self, examples: Examples, fallback: Any = None) -> None:
        """Take in new labels, with what any fallback had expected of them."""
        self._buffer.add(examples)
        self._fresh += len(examples)
        serving = None
        if self.model is not None:
            own, others = self._judge(self.model, examples, fallback)
            if not self.fallen_back:
                serving = own - self._rules.head_start_nats * (self.model is self._pretrained)
            self._watch(own, others)
            if self._pretrained not in (None, self.model):
                self._watch_lead(own, examples)
        if self._candidate:
            rival = fallback if serving is None else None
            own, others = self._judge(self._candidate.model, examples, rival)
            self._candidate.behind.add(own - (others if serving is None else serving))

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
        if rise > self._rules.drift_nats:
            self._note("drift", model_version=self.version, nats_lost=round(rise, 3))
            self._retrain_on_the_newest()

    def _watch_lead(self, own: Real, examples: Examples) -> None:
        assert self._pretrained is not None
        behind = self._behind_pretrained
        behind.add(own - self._judge(self._pretrained, examples, None)[0])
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
        start = self._newest if rules.warm_start else self.first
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

    def _take(self, model: M, version: int) -> None:
        self.model, self.version = model, version
        self._behind_fallback.values.clear()
        self._behind_pretrained.values.clear()
