"""The online scheme (Li et al., section V): a CVAE for each UE, trained on its Type II reports."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from twin import learning
from twin.arrays import power
from twin.belief.codebook import NoisyCodeword
from twin.belief.paper.draws import Draws
from twin.belief.paper.shared import PaperCvae
from twin.channel.world import World
from twin.exchange import Context, Estimate, Fit, Job, Request
from twin.learning.lineage import as_facts, from_facts, stretch_of
from twin.learning.models.paper.architecture import Architecture, Examples
from twin.learning.store import Saved, Weights
from twin.nr.report import Feedback, Report
from twin.settings import KeyProblem


class PaperOnline(PaperCvae, NoisyCodeword):
    """Retrains in the background. A UE without a model yet is served as by `noisy-codeword`."""

    scheme: ClassVar[str] = "online"

    anchored: bool = True
    """Add the coarse estimate to the decoder's output. The paper's networks do not."""
    buffer_labels: int = Field(1000, ge=2, le=1_000_000)
    """The newest Type II vectors kept for each UE; a report gives one for each subband."""
    least_labels: int = Field(32, ge=2)
    """A UE with fewer is not trained."""
    retrain_slots: int = Field(1000, ge=1)
    """Slots between jobs. A job trains each UE that has new labels."""
    training_slots: int = Field(100, ge=0, le=10**15)
    """Simulated time that a job takes."""
    warm_start: bool = True
    """Start from the UE's previous weights."""

    @model_validator(mode="after")
    def _check_labels(self) -> PaperOnline:
        if self.least_labels > self.buffer_labels:
            raise KeyProblem("buffer_labels", f"is less than least_labels ({self.least_labels})")
        return self

    def needs(self) -> set[str]:
        return {"type1"} if self.model_path else {"type1", "type2"}

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield from super().least_bytes(world, feedback)
        labels = min(self.buffer_labels, world.slots * world.cell.subbands // 10)
        yield "buffer_labels", 32 * labels * world.ues.count * world.cell.ports

    def _networks(self, world: World) -> int:
        return world.ues.count

    def start(self, context: Context) -> None:
        super().start(context)
        saved = self.saved_model(context.pilots)
        ports = context.cell.ports
        self._architecture = (
            Architecture(**saved.facts["architecture"]) if saved else self._architecture_for(ports)
        )
        self._draws = Draws(self._architecture, context.ues, self.samples, context)
        self._weights: dict[int, Weights] = {}
        self._versions = np.zeros(context.ues, int)
        self._buffers: list[deque[Any]] = [
            deque(maxlen=self.buffer_labels) for _ in range(context.ues)
        ]
        self._has_news = np.zeros(context.ues, bool)
        self._due_slot = self.retrain_slots
        self._lineage, self._has_learned = from_facts(saved.facts if saved else {}), False
        if saved:
            self._deploy({int(ue): w for ue, w in saved.networks.items() if int(ue) < context.ues})

    def admit(self, ue: int, learned: Any) -> None:
        """A UE's network draws channels on one cell's ports, and so is not handed on."""
        super().admit(ue, learned)
        self._buffers[ue].clear()
        self._weights.pop(ue, None)
        self._versions[ue] = self._has_news[ue] = 0

    def observe(self, reports: Sequence[Report]) -> None:
        super().observe(reports)
        latest = self._latest
        for report in reports:
            if not self._is_label(report):
                continue
            for ue, labels in zip(report.ues, report.vectors, strict=True):
                if rank := latest.layers.ranks[ue]:
                    words = latest.words[ue, :, :rank]
                    nearest = power(np.vecdot(words, labels[:, None])).sum(axis=0).argmax()
                    coarse = np.broadcast_to(words[:, nearest], labels.shape).copy()
                    snr = np.broadcast_to(latest.snr[ue], len(labels)).tolist()
                    self._buffers[ue].extend(zip(labels.copy(), coarse, snr, strict=True))
                    self._has_news[ue] = True

    def estimate(self, request: Request) -> Estimate:
        latest, trained = self._latest, self._versions > 0
        if not trained.any():
            return super().estimate(request)
        which = np.where(trained & request.active, np.arange(len(trained)), -1)
        drawn, principal = self._draw(self._draws, which, latest.vectors)
        versions = self._versions.copy()[latest.layers.of_rows]
        if trained.all():
            return latest.estimate(request, drawn, principal, versions)
        drawn[:, versions == 0] = self._noisy_codewords()[:, versions == 0]
        return latest.estimate(request, drawn, model_version=versions)

    def next_job(self, slot: int) -> Job | None:
        if slot < self._due_slot:
            return None
        self._due_slot = slot + self.retrain_slots
        ues = [
            ue
            for ue in np.flatnonzero(self._has_news).tolist()
            if len(self._buffers[ue]) >= self.least_labels
        ]
        if not ues:
            return None
        self._has_news[ues] = False
        examples = [Examples(*map(np.array, zip(*self._buffers[ue], strict=True))) for ue in ues]
        rngs = [self._context.streams("training", ue, slot) for ue in ues]
        starts = [self._weights.get(ue) if self.warm_start else None for ue in ues]
        results = learning.train(self._architecture, self, examples, rngs, starts, self.device)
        fits, usable = [], {}
        for ue, labels, result in zip(ues, examples, results, strict=True):
            fits.append(
                Fit(
                    ue,
                    len(labels),
                    result.steps,
                    result.losses,
                    int(self._versions[ue]) + 1,
                    result.kl,
                    result.diverged,
                )
            )
            if fits[-1].usable:
                usable[ue] = result.weights
        self._has_learned |= bool(usable)
        return Job(self.training_slots, partial(self._deploy, usable), fits)

    def _deploy(self, networks: dict[int, Weights]) -> None:
        for ue, weights in networks.items():
            self._draws.load(ue, weights)
            self._weights[ue] = weights
            self._versions[ue] += 1

    def save(self, path: Path, origin: dict[str, Any]) -> None:
        if self._weights:
            networks = {str(ue): weights for ue, weights in self._weights.items()}
            lineage = self._lineage + ([stretch_of(origin)] if self._has_learned else [])
            Saved(networks, self._network_facts(self._architecture) | as_facts(lineage)).save(path)
