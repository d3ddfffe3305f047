"""Channels with the reports that UEs would send on them, as training data."""

from collections.abc import Iterator, Sequence

import numpy as np

from twin.arrays import Complex
from twin.channel.world import Playback, World
from twin.feedback.measurement import PilotNoise
from twin.nr.codebook import Codebook
from twin.nr.cqi import subband_snr
from twin.nr.report import Feedback, choose_csi
from twin.streams import Streams

Table = dict[str, np.ndarray]


def reported_channels(
    world: World,
    feedback: Feedback,
    pilots: Complex,
    codebooks: Sequence[Codebook],
    streams: Streams,
) -> Iterator[Table]:
    """One table for each block of a fitted world, with a row for each slot and present UE.

    It has `slot`, `ue` and `channel` (row, subband, antenna), and for each codebook the vectors
    under its name, and `<name>_pmi`, `<name>_cqi` and `<name>_snr`. These are the reports of a run
    with the same streams and least-squares estimates.
    """
    noise, window = PilotNoise(world, feedback, streams), feedback.window_slots
    history = None
    for block in Playback(world, streams).blocks(max(world.block_slots // window, 1)):
        received = block.channel @ pilots.conj() + noise.draw(len(block.slots))
        earlier = np.repeat(received[:1], window - 1, axis=0) if history is None else history
        padded = np.concatenate([earlier, received])
        history = padded[len(received) :]
        slot, ue = np.nonzero(block.present)
        if not len(slot):
            continue
        snapshots = padded[slot + np.arange(window)[:, None], ue]
        table: Table = {"slot": block.slots[slot], "ue": ue, "channel": block.channel[slot, ue]}
        for codebook in codebooks:
            pmi, cqi, each = choose_csi(codebook, snapshots, world.cell.noise_power, feedback)
            columns = {
                "": codebook.vectors(pmi),
                "_pmi": pmi,
                "_cqi": cqi,
                "_snr": subband_snr(cqi, each),
            }
            table |= {codebook.name + suffix: column for suffix, column in columns.items()}
        yield table


def joined(tables: Sequence[Table]) -> Table:
    """The rows of several tables as one. They are emptied, so that nothing is held twice."""
    return {key: np.concatenate([table.pop(key) for table in tables]) for key in list(tables[0])}
