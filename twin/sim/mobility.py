"""Association and A3 handover (TS 38.331 clause 5.5.4.4, with the failures of TR 36.839).

All that decides a handover is of the world, so every policy has the same ones.
"""

from collections.abc import Callable, Sequence

import numpy as np
import simpy

from twin.arrays import from_db
from twin.scenario.schema import Scenario
from twin.sim.clock import Clock, Phase, Process
from twin.sim.network_air import NetworkAir
from twin.sim.sector import Learned, Sector
from twin.streams import Streams

_MEASURED_EVERY_S = 0.04
_FILTER_PERIOD_S = 0.2
_ERROR_DB = 1.2  # of one measurement
_PING_PONG_S = 1.0
_LEAST_SINR_DB = -8.0  # among fully loaded cells, below which the command does not arrive


class Mobility:
    """`cell` holds each UE's cell, or -1 while it has none, and `place` its number there."""

    def __init__(
        self,
        clock: Clock,
        scenario: Scenario,
        air: NetworkAir,
        sectors: Sequence[Sector],
        streams: Streams,
        note: Callable[..., None],
    ) -> None:
        assert scenario.network
        self._clock, self._air, self._sectors, self._note = clock, air, sectors, note
        self._scenario, self._rules = scenario, scenario.network.handover
        self._rng, self._levels_db = streams("RSRP errors"), 10 * np.log10(air.gains)
        self.cell, self.place = np.full((2, scenario.ues.count), -1)
        self._timers: dict[int, tuple[int, simpy.Process]] = {}
        self._moving, self._left = set[int](), dict[int, tuple[int, int]]()
        self._free = [simpy.Store(clock) for _ in sectors]
        for free, sector in zip(self._free, sectors, strict=True):
            free.items = list(range(sector.context.ues))
        for ue, cell in enumerate(air.gains.argmax(axis=1).tolist()):
            self._seat(ue, cell, self._free[cell].items.pop(0))

    def measure(self) -> Process:
        """Filter the RSRPs, and start or stop each UE's time to trigger."""
        rules, period = self._rules, max(self._slots(_MEASURED_EVERY_S), 1)
        kept = 1 - 2 ** (-rules.filter_coefficient / 4)
        step = 1 - kept ** (period * self._scenario.slot_s / _FILTER_PERIOD_S)
        for slot in range(period, self._scenario.slots, period):
            yield self._clock.at(slot, Phase.MOVE)
            measured_db = self._rng.normal(10 * np.log10(self._air.gains), _ERROR_DB)
            self._levels_db += step * (measured_db - self._levels_db)
            own_db = self._levels_db[np.arange(len(self.cell)), self.cell, None]
            entering = self._levels_db - rules.hysteresis_db > own_db + rules.offset_db
            for ue, (target, timer) in list(self._timers.items()):
                if not entering[ue, target]:
                    del self._timers[ue]
                    timer.interrupt()
            for ue in np.flatnonzero(entering.any(axis=1) & self._air.present).tolist():
                if ue not in self._timers and ue not in self._moving:
                    target = int(self._levels_db[ue].argmax())
                    self._timers[ue] = target, self._clock.process(self._hand_over(ue, target))

    def start_anew(self, ue: int) -> None:
        """A UE stands for a new user, of whom its cell knows nothing."""
        if self.cell[ue] >= 0:
            self._sectors[self.cell[ue]].admit(int(self.place[ue]), {})

    def _hand_over(self, ue: int, target: int) -> Process:
        rules, source = self._rules, int(self.cell[ue])
        try:
            yield self._after(rules.time_to_trigger_s)
        except simpy.Interrupt:
            return
        if self._timers.pop(ue, None) is None:  # it was stopped in this very slot
            return
        self._moving.add(ue)
        place = yield self._free[target].get()
        yield self._after(rules.preparation_s)
        has_failed, learned = self._is_out_of_reach(ue), self._leave(ue)
        self._log(ue, source, target, has_failed)
        yield self._after(rules.recovery_s if has_failed else rules.interruption_s)
        self._seat(ue, target, place)
        self._sectors[target].admit(place, {} if has_failed else learned)
        self._moving.remove(ue)

    def _is_out_of_reach(self, ue: int) -> bool:
        gains = from_db(self._levels_db[ue])
        own = gains[self.cell[ue]]
        return own < from_db(_LEAST_SINR_DB) * (gains.sum() - own + self._scenario.cell.noise_power)

    def _leave(self, ue: int) -> Learned:
        cell, place = int(self.cell[ue]), int(self.place[ue])
        learned, self.cell[ue] = self._sectors[cell].release(place), -1
        self._air.cells[cell].attach(place, -1)
        self._clock.process(self._vacate(cell, place))
        return learned

    def _vacate(self, cell: int, place: int) -> Process:
        """A place is free once no report or ACK of its last UE can still be on its way."""
        lead_slots = self._sectors[cell].station.lead_slots
        yield self._clock.at(self._clock.slot + 2 * lead_slots + 1, Phase.MOVE)
        yield self._free[cell].put(place)

    def _seat(self, ue: int, cell: int, place: int) -> None:
        self.cell[ue], self.place[ue] = cell, place
        self._air.cells[cell].attach(place, ue)

    def _log(self, ue: int, source: int, target: int, has_failed: bool) -> None:
        slot, (before, left_slot) = self._clock.slot, self._left.get(ue, (-1, 0))
        self._note("handover-failure" if has_failed else "handover", ue, source, target=target)
        if not has_failed and target == before and slot - left_slot < self._slots(_PING_PONG_S):
            self._note("ping-pong", ue, source, target=target)
        self._left[ue] = source, slot

    def _slots(self, time_s: float) -> int:
        return round(time_s / self._scenario.slot_s)

    def _after(self, time_s: float) -> simpy.Timeout:
        return self._clock.at(self._clock.slot + self._slots(time_s), Phase.MOVE)
