"""The settings of any part whose model goes through the life cycle."""

import math
from typing import Self

from pydantic import Field, model_validator

from twin.exchange import Context
from twin.learning.life_cycle import Rules
from twin.settings import KeyProblem, Settings


class Retraining(Settings):
    """When jobs start, how long they take, and on how many labels a model is tried."""

    buffer_labels: int = Field(300, ge=2, le=1_000_000)
    """The newest labels that are kept, for each UE."""
    least_labels: int = Field(16, ge=2)
    """No job starts with fewer, for each UE of one cell."""
    validation_labels: int = Field(200, ge=2, le=1_000_000)
    """The later labels on which a new model is tried, and over which the serving one is watched."""
    retrain_slots: int = Field(500, ge=1)
    """Slots between jobs."""
    retrain_on_drift: bool = True
    """Also start a job, on the newest labels alone, when the serving model's loss jumps."""
    compute_gflops: float = Field(5, ge=1e-6, le=1e9)
    """The speed at which a cell trains, which gives a job its duration."""
    training_slots: int | None = Field(None, ge=0, le=10**15)
    """A fixed duration, in place of that."""
    warm_start: bool = True
    """Start a job from the last one's weights, and not from those that the run began with."""

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.least_labels > self.buffer_labels:
            raise KeyProblem("buffer_labels", f"is less than least_labels ({self.least_labels})")
        return self

    def rules(self, context: Context, drift_nats: float, head_start_nats: float) -> Rules:
        ues, fixed_slots = context.all_ues / context.cells, self.training_slots
        flops_in_a_slot = 1e9 * self.compute_gflops * context.pooled_cells * context.slot_s
        return Rules(
            round(self.buffer_labels * ues * context.pooled_cells),
            round(self.least_labels * ues),
            self.validation_labels,
            self.retrain_slots,
            self.retrain_on_drift,
            self.warm_start,
            lambda flops: (
                math.ceil(flops / flops_in_a_slot) if fixed_slots is None else fixed_slots
            ),
            drift_nats,
            head_start_nats,
        )
