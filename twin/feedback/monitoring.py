"""Release 19's monitoring of prediction (TS 38.214 clause 5.2.1.4.6), at the UEs and the cell."""

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.exchange import Context
from twin.feedback.standard import EnhancedType2, Type1, Type2
from twin.nr.report import Message, Occasion
from twin.phy.modes import eigenmodes, squared_cosines

_BITS, _PADDING, NOT_SENT = 4, 15, -1
_REPORTS_IN_A_MEAN = 8
_MARGIN = 0.3  # of a code, by which the mean must favour the other way


def monitoring_bits(context: Context) -> int:
    return 2 * _BITS * context.max_rank


def sgcs_code(sgcs: Real) -> Index:
    """0 up to 0.30, and then one more for each 0.05."""
    return np.ceil((sgcs - 0.3) / 0.05 - 1e-4).clip(0, _PADDING - 1).astype(int)


class Monitor:
    """At the UEs. The truth is a codebook's precoder for what they later measure: eType II, or on a
    single subband the finest that there is."""

    def __init__(self, context: Context) -> None:
        cell = context.cell
        fine = (
            EnhancedType2(combination=4 if cell.ports > 4 else 2) if cell.subbands > 1 else Type2()
        )
        self._scheme = (fine if cell.ports > 2 else Type1()).started(context)
        self._bits, self._rank = monitoring_bits(context), self._scheme.max_rank()
        self._held: dict[int, tuple[Index, Complex, Complex]] = {}
        self._codes = np.full((context.ues, 2, context.max_rank), NOT_SENT)

    def hold(self, ues: Index, target_slot: int, predicted: Complex, measured: Complex) -> None:
        """Keep these UEs' (ue, subband, rx, port) prediction, and what it was made from."""
        self._held[target_slot] = ues, predicted[ues], measured[ues]

    def compare(self, slot: int, pilots: Complex, measured: Complex) -> None:
        if slot in self._held:
            ues, *held = self._held.pop(slot)
            occasion = Occasion.of(ues, slot, slot, pilots)
            *guesses, truth = (self._precoders(each, occasion) for each in (*held, measured[ues]))
            self._codes[ues] = _PADDING
            for k, guess in enumerate(guesses):
                self._codes[ues, k, : self._rank] = sgcs_code(squared_cosines(guess, truth).T)

    def attach(self, message: Message) -> None:
        """Add any results that wait to a report. Layers above its rank are padded."""
        codes = self._codes[message.ues]
        if np.count_nonzero(waiting := codes[:, 0, 0] != NOT_SENT):
            codes[waiting, :, message.rank :] = _PADDING
            message.monitoring, self._codes[message.ues] = codes, NOT_SENT
            message.cqi_bits += self._bits * waiting

    def forget(self, ue: int) -> None:
        self._codes[ue] = NOT_SENT

    def _precoders(self, channel: Complex, occasion: Occasion) -> Complex:
        scheme, modes = self._scheme.at_rank(self._rank), np.moveaxis(eigenmodes(channel), 2, 0)
        vectors = scheme.decode(scheme.encode_modes(modes, occasion), occasion)
        return np.ascontiguousarray(vectors.reshape(*vectors.shape[:2], self._rank, -1))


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
