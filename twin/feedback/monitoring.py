"""Release 19's monitoring of prediction (TS 38.214 clause 5.2.1.4.6), at the UEs and the cell."""

from functools import cached_property

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.exchange import Context, Measurement
from twin.feedback.standard import EnhancedType2, Type1, Type2
from twin.nr.report import Message, Occasion
from twin.parts import FeedbackScheme
from twin.phy.modes import eigenmodes, squared_cosines

_BITS, _PADDING, NOT_SENT = 4, 15, -1
_REPORTS_IN_A_MEAN = 8
_MARGIN = 0.3  # of a code, by which the mean must favour the other way


def monitoring_bits(context: Context) -> int:
    return 2 * _BITS * context.max_rank


def sgcs_code(sgcs: Real) -> Index:
    """0 up to 0.30, and then one more for each 0.05."""
    return np.ceil((np.nan_to_num(sgcs) - 0.3) / 0.05 - 1e-4).clip(0, _PADDING - 1).astype(int)


class Monitor:
    """At the UEs. The truth is a codebook's precoder for what they later measure: eType II, or on a
    single subband the finest that there is."""

    def __init__(self, context: Context) -> None:
        self._context, self._is_used = context, False
        self._held: dict[int, tuple[Index, Complex, Complex]] = {}
        self._codes = np.full((context.ues, 2, context.max_rank), NOT_SENT)

    @cached_property
    def _scheme(self) -> FeedbackScheme:
        cell = self._context.cell
        scheme: FeedbackScheme = Type1() if cell.ports == 2 else Type2()
        if cell.subbands > 1 and cell.ports > 2:
            scheme = EnhancedType2(combination=4 if cell.ports > 4 else 2)
        started = scheme.started(self._context)
        return started.at_rank(started.max_rank())

    def follow(
        self, measurement: Measurement, monitored: Mask | None, target_slot: int, predicted: Complex
    ) -> None:
        """Keep the monitored UEs' predictions, and score those that were made for this slot."""
        slot, measured = measurement.slot, measurement.received
        ues: Index
        if monitored is not None and len(ues := np.flatnonzero(monitored & measurement.present)):
            self._held[target_slot], self._is_used = (ues, predicted[ues], measured[ues]), True
        if slot in self._held:
            ues, *held = self._held.pop(slot)
            occasion = Occasion.of(ues, slot, slot, measurement.pilots)
            *guesses, truth = (self._precoders(each, occasion) for each in (*held, measured[ues]))
            self._codes[ues] = _PADDING
            for k, guess in enumerate(guesses):
                self._codes[ues, k, : guess.shape[2]] = sgcs_code(squared_cosines(guess, truth).T)

    def attach(self, message: Message) -> None:
        """Add any results that wait to a report. Layers above its rank are padded."""
        if not self._is_used:
            return
        codes = self._codes[message.ues]
        if np.count_nonzero(waiting := codes[:, 0, 0] != NOT_SENT):
            codes[waiting, :, message.rank :] = _PADDING
            message.monitoring, self._codes[message.ues] = codes, NOT_SENT
            message.cqi_bits += monitoring_bits(self._context) * waiting

    def forget(self, ue: int) -> None:
        self._codes[ue] = NOT_SENT

    def _precoders(self, channel: Complex, occasion: Occasion) -> Complex:
        scheme, modes = self._scheme, np.moveaxis(eigenmodes(channel), 2, 0)
        vectors = scheme.decode(scheme.encode_modes(modes, occasion), occasion)
        return np.ascontiguousarray(vectors.reshape(*vectors.shape[:2], scheme.rank, -1))


class Fallback:
    """At the base station: a UE stops predicting while that scores below its measurements."""

    def __init__(self, ues: int, period_slots: int) -> None:
        self.predicting, self._period = np.ones(ues, bool), period_slots
        self._lead, self._due_slot = np.zeros(ues), np.zeros(ues, int)

    def due(self, slot: int, reporting: Mask) -> Mask:
        """Which of the UEs that report in this slot are also to be monitored."""
        chosen = reporting & (self._due_slot <= slot)
        self._due_slot[chosen] = slot + self._period
        return chosen

    def observe(self, message: Message) -> None:
        if message.monitoring is not None:
            sent = message.monitoring[:, 0, 0] != NOT_SENT
            ues, (predicted, measured) = message.ues[sent], message.monitoring[sent, :, 0].T
            self._lead[ues] += (predicted - measured - self._lead[ues]) / _REPORTS_IN_A_MEAN
            self.predicting = self._lead > np.where(self.predicting, -_MARGIN, _MARGIN)

    def forget(self, ue: int) -> None:
        self._lead[ue], self.predicting = 0, self.predicting | (np.arange(len(self._lead)) == ue)
