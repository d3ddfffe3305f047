"""A report plan that spends a budget of bits where they pay."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index, Mask, Real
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
from twin.world.pilots import probes, row_offsets

_LEVEL_BITS = 2 * levels.BITS  # are paid for with each report, and mostly come back
_AGES = 6  # reports older than this are not told apart
_RATES_IN_A_MEAN = 50
_MEMORY_SLOTS = 300
_ACK_SWING = 0.25  # how far above or below the expected rate an ACK or a NACK puts the true one


def _most_bits(scheme: FeedbackScheme, max_rank: int) -> int:
    """The largest payload of any rank, with the RI."""
    ranks = range(1, min(scheme.max_rank(), max_rank) + 1)
    return max(scheme.at_rank(rank).most_bits() for rank in ranks) + field_bits(len(ranks))


class Budgeted(WithCodebooks):
    """Asks for Type II from the UEs whose expected rate gains most from a fresh report.

    That favours UEs that are predictable and well apart, and skips those that the base station
    can serve from their covariance alone. Type I is used only on tilted pilots.
    """

    bits_per_ue_slot: float = Field(16, gt=0, le=1e12)
    """The mean feedback of the UEs that are awake, never exceeded from slot 0 to any slot."""
    trigger_bits: int = Field(0, ge=0, le=1000)
    """Charged to the budget for each report that is asked for on the downlink."""
    patience_slots: float = Field(25, ge=0)
    """Waiting this long counts as much as the mean gain from a report; 0 asks the UEs in turn."""
    aim_period_slots: int = Field(5000, ge=0)
    """Slots between searches for the pilots' best tilt; 0 keeps the cell's."""
    probe_period_slots: int = Field(0, ge=0, le=10**15)
    """Slots between single reports of Type I on pilots that are tilted up and down in turn, for a
    belief that learns elevations; 0 for none."""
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
        return any(
            [
                self.aim_period_slots,
                self.probe_period_slots,
                self.turn_polarisation,
                self.ue_specific,
            ]
        )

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
        self._prices = [
            _most_bits(scheme, context.max_rank) + cqi_bits for scheme in (self._coarse, self._fine)
        ]
        self._funds, self._delay = 0.0, context.feedback.delay_slots
        self._aim = Aim(context, self.aim_period_slots, self.ue_specific, self.turn_polarisation)
        self._probes, self._probe_period = probes(context.cell), 0
        if row_offsets(context.cell).any():
            self._probe_period = -(-self.probe_period_slots // self.pilot_period_slots)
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
            self._funds += float(
                np.sum(self._price(report.scheme) - self.trigger_bits - report.bits)
            )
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
        occasion = slot // self.pilot_period_slots
        pilots, aim_round = self._aim.pilots(occasion)
        self._pilots = pilots
        if aim_round is not None:
            return self._in_turn(pilots, aim_round, income // self._price(self._coarse))
        if self._probe_period and (occasion + 1) % self._probe_period == 0:
            usual_price = self._price(self._coarse) - _LEVEL_BITS
            probe_round, side = divmod(occasion // self._probe_period, 2)
            return self._in_turn(self._probes[side], probe_round, income // usual_price)
        waited = slot - self._asked
        gain = self._rate_at_age[:, 0] - self._rate_at_age[self._ues, np.minimum(waited, _AGES - 1)]
        gain *= 1 if latest is None else latest.served.weights[: len(gain)]
        priority = gain * self.patience_slots + (np.abs(gain).mean() + 1e-9) * waited
        if latest is not None:  # UEs without data get what is left, in turn
            priority = np.where(latest.waiting, priority, priority.min() - 1 / waited)
        # Savings are spent a little at a time, since a burst of reports cannot all be used.
        asked = self._buy(self._fine, priority, int(income // self._price(self._fine)) + 2)
        self._asked[asked] = slot
        self._ages[slot] = np.minimum(slot - self._asked, _AGES - 1)
        return self._planned(slot, pilots, [(self._fine, asked)])

    def _in_turn(self, pilots: Complex, turn: int, count: float) -> Plan:
        """Type I from about so many UEs, who are the same in each turn."""
        most = max(int(count), 1)
        order = (self._ues - turn * most) % len(self._ues)
        return Plan(pilots, [(self._coarse, self._buy(self._coarse, -order.astype(float), most))])

    def _price(self, scheme: FeedbackScheme) -> int:
        return self._prices[scheme is self._fine]

    def _buy(self, scheme: FeedbackScheme, priority: Real, most: int) -> Mask:
        """As many of the first UEs by priority as the funds pay for."""
        listening = int(self._listening.sum())
        for_probes = _LEVEL_BITS * listening * (scheme is self._fine and self._probe_period > 0)
        count = min(max(int((self._funds - for_probes) // self._price(scheme)), 0), most, listening)
        self._funds -= count * self._price(scheme)
        chosen = np.zeros(len(priority), bool)
        chosen[np.lexsort((-priority, ~self._listening))[:count]] = True
        return chosen
