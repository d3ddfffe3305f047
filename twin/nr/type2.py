"""The Release 15 Type II codebook (TS 38.214 clause 5.2.2.2.3)."""

from functools import cache
from typing import Any

import numpy as np

from twin.arrays import Complex, Index, Records
from twin.kernels import type2_fields
from twin.kernels.type2_search import beam_weights, search
from twin.nr.beams import BeamCombination
from twin.nr.codebook import field_bits


class Type2(BeamCombination):
    """PMI fields: q1, q2, i12, i13, k1 (2 L), and k2 and c (subband, 2 L).

    Values that are not sent are filled in: k1 = 7 for the strongest, and k2 = 1, c = 0.
    """

    name, max_rank, _shared = "type2", 2, 3

    def __init__(
        self,
        n1: int,
        n2: int,
        beams: int | None = None,
        psk: int = 8,
        subband_amplitude: bool = False,
        rank: int = 1,
        highest_rank: int | None = None,
    ) -> None:
        beams = beams or min(n1 * n2, 4)
        super().__init__(n1, n2, beams, rank, highest_rank)
        if beams > 4 or psk not in (4, 8):
            raise ValueError(f"Type II has 2 to 4 beams and 4 or 8 phases, not {beams} and {psk}")
        self.psk, self.subband_amplitude = psk, subband_amplitude
        # K(2): how many coefficients get a subband amplitude and the fine phase.
        self._strong = (6 if beams == 4 else 4) if subband_amplitude else 2 * beams

    def dtype(self, subbands: int) -> np.dtype[Any]:
        """The record of one PMI."""
        return _record(subbands, 2 * self.beams)

    def search(self, snapshots: Complex) -> Records:
        """Quantise on the strongest beams of each rotation, and keep the best fit."""
        channels, dtype = self._targets(snapshots), self.dtype(snapshots.shape[2])
        flat = np.zeros((len(channels) * self.rank, dtype.itemsize // 2), np.int16)
        settings = self.beams, self.psk, self._strong, self.subband_amplitude, self.o2
        search(channels, self._filters, *settings, len(self._grids), self._i12_of_mask, flat)
        return self._by_ue(flat.view(dtype)[:, 0])

    def _weights(self, layers: Records) -> Complex:
        k1, k2, c = (np.ascontiguousarray(layers[name]) for name in ("k1", "k2", "c"))
        return beam_weights(k1, k2, c, layers["i13"].copy(), self.psk, self._strong)

    def error(self, subbands: int) -> float:
        return self._error_beyond_beams() + 0.08 * (subbands > 1)

    def _pack_layers(self, layers: Records) -> Index:
        """q1, q2, i12, i13, the other k1, how many of those are not zero; then 1 - k2, and c."""
        flat = np.ascontiguousarray(layers).view(np.int16).reshape(len(layers), -1)
        return type2_fields.pack(flat, 2 * self.beams)

    def _unpack_layers(self, payload: Index) -> Records:
        count = 2 * self.beams
        subbands = (payload.shape[1] - 4 - count) // (2 * count)
        return type2_fields.unpack(payload, count).view(self.dtype(subbands))[:, 0]

    def _layer_bits(self) -> list[int]:
        count = 2 * self.beams
        counts = field_bits(count - 1) * self.highest_rank // self.rank  # a missing layer's is zero
        return [*self._beam_bits, field_bits(count), *[3] * (count - 1), counts]

    def _varying_layer_bits(self, fixed: Index, subbands: int) -> Index:
        settings = field_bits(self.psk), self._strong, self.subband_amplitude
        return type2_fields.widths(fixed.astype(np.int64), subbands, *settings)

    def most_bits(self, subbands: int) -> int:
        fullest = self._by_ue(np.zeros(self.rank, self.dtype(subbands)))
        fullest["k1"] = 7
        return int(self.bits(fullest)[0])

    def subbands(self, pmi: Records) -> int:
        return pmi["c"].shape[-2]


@cache
def _record(subbands: int, count: int) -> np.dtype[Any]:
    wideband = [(name, np.int16) for name in ("q1", "q2", "i12", "i13")]
    each = [(name, np.int16, (subbands, count)) for name in ("k2", "c")]
    return np.dtype([*wideband, ("k1", np.int16, (count,)), *each])
