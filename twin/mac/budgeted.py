"""A report plan that spends a budget of bits where they pay."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from twin.arrays import Index, Mask, Real
from twin.channel.world import World
from twin.errors import InputError
from twin.exchange import Context, Decision, Plan
from twin.feedback.monitoring import monitoring_bits
from twin.mac.aiming import Aim
from twin.mac.plans import WithCodebooks
from twin.nr import levels
from twin.nr.codebook import field_bits
from twin.nr.report import Feedback, Report
from twin.parts import FeedbackScheme

_LEVEL_BITS = 2 * levels.BITS  # are paid for with each report, and mostly come back
_AGES = 6  # reports older than this are not told apart
_RATES_IN_A_MEAN = 50
_MEMORY_SLOTS = 300
_AIM_PERIOD_S = 5
_ACK_SWING = 0.25  # how far above or below the expected rate an ACK or a NACK puts the true one


def _most_bits(scheme: FeedbackScheme, max_rank: int) -> int:
    """The largest payload of any rank, with the RI."""
    ranks = range(1, min(scheme.max_rank(), max_rank) + 1)
    return max(scheme.at_rank(rank).most_bits() for rank in ranks) + field_bits(len(ranks))


class Budgeted(WithCodebooks):
    """Asks for Type II from the UEs whose expected rate gains most from a fresh report.

    That favours UEs that are predictable and well apart, and skips those that the base station
    can serve from their covariance alone.
    """

    bits_per_ue_slot: float = Field(16, gt=0, le=1e12)
    """The mean feedback of the UEs that are awake, never exceeded from slot 0 to any slot."""
    trigger_bits: int = Field(0, ge=0, le=1000)
    """Charged to the budget for each report that is asked for on the downlink."""
    patience_slots: float = Field(25, ge=0)
    """Waiting this long counts as much as the mean gain from a report; 0 asks the UEs in turn."""
    aim_period_slots: int | None = Field(None, ge=0)
    """Slots between searches for the pilots' best tilt, and for whether half the ports do better to
    show elevation than polarisation; 0 keeps the cell's. Left out: 5 s."""
    turn_polarisation: bool = True
    """Send the pilots vertically and horizontally polarised, in place of +-45 degrees."""
    ue_specific: bool = False
    """Give each UE its own pilots at its own tilt, which multiplies the pilot ports by the UEs."""

    def codebooks(self) -> set[str]:
        return {"type2"}

    def fit(self, world: World) -> None:
        if self._sends_labels():
            raise InputError("scheme: learns from labels, which only a periodic plan asks for")
        super().fit(world)

    def changes_pilots(self) -> bool:
        return self.aim_period_slots != 0 or self.turn_polarisation or self.ue_specific

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        values = self.ue_specific * math.prod(world.shape) * world.cell.antennas
        slots = feedback.waiting_slots(world.slots) + 1
        yield "ue_specific, which puts moments on the antennas", 16 * slots * values

    def start(self, context: Context) -> None:
        super().start(context)
        cqi_bits = (
            context.feedback.cqi_bits(context.cell.cqi_subbands) + _LEVEL_BITS + self.trigger_bits
        )
        cqi_bits += monitoring_bits(context) * bool(self.monitor_period_slots)
        self._price = _most_bits(self._fine, context.max_rank) + cqi_bits
        self._funds, self._delay = 0.0, context.feedback.delay_slots
        period = self.aim_period_slots
        period = round(_AIM_PERIOD_S / context.slot_s) if period is None else period
        self._aim = Aim(context, period, self.ue_specific, self.turn_polarisation)
        self._ues, self._asked = np.arange(context.ues), np.full(context.ues, -_AGES)
        self._rate_at_age, self._seen = np.zeros((2, context.ues, _AGES))
        self._listening = context.listening
        self._ages: dict[int, Index] = {}

    def admit(self, ue: int, learned: None) -> None:
        super().admit(ue, learned)
        self._asked[ue], self._rate_at_age[ue], self._seen[ue] = -_AGES, 0, 0

    def observe(self, reports: Sequence[Report]) -> None:
        super().observe(reports)
        for report in reports:  # each was paid for as the largest of its kind
            self._funds += float(np.sum(self._price - self.trigger_bits - report.bits))
            self._aim.observe(report)

    def acknowledge(self, decision: Decision, rates: Real) -> None:
        """Only ACKs come back for free, so a rate is taken to be near the expected one."""
        ages = self._ages.pop(decision.served.slot - self._delay, None)
        if ages is not None:
            signal, rest = decision.estimate.expected_powers(decision.precoder)
            noise = decision.served.noise_power[:, None]
            expected = decision.by_ue(np.log2(1 + signal / (rest + noise)).mean(axis=1))
            rates = expected * (1 + _ACK_SWING * np.sign(rates - expected))
            cell = self._ues[decision.waiting], ages[decision.waiting]
            self._seen *= 1 - 1 / _MEMORY_SLOTS
            self._seen[cell] += 1
            surprise = rates[decision.waiting] - self._rate_at_age[cell]
            self._rate_at_age[cell] += surprise / np.minimum(self._seen[cell], _RATES_IN_A_MEAN)

    def plan(self, slot: int, latest: Decision | None) -> Plan:
        income = self.bits_per_ue_slot * np.count_nonzero(self._listening)
        self._funds += income
        if slot % self.pilot_period_slots:
            return Plan(self._pilots, [])
        income *= self.pilot_period_slots
        self._pilots = self._aim.pilots(slot // self.pilot_period_slots)
        waited = slot - self._asked
        gain = self._rate_at_age[:, 0] - self._rate_at_age[self._ues, np.minimum(waited, _AGES - 1)]
        gain *= 1 if latest is None else latest.served.weights[: len(gain)]
        priority = gain * self.patience_slots + (np.abs(gain).mean() + 1e-9) * waited
        if latest is not None:  # UEs without data get what is left, in turn
            priority = np.where(latest.waiting, priority, priority.min() - 1 / waited)
        # Savings are spent a little at a time, since a burst of reports cannot all be used.
        asked = self._buy(priority, int(income // self._price) + 2)
        self._asked[asked] = slot
        self._ages[slot] = np.minimum(slot - self._asked, _AGES - 1)
        return self._planned(slot, self._pilots, [(self._fine, asked)])

    def _buy(self, priority: Real, most: int) -> Mask:
        """As many of the first UEs by priority as the funds pay for."""
        count = min(max(int(self._funds // self._price), 0), most, int(self._listening.sum()))
        self._funds -= count * self._price
        chosen = np.zeros(len(priority), bool)
        chosen[np.lexsort((-priority, ~self._listening))[:count]] = True
        return chosen
