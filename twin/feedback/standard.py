"""The standard's codebooks as feedback schemes."""

from abc import abstractmethod
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal

import numpy as np

from twin import nr
from twin.arrays import Complex, Index, Records
from twin.channel.world import World
from twin.errors import InputError
from twin.exchange import Context
from twin.nr.codebook import Codebook
from twin.nr.report import Occasion
from twin.parts import FeedbackScheme

Combination = Literal[1, 2, 3, 4, 5, 6, 7, 8]


@lru_cache(maxsize=32)
def _built(kind: type[Codebook], *parameters: Any) -> Codebook:
    """A codebook never changes, so all cells share it."""
    return kind(*parameters)


class Standard(FeedbackScheme):
    """A scheme whose payload is the fields of a PMI."""

    remembers: ClassVar[bool] = False

    @abstractmethod
    def build(self, layout: tuple[int, int], subbands: int, rank: int, highest: int) -> Codebook:
        """Its codebook of one rank on these ports, for UEs that report up to the `highest`."""

    def start(self, context: Context) -> None:
        self._per_subband = context.cell.precoders_per_subband
        self._subbands = -(-context.cell.subbands // self.subband_step())
        build = partial(self.build, context.layout, self._subbands, highest=context.max_rank)
        first = build(1)
        self._codebooks = [first, *map(build, range(2, min(first.max_rank, context.max_rank) + 1))]

    @property
    def codebook(self) -> Codebook:
        return self._codebooks[self.rank - 1]

    def max_rank(self) -> int:
        return len(self._codebooks)

    def subband_step(self) -> int:
        return self._per_subband

    def has_ordered_layers(self) -> bool:
        return self.codebook.has_ordered_layers

    def field_bits(self) -> list[int]:
        return self.codebook.fixed_bits(self._subbands)

    def more_field_bits(self, first: Index) -> Index | None:
        return self.codebook.varying_bits(first, self._subbands)

    def most_bits(self) -> int:
        return self.codebook.most_bits(self._subbands)

    def encode(self, channel: Complex, occasion: Occasion) -> Index:
        modes = channel[None] if self.rank == 1 else np.moveaxis(channel, 2, 0)
        return self.encode_modes(modes, occasion)

    def encode_modes(self, modes: Complex, occasion: Occasion) -> Index:
        codebook = self.codebook
        return codebook.pack(
            codebook.search(modes[: self.rank] if codebook.has_ordered_layers else modes)
        )

    def preview(self, modes: Complex) -> tuple[Complex, float]:
        if self.has_ordered_layers():
            return super().preview(modes)
        vectors = self.codebook.vectors(self.codebook.search(modes))
        return vectors.reshape(*vectors.shape[:2], self.rank, -1), 1.0

    def pmi(self, payload: Index) -> Records:
        """A record of the standard's indices for each UE."""
        return self.codebook.unpack(payload)

    def decode(self, payload: Index, occasion: Occasion) -> Complex:
        return self.codebook.vectors(self.pmi(payload))

    def error(self) -> float:
        return self.codebook.error(self._subbands)

    def span(self, payload: Index) -> Complex | None:
        return self.codebook.span(self.pmi(payload))


class Type1(Standard):
    """The Type I single-panel codebook (TS 38.214 clause 5.2.2.2.1)."""

    mode: Literal[1, 2] = 1
    """The codebook mode. At rank 1 both hold the same codewords, under other indices."""
    subband_pmi: bool = True
    """With several subbands, each gets its own i2."""

    def fit(self, world: World) -> None:
        if world.cell.ports == 2 and self.mode == 2:
            raise InputError("mode: 2 ports have Type I mode 1 only; set cell.ports to 4 or more")

    def build(self, layout: tuple[int, int], subbands: int, rank: int, highest: int) -> Codebook:
        return _built(nr.Type1, *layout, self.mode, self.subband_pmi, rank)


class Type2(Standard):
    """The Release 15 Type II codebook (TS 38.214 clause 5.2.2.2.3)."""

    beams: Literal[2, 3, 4] | None = None
    """L. Left out: 4, or 2 on 4 ports."""
    psk: Literal[4, 8] = 8
    """Phases of a coefficient."""
    subband_amplitude: bool = False
    """Whether the strong coefficients get one more bit of amplitude in each subband."""

    def fit(self, world: World) -> None:
        if world.cell.ports == 2:
            raise InputError("kind: 2 ports have Type I mode 1 only; set cell.ports to 4 or more")
        if world.cell.ports == 4 and (self.beams or 2) > 2:
            raise InputError(f"beams: is {self.beams}, but 4 ports allow only 2")

    def build(self, layout: tuple[int, int], subbands: int, rank: int, highest: int) -> Codebook:
        return _built(
            nr.Type2, *layout, self.beams, self.psk, self.subband_amplitude, rank, highest
        )


class EnhancedType2(Standard):
    """The Release 16 enhanced Type II codebook (TS 38.214 clause 5.2.2.2.5)."""

    combination: Combination = 4
    """The parameter combination, which sets the beams, taps and coefficients."""
    per_subband: Literal[1, 2] | None = None
    """R. Left out: `cell.precoders_per_subband`."""

    def subband_step(self) -> int:
        return self._per_subband // (self.per_subband or self._per_subband)

    def _needs(self) -> tuple[int, bool]:
        """The least ports of its combination, and whether that has half of all the taps."""
        beams, taps, *_ = self._table()[self.combination]
        return {2: 4, 4: 8, 6: 32}[beams], taps == 8

    def fit(self, world: World) -> None:
        cell, number = world.cell, self.combination
        (least_ports, has_many_taps), r = (
            self._needs(),
            self.per_subband or cell.precoders_per_subband,
        )
        if r > cell.precoders_per_subband:
            raise InputError("per_subband: 2 needs cell.precoders_per_subband = 2")
        if r > 1 and least_ports == 32:
            raise InputError(f"combination: {number} needs R = 1")
        if cell.ports < least_ports or cell.subbands < 2:
            raise InputError(
                f"combination: {number} needs at least {least_ports} ports, and several subbands"
            )
        most = 66 if has_many_taps else 132  # or i16 would not fit 63 bits
        if cell.subbands > most:
            raise InputError(
                f"combination: {number} allows at most {most} subbands, not {cell.subbands}"
            )

    def build(self, layout: tuple[int, int], subbands: int, rank: int, highest: int) -> Codebook:
        return _built(nr.EnhancedType2, *layout, *self._sizes(subbands), rank, highest)

    def _sizes(self, subbands: int) -> tuple[int, int, int]:
        return self.combination, subbands, self.per_subband or self._per_subband

    def _table(self) -> dict[int, tuple[int, int, int, int]]:
        return nr.EnhancedType2.combinations


class Doppler(EnhancedType2):
    """The Release 18 Type II codebook for predicted precoders (TS 38.214 clause 5.2.2.2.10)."""

    combination: Literal[1, 2, 3, 4, 5, 6, 7, 8, 9] = 3  # type: ignore[assignment]
    """The parameter combination, from that release's own table."""
    periods: Literal[1, 2, 4, 8] = 4
    """N4: the successive periods of the pilots that a report covers."""

    def intervals(self) -> int:
        return self.periods

    def build(self, layout: tuple[int, int], subbands: int, rank: int, highest: int) -> Codebook:
        return _built(nr.Doppler, *layout, *self._sizes(subbands), rank, highest, self.periods)

    def _table(self) -> dict[int, tuple[int, int, int, int]]:
        return nr.Doppler.combinations


def of_codebook(codebook: Codebook, context: Context) -> FeedbackScheme:
    """The started scheme of a codebook that a plan built itself."""

    class Given(Standard):
        def build(
            self, layout: tuple[int, int], subbands: int, rank: int, highest: int
        ) -> Codebook:
            return codebook

        def subband_step(self) -> int:
            return 1

    scheme = Given()
    scheme.start(replace(context, max_rank=1))
    return scheme
