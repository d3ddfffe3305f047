"""Report plans."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Mask
from twin.channel.world import World
from twin.errors import InputError
from twin.exchange import Context, Decision, Plan
from twin.feedback.monitoring import Fallback
from twin.feedback.standard import Combination, EnhancedType2, Type1, Type2
from twin.mac.schemes import SCHEMES
from twin.nr.report import Feedback, Report
from twin.parts import Belief, Estimator, FeedbackScheme, Planner
from twin.world.pilots import probes, row_offsets

_LABEL_PERIOD_S = 0.1


class WithCodebooks(Planner):
    """A plan that asks for Type I and Type II reports."""

    handles_layers: ClassVar[bool] = True

    type1_mode: Literal[1, 2] = 1
    """The codebook mode. At rank 1 both hold the same codewords, under other indices."""
    type1_subband_pmi: bool = True
    """With several subbands, each gets its own i2."""
    etype2_combination: Combination | None = None
    """Send Release 16 enhanced Type II with this parameter combination, in place of Type II."""
    type2_beams: Literal[2, 3, 4] | None = None
    """L. Left out: 4, or 2 on 4 ports."""
    type2_psk: Literal[4, 8] = 8
    """Phases of a Type II coefficient."""
    type2_subband_amplitude: bool = False
    """Whether the strong coefficients get one more bit of amplitude in each subband."""
    scheme: Annotated[FeedbackScheme, SCHEMES] | None = None
    """A feedback scheme in the place of Type II or, if the plan asks for none, of Type I."""
    pilot_period_slots: int = Field(1, ge=1, le=10**6)
    """Slots between the pilots that a predictor measures. Reports are sent only on those."""
    monitor_period_slots: int = Field(0, ge=0, le=10**15)
    """How often a UE compares its prediction with its measurement; 0 for never. It is told to stop
    predicting while that does worse."""

    def codebooks(self) -> set[str]:
        return {"type1", "type2"}

    def pilot_period(self) -> int:
        return self.pilot_period_slots

    def intervals(self) -> int:
        return self.scheme.intervals() if self.scheme else 1

    def observe(self, reports: Sequence[Report]) -> None:
        if self._fallback:
            for report in reports:
                self._fallback.observe(report)

    def admit(self, ue: int, learned: None) -> None:
        if self._fallback:
            self._fallback.forget(ue)

    def _planned(self, slot: int, pilots: Complex, reports: list[tuple[Any, Mask]]) -> Plan:
        if not (self._fallback and reports):
            return Plan(pilots, reports, labels=self._labels)
        monitored = self._fallback.due(slot, reports[0][1])
        return Plan(pilots, reports, self._fallback.predicting, monitored, self._labels)

    def fit(self, world: World) -> None:
        given = self._changed("etype2_", "type2_beams", "type2_psk", "type2_s")
        if self.scheme and given and not self._sends_labels():
            raise InputError(f"{given}: has no effect beside scheme; give the scheme its own keys")
        for prefix, scheme in self._standard_schemes().items():
            try:
                scheme.fit(world)
            except InputError as error:
                raise InputError(
                    prefix * (not str(error).startswith("kind")) + str(error)
                ) from None

    def _sends_labels(self) -> bool:
        return bool(self.scheme and self.scheme.needs_labels())

    def _changed(self, *prefixes: str) -> str | None:
        keys = (key for key in self.model_dump(exclude_defaults=True) if key.startswith(prefixes))
        return next(keys, None)

    def _standard_schemes(self) -> dict[str, FeedbackScheme]:
        """Those that its own keys describe, by the start of those keys; the coarse one first."""
        schemes: dict[str, FeedbackScheme] = {
            "type1_": Type1(mode=self.type1_mode, subband_pmi=self.type1_subband_pmi)
        }
        if self.etype2_combination:
            schemes["etype2_"] = EnhancedType2(combination=self.etype2_combination)
        elif self._sends_labels() or ("type2" in self.codebooks() and not self.scheme):
            schemes["type2_"] = Type2(
                beams=self.type2_beams,
                psk=self.type2_psk,
                subband_amplitude=self.type2_subband_amplitude,
            )
        return schemes

    def start(self, context: Context) -> None:
        self._pilots, self._everyone = context.pilots, np.ones(context.ues, bool)
        schemes = [scheme.started(context) for scheme in self._standard_schemes().values()]
        period = self.monitor_period_slots
        self._fallback = Fallback(context.ues, period) if period else None
        self._coarse, self._fine = schemes[0], self.scheme or schemes[-1]
        self._labels = schemes[-1] if self._sends_labels() else None


class Periodic(WithCodebooks):
    """Pilots in every slot, and reports from every UE at fixed periods."""

    type1_period_slots: int = Field(1, ge=0)
    """Slots between Type I reports; 0 for none."""
    type2_period_slots: int = Field(0, ge=0)
    """Slots between Type II reports; 0 for none."""
    type2_first_slots: int = Field(0, ge=0)
    """Type II is also sent in each of this many first slots."""
    label_period_slots: int | None = Field(None, ge=1)
    """For a `scheme` that learns in the run: slots between the Type II reports that take the place
    of its own. Left out: 100 ms."""
    probing: bool | None = None
    """Tilt the pilots up for one report in seven, and down for another, to show elevations.
    Left out: only for a belief that learns from that, and UEs that keep no history of pilots."""

    def suit(self, belief: Belief, estimator: Estimator, feedback: Feedback) -> None:
        if self.probing is None:
            keeps_history = estimator.remembers or feedback.window_slots > 1
            self.probing = belief.learns_from_probes and not keeps_history

    def fit(self, world: World) -> None:
        super().fit(world)
        for key in "type1_period_slots", "type2_period_slots":
            if getattr(self, key) % self.pilot_period_slots:
                raise InputError(f"{key}: must be a multiple of pilot_period_slots")
        if self.label_period_slots and not self._sends_labels():
            raise InputError("label_period_slots: needs a scheme that learns in the run")

    def changes_pilots(self) -> bool:
        return bool(self.probing)

    def start(self, context: Context) -> None:
        super().start(context)
        own = self._pilots
        up, down = (
            probes(context.cell) if self.probing and row_offsets(context.cell).any() else (own, own)
        )
        self._in_turn = itertools.cycle([own, own, up, own, own, down, own])
        self._label_period = self.label_period_slots or round(_LABEL_PERIOD_S / context.slot_s)
        self._label_due = 0

    def codebooks(self) -> set[str]:
        if self._scheme_replaces_type1():
            return {"type2"} if self.type1_period_slots else set()
        type2 = self.type2_period_slots or self.type2_first_slots
        return {
            name for name, used in (("type1", self.type1_period_slots), ("type2", type2)) if used
        }

    def _scheme_replaces_type1(self) -> bool:
        return bool(self.scheme) and not (self.type2_period_slots or self.type2_first_slots)

    def plan(self, slot: int, latest: Decision | None) -> Plan:
        due = []
        if _is_due(slot, self.type1_period_slots):
            due.append(self._fine if self._scheme_replaces_type1() else self._coarse)
        if _is_due(slot, self.type2_period_slots) or (
            slot < self.type2_first_slots and _is_due(slot, self.pilot_period_slots)
        ):
            due.append(self._fine)
        pilots = next(self._in_turn) if due else self._pilots
        if self._labels and slot >= self._label_due and any(each is self._fine for each in due):
            self._label_due = slot + self._label_period
            due = [self._labels if each is self._fine else each for each in due]
        return self._planned(slot, pilots, [(scheme, self._everyone) for scheme in due])


def _is_due(slot: int, period_slots: int) -> bool:
    return period_slots > 0 and slot % period_slots == 0
