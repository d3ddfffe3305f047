"""The Release 18 Type II codebook for predicted precoders (TS 38.214 clause 5.2.2.2.10)."""

from typing import ClassVar

import numpy as np

from twin.arrays import Complex, Index, Real, Records, power, unit
from twin.nr.codebook import field_bits
from twin.nr.etype2 import EnhancedType2

# Table 5.2.2.2.10-1, in the form of Release 16's.
COMBINATIONS = {
    1: (2, 2, 1, 4),
    2: (2, 4, 2, 8),
    3: (4, 4, 2, 4),
    4: (4, 4, 4, 4),
    5: (4, 4, 4, 8),
    6: (4, 4, 4, 12),
    7: (4, 8, 4, 8),
    8: (6, 4, 0, 8),
    9: (6, 4, 0, 12),
}
_ALIGNMENTS = 4


class Doppler(EnhancedType2):
    """Compresses N3 precoders in each of N4 intervals into Mv delay taps on two Doppler bins.

    Its subband axis holds the intervals one after the other. The PMI fields are Release 16's and
    i110, and a tap's coefficients are those of bin 0 and then those of bin i110 + 1. With one
    interval there is only bin 0.
    """

    combinations: ClassVar = COMBINATIONS
    _wideband = (*EnhancedType2._wideband, "i110")

    def __init__(
        self,
        n1: int,
        n2: int,
        combination: int,
        precoders: int,
        per_subband: int = 1,
        rank: int = 1,
        highest_rank: int | None = None,
        intervals: int = 4,
    ) -> None:
        if intervals not in (1, 2, 4, 8):
            raise ValueError(f"a report covers 1, 2, 4 or 8 intervals, not {intervals}")
        self.intervals, self.bins = intervals, min(intervals, 2)
        super().__init__(n1, n2, combination, precoders, per_subband, rank, highest_rank)
        starts = np.arange(1 - self._choices, 1) if self._windowed else np.zeros(1, int)
        self._starts, self._windows = (
            starts,
            (starts[:, None] + np.arange(self._choices)) % precoders,
        )

    def _layer_bits(self) -> list[int]:
        bits = super()._layer_bits()
        bits.insert(len(self._wideband), field_bits(max(self.intervals - 1, 1)))
        return bits

    def _weights(self, layers: Records) -> Complex:
        by_bin = super()._weights(layers).reshape(len(layers), 1, self.precoders, self.bins, -1)
        if self.bins == 1:
            return by_bin[:, 0, :, 0]
        turns = np.outer(layers["i110"] + 1, np.arange(self.intervals)) / self.intervals
        later = np.exp(2j * np.pi * turns)[..., None, None] * by_bin[..., 1, :]
        return (by_bin[..., 0, :] + later).reshape(len(layers), -1, 2 * self.beams)

    def error(self, subbands: int) -> float:
        return self._error_beyond_beams() + 0.36 * float(self.bins / self._shares.mean()) ** 0.5

    def search(self, snapshots: Complex) -> Records:
        """Fit the strongest beams, in rounds that turn each precoder's free phase."""
        if self.bins == 1:
            return super().search(snapshots)
        layers = unit(snapshots[: self.rank].swapaxes(0, 1))
        rotation, beams, x = self._on_beams(layers)
        x = x.reshape(*layers.shape[:2], self.intervals, self.precoders, -1)
        strongest = power(x).sum(axis=(2, 3), keepdims=True).argmax(axis=4)
        guide = (np.arange(x.shape[4]) == strongest[..., None]).astype(np.complex64)
        for _ in range(_ALIGNMENTS):
            overlap = np.vecdot(x, guide)[..., None]
            spectrum = _from_peak(np.fft.fft2(x * overlap / (abs(overlap) + 1e-30), axes=(2, 3)))
            lowest, taps, second = self._choose(power(spectrum).sum(axis=4))
            ue, layer = np.ogrid[: len(x), : self.rank, :1, :1][:2]
            places = ue, layer, second[..., None, None] * np.arange(2), taps[..., None]
            kept = self._strongest(spectrum[places])
            spectrum[:], spectrum[places] = 0, kept
            guide = np.fft.ifft2(spectrum, axes=(2, 3))
        found = np.column_stack([rotation, (1 << beams).sum(axis=1), lowest])
        pmi = self._layers(found, taps, kept.reshape(*taps.shape, -1))
        pmi["i110"] = second.ravel() - 1
        return self._by_ue(pmi)

    def _on_beams(self, layers: Complex) -> tuple[Index, Index, Complex]:
        """Each UE's best rotation, its L strongest beams, and the layers' coefficients on those."""
        halves = layers.reshape(len(layers), -1, self.ports // 2)
        covariance, every = halves.mT @ halves.conj(), self._grids.reshape(-1, self.ports // 2)
        energy = np.vecdot(every, every @ covariance.mT).real.reshape(-1, *self._grids.shape[:2])
        rotation = np.sort(energy)[..., -self.beams :].sum(axis=2).argmax(axis=1)
        beams = np.sort(energy[np.arange(len(layers)), rotation].argsort()[:, -self.beams :])
        return rotation, beams, halves @ self._grids[rotation[:, None], beams].conj().mT

    def _choose(self, energy: Real) -> tuple[Index, Index, Index]:
        """From (ue, layer, bin, tap) energies: the window's start, the taps and the second bin."""
        second = 1 + np.sort(energy[:, :, 1:])[..., -self.taps :].sum(axis=3).argmax(axis=2)
        by_tap = energy[:, :, 0] + np.take_along_axis(energy, second[..., None, None], 2)[:, :, 0]
        by_tap[..., 0] = 1 + 2 * by_tap.sum(axis=2)
        best = (
            np.sort(by_tap[..., self._windows])[..., -self.taps :].sum(axis=(1, 3)).argmax(axis=1)
        )
        window = self._windows[best][:, None]
        order = np.take_along_axis(by_tap, window, 2).argsort()[..., -self.taps :]
        return self._starts[best], np.sort(np.take_along_axis(window, order, 2)), second

    def _strongest(self, values: Complex) -> Complex:
        """(ue, layer, ...) with all but each layer's share of the coefficients set to zero."""
        flat = values.reshape(*values.shape[:2], -1)
        places = (-power(flat)).argsort().argsort()
        return (flat * (places < self._shares[:, None])).reshape(values.shape)


def _from_peak(spectrum: Complex) -> Complex:
    """(ue, layer, bin, tap, 2 L), shifted so that the strongest coefficient is on bin and tap 0."""
    ues, layers, bins, taps, _ = spectrum.shape
    peak = power(spectrum).max(axis=4).reshape(ues, layers, 1, 1, -1).argmax(axis=4)
    ue, layer, each_bin, tap = np.ogrid[:ues, :layers, :bins, :taps]
    return spectrum[ue, layer, (each_bin + peak // taps) % bins, (tap + peak % taps) % taps]
