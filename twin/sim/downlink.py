"""The downlink's process: what the true channel makes of the base station's decisions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from twin.arrays import Mask, Real
from twin.errors import PartError
from twin.exchange import Decision
from twin.nr.report import Message
from twin.phy.reception import Beams
from twin.sim.air import Air
from twin.sim.clock import Clock, Phase, Process
from twin.sim.delay_line import DelayLine
from twin.sim.station import BaseStation
from twin.sim.terminals import Terminals
from twin.sim.transport import EndedPacket, Transport

_POWER_LIMIT = 1 + 1e-4


@dataclass
class Outcome:
    """What happened in one slot. The arrays are (ue,) unless said."""

    slot: int
    rates: Real
    """log2(1 + SINR) in bit/s/Hz, as the mean over subbands of its layers' sum."""
    sinr: Real
    """(ue, subband), linear. Above rank 1 it has the rows of the decision's estimate."""
    power: Real
    """Each UE's share of the transmit power."""
    present: Mask
    decision: Decision
    """What the base station believed and sent."""
    reports: Sequence[Message]
    """What the UEs sent, lost or not."""
    pilot_ports: int
    link: Mapping[str, Real] = field(default_factory=dict)
    """With a [link]: its columns of the log, such as `goodput_mbps`."""
    packets: Sequence[EndedPacket] = ()
    """Those that were delivered or dropped in this slot, and in the last slot all that are left."""


class Downlink:
    """Scores each slot, sends its ACKs back, and hands its outcome to the listener."""

    def __init__(
        self,
        clock: Clock,
        air: Air,
        station: BaseStation,
        terminals: Terminals,
        transport: Transport | None,
    ) -> None:
        self._clock, self._air, self._station = clock, air, station
        self._terminals, self._transport = terminals, transport
        self._acknowledgements = DelayLine(clock, station.lead_slots, self._acknowledge)

    def transmit(self, slots: int, listener: Callable[[Outcome], None]) -> Process:
        for slot in range(slots):
            yield self._clock.at(slot, Phase.RECEIVE)
            outcome = self._receive(slot, self._station.decision)
            self._acknowledgements.send(slot, outcome.rates.copy())
            if transport := self._transport:
                outcome.link = yield from transport.send(
                    outcome.decision, outcome.sinr, outcome.pilot_ports
                )
                outcome.packets = transport.ended_packets(is_last=slot == slots - 1)
            listener(outcome)

    def _receive(self, slot: int, decision: Decision) -> Outcome:
        air, terminals, beams = self._air, self._terminals, Beams(decision.precoder)
        if not beams.most_power <= _POWER_LIMIT or beams.shares @ ~decision.served.active:
            raise PartError(
                f"the precoder of slot {slot} has power {beams.most_power:.6g}; it must be finite, "
                "at most 1, and zero for the UEs that are not scheduled"
            )
        sinr = beams.sinrs(air.channel, decision.estimate.owners, air.covariance)
        rates = decision.by_ue(np.log1p(sinr).sum(axis=1) / (np.log(2) * sinr.shape[1]))
        reports = [message for message, _ in terminals.sent]
        power = decision.by_ue(beams.shares)
        return Outcome(
            slot, rates, sinr, power, air.present, decision, reports, terminals.pilot_ports
        )

    def _acknowledge(self, slot: int, rates: Real) -> None:
        """Over a coded link the base station hears ACKs, and never the Shannon rates."""
        self._station.acknowledge(self._transport.acknowledge(slot) if self._transport else rates)
