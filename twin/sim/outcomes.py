"""What a slot gives its listeners."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from twin.arrays import Index, Mask, Real
from twin.exchange import Decision
from twin.nr.report import Message
from twin.sim.queues import EndedPacket


@dataclass
class Outcome:
    """What happened in one cell in one slot. The arrays are (ue,) unless said."""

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


@dataclass
class NetworkOutcome:
    """The same for a network. Its arrays are (ue,) over all the UEs."""

    slot: int
    rates: Real
    present: Mask
    cell: Index
    """The cell that each UE belongs to, or -1 while it is handed over."""
    cells: Sequence[Outcome]
    """Each cell's own outcome, whose arrays have a row for each of the cell's places."""
    link: Mapping[str, Real] = field(default_factory=dict)
    packets: Sequence[EndedPacket] = ()

    @classmethod
    def of(
        cls, outcomes: Sequence[Outcome], numbers: Sequence[Index], present: Mask
    ) -> NetworkOutcome:
        """`numbers` says for each cell which UE is in each of its places."""
        ues = np.concatenate(numbers)

        def gathered(rows: Sequence[np.ndarray], otherwise: float) -> np.ndarray:
            values = np.full(len(present) + 1, otherwise)  # free places write to the last
            values[ues] = np.concatenate(rows)
            return values[:-1]

        rates = gathered([each.rates for each in outcomes], 0.0)
        cell = gathered([np.full(len(own), k) for k, own in enumerate(numbers)], -1)
        link = {
            name: gathered([each.link[name] for each in outcomes], np.nan)
            for name in outcomes[0].link
        }
        return cls(outcomes[0].slot, rates, present, cell, outcomes, link)
