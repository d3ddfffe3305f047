"""Parts that are trained before the run, in a simulator."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from twin.channel.world import CHANNELS, World
from twin.choices import own_code_hash
from twin.errors import InputError, within
from twin.exchange import Context
from twin.files import by_content, digest
from twin.learning.lineage import SAVED_PRINTS, Origin, Stretch, as_facts
from twin.learning.store import Saved, cached
from twin.parts import PolicyPart
from twin.progress import progress
from twin.provenance.reads import read_so_far
from twin.settings import merged
from twin.streams import Streams, stream
from twin.world.ues import TRACK_KEYS, Ues

_UES_IN_A_DROP = 10
_CHECKED_PRINTS = 2**19


class Simulated(PolicyPart):
    """Learns from other drops than those that it is scored on."""

    slots_for_an_example: ClassVar[int] = 1
    """Of one UE in the simulator."""

    simulator: dict[str, Any] = {}
    """`cell`, `ues`, `channel` and `slots` keys in which the simulator differs from the world."""
    points: int = Field(90_000, ge=2, le=10_000_000)
    """Training examples."""
    drops: int = Field(300, ge=1, le=100_000)
    """Independent drops of the simulator that share those examples; of a network, fewer."""
    seed: int = Field(0, ge=0)
    """Seed of the simulator and the training. The run's own seed does not enter."""

    def fit(self, world: World) -> None:
        self.simulator = fitted_simulator(
            self.simulator, world, self.points * self.slots_for_an_example, self.drops
        ).document()

    def trained_in(self) -> dict[str, Any] | None:
        return self.simulator or None

    def learned_from(self) -> dict[str, list[Stretch]]:
        return {"simulator": self._lineage(_CHECKED_PRINTS)}

    def _lineage(self, most_prints: int) -> list[Stretch]:
        """Random drops need no record, since no run has their streams, and tracks no prints."""
        world = World.parse(self.simulator).fitted()
        if (origin := Origin(world, self.seed)).follows_tracks:
            return [Stretch(**origin)]
        return [] if world.channel.random else [Stretch.of(world, self.seed, most_prints)]

    def each_drop(self) -> Iterator[tuple[World, Streams, float]]:
        """The simulator and its streams for each drop, and the share of its examples to keep."""
        world = World.parse(self.simulator).fitted()
        drops = _drops_of(world, self.drops) if world.channel.random else 1
        share = min(self.points / (drops * world.slots * world.ues.count), 1)
        for drop in progress(range(drops), "drops of training data"):
            yield world, partial(stream, "simulator", self.seed, drop), share

    def trained(
        self,
        name: str,
        context: Context,
        train: Callable[[], Saved],
        unused: set[str],
        rehearsed: bool = False,
    ) -> Saved:
        """The model from the cache, or else from `train`. The `unused` settings do not shape it.

        If it is `rehearsed`, the policy's plan and estimator and the whole uplink do.
        """
        keys = None if rehearsed else {"pilot_gain_db", "cqi", "subband_cqi", "window_slots"}
        feedback: list[Any] = [
            context.feedback.model_dump(include=keys),
            rehearsed * context.max_rank,
        ]
        for part in context.reporting if rehearsed else ():
            feedback += [type(part).__name__, by_content(part.document()), part.code_hash()]
        pilots = context.pilots.round(5).tobytes().hex(), context.layout
        code = (
            type(self).__name__,
            self.code_hash(),
            World.parse(self.simulator).channel.code_hash(),
        )
        key = digest(
            [own_code_hash(), by_content(self.model_dump(exclude=unused)), feedback, pilots, code]
        )

        def with_lineage() -> Saved:
            model = train()
            facts = model.facts | as_facts(self._lineage(SAVED_PRINTS))
            reads = {"reads": read_so_far()} if self.code_hash() else {}
            return Saved(model.networks, facts | reads)

        return cached(f"{name}-{key}", context.model_folders, with_lineage)


def fitted_simulator(changes: dict[str, Any], world: World, points: int, drops: int) -> World:
    """The world with `changes`, without its events, and with UEs dropped at random.

    A file or a plug-in is replaced by its stand-in, since only its own slots could be had.
    """
    channel, ues = world.channel, _dropped_at_random(world.ues, changes.get("ues"))
    own = channel.stand_in()
    base: dict[str, Any] = {
        "slot_ms": world.slot_ms,
        "cell": world.cell.document(),
        "ues": ues,
        "channel": own,
    }
    if world.site:
        base["site"] = world.site.document()
    if world.neighbours:
        base["neighbours"] = world.neighbours.document()
    if world.network:
        sites = world.network.sites
        smaller = {"sites": min(sites, 7)} if isinstance(sites, int) else {}
        base["network"] = (
            world.network.model_dump(exclude={"upgraded"}, exclude_none=True) | smaller
        )
        for group in ues["groups"] or [ues]:
            if "per_cell" in group or not ues["groups"]:
                del group["count"]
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
            counted = simulator.model_copy(update={"slots": 1, "events": []}).fitted()
            drops = _drops_of(counted, drops) if counted.channel.random else 1
            simulator.slots = -(-points // (drops * counted.ues.count))
        simulator = simulator.fitted()
        if (simulator.cell.antennas, simulator.cell.ports) != (
            world.cell.antennas,
            world.cell.ports,
        ):
            raise InputError("cell: must have as many antennas and ports as the world's cell")
    return simulator


def _drops_of(world: World, drops: int) -> int:
    """A network has so many UEs that fewer drops give as many."""
    return -(-drops * _UES_IN_A_DROP // world.ues.count) if world.network else drops


def _dropped_at_random(ues: Ues, changes: Any) -> dict[str, Any]:
    """The [ues] table without fixed places. Its groups leave the simulator's own keys to it."""
    table: dict[str, Any] = ues.document() | {"count": _UES_IN_A_DROP}
    changed = [*changes] if isinstance(changes, dict) else []
    dropped = {"position_m", "heading_deg", *changed} - {"count", "groups"}
    for group in [table, *table["groups"]]:
        if group.pop("track_path", None):
            group["mobility"] = "straight"
        for key in *dropped, *TRACK_KEYS:
            group.pop(key, None)
    if "track_path" in changed:  # its tracks are all the UEs
        return {
            key: table[key] for key in table.keys() - {"count", "groups", "mobility", "per_cell"}
        }
    if ues.groups:
        del table["count"]
    return table
