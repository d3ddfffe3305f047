"""A learned belief that is trained before the run, in a simulator."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import ClassVar, Literal

from pydantic import Field

from twin import learning
from twin.belief.learned import Learned, example_bytes
from twin.channel.world import World
from twin.errors import PartError
from twin.learning.lineage import Stretch
from twin.learning.simulated import Simulated
from twin.learning.store import Saved
from twin.nr.report import Feedback
from twin.streams import stream


class Pretrained(Learned, Simulated):
    """A model trained before the run, on other drops than those that it is scored on."""

    points: int = Field(30_000, ge=2, le=10_000_000)
    """Training examples."""
    drops: int = Field(100, ge=1, le=100_000)
    """Independent drops of the simulator that share those examples."""
    labels: Literal["channel", "type2"] = "channel"
    """What it learns from: the simulator's channels, or their Type II reports."""
    label_noise: float = Field(0, ge=0, le=1e6)
    """Variance of noise added to the labels, relative to their mean power."""

    slots_for_an_example: ClassVar[int] = 8

    def learned_from(self) -> dict[str, list[Stretch]]:
        return Learned.learned_from(self) or Simulated.learned_from(self)

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield from super().least_bytes(world, feedback)
        yield "points", 2 * self.points * example_bytes(world) * (not self.model_path)

    def _pretrained(self) -> Saved:
        unused = {"samples"} | type(self).model_fields.keys() - Pretrained.model_fields.keys()
        return self.trained("offline", self._context, self._pretrain, unused, rehearsed=True)

    def _pretrain(self) -> Saved:
        found = []
        for world, streams, share in self.each_drop():
            share = max(share, 2 / world.slots)  # or a very short drop might give no example
            collector = learning.Collector(
                share=share, type2=self.labels == "type2", label_noise=self.label_noise
            )
            for own in self._context.rehearse(world, streams, collector):
                found += own.found
        if not found:
            raise PartError("the simulator gave no examples; raise points, or send more reports")
        examples, rng = learning.Pairs.joined(found), stream("offline training", self.seed)
        self._arguments = self._own_arguments()
        model, fit = learning.fitting.train(
            self._built(rng),
            examples.history,
            examples.labels,
            **self.model_dump(include={"epochs", "batch", "learning_rate", "device"}),
            rng=rng,
            label="offline training",
        )
        if not fit.usable:
            raise PartError(f"offline training diverged at learning_rate = {self.learning_rate:g}")
        return self._saved(model, fit=asdict(fit))
