"""The baseline of TR 38.843: Dense Urban at 2 GHz, 32 ports, 4 antennas and 13 subbands."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from twin.arrays import Complex, unit
from twin.channel.world import Playback, World
from twin.phy.modes import eigenmodes
from twin.scenario.loading import Document
from twin.scenario.study import world_of
from twin.streams import stream

LAYOUT, SUBBANDS = (8, 2), 13
_BASELINE = {"network.sites": 7, "cell.carrier_ghz": 2, "feedback": None, "policies": None}
_FIRST_TRAINING_SEED = 1001


@dataclass(frozen=True)
class Scale:
    """How much work is done. Tests are on seeds from 1, and training on seeds from 1001."""

    test_drops: int = 5
    training_drops: int = 24
    epochs: int = 5
    sizes: tuple[int, ...] = (62, 111, 168, 279)
    ues_with_tracks: int = 20
    slots: int = 130
    device: str = "cpu"

    @property
    def test_seeds(self) -> range:
        return range(1, self.test_drops + 1)

    @property
    def training_seeds(self) -> range:
        return range(_FIRST_TRAINING_SEED, _FIRST_TRAINING_SEED + self.training_drops)


QUICK = Scale(2, 1, 1, (62, 74), 2, 66)


def world(slots: int, slot_ms: float, changes: dict[str, Any]) -> World:
    times = {"slots": slots, "slot_ms": slot_ms}
    return world_of(Document.read("imt2020", _BASELINE | times | changes))[0]


def channels(seed: int, slots: int, slot_ms: float, changes: dict[str, Any]) -> Complex:
    """(slot, ue, subband, rx, port) to each UE's own cell."""
    playback = Playback(world(slots, slot_ms, changes), partial(stream, seed))
    return np.concatenate([block.channel for block in playback.blocks()])


def precoders(channel: Complex, layers: int = 2) -> Complex:
    """The (layer, ..., subband, port) eigenvectors that a report should give."""
    found = np.moveaxis(unit(eigenmodes(channel)[..., :layers, :]), -2, 0)
    return np.ascontiguousarray(found, np.complex64)


def tracks(seed: int, slots: int, ues: int) -> Complex:
    """The (slot, ue, subband, port) first layers, 5 ms apart, of UEs of which 80% are indoors."""
    indoors = {"count": ues - max(ues // 5, 1), "indoor_fraction": 1, "speed_kmh": 3}
    groups = [indoors, {"count": max(ues // 5, 1), "in_car": True}]
    return precoders(channels(seed, slots, 5, {"ues.groups": groups}), 1)[0]
