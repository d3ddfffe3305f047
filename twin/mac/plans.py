"""Report plans."""

from typing import Literal

import numpy as np
from pydantic import Field

from twin import nr
from twin.channel.world import World
from twin.errors import InputError
from twin.nr.codebook import Codebook
from twin.parts import Context, Decision, Plan, Planner


class WithCodebooks(Planner):
    """A plan that asks for Type I and Type II reports."""

    type1_mode: Literal[1, 2] = 1
    """The codebook mode. At rank 1 both hold the same codewords, under other indices."""
    type1_subband_pmi: bool = True
    """With several subbands, each gets its own i2."""
    etype2_combination: Literal[1, 2, 3, 4, 5, 6, 7, 8] | None = None
    """Send Release 16 enhanced Type II with this parameter combination, in place of Type II."""
    type2_beams: Literal[2, 3, 4] | None = None
    """L. Left out: 4, or 2 on 4 ports."""
    type2_psk: Literal[4, 8] = 8
    """Phases of a Type II coefficient."""
    type2_subband_amplitude: bool = False
    """Whether the strong coefficients get one more bit of amplitude in each subband."""

    def codebooks(self) -> set[str]:
        return {"type1", "type2"}

    def fit(self, world: World) -> None:
        ports = world.cell.ports
        if ports == 2 and (self.type1_mode == 2 or "type2" in self.codebooks()):
            raise InputError("kind: 2 ports have Type I mode 1 only; set cell.ports to 4 or more")
        if self.etype2_combination:
            least_ports = {1: 4, 2: 4, 7: 32, 8: 32}.get(self.etype2_combination, 8)
            if ports < least_ports or world.cell.subbands < 2:
                raise InputError(
                    f"etype2_combination: {self.etype2_combination} needs at least "
                    f"{least_ports} ports, and several subbands"
                )
            most = 66 if self.etype2_combination == 6 else 132  # or i16 would not fit 63 bits
            if world.cell.subbands > most:
                raise InputError(
                    f"etype2_combination: {self.etype2_combination} allows at most {most} "
                    f"subbands, not {world.cell.subbands}"
                )
        self.type2_beams = self.type2_beams or (4 if ports > 4 else 2)
        if ports == 4 and self.type2_beams > 2:
            raise InputError(f"type2_beams: is {self.type2_beams}, but 4 ports allow only 2")

    def start(self, context: Context) -> None:
        self._pilots, self._everyone = context.pilots, np.ones(context.ues, bool)
        self._type1 = nr.Type1(*context.layout, self.type1_mode, self.type1_subband_pmi)
        self._type2: Codebook
        if self.etype2_combination:
            self._type2 = nr.EnhancedType2(
                *context.layout, self.etype2_combination, context.cell.subbands
            )
        elif "type2" in self.codebooks():
            self._type2 = nr.Type2(
                *context.layout, self.type2_beams, self.type2_psk, self.type2_subband_amplitude
            )


class Periodic(WithCodebooks):
    """The cell's pilots in every slot, and reports from every UE at fixed periods."""

    type1_period_slots: int = Field(1, ge=0)
    """Slots between Type I reports; 0 for none."""
    type2_period_slots: int = Field(0, ge=0)
    """Slots between Type II reports; 0 for none."""
    type2_first_slots: int = Field(0, ge=0)
    """Type II is also sent in each of this many first slots."""

    def codebooks(self) -> set[str]:
        type2 = self.type2_period_slots or self.type2_first_slots
        return {
            name for name, used in (("type1", self.type1_period_slots), ("type2", type2)) if used
        }

    def plan(self, slot: int, latest: Decision | None) -> Plan:
        due: list[Codebook] = []
        if _is_due(slot, self.type1_period_slots):
            due.append(self._type1)
        if _is_due(slot, self.type2_period_slots) or slot < self.type2_first_slots:
            due.append(self._type2)
        return Plan(self._pilots, [(codebook, self._everyone) for codebook in due])


def _is_due(slot: int, period_slots: int) -> bool:
    return period_slots > 0 and slot % period_slots == 0
