"""The simulator in which a model is trained before the run."""

from typing import Any

from twin.channel.generated import Moving
from twin.channel.world import CHANNELS, World
from twin.errors import InputError, within
from twin.settings import merged

_UES_IN_A_DROP = 10


def fitted_simulator(changes: dict[str, Any], world: World, points: int, drops: int) -> World:
    """The world with `changes`, without its events, and with UEs dropped at random.

    A world from a file or a plug-in is replaced by UMa, since only its own slots could be had.
    """
    ues = world.ues.document()
    ues["count"] = world.ues.count if world.ues.groups else _UES_IN_A_DROP
    for group in [ues, *ues["groups"]]:
        for key in "position_m", "heading_deg":
            group.pop(key, None)
        if group.pop("track_path", None):
            group["mobility"] = "straight"
    own = (
        CHANNELS.document(world.channel) if isinstance(world.channel, Moving) else {"model": "uma"}
    )
    base: dict[str, Any] = {
        "slot_ms": world.slot_ms,
        "cell": world.cell.document(),
        "ues": ues,
        "channel": own,
    }
    with within("simulator"):
        named = changes.get("channel", {})
        if not isinstance(named, dict) or "model" in named:
            channel = World.parse({"channel": named}).channel
            if type(channel) is not CHANNELS.find(own["model"]):
                base["channel"] = {}
            if not channel.random:  # a file says how many UEs and subbands it has
                base["ues"] = {}
                base["cell"].pop("subbands")
        simulator = World.parse(merged(base, changes))
        if "slots" not in changes and simulator.channel.random:
            count = sum(group.count for group in simulator.ues.each_group())
            simulator.slots = -(-points // (drops * count))
        simulator = simulator.fitted()
        if (simulator.cell.antennas, simulator.cell.ports) != (
            world.cell.antennas,
            world.cell.ports,
        ):
            raise InputError("cell: must have as many antennas and ports as the world's cell")
    return simulator
