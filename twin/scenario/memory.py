"""Refusing settings that are each within their limits, but together would fill any machine."""

from collections.abc import Iterator

from twin.channel.world import World
from twin.errors import InputError
from twin.nr.report import Feedback
from twin.scenario.policy import Policy

MOST_GB = 64
_RAYS_BYTES = 100_000


def check_memory(policy: Policy, world: World, feedback: Feedback) -> None:
    """Raise `InputError` if one unit of this policy needs more than the limit."""
    needs = dict(_least_bytes(policy, world, feedback))
    if (total_gb := sum(needs.values()) / 2**30) > MOST_GB:
        ues, subbands, *_, antennas = world.shape
        raise InputError(
            f"with {ues} UEs, {subbands} subbands and {antennas} antennas, a unit would need over "
            f"{total_gb:,.0f} GB of memory, and the limit is {MOST_GB} GB; lower those, or "
            f"{max(needs, key=needs.__getitem__)}"
        )


def _least_bytes(policy: Policy, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
    """The large arrays, each with the keys that set its size. Temporaries are not counted."""
    ues, subbands, *_, antennas = world.shape
    ues *= world.ues.antennas
    yield "feedback.delay_slots", 8 * feedback.waiting_slots(world.slots) * ues * antennas
    yield "feedback.window_slots", 16 * feedback.window_slots * ues * subbands * world.cell.ports
    if world.network:
        links = world.ues.count * min(world.network.faded_links, len(world.network.cells()) - 1)
        values = subbands * world.ues.antennas * antennas
        yield "network.faded_links", 32 * links * values + links * _RAYS_BYTES
        yield "ues.count", 256 * world.ues.count * values
    for key, part in policy.every_part().items():
        yield from ((f"{key}.{keys}", size) for keys, size in part.least_bytes(world, feedback))
