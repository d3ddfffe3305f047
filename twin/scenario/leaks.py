"""Refusing a model that has learned from the slots on which it is scored."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from twin.channel.world import World
from twin.errors import InputError
from twin.files import digest
from twin.learning.lineage import Learner, Origin, Stretch
from twin.scenario.schema import Scenario


def origin(world: World, seed: int) -> dict[str, Any]:
    """What a part is told of a run, to save with what it learned there."""
    return Origin(world, seed)


def check_leaks(scenario: Scenario, seeds: Sequence[int], cleared: set[Any] | None = None) -> None:
    """Raise `InputError` if a policy of a fitted scenario would have seen the future.

    The points of a sweep may share `cleared`, so that no comparison is made twice.
    """
    world, cleared = scenario.world(), set() if cleared is None else cleared
    scored = seeds if world.channel.random else seeds[:1]
    for (key, stretch), seed in product(_learned(scenario), scored):
        case = digest(world.document()), seed, stretch
        if case not in cleared and stretch.is_in(world, seed):
            raise InputError(f"{key}: {_cause(key, world, seed, stretch)}")
        cleared.add(case)


def _learned(scenario: Scenario) -> Iterator[tuple[str, Stretch]]:
    for name, policy in scenario.policies.items():
        for role, part in policy.every_part().items():
            for key, lineage in part.learned_from().items() if isinstance(part, Learner) else ():
                yield from ((f"policies.{name}.{role}.{key}", stretch) for stretch in lineage)


def _cause(key: str, world: World, seed: int, stretch: Stretch) -> str:
    if Origin(world, seed).follows_tracks:
        return (
            "has learned from the tracks on which the run is scored; use another track file, or a "
            "ues.track_start_s after the time that it has seen"
        )
    if key.endswith(".simulator"):
        return (
            "holds slots on which the run is scored; split the file with slots and "
            "channel.first_slot, in the simulator and in the scenario"
        )
    way_out = "another seed" if world.channel.random else "another file or channel.first_slot"
    return (
        f"this model learned from the channel that seed {seed} is scored on (up to slot "
        f"{stretch.end_slot} of its own run or file); use {way_out}"
    )
