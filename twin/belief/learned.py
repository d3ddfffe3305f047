"""What the beliefs that serve a `twin.Model` share."""

import inspect
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from twin import learning
from twin.arrays import Complex
from twin.channel.world import World
from twin.errors import InputError
from twin.exchange import Context, Estimate, Fit, Request
from twin.feedback.standard import Type1
from twin.learning.frame import Frame
from twin.learning.lineage import from_facts
from twin.learning.networks import NETWORKS
from twin.learning.saved import WithSavedModel
from twin.learning.store import Saved
from twin.nr.report import Feedback, Report
from twin.parts import Belief
from twin.settings import KeyProblem

if TYPE_CHECKING:
    from twin.learning.model import Model

_REPORTED_SHARE = 0.55  # of a channel's power, that a report's layers catch
_CVAE_KEYS = {"width", "residual_blocks", "latent", "kl_weight", "anchored"}


class Learned(WithSavedModel, Belief):
    """Gives the moments that a model expects of each UE, from its history of reports."""

    scheme: ClassVar[str] = "history"
    learns_from_probes: ClassVar[bool] = True
    handles_layers: ClassVar[bool] = True

    network: Annotated[Any, NETWORKS] = "cvae"
    """The model: "cvae", "mixture", or a subclass of `twin.Model` as module:Class."""
    arguments: dict[str, Any] = {}
    """The keyword arguments that any other model than the CVAE is built with."""
    width: int = Field(64, ge=2, le=2048)
    """Width of the CVAE's hidden layers."""
    residual_blocks: int = Field(1, ge=0, le=64)
    """Residual blocks in its trunk."""
    latent: int = Field(2, ge=1, le=256)
    """Dimension of its latent variable."""
    kl_weight: float = Field(1, ge=0, le=1e6)
    """Weight of its KL term. At 1 the loss bounds the likelihood."""
    anchored: bool = True
    """Start it from a running mean of the reports, and not from equal weights."""
    epochs: int = Field(10, ge=1, le=10_000)
    """Passes over the labels."""
    batch: int = Field(128, ge=2, le=65_536)
    """Labels in a step."""
    learning_rate: float = Field(1e-2, gt=0, le=1e6)
    """Adam's greatest rate."""
    samples: int | None = Field(None, ge=1, le=10_000)
    """Samples in a slot, beside the moments. Left out: 100 for a precoder that may use them."""

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        changed = _CVAE_KEYS & self.model_dump(exclude_defaults=True).keys()
        if self.network != "cvae" and changed:
            raise KeyProblem(min(changed), "is the CVAE's; give another network its `arguments`")
        if self.network == "cvae" and self.arguments:
            raise KeyProblem("arguments", "the CVAE's are keys of their own, such as width")
        if self.arguments or not isinstance(self.network, str):
            try:
                inspect.signature(NETWORKS.load(self.network)).bind(None, **self.arguments)
            except TypeError as error:
                raise KeyProblem("arguments", f"do not fit the network: {error}") from None
        return self

    def check_pilots(self, pilots: Complex) -> None:
        super().check_pilots(pilots)
        saved, own = self.saved_model(pilots), NETWORKS.name(self.network)
        if saved and saved.facts["network"].rpartition(":")[2] != own.rpartition(":")[2]:
            raise InputError(
                f"network: is {own}, but {self.model_path} holds a {saved.facts['network']}"
            )

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        rows = (feedback.waiting_slots(world.slots) + 1) * math.prod(world.shape[:-1])
        yield "kind or feedback.delay_slots, which keeps moments", rows * example_bytes(world)
        yield "samples", 16 * rows * (self.samples or 0) * world.cell.ports
        yield "width or residual_blocks", 16 * (self.residual_blocks + 2) * self.width**2
        yield "batch", 8 * self.batch * example_bytes(world)

    def start(self, context: Context) -> None:
        self._context, self._frame = context, Frame(context)
        self._histories = learning.Histories(context, self._frame)
        self._type1_error, self._rng = Type1().started(context).error(), context.streams("samples")
        self._count = self.samples or 100 * context.wants_samples
        saved = self.saved_model(context.pilots) or self._pretrained()
        self._arguments = saved.facts["arguments"] if saved else self._own_arguments()
        self._model, self._is_trained = self._built(context.streams("weights")), saved is not None
        self._inherited = from_facts(saved.facts) if saved else []
        self._fits = [Fit(**saved.facts["fit"])] if saved and "fit" in saved.facts else []
        if saved:
            learning.fitting.load(self._model, saved.networks["shared"])

    def admit(self, ue: int, learned: Any) -> None:
        self._histories.forget(ue)

    def pretraining(self) -> list[Fit]:
        return self._fits

    def observe(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._histories.add(report, self._is_fine(report))

    def estimate(self, request: Request) -> Estimate:
        return self._served(self._model, 1, request)

    def _is_fine(self, report: Report) -> bool:
        return report.error < self._type1_error

    def _pretrained(self) -> Saved | None:
        return None

    def _own_arguments(self) -> dict[str, Any]:
        return self.model_dump(include=_CVAE_KEYS) if self.network == "cvae" else self.arguments

    def _built(self, rng: np.random.Generator) -> Model:
        sizes = learning.Sizes(self._context.all_ues, self._frame.ports, self._frame.size)
        return learning.fitting.build(NETWORKS.load(self.network), rng, sizes, **self._arguments)

    def _saved(self, model: Model, **facts: Any) -> Saved:
        own = {"network": NETWORKS.name(self.network), "arguments": self._arguments}
        weights = {"shared": learning.fitting.weights_of(model)}
        return Saved(weights, self._facts(self._context) | own | facts)

    def _served(self, model: Model, version: int, request: Request) -> Estimate:
        """Of the active UEs. A model of the ports alone has the frame's first columns."""
        ues = np.flatnonzero(self._histories.known & request.active)
        history, scale = self._histories.at(request.slot, ues)
        layers, subbands, size = self._histories.layers, self._histories.subbands, self._frame.size
        found = np.zeros((0, size, size), np.complex64)
        if len(ues):
            found = learning.fitting.covariances(model, history)
        if len(ues) and self._context.has_neighbours:  # whose load the newest CQI knows best
            powers = np.einsum("eaa->e", found).real.reshape(len(ues), -1).mean(axis=1)
            scale = np.repeat(
                self._histories.newest_snr[ues] / (_REPORTED_SHARE * powers), subbands
            )
        gains = scale * np.float32(self._context.cell.noise_power)
        estimate = Estimate(
            **layers.of_moments(found, gains, ues, subbands),
            **layers.facts(request.slot),
            basis=self._frame.basis[:, : found.shape[1]],
            model_version=version,
        )
        if layers.most > 1:  # the model's own draws do not say which layer they belong to
            return self._with_samples(estimate)
        if self._count and len(ues):
            estimate.samples = np.zeros((self._count, *estimate.principal.shape), np.complex64)
            draws = learning.fitting.samples(model, history, self._count, self._rng)
            draws = draws * np.sqrt(gains)[:, None]
            estimate.samples[:, ues] = draws.reshape(self._count, len(ues), subbands, -1)
        return estimate

    def _with_samples(self, estimate: Estimate) -> Estimate:
        return estimate.with_samples(self._count, self._rng) if self._count else estimate


def example_bytes(world: World) -> int:
    """About the size of one history with its label or its moments."""
    return 96 * world.cell.ports**2
