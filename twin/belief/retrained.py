"""Learned beliefs that are trained during the run, from scratch or after a simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from twin import learning
from twin.arrays import Index, Real
from twin.belief.learned import Learned, example_bytes
from twin.belief.pretrained import Pretrained
from twin.belief.tracking import Tracking
from twin.channel.world import World
from twin.exchange import Context, Estimate, Fit, Job, Request
from twin.learning.life_cycle import LifeCycle
from twin.learning.lineage import as_facts, stretch_of
from twin.learning.retraining import Retraining
from twin.nr.report import Feedback, Report

if TYPE_CHECKING:
    from twin.learning.examples import Pairs
    from twin.learning.history import History
    from twin.learning.model import Model

_MOST_PASSES, _DRIFT_NATS, _HEAD_START_NATS = 20, 3.0, 0.5


class Retrained(Retraining, Learned):
    """A model trained during the run, on the fine reports. Until one has proved better than the
    tracked covariance, and whenever it is found worse, the tracked covariance serves."""

    epochs: int = Field(2, ge=1, le=10_000)
    """Passes over the labels in a job."""
    learning_rate: float = Field(3e-3, gt=0, le=1e6)
    """Adam's greatest rate."""
    least_steps: int = Field(40, ge=0, le=10**6)
    """A job on few labels makes more passes, up to 20, so as to take about this many steps."""

    def needs(self) -> set[str]:
        return set() if self.model_path else {"type2"}

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield from super().least_bytes(world, feedback)
        labels = min(self.buffer_labels, world.slots // 10) * world.ues.count
        yield "buffer_labels", 2 * labels * example_bytes(world)

    def start(self, context: Context) -> None:
        super().start(context)
        self._tracker = Tracking(calibration=0).started(context)
        rules, judge = self.rules(context, _DRIFT_NATS, _HEAD_START_NATS), learning.fitting.judged
        life = LifeCycle(self._model, self._is_trained, rules, self._train, judge, context.note)
        self._life = context.pool.setdefault("life", life)
        self._trains = self._life is life
        self._awaiting: dict[int, tuple[Index, History, Real, Estimate]] = {}

    def release(self, ue: int) -> Any:
        model, number = self._life.model or self._life.first, int(self._context.numbers[ue])
        return self._tracker.release(ue), learning.fitting.own_part(model, number)

    def admit(self, ue: int, learned: Any) -> None:
        super().admit(ue, learned)
        (tracked, own_part), number = learned or (None, None), int(self._context.numbers[ue])
        self._tracker.admit(ue, tracked)
        if own_part is None or self._context.pooled_cells == 1:  # or the shared model has it
            own_part = own_part or learning.fitting.own_part(self._life.first, number)
            for model in self._life.trained_in_the_run():
                learning.fitting.set_own_part(model, number, own_part)

    def observe(self, reports: Sequence[Report]) -> None:
        for report in filter(self._is_fine, reports):
            self._learn(report)
        super().observe(reports)
        for report in reports:
            if self._frame.sighting(report.pilots).to_ports is None:  # at most tilted
                report = replace(report, pilots=self._frame.pilots)
            self._tracker.observe([report])

    def estimate(self, request: Request) -> Estimate:
        life, delay_slots = self._life, self._context.feedback.delay_slots
        if delay_slots > 1:  # other reports will arrive before this slot's own
            self._awaiting[request.slot] = self._known_at(request)
            self._awaiting.pop(request.slot - delay_slots - 1, None)
        if life.model is None or life.fallen_back:
            return self._with_samples(self._tracker.estimate(request))
        return self._served(life.model, life.version, request)

    def _known_at(self, request: Request) -> tuple[Index, History, Real, Estimate]:
        request = replace(request, active=self._histories.known & self._context.listening)
        ues = np.flatnonzero(request.active)
        return ues, *self._histories.at(request.slot, ues), self._tracker.estimate(request)

    def _learn(self, report: Report) -> None:
        """Pair a label with what was known when its slot was served, or else just before now."""
        ones = np.ones(self._context.ues)
        ues, history, scale, tracked = self._awaiting.get(report.target_slot) or self._known_at(
            Request(report.target_slot, ones > 0, ones, ones)
        )
        if len(ues) and np.isin(report.ues, ues).any():
            examples, rows = learning.reported(report, self._frame, ues, history, scale)
            if self._context.has_neighbours:
                examples = learning.at_reported_level(examples)
            assert tracked.moment is not None
            fallback = tracked.moment_by_ue()[ues].reshape(-1, *tracked.moment.shape[2:])[rows]
            self._life.learn(examples, fallback)

    def next_job(self, slot: int) -> Job | None:
        return self._life.next_job(slot) if self._trains else None

    def _job_recipe(self) -> dict[str, Any]:
        return self.model_dump(include={"epochs", "batch", "learning_rate", "device"})

    def _train(self, start: Model, examples: Pairs, slot: int) -> tuple[Model, Fit, float]:
        recipe, rng = self._job_recipe(), self._context.streams("training", slot)
        least = self.least_steps * recipe["batch"] // len(examples)
        recipe["epochs"] = max(recipe["epochs"], min(least, _MOST_PASSES))
        model, fit = learning.fitting.train(
            start, examples.history, examples.labels, **recipe, rng=rng
        )
        return model, fit, learning.fitting.work_flops(model, fit.steps * recipe["batch"])

    def save(self, path: Path, origin: dict[str, Any]) -> None:
        if self._life.model is not None and self._trains:
            lineage = as_facts([*self._inherited, stretch_of(origin)])
            self._saved(self._life.model, **lineage).save(path)


class Finetuned(Pretrained, Retrained):
    """A model trained before the run, and then further during it."""

    epochs: int = Field(10, ge=1, le=10_000)
    """Passes over the simulator's labels."""
    learning_rate: float = Field(1e-2, gt=0, le=1e6)
    """Adam's greatest rate in that training."""
    retrain_slots: int = Field(1000, ge=1)
    """Slots between jobs."""
    tuning_epochs: int = Field(1, ge=1, le=10_000)
    """Passes over the run's labels in a job."""
    tuning_rate: float = Field(3e-3, gt=0, le=1e6)
    """Adam's greatest rate in a job."""

    def _job_recipe(self) -> dict[str, Any]:
        own = {"epochs": self.tuning_epochs, "learning_rate": self.tuning_rate}
        return super()._job_recipe() | own
