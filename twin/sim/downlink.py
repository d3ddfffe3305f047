"""A cell's downlink: what the true channel makes of the base station's decisions."""

from collections.abc import Generator

import numpy as np
import simpy

from twin.arrays import Real
from twin.errors import PartError
from twin.phy.reception import Beams
from twin.sim.air import Air
from twin.sim.clock import Clock
from twin.sim.delay_line import DelayLine
from twin.sim.outcomes import Outcome
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.transport import Transport

_POWER_LIMIT = 1 + 1e-4


class Downlink:
    """Every cell must `transmit` before any may `receive`."""

    def __init__(
        self,
        clock: Clock,
        air: Air,
        station: BaseStation,
        terminals: Terminals,
        transport: Transport | None,
    ) -> None:
        self._air, self._station, self._terminals = air, station, terminals
        self._transport = transport
        self._acknowledgements = DelayLine(clock, station.lead_slots, self._acknowledge)

    def transmit(self, slot: int) -> Beams:
        decision = self._station.decision
        self._beams = beams = Beams(decision.precoder)
        if not beams.most_power <= _POWER_LIMIT or beams.shares @ ~decision.served.active:
            raise PartError(
                f"the precoder of slot {slot} has power {beams.most_power:.6g}; it must be finite, "
                "at most 1, and zero for the UEs that are not scheduled"
            )
        return beams

    def receive(self, slot: int) -> Generator[simpy.Event, None, Outcome]:
        """Score the slot, and send its ACKs back."""
        air, terminals, decision = self._air, self._terminals, self._station.decision
        power = decision.by_ue(self._beams.shares)
        sinr = self._beams.sinrs(air.channel, decision.estimate.owners, air.covariance(power > 0))
        rates = decision.by_ue(np.log1p(sinr).sum(axis=1) / (np.log(2) * sinr.shape[1]))
        reports, ports = [message for message, _ in terminals.sent], terminals.pilot_ports
        outcome = Outcome(slot, rates, sinr, power, air.present, decision, reports, ports)
        self._acknowledgements.send(slot, rates.copy())
        if self._transport:
            outcome.link = yield from self._transport.send(decision, sinr, ports)
        return outcome

    def _acknowledge(self, slot: int, rates: Real) -> None:
        """Over a coded link the base station hears ACKs, and never the Shannon rates."""
        self._station.acknowledge(self._transport.acknowledge(slot) if self._transport else rates)
