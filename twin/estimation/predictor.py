"""Predicting the channel for the slots in which a report will be used."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from twin.arrays import Complex, Mask, power
from twin.channel.world import World
from twin.exchange import Context, Measurement
from twin.nr.report import Feedback
from twin.parts import Estimator

_RIDGE = 0.3  # in snapshots' worth of power
_TAPER = 0.1  # over subbands, the share of a correlation discounted at the filter's whole span
_NARROW_TAPS, _WIDE_TAPS = 48, 200
_LEAST_OVERLAP = 0.25


class Predictor(Estimator):
    """A Wiener predictor across ports and subbands, which each UE learns from its own pilots.

    A path has its own direction, delay and Doppler, so several ports and subbands predict one far
    better than it predicts itself. One filter slides along the band, and serves both polarisations
    and all of a UE's antennas.
    """

    sees_antennas: ClassVar[bool] = True

    taps: int | None = Field(None, ge=1, le=512)
    """Inputs of the filter: one polarisation's ports, times subbands, times past pilots. Left out:
    48, or 200 for several subbands."""
    subbands: int | None = Field(None, ge=1, le=275)
    """Neighbouring subbands that it sees. Left out: about half as many as past pilots, within
    half the band, or one in a narrow band."""
    memory_slots: float | None = Field(None, ge=1)
    """Time constant of its statistics. Left out: 70 periods of the pilots, or 40 over subbands."""
    refit_slots: int | None = Field(None, ge=1)
    """Slots between fits. Left out: 2 periods of the pilots, or 8 over subbands."""

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        slots = min(feedback.waiting_slots(world.slots) + (self.refit_slots or 8), world.slots)
        taps = self.taps or _WIDE_TAPS
        yield "taps or refit_slots", 32 * taps * math.prod(world.shape[:-1]) * slots
        yield "taps", 16 * taps**2 * world.ues.count

    def start(self, context: Context) -> None:
        ues, bands, period = context.ues, context.cell.subbands, context.pilot_period_slots
        self._size, self._pilots, self._period = context.cell.ports // 2, context.pilots, period
        self._width = width = min(self.subbands or self._own_width(bands), bands)
        cells = (self.taps or (_WIDE_TAPS if width > 1 else _NARROW_TAPS)) // self._size
        self._order = max(cells // width, 2)
        self._memory = (self.memory_slots or period * (40 if width > 1 else 70)) / period
        self._refit_after = -(-(self.refit_slots or period * (8 if width > 1 else 2)) // period)
        # A report serves from its arrival until the next pilots' does, so it aims at the middle.
        first = round((context.feedback.delay_slots + (period - 1) / 2) / period)
        self._steps = [first + k for k in range(context.intervals)]

        outputs, rows = width * self._size, 2 * context.ue_antennas * (bands - width + 1)
        inputs = self._order * outputs
        self._recent: Complex = np.zeros((ues, rows, inputs), np.complex64)
        self._earlier: deque[Complex] = deque(maxlen=self._steps[-1] + 1)
        self._examples: list[Complex] = []
        self._products = np.zeros((ues, inputs, inputs + len(self._steps) * outputs), np.complex64)
        # Until it knows better, the filter repeats the newest pilots.
        self._repeat = np.tile(np.eye(inputs, outputs, dtype=np.complex64), len(self._steps))
        self._filter: Complex = np.tile(self._repeat, (ues, 1, 1))
        self._taper, self._blend = self._tapers(), self._blending(bands)
        self._filled, self._fresh = np.zeros((2, ues), int)
        """Each UE's successive pilots, and its examples since the last fit."""
        self._found: list[Complex] = []

    def _own_width(self, bands: int) -> int:
        """Over more than half the band it has too few places to slide to, and learns too slowly."""
        wanted, usual = (
            max(round((taps // self._size / 2) ** 0.5), 1)
            for taps in (self.taps or _WIDE_TAPS, _WIDE_TAPS)
        )
        return min(wanted, bands // 2) if bands // 2 >= min(wanted, usual) else 1

    def _tapers(self) -> Complex:
        """Correlations over longer lags rest on paths that have since changed."""
        ages = np.concatenate([np.arange(self._order), -np.array(self._steps)]) / self._order
        age, band, _ = np.meshgrid(
            ages, np.arange(self._width) / self._width, range(self._size), indexing="ij"
        )
        lags = (np.subtract.outer(x.ravel()[: len(self._repeat)], x.ravel()) for x in (age, band))
        return np.exp(-_TAPER * (self._width > 1) * sum(lag**2 for lag in lags)).astype(np.float32)

    def _blending(self, bands: int) -> Complex:
        """(subband, window x place): each from all its windows, mostly from their middles."""
        subband = np.add.outer(np.arange(bands - self._width + 1), np.arange(self._width))
        weights = (np.arange(bands)[:, None, None] == subband) * np.hanning(self._width + 2)[
            1:-1
        ] ** 2
        return (
            (weights / weights.sum(axis=(1, 2), keepdims=True))
            .reshape(bands, -1)
            .astype(np.float32)
        )

    def flops(self) -> float:
        """For one UE and period of the pilots: filtering, statistics, and its share of a fit."""
        (_, rows, inputs), outputs = self._recent.shape, self._filter.shape[2]
        fit = inputs**2 * (inputs / 3 + outputs)
        return 8 * (rows * inputs * (inputs + 2 * outputs) + fit / self._refit_after)

    def admit(self, ue: int, learned: None) -> None:
        self._products[ue], self._filter[ue] = 0, self._repeat
        for rows in self._filled, *self._examples:
            rows[ue] = 0

    def lead_slots(self) -> int:
        return self._steps[0] * self._period

    def further(self) -> Sequence[Complex]:
        return self._found[1:]

    def estimate(self, measurement: Measurement) -> Complex:
        """Its history outlasts a change of pilots that leaves the ports much as they were."""
        if measurement.pilots is not self._pilots:
            if power(np.vecdot(measurement.pilots.mT, self._pilots.mT)).mean() < _LEAST_OVERLAP:
                self._filled.fill(0)
            self._pilots = measurement.pilots
        self._predict(measurement.received, measurement.present)
        return self._found[0] if self._found else measurement.received

    def _predict(self, received: Complex, present: Mask) -> None:
        ues, bands = received.shape[:2]
        halves = received.reshape(ues, bands, -1, self._size).swapaxes(1, 2)
        windows = (
            halves if self._width == 1 else sliding_window_view(halves, self._width, axis=2).mT
        )
        newest = windows.reshape(*self._recent.shape[:2], -1)
        self._recent = np.concatenate([newest, self._recent[..., : -newest.shape[2]]], axis=2)
        self._earlier.append(self._recent)
        self._filled = (self._filled + 1) * present
        if self._steps[-1]:
            self._learn(newest.shape[2])
        if not np.count_nonzero(ready := self._filled >= self._order):
            self._found = []
            return
        predicted = np.split(self._recent @ self._filter, len(self._steps), axis=2)
        by_band = (
            self._blend @ each.reshape(*halves.shape[:2], -1, self._size) for each in predicted
        )
        self._found = [each.swapaxes(1, 2).reshape(received.shape) for each in by_band]
        for each in self._found:
            each[~ready] = received[~ready]

    def _learn(self, outputs: int) -> None:
        """Only from UEs that heard all the pilots of an example."""
        whole = self._filled >= self._order + self._steps[-1]
        if not np.count_nonzero(whole):
            return
        outcomes = [self._earlier[step][..., :outputs] for step in self._steps]
        self._examples.append(np.concatenate([self._earlier[0], *outcomes], axis=2))
        self._examples[-1][~whole] = 0
        self._fresh += whole
        if len(self._examples) == self._refit_after:
            self._refit()

    def _refit(self) -> None:
        """The statistics fade with a UE's own examples, so that they outlast its sleep."""
        ues, inputs = slice(None) if self._fresh.all() else self._fresh > 0, len(self._repeat)
        rows = np.concatenate([each[ues] for each in self._examples], axis=1)
        self._products[ues] *= np.exp(
            -self._fresh[ues, None, None] / self._memory, dtype=np.float32
        )
        self._products[ues] += rows[..., :inputs].conj().mT @ rows
        self._examples.clear()
        self._fresh.fill(0)
        products = self._products[ues] * self._taper
        gram, cross = products[..., :inputs], products[..., inputs:]
        diagonal = np.einsum("uii->ui", gram)
        ridge = _RIDGE * power(rows).mean(axis=(1, 2)) + 1e-5 * diagonal.real.mean(axis=1) + 1e-30
        diagonal += ridge[:, None]
        self._filter[ues] = np.linalg.solve(gram, cross + ridge[:, None, None] * self._repeat)
