"""Predicting the channel for the slot in which a report will be used."""

import math
from collections import deque
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Mask, power
from twin.channel.world import World
from twin.exchange import Context, Measurement
from twin.nr.report import Feedback
from twin.parts import Estimator
from twin.world.pilots import same_pilots

_RIDGE = 0.3  # in snapshots' worth of power


class Predictor(Estimator):
    """A Wiener predictor across ports, which each UE learns from its own pilots as it goes.

    A path has its own direction and Doppler, so several ports predict one far better than it
    predicts itself. Both polarisations, all subbands and all of a UE's antennas see the same
    paths, and share the filter.
    """

    sees_antennas: ClassVar[bool] = True

    taps: int = Field(36, ge=1, le=512)
    """Inputs of the filter: the ports of one polarisation, times past slots."""
    memory_slots: float = Field(70, ge=1)
    """Time constant of the statistics that it is fitted to."""
    refit_slots: int = Field(2, ge=1)
    """Slots between fits."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        slots = min(feedback.waiting_slots(world.slots) + self.refit_slots, world.slots)
        yield "taps or refit_slots", 32 * self.taps * math.prod(world.shape[:-1]) * slots

    def start(self, context: Context) -> None:
        self._lead, self._pilots = context.feedback.delay_slots, context.pilots
        ues, self._size = context.ues, context.cell.ports // 2
        self._order = max(self.taps // self._size, 2)
        rows, inputs = 2 * context.cell.subbands * context.ue_antennas, self._order * self._size
        self._recent: Complex = np.zeros((ues, rows, inputs), complex)
        self._earlier: deque[Complex] = deque(maxlen=self._lead + 1)
        self._examples: list[Complex] = []
        self._products = np.zeros((ues, inputs, inputs + self._size), complex)
        # Until it knows better, the filter repeats the newest pilots.
        self._repeat = np.eye(inputs, self._size)
        self._filter: Complex = np.tile(self._repeat.astype(complex), (ues, 1, 1))
        self._filled = 0

    def admit(self, ue: int, learned: None) -> None:
        self._products[ue] = 0
        self._filter[ue] = self._repeat
        for rows in self._recent, *self._earlier, *self._examples:
            rows[ue] = 0

    def lead_slots(self) -> int:
        return self._lead

    def estimate(self, measurement: Measurement) -> Complex:
        received = measurement.received
        if not same_pilots(measurement.pilots, self._pilots):
            self._pilots, self._filled = measurement.pilots, 0
        newest = received.reshape(len(received), -1, self._size)
        self._recent = np.concatenate([newest, self._recent[..., : -self._size]], axis=2)
        self._earlier.append(self._recent)
        self._filled += 1
        if self._lead and self._filled >= self._order + self._lead:
            self._examples.append(np.concatenate([self._earlier[0], newest], axis=2))
            if len(self._examples) == self.refit_slots:
                self._refit(measurement.present)
        if self._filled < self._order:
            return received
        return (self._recent @ self._filter).reshape(received.shape)

    def _refit(self, present: Mask) -> None:
        ues = slice(None) if present.all() else present
        rows, inputs = (
            np.concatenate([each[ues] for each in self._examples], axis=1),
            self._recent.shape[2],
        )
        self._products *= np.exp(-len(self._examples) / self.memory_slots)
        self._products[ues] += rows[..., :inputs].conj().swapaxes(1, 2) @ rows
        self._examples.clear()
        gram, cross = self._products[ues, :, :inputs].copy(), self._products[ues, :, inputs:]
        diagonal = np.einsum("uii->ui", gram)
        newest = power(rows).mean(axis=(1, 2))
        ridge = (_RIDGE * newest + 1e-6 * diagonal.real.mean(axis=1) + 1e-100)[:, None]
        diagonal += ridge
        self._filter[ues] = np.linalg.solve(gram, cross + ridge[..., None] * self._repeat)
