"""The offline scheme (Li et al., section IV): one CVAE for all UEs, trained in a simulator."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from twin import learning
from twin.belief.paper.draws import Draws
from twin.belief.paper.shared import PaperCvae
from twin.channel.world import World
from twin.errors import PartError
from twin.exchange import Context, Estimate, Fit, Request
from twin.feedback.dataset import joined, reported_channels
from twin.feedback.standard import Type1, Type2
from twin.learning.lineage import Stretch
from twin.learning.models.paper.architecture import Architecture, Examples
from twin.learning.simulated import Simulated
from twin.learning.store import Saved
from twin.nr.report import Feedback
from twin.parts import FeedbackScheme
from twin.phy.modes import eigenmodes
from twin.streams import complex_normal, stream


class PaperOffline(PaperCvae, Simulated):
    """A CVAE trained before the run, on other drops than those that it is scored on."""

    scheme: ClassVar[str] = "offline"

    width: int = Field(128, ge=2, le=2048)
    """Width of the hidden layers."""
    residual_blocks: int = Field(6, ge=0, le=64)
    """Residual blocks in the decoder."""
    labels: Literal["channel", "type2"] = "channel"
    """What it learns to draw: the simulator's channels, or their Type II reports."""
    label_noise: float = Field(0, ge=0)
    """Variance of noise added to the labels, relative to their mean power per antenna."""

    def learned_from(self) -> dict[str, list[Stretch]]:
        return PaperCvae.learned_from(self) or Simulated.learned_from(self)

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield from super().least_bytes(world, feedback)
        if not self.model_path:
            yield "points", 48 * self.points * self._drawn_size(world)

    def _drawn_size(self, world: World) -> int:
        return world.cell.antennas if self.labels == "channel" else world.cell.ports

    def start(self, context: Context) -> None:
        super().start(context)
        model = self.saved_model(context.pilots) or self.trained(
            "offline", context, self._train, unused={"samples"}
        )
        architecture = Architecture(**model.facts["architecture"])
        self._fit = Fit(**model.facts["fit"])
        self._draws = Draws(architecture, 1, self.samples, context)
        self._draws.load(0, model.networks["shared"])
        self._lift = self._lift_to(architecture.size)

    def pretraining(self) -> list[Fit]:
        return [self._fit]

    def estimate(self, request: Request) -> Estimate:
        latest = self._latest
        which = np.where((latest.layers.ranks > 0) & request.active, 0, -1)
        drawn = self._draw(self._draws, which, latest.vectors @ self._lift)
        return latest.estimate(request, *drawn, model_version=1)

    def _lift_to(self, size: int) -> np.ndarray:
        """The matrix that takes a codeword to the space of the labels."""
        pilots = self._context.pilots
        return np.eye(size, dtype=np.complex64) if size == pilots.shape[1] else pilots.T

    def _train(self) -> Saved:
        examples = self._examples()
        architecture = self._architecture_for(examples.labels.shape[1])
        rng = stream("offline training", self.seed)
        (trained,) = learning.train(architecture, self, [examples], [rng], device=self.device)
        fit = Fit(
            None,
            len(examples),
            trained.steps,
            trained.losses,
            kl=trained.kl,
            diverged=trained.diverged,
        )
        if not fit.usable:
            raise PartError(f"offline training diverged at learning_rate = {self.learning_rate:g}")
        return Saved(
            {"shared": trained.weights}, self._network_facts(architecture) | {"fit": asdict(fit)}
        )

    def _examples(self) -> Examples:
        cell = World.parse(self.simulator).fitted().cell
        context = replace(self._context, cell=cell, max_rank=1)
        schemes: dict[str, FeedbackScheme] = {"type1": Type1().started(context)}
        if self.labels == "type2":
            schemes["type2"] = Type2().started(context)
        rng, tables = stream("offline labels", self.seed), []
        for world, streams, share in self.each_drop():
            for table in reported_channels(world, context, schemes, streams):
                count = len(table["ue"])
                if table["channel"].ndim == 4:
                    table["channel"] = eigenmodes(table["channel"])[:, :, 0]
                rows = np.sort(rng.permutation(count)[: int(np.ceil(share * count))])
                subbands = rng.integers(world.cell.subbands, size=len(rows))
                names = {"label": self.labels, "coarse": "type1", "snr": "type1_snr"}
                tables.append(
                    {
                        k: table[name][rows, subbands % table[name].shape[1]]
                        for k, name in names.items()
                    }
                )
        table = joined(tables)
        rows = rng.permutation(np.flatnonzero(table["label"].any(axis=1)))[: self.points]
        labels = table["label"][rows].astype(np.complex128)
        if self.label_noise:
            rms = np.sqrt(np.mean(np.abs(labels) ** 2, axis=1, keepdims=True))
            labels += self.label_noise**0.5 * rms * complex_normal(rng, *labels.shape)
        if self.labels == "channel" and labels.shape[1] == context.cell.ports:
            labels = labels @ context.pilots.conj()  # draws of this size are read as on the ports
        coarse = table["coarse"][rows] @ self._lift_to(labels.shape[1])
        return Examples(labels, coarse, table["snr"][rows])
