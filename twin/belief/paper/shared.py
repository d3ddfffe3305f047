"""What the offline and the online CVAE beliefs share."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

from pydantic import Field

from twin.arrays import Complex, Index
from twin.belief.codebook import Sampling
from twin.belief.paper.draws import Draws
from twin.channel.world import World
from twin.errors import PartError
from twin.exchange import Context
from twin.feedback.standard import Type1
from twin.learning.models.paper.architecture import Architecture, Recipe
from twin.learning.saved import WithSavedModel
from twin.nr.report import Feedback, Report
from twin.world.pilots import same_pilots


class PaperCvae(WithSavedModel, Sampling, Recipe):
    """Draws channels from a decoder, given the latest Type I report."""

    needs_cell_pilots: ClassVar[bool] = True

    width: int = Field(64, ge=2, le=2048)
    """Width of the hidden layers."""
    latent: int = Field(2, ge=1, le=256)
    """Dimension of the latent variable."""
    residual_blocks: int = Field(0, ge=0, le=64)
    """Residual blocks in the decoder."""
    anchored: bool = False
    """Add the coarse estimate to the decoder's output. The paper's networks do not."""

    def needs(self) -> set[str]:
        return {"type1"}

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield from super().least_bytes(world, feedback)
        if not self.model_path:
            layers = (7 + 2 * self.residual_blocks) * self._networks(world)
            yield "width or residual_blocks", 16 * layers * self.width**2
            yield "batch", 8 * layers * self.width * self.batch

    def _networks(self, world: World) -> int:
        return 1

    def start(self, context: Context) -> None:
        super().start(context)
        self._context, self._type1 = context, Type1().started(context)

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            if not same_pilots(report.pilots, self._context.pilots):
                raise PartError("a CVAE learns the cell's own pilots, but the plan changed them")
            if not self._is_label(report):
                self._latest.add(report)

    def _is_label(self, report: Report) -> bool:
        """Whether it is finer than the Type I reports that the network is conditioned on."""
        return report.error < self._type1.error()

    def _draw(self, draws: Draws, which: Index, coarse: Complex) -> tuple[Complex, Complex]:
        """(sample, row, subband, size) from each UE's decoder, and their principal components."""
        layers, (_, subbands, size) = self._latest.layers, coarse.shape
        which, snr = which[layers.of_rows].repeat(subbands), self._latest.snr[layers.of_rows]
        samples, principal = draws.take(which, coarse.reshape(-1, size), snr.ravel(), self._rng)
        return samples.reshape(-1, *coarse.shape), principal.reshape(coarse.shape)

    def _architecture_for(self, size: int) -> Architecture:
        return Architecture(size, self.width, self.residual_blocks, self.latent, self.anchored)

    def _network_facts(self, architecture: Architecture) -> dict[str, Any]:
        return self._facts(self._context) | {"architecture": asdict(architecture)}
