"""What a model learned from, in a form that recognises those channels in any other file."""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from twin.arrays import Index, Real
from twin.channel.world import CHANNELS, Playback, World
from twin.files import by_content, digest, file_hash
from twin.streams import stream

SAVED_PRINTS = 2**13
_PRIMES = np.array([2, 3, 5, 7, 11, 13])
_LEVELS = 2**16 - 1
_SAME = 3e-5  # the distance between two prints of one channel, from their own rounding
_ROUNDED = 1e-3  # and after it was saved in half precision
_ENOUGH = 4  # matches


@dataclass(frozen=True)
class Stretch:
    """Consecutive slots of a channel that a model learned from."""

    end_slot: int
    source: str | None = None
    """A hash of the settings and seed that made the channel."""
    seed: int | None = None
    """That seed. None for a file, which may hold any seed's channel."""
    slots: int = 0
    stride: int = 1
    prints: str = ""
    """Each UE's fingerprint in every `stride`th slot and the last, as base64 of 16-bit levels."""

    @classmethod
    def of(cls, world: World, seed: int, most_prints: int = SAVED_PRINTS) -> Stretch:
        stride = -(-world.slots * world.ues.count // most_prints)
        sampled, kept = _sampled_slots(world.slots, stride), []
        for slots, prints in _fingerprints(world, seed):
            (turns,) = np.nonzero((slots[0] <= sampled) & (sampled <= slots[-1]))
            kept.append(prints[sampled[turns] - slots[0], :, turns % prints.shape[2]])
        levels = np.round(np.concatenate(kept) * _LEVELS).astype("<u2")
        origin = Origin(world, seed)
        return cls(
            end_slot=origin["end_slot"],
            source=origin["source"] if world.channel.random or origin.follows_tracks else None,
            seed=seed if world.channel.random else None,
            slots=world.slots,
            stride=stride,
            prints=base64.b64encode(levels.tobytes()).decode(),
        )

    def is_in(self, world: World, seed: int) -> bool:
        """Whether a run of this fitted world and seed would be scored on some of these slots."""
        scored = Origin(world, seed)
        if self.source == scored["source"]:
            return self.end_slot > scored["end_slot"] - world.slots
        if world.channel.random and self.seed not in (None, seed):
            return False
        if scored.follows_tracks and self.source:
            return False
        return bool(self.prints) and self._matches(world, seed)

    def _matches(self, world: World, seed: int) -> bool:
        """Among millions of pairs some are close by chance, but not several for one pair of UEs."""
        sampled = _sampled_slots(self.slots, self.stride)
        in_step, exact = Counter[tuple[int, ...]](), Counter[tuple[int, ...]]()
        for ues, lag, same in self._near_prints(world, seed):
            in_step[*ues, lag] += 1
            exact[ues] += same and world.cell.antennas > 2  # two have too few directions
            overlap = int(np.ptp(sampled.searchsorted([lag, lag + world.slots])))
            needed = min(_ENOUGH, overlap) if same else _ENOUGH
            if in_step[*ues, lag] >= needed or exact[ues] >= _ENOUGH:
                return True
        return False

    def _near_prints(self, world: World, seed: int) -> Iterator[tuple[tuple[int, int], int, bool]]:
        """For each near match: the two UEs, the slots between them, and whether it is exact."""
        from scipy.spatial import KDTree

        sampled = _sampled_slots(self.slots, self.stride)
        levels = np.frombuffer(base64.b64decode(self.prints), "<u2").reshape(-1, len(_PRIMES))
        (rows,) = np.nonzero(levels.any(axis=1))
        tree = KDTree(levels[rows] / _LEVELS)
        for slots, prints in _fingerprints(world, seed):
            distance, nearest = tree.query(prints, distance_upper_bound=_ROUNDED)
            for k, ue, subband in np.argwhere(np.isfinite(distance)).tolist():
                turn, own = divmod(rows[nearest[k, ue, subband]], len(levels) // len(sampled))
                yield (ue, own), sampled[turn] - slots[k], distance[k, ue, subband] < _SAME


@runtime_checkable
class Learner(Protocol):
    """Any part with this method is kept from being scored on what it learned from."""

    def learned_from(self) -> Mapping[str, Sequence[Stretch]]:
        """What it knows before the run, under the key of the setting that brings it in."""


class Origin(dict[str, Any]):
    """Which channel a run saw, and up to which slot."""

    def __init__(self, world: World, seed: int) -> None:
        channel = by_content(CHANNELS.document(world.channel))
        source = [channel, seed] if world.channel.random else channel.get("path", channel)
        first_slot, groups = channel.get("first_slot", 0), world.ues.each_group()
        self.follows_tracks = not world.channel.random and all(group.track_path for group in groups)
        """Whether it is of a site, whose places a model may know, but not who drives there when."""
        if self.follows_tracks:
            source = sorted(file_hash(Path(str(group.track_path))) for group in groups)
            first_slot = round(max(group.track_start_s or 0 for group in groups) / world.slot_s)
        super().__init__(source=digest(source), end_slot=first_slot + world.slots)
        self.world, self.seed = world, seed

    @cached_property
    def stretch(self) -> Stretch:
        return Stretch.of(self.world, self.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        """A plug-in that pickles it with its model gets a plain table."""
        return dict, (dict(self),)


def stretch_of(origin: dict[str, Any]) -> Stretch:
    """The slots of the run that gave `Belief.save` this origin. They are played once more."""
    if isinstance(origin, Origin):
        return origin.stretch
    return Stretch(**origin)


def as_facts(lineage: Sequence[Stretch]) -> dict[str, Any]:
    """A lineage as JSON can hold it, to be saved with a model."""
    return {"lineage": [asdict(stretch) for stretch in dict.fromkeys(lineage)]}


def from_facts(facts: Mapping[str, Any]) -> list[Stretch]:
    """The lineage that was saved with a model. Some hold only an origin, without fingerprints."""
    tables = facts.get("lineage", [facts["origin"]] if "origin" in facts else [])
    return [Stretch(**table) for table in tables]


def _sampled_slots(slots: int, stride: int) -> Index:
    return np.union1d(np.arange(0, slots, stride), [slots - 1])


def _fingerprints(world: World, seed: int) -> Iterator[tuple[Index, Real]]:
    """Blocks of slots with (slot, ue, subband and rx, 6) prints, which no gain or phase changes.

    A print is the magnitudes of h on six fixed chirps, scaled to norm 1; zero for an absent UE.
    """
    squares = np.arange(1, world.cell.antennas + 1)[:, None] ** 2
    chirps = np.exp(1j * np.pi * np.sqrt(_PRIMES) * squares).astype(np.complex64)
    for block in Playback(world, partial(stream, seed)).blocks():
        projected = block.channel.reshape(-1, len(chirps)) @ chirps
        sizes = np.abs(projected).astype(float).reshape(*block.present.shape, -1, len(_PRIMES))
        yield block.slots, sizes / (np.linalg.norm(sizes, axis=-1, keepdims=True) + 1e-300)
