"""Channels with the reports that UEs would send on them, as training data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, starmap

import numpy as np

from twin.arrays import Complex, Index
from twin.channel.world import Playback, World, by_receiver
from twin.exchange import Context
from twin.feedback.ends import Encoder
from twin.feedback.measurement import PilotNoise, Window, on_ports
from twin.nr.cqi import subband_snr
from twin.nr.report import Occasion
from twin.parts import FeedbackScheme
from twin.streams import Streams

Table = dict[str, np.ndarray]


def reported_channels(
    world: World,
    context: Context,
    schemes: Mapping[str, FeedbackScheme],
    streams: Streams,
    rank: int = 1,
) -> Iterator[Table]:
    """One table for each block of a fitted world, with a row for each slot and present UE.

    It has `slot`, `ue`, `channel` and `estimate`, and the columns of each started scheme under its
    name. These are the reports of a run with the same streams and least-squares estimates, but
    all have this `rank`, or the highest that their scheme has.
    """
    feedback, pilots = context.feedback, context.pilots
    noise, window = PilotNoise(world, feedback, streams), Window(feedback)
    encoders = {name: Encoder(scheme, context, rank) for name, scheme in schemes.items()}
    block_slots = max(world.block_slots // feedback.window_slots, 1)
    for block in Playback(world, streams).blocks(block_slots):
        estimates = on_ports(by_receiver(block.channel), pilots) + noise.draw(len(block.slots))
        slot, ue = np.nonzero(block.present)
        snapshots = window.slide(estimates, pilots, world.cell.noise_power)[:, slot, ue]
        if not len(slot):
            continue
        slots = block.slots[slot]
        table: Table = {"slot": slots, "ue": ue, "channel": block.channel[slot, ue]}
        table["estimate"] = snapshots[-1].reshape(*table["channel"].shape[:-1], -1)
        for name, encoder in encoders.items():
            parts = [
                _columns(encoder, snapshots[:, rows], ue[rows], int(slots[rows][0]), pilots)
                for rows in _batches(slots, encoder.asked.remembers)
            ]
            table |= {name + suffix: column for suffix, column in joined(parts).items()}
        yield table


def _batches(slots: Index, one_by_one: bool) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(np.diff(slots)) + 1 if one_by_one else ()), len(slots)]
    return starmap(slice, pairwise(edges))


def _columns(encoder: Encoder, snapshots: Complex, ues: Index, slot: int, pilots: Complex) -> Table:
    snapshots = np.tile(snapshots, (encoder.intervals, 1, 1))
    ((message, layers),) = encoder.send(snapshots, Occasion(ues, slot, slot, pilots))
    layers = layers[:, 0]
    return {
        "": layers[:, :, 0] if message.rank == 1 else layers,
        "_pmi": encoder.asked.at_rank(message.rank).pmi(message.payload),
        "_bits": message.pmi_bits,
        "_cqi": message.cqi,
        "_snr": subband_snr(message.cqi, message.subband_cqi),
    }


def joined(tables: Sequence[Table]) -> Table:
    """The rows of several tables as one. They are emptied, so that nothing is held twice."""
    if len(tables) == 1:
        return tables[0]
    return {key: np.concatenate([table.pop(key) for table in tables]) for key in list(tables[0])}
