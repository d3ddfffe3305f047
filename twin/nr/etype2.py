"""The Release 16 enhanced Type II codebook (TS 38.214 clause 5.2.2.2.5)."""

from fractions import Fraction
from math import ceil, comb
from typing import ClassVar

import numpy as np

from twin.arrays import Complex, Index, Mask, Records, power
from twin.kernels.etype2_search import fit, transform
from twin.nr.beams import BeamCombination
from twin.nr.codebook import field_bits

# Table 5.2.2.2.5-1: L, then in sixteenths p at ranks 1 and 2, p at ranks 3 and 4, and beta.
COMBINATIONS = {
    1: (2, 4, 2, 4),
    2: (2, 4, 2, 8),
    3: (4, 4, 2, 4),
    4: (4, 4, 2, 8),
    5: (4, 4, 4, 12),
    6: (4, 8, 4, 8),
    7: (6, 4, 0, 8),
    8: (6, 4, 0, 12),
}
_WINDOWED_ABOVE = 19
_SIXTEENTHS = np.exp(2j * np.pi / 16 * np.arange(16))


class EnhancedType2(BeamCombination):
    """Compresses N3 precoders into Mv delay taps. `per_subband` is R, the precoders in a subband.

    PMI fields: q1, q2, i12, i15, i16, i18, k1 (2), and bitmap, k2 and c (tap, 2 L).
    """

    name, _shared = "etype2", 5
    combinations: ClassVar = COMBINATIONS
    _wideband: tuple[str, ...] = "q1", "q2", "i12", "i15", "i16"
    bins = 1
    """Q: the Doppler bins, each of which has 2 L coefficients on a tap."""

    def __init__(
        self,
        n1: int,
        n2: int,
        combination: int,
        precoders: int,
        per_subband: int = 1,
        rank: int = 1,
        highest_rank: int | None = None,
    ) -> None:
        beams, *p, beta = self.combinations[combination]
        if beams == 6 and (2 * n1 * n2 != 32 or per_subband != 1):
            raise ValueError(f"parameter combination {combination} needs 32 ports and R = 1")
        taps = [ceil(Fraction(share * precoders, 16 * per_subband)) for share in p]
        self._width, self._first_fields = 2 * beams * self.bins, len(self._wideband) + 2
        self.most_coefficients = ceil(Fraction(beta * self._width * taps[0], 16))
        """K0, the most of one layer. All layers together may have twice as many."""
        self.max_rank = min(4 if taps[1] else 2, 2 * self.most_coefficients)
        super().__init__(n1, n2, beams, rank, highest_rank)
        self.precoders, self.taps = precoders, taps[rank > 2]
        evenly = (2 * self.most_coefficients + np.arange(rank)[::-1]) // rank
        self._shares = np.minimum(evenly, min(self.most_coefficients, self._width * self.taps))
        self._windowed = precoders > _WINDOWED_ABOVE
        self._choices = 2 * self.taps if self._windowed else precoders
        self._dft: Complex = np.exp(
            2j * np.pi * np.outer(np.arange(precoders), np.arange(precoders)) / precoders
        )
        self._transforms = transform(self._dft.conj() / precoders), transform(self._dft)
        each = [(name, np.int16, (self.taps, self._width)) for name in ("bitmap", "k2", "c")]
        wideband = [(name, np.int64) for name in (*self._wideband, "i18")]
        self.dtype = np.dtype([*wideband, ("k1", np.int16, (2,)), *each])

    def _decode_taps(self, i15: int, i16: int) -> list[int]:
        taps, x = [0], self._choices - 1
        for remaining in range(self.taps - 1, 0, -1):
            x -= 1
            while comb(x, remaining) > i16:
                x -= 1
            i16 -= comb(x, remaining)
            taps.append(self._choices - 1 - x)
        # In a window, the taps past its upper end lie below zero.
        last = (i15 - 1) % self._choices if self._windowed else self.precoders
        return [tap if tap <= last else tap + self.precoders - self._choices for tap in taps]

    def _encode_taps(self, taps: list[int], lowest: int) -> int:
        """i16 of sorted taps that start with 0, in the window that begins at `lowest`."""
        count, choices = self.precoders, self._choices
        places = (tap if tap < choices + lowest else tap - count + choices for tap in taps)
        return sum(comb(choices - 1 - at, self.taps - f) for f, at in enumerate(places) if f)

    def _weights(self, layers: Records) -> Complex:
        """(layer, precoder, 2 L Q)."""
        indices = zip(layers["i15"].tolist(), layers["i16"].tolist(), strict=True)
        taps = [self._decode_taps(*pair) for pair in indices]
        reference = self._by_coefficient(2 ** ((layers["k1"] - 15) / 4))
        sizes = layers["bitmap"] * reference * 2 ** ((layers["k2"] - 7) / 2)
        return self._dft[taps].swapaxes(1, 2) @ (sizes * _SIXTEENTHS[layers["c"]])

    def _by_coefficient(self, by_polarisation: np.ndarray) -> np.ndarray:
        return np.tile(by_polarisation.repeat(self.beams, axis=1), self.bins)[:, None]

    def error(self, subbands: int) -> float:
        return self._error_beyond_beams() + 0.36 / float(self._shares.mean()) ** 0.5

    def _pack_layers(self, pmi: Records) -> Index:
        """All layers' count of coefficients but the strongest, the wideband indices, the weaker k1
        and the bitmap; then i18, and the k2 and c of those coefficients."""
        bitmap = pmi["bitmap"].reshape(len(pmi), -1)
        sent, strongest = self._sent(bitmap, pmi["i18"])
        others = sent.sum(axis=1)
        values = np.zeros((2, len(pmi), self.most_coefficients - 1), np.int64)
        for row, name in zip(values, ("k2", "c"), strict=True):
            row[self._places(others)] = pmi[name].reshape(sent.shape)[sent]
        weaker = pmi["k1"][np.arange(len(pmi)), 1 - strongest // self.beams % 2]
        wideband = [pmi[name] for name in self._wideband]
        total = others.reshape(-1, self.rank).sum(axis=1).repeat(self.rank)
        return np.column_stack([total, *wideband, weaker, bitmap, pmi["i18"], *values])

    def _unpack_layers(self, payload: Index) -> Records:
        pmi, rows = np.zeros(len(payload), self.dtype), np.arange(len(payload))
        _, *wideband, weaker = payload[:, : self._first_fields].T
        at = self._first_fields + self._width * self.taps
        bitmap, pmi["i18"] = payload[:, self._first_fields : at], payload[:, at]
        for name, values in zip(self._wideband, wideband, strict=True):
            pmi[name] = values
        sent, strongest = self._sent(bitmap, pmi["i18"])
        k2, c = np.zeros((2, *sent.shape), np.int16)
        values = payload[:, at + 1 :].reshape(len(rows), 2, self.most_coefficients - 1)
        k2[sent], c[sent] = values.swapaxes(0, 1)[:, self._places(sent.sum(axis=1))]
        k2[rows, strongest], pmi["k1"] = 7, 15
        pmi["k1"][rows, 1 - strongest // self.beams % 2] = weaker
        for name, flat in ("bitmap", bitmap), ("k2", k2), ("c", c):
            pmi[name] = flat.reshape(len(rows), self.taps, -1)
        return pmi

    def _sent(self, bitmap: Index, i18: Index) -> tuple[Mask, Index]:
        """Which of the (ue, coefficient) are marked and not the strongest, and which that is."""
        strongest = i18 if self.rank > 1 else (bitmap.cumsum(axis=1) > i18[:, None]).argmax(axis=1)
        return (bitmap > 0) & (np.arange(bitmap.shape[1]) != strongest[:, None]), strongest

    def _places(self, others: Index) -> Mask:
        return np.arange(self.most_coefficients - 1) < others[:, None]

    def _layer_bits(self) -> list[int]:
        i15 = self._windowed * field_bits(self._choices)
        i16 = field_bits(comb(self._choices - 1, self.taps - 1))
        bitmap = [1] * (self._width * self.taps)
        total = field_bits(min(self.highest_rank, 2) * self.most_coefficients)
        return [total, *self._beam_bits, i15, i16, 4, *bitmap]

    def _varying_layer_bits(self, fixed: Index, subbands: int) -> Index:
        others = fixed[:, self._first_fields :].sum(axis=1) - 1
        candidates = others + 1 if self.rank == 1 else np.full(len(others), self._width)
        i18, places = np.ceil(np.log2(candidates.clip(1))).astype(int), self._places(others)
        return np.column_stack([i18, 3 * places, 4 * places])

    def most_bits(self, subbands: int) -> int:
        places = np.arange(len(self._layer_bits())) - self._first_fields
        fullest = (places < self._shares[:, None]).astype(int)
        varying = self._varying_layer_bits(fullest, subbands)
        return sum(self.fixed_bits(subbands)) + int(varying.sum())

    def subbands(self, pmi: Records) -> int:
        return self.precoders

    def search(self, snapshots: Complex) -> Records:
        """Fit each rotation's strongest beams, and keep the rotation that fits best.

        A precoder's common phase is free, so the fit alternates between choosing coefficients and
        turning each subband to suit them.
        """
        _, ues, subbands, _ = snapshots.shape
        if subbands != self.precoders:
            raise ValueError(f"this codebook has {self.precoders} precoders, not {subbands}")
        found, shape = np.empty((ues, 3), np.intp), (ues, self.rank, self.taps)
        taps, spectra = np.empty(shape, np.intp), np.empty((*shape, 2 * self.beams), np.complex64)
        grid = self._targets(snapshots), self._filters, len(self._grids)
        fit(*grid, *self._transforms, self._choices, self._shares, found, taps, spectra)
        return self._by_ue(self._layers(found, taps, spectra))

    def _layers(self, found: Index, taps: Index, spectra: Complex) -> Records:
        """From each UE's rotation, mask of beams and lowest tap, and its layers' fits."""
        pmi = self._quantise(spectra.reshape(-1, *spectra.shape[2:]))
        rotation, mask, lowest = found.repeat(self.rank, axis=0).T
        (pmi["q1"], pmi["q2"]), pmi["i12"] = np.divmod(rotation, self.o2), self._i12_of_mask[mask]
        each = taps.reshape(len(pmi), -1).tolist(), lowest.tolist()
        pmi["i15"], pmi["i16"] = (
            lowest % self._choices,
            list(map(self._encode_taps, *each, strict=True)),
        )
        return pmi

    def _quantise(self, spectra: Complex) -> Records:
        pmi, rows = np.zeros(len(spectra), self.dtype), np.arange(len(spectra))
        strongest = power(spectra[:, 0]).argmax(axis=1)
        pivot = spectra[rows, 0, strongest]
        relative = spectra / np.where(pivot == 0, 1, pivot)[:, None, None]
        relative[rows, 0, strongest] = 1
        octaves = np.log2(np.abs(relative) + 1e-9)
        peaks = octaves.reshape(len(rows), -1, 2, self.beams).max(axis=(1, 3))
        pmi["k1"] = np.clip(np.rint(15 + 4 * peaks), 1, 15)
        k2 = 7 + 2 * octaves - self._by_coefficient(pmi["k1"] - 15) / 2
        pmi["bitmap"] = marked = k2 > -2  # below half the least amplitude, zero is nearer
        pmi["k2"] = marked * np.clip(np.rint(k2), 0, 7)
        pmi["c"] = marked * (np.rint(np.angle(relative) * 8 / np.pi) % 16)
        among_marked = marked[:, 0].cumsum(axis=1)[rows, strongest] - 1
        pmi["i18"] = strongest if self.rank > 1 else among_marked
        return pmi
