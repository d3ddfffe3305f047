"""Refusing a model that would be trained on the slots on which it is scored."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from twin.arrays import Complex, power, unit
from twin.belief.cvae import Cvae
from twin.channel.world import CHANNELS, Playback, World
from twin.errors import InputError
from twin.files import by_content, digest
from twin.learning.store import Model
from twin.scenario.schema import Scenario
from twin.streams import stream


def origin(world: World, seed: int) -> dict[str, Any]:
    """Which channel a model saw, and up to which slot."""
    channel = by_content(CHANNELS.document(world.channel))
    source = [channel, seed] if world.channel.random else channel.get("path", channel)
    return {"source": digest(source), "end_slot": channel.get("first_slot", 0) + world.slots}


def check_leaks(scenario: Scenario, seeds: Sequence[int]) -> None:
    """Raise `InputError` if a policy of a fitted scenario would have seen the future."""
    for name, policy in scenario.policies.items():
        for key, part in policy.parts().items():
            where = f"policies.{name}.{key}"
            if isinstance(part, Cvae) and part.model_path:
                _check_saved(where, Model.load(Path(part.model_path)), scenario, seeds)
            elif simulator := getattr(part, "simulator", None):
                _check_simulator(where, World.parse(simulator), scenario, seeds)


def _check_saved(where: str, model: Model, world: World, seeds: Sequence[int]) -> None:
    seen = model.facts.get("origin")
    for seed in seeds if seen else ():
        scored = origin(world, seed)
        if (
            seen
            and seen["source"] == scored["source"]
            and seen["end_slot"] > scored["end_slot"] - world.slots
        ):
            raise InputError(
                f"{where}.model_path: this model learned from the channel that seed {seed} is "
                "scored "
                f"on, up to slot {seen['end_slot']}; use another seed, or a later "
                "channel.first_slot"
            )


def _check_simulator(where: str, simulator: World, world: World, seeds: Sequence[int]) -> None:
    """Compares the channels themselves, so that a copy in another format is caught too."""
    if simulator.channel.random:
        return
    for seed in seeds if world.channel.random else seeds[:1]:
        # Two stretches of one channel overlap only if one of them holds the other's first slot.
        if _starts_within(world, simulator, seed) or _starts_within(simulator, world, seed):
            raise InputError(
                f"{where}.simulator: holds slots on which the run is scored; split the file with "
                "slots and channel.first_slot, in the simulator and in the scenario"
            )


def _starts_within(one: World, other: World, seed: int) -> bool:
    first = next(_directions(one, seed, 1))
    return any(
        (power(block @ first.conj().T) > 1 - 1e-11).any() for block in _directions(other, seed)
    )


def _directions(world: World, seed: int, block_slots: int | None = None) -> Iterator[Complex]:
    for block in Playback(world, partial(stream, seed)).blocks(block_slots):
        yield unit(block.channel[:, :, 0].astype(np.complex128)).reshape(-1, world.cell.antennas)
