"""The rivals of the Wiener predictor: an autoregressive filter, and a neural network.

Each takes noisy (slot, ue, subband, rx, port) pilots of unit power and some of their slots, and
gives (horizon, slot, ue, subband, rx, port) predictions for 1 to `horizons` slots after those.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twin.arrays import Complex, Real, power, unit
from twin.estimation.predictor import Predictor
from twin.exchange import Context, Measurement
from twin.learning import fitting
from twin.learning.history import Batch
from twin.streams import complex_normal

WINDOW = 48
_ORDER, _WIDTH, _CELLS_OF_A_UE = 14, 192, 60


def wiener(
    y: Complex, slots: Sequence[int], horizons: int, context: Context, **settings: Any
) -> Complex:
    predictor = Predictor(**settings).started(replace(context, intervals=horizons))
    everyone, found = np.ones(y.shape[1], bool), []
    for slot, x in enumerate(y[: slots[-1] + 1]):
        first = predictor.estimate(Measurement(slot, context.pilots, x, everyone, everyone * 0.0))
        if slot in slots:
            found.append([first, *predictor.further()])
    return np.array(found).swapaxes(0, 1)


def wiener_flops(context: Context, horizons: int) -> float:
    return Predictor().started(replace(context, intervals=horizons)).flops()


def autoregressive(
    y: Complex, slots: Sequence[int], horizons: int, order: int, memory: float
) -> Complex:
    """One scalar filter for each UE, by fading least squares on all its ports and subbands."""
    series, found = y.reshape(*y.shape[:2], -1).swapaxes(0, 1), []
    products = (series.conj() @ series.mT).astype(complex)  # of every two slots
    span = order + horizons
    for slot in slots:
        total = sum(
            np.exp((end - slot) / memory) * products[:, end - span : end, end - span : end]
            for end in range(span, slot + 2)
        )
        gram = np.asarray(total)[:, :order]
        taps = np.linalg.solve(gram[..., :order], gram[..., order:])
        found.append(taps.mT @ series[:, slot + 1 - order : slot + 1])
    return np.moveaxis(np.array(found), 2, 0).reshape(horizons, len(slots), *y.shape[1:])


@dataclass
class _Cells(Batch):
    """Each is one beam at one delay, with a row for each polarisation and receive antenna."""

    features: Any
    recent: Any
    """(cell, row, slot)."""
    later: Any


class Network(nn.Module):
    """Reads a linear filter for each beam and delay from its autocorrelation, and the UE's."""

    def __init__(self, layout: tuple[int, int], subbands: int, horizons: int) -> None:
        super().__init__()
        self._horizons = horizons
        self._to_taps = _frame(subbands, 2)
        self._to_beams = np.kron(_frame(layout[0], 2), _frame(layout[1], 1))
        self.layers = nn.Sequential(
            *(nn.Linear(4 * (_ORDER + horizons) + 1, _WIDTH), nn.SiLU()),
            *(nn.Linear(_WIDTH, _WIDTH), nn.SiLU()),
            *(nn.Linear(_WIDTH, _WIDTH), nn.SiLU()),
            nn.Linear(_WIDTH, 2 * _ORDER * horizons),
        )

    def forward(self, features: Tensor, recent: Tensor) -> Tensor:
        taps = self.layers(features).view(len(recent), _ORDER, self._horizons, 2)
        return recent @ torch.view_as_complex(taps)

    def loss(self, cells: _Cells) -> Tensor:
        return (
            torch.view_as_real(self(cells.features, cells.recent) - cells.later)
            .square()
            .sum(dim=(1, 2, 3))
        )

    def fitted(
        self,
        drops: Iterable[tuple[Complex, Complex]],
        epochs: int,
        device: str,
        rng: np.random.Generator,
    ) -> Network:
        """A copy that is trained on noisy and true channels, on cells drawn by their power."""
        found = []
        for y, h in drops:
            noisy, true = self._on_cells(y), self._on_cells(h)
            for end in range(WINDOW, len(y) - self._horizons + 1, 4):
                features, shares = self._features(noisy[..., end - WINDOW : end])
                cell = np.array(
                    [
                        rng.choice(len(p), _CELLS_OF_A_UE, p=p)
                        for p in shares.astype(float)
                        / shares.sum(axis=1, keepdims=True, dtype=float)
                    ]
                )
                drawn = np.arange(len(cell)).repeat(_CELLS_OF_A_UE), cell.ravel()
                scale = shares[drawn][:, None, None] ** -0.5
                recent, later = (
                    noisy[..., end - _ORDER : end],
                    true[..., end : end + self._horizons],
                )
                found.append(_Cells(features[drawn], recent[drawn] * scale, later[drawn] * scale))
        recipe: Any = {"epochs": epochs, "batch": 256, "learning_rate": 5e-3, "device": device}
        return fitting.train(self, _Cells.joined(found), **recipe, rng=rng)[0]

    def predict(self, y: Complex, slots: Sequence[int]) -> Complex:
        cells, found = self._on_cells(y), []
        for slot in slots:
            window = cells[..., slot + 1 - WINDOW : slot + 1]
            arrays = self._features(window)[0], window[..., -_ORDER:]
            with torch.inference_mode():
                found.append(self(*(torch.from_numpy(np.concatenate(a)) for a in arrays)).numpy())
        shape = len(slots), y.shape[1], len(self._to_taps), len(self._to_beams), -1, self._horizons
        by_cell = np.array(found).reshape(shape).transpose(5, 0, 1, 4, 2, 3)
        halves = self._to_taps.conj().T @ by_cell @ self._to_beams.conj()
        return halves.swapaxes(3, 4).reshape(self._horizons, len(slots), *y.shape[1:])

    def parameters_and_flops(self, rows: int) -> tuple[int, float]:
        """The operations of one UE's prediction, with its autocorrelations kept up to date."""
        weights, cells = (
            sum(map(torch.numel, self.parameters())),
            len(self._to_taps) * len(self._to_beams),
        )
        return weights, cells * (2.0 * weights + 8 * rows * _ORDER * (self._horizons + 1))

    def _on_cells(self, y: Complex) -> Complex:
        """(ue, cell, row, slot)."""
        halves = y.reshape(*y.shape[:3], -1, self._to_beams.shape[1]).swapaxes(2, 3)
        cells = self._to_taps @ halves @ self._to_beams.T
        return np.ascontiguousarray(cells.reshape(*cells.shape[:3], -1).transpose(1, 3, 2, 0))

    def _features(self, window: Complex) -> tuple[Real, Real]:
        """Each (ue, cell)'s features, and its power."""
        products = window.conj().mT @ window
        lags = np.stack(
            [products.diagonal(k, 2, 3).mean(axis=2) for k in range(1 + _ORDER + self._horizons)],
            -1,
        )
        level, pooled = lags[..., :1].real, lags.sum(axis=1, keepdims=True)
        parts = (
            lags[..., 1:] / level,
            np.broadcast_to(pooled[..., 1:] / pooled[..., :1], lags[..., 1:].shape),
        )
        features: list[Any] = [
            *(2 * part.copy().view(np.float32) for part in parts),
            np.log(level) / 2,
        ]
        return np.concatenate(features, axis=2), level[..., 0]


def _frame(size: int, oversampling: int) -> Complex:
    """An oversampled DFT, whose conjugate transpose undoes it."""
    return unit(np.fft.fft(np.eye(size * oversampling))[:, :size], axis=0).astype(np.complex64)


def noisy(h: Complex, rng: np.random.Generator, snr_db: float = 15) -> tuple[Complex, Complex]:
    """The pilots and the channel, with each UE's at a mean power of 1."""
    h = h / np.sqrt(power(h).mean(axis=(0, 2, 3, 4), keepdims=True))
    return h + np.complex64(10 ** (-snr_db / 20)) * complex_normal(rng, *h.shape), h
