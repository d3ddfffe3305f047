"""The first paper's protocol on one channel: train on the early slots, test on the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from twin import learning
from twin.api.stepping import Simulation
from twin.arrays import Complex, Index, Real, power, unit
from twin.channel.models import ChannelModel
from twin.channel.world import World
from twin.exchange import Context, Estimate
from twin.feedback.dataset import joined, reported_channels
from twin.feedback.standard import Type1, Type2
from twin.kernels.principal import principal_components
from twin.learning.models.paper.architecture import Architecture, Examples, Recipe
from twin.nr.report import Feedback
from twin.streams import complex_normal, stream
from twin.world.cell import Cell

FEEDBACK = Feedback(delay_slots=0, pilot_gain_db=np.inf, cqi="continuous")
SNR_DB = 10
SAMPLES = 100
_PRECODERS = {"ezf": "ezf", "wmmse": "wmmse", "stochastic": "stochastic-wmmse"}


@dataclass(frozen=True)
class Scale:
    """How much work to do."""

    train_slots: int = 9000
    test_slots: int = 1000
    side_points: int = 18_000
    """Offline examples in the side studies."""
    offline_width: int = 128
    epochs: int = 10
    table_points: tuple[int, ...] = (100, 500, 1000, 5000, 9000)
    sample_counts: tuple[int, ...] = (1, 2, 5, 10, 20, 50, 100)


QUICK = Scale(200, 20, 300, 16, 2, (100, 200), (1, 10, 100))


@dataclass
class Reported:
    """Channels and their reports. Every array starts with (slot, ue)."""

    channel: Complex
    type1: Complex
    type2: Complex
    snr: Real
    pilots: Complex
    cell: Cell

    @classmethod
    def of(cls, world: World, *keys: Any) -> Reported:
        streams = partial(stream, *keys)
        context = Context.of(world, FEEDBACK, streams)
        schemes = {"type1": Type1().started(context), "type2": Type2().started(context)}
        table = joined(list(reported_channels(world, context, schemes, streams)))
        shape = world.slots, world.ues.count
        channel, type1, type2 = (
            table[key].reshape(*shape, -1) for key in ("channel", "type1", "type2")
        )
        return cls(
            channel, type1, type2, table["type1_snr"].reshape(shape), context.pilots, world.cell
        )

    def __getitem__(self, index: Any) -> Reported:
        arrays = self.channel, self.type1, self.type2, self.snr
        channel, type1, type2, snr = (array[index] for array in arrays)
        return Reported(channel, type1, type2, snr, self.pilots, self.cell)

    def coarse(self, size: int) -> Complex:
        """The Type I vectors, on the ports or on the antennas."""
        return self.type1 if size == self.type1.shape[-1] else self.type1 @ self.pilots.T

    def examples(self, labels: Complex) -> Examples:
        size = labels.shape[-1]
        return Examples(
            labels.reshape(-1, size), self.coarse(size).reshape(-1, size), self.snr.ravel()
        )


@dataclass
class Drawn:
    """A belief about the test slots: (slot, sample, ue, size) vectors of unit power."""

    directions: Complex
    test: Reported

    def on_antennas(self, vectors: Complex) -> Complex:
        """Vectors whose last axis is `size`, as channels."""
        pilots = self.test.pilots
        return vectors @ pilots.T if vectors.shape[-1] == pilots.shape[1] else vectors

    def angles_deg(self, principal: bool = False) -> Real:
        """Between the true channels and ten of their samples, or their principal directions."""
        vectors = (
            principal_components(self.directions.swapaxes(0, 1))[:, None]
            if principal
            else self.directions[:, :10]
        )
        overlap = (unit(self.on_antennas(vectors)) * unit(self.test.channel)[:, None].conj()).sum(
            axis=-1
        )
        return np.degrees(np.arccos(np.minimum(np.abs(overlap), 1))).ravel()

    def collapse(self) -> float:
        """The mean share of a UE's sample power that lies along their principal direction."""
        return float(
            power(principal_components(self.directions.swapaxes(0, 1))).sum(axis=-1).mean()
        )


@dataclass(frozen=True)
class Trial:
    """How a belief is turned into a rate."""

    solver: str = "stochastic"
    samples: int = SAMPLES
    snr_db: float = SNR_DB
    noise_factor: float = 1
    ues: int | None = None
    delay_slots: int = 0
    start: str = "wmmse"


def sum_rate(drawn: Drawn, trial: Trial) -> float:
    """The mean over the test slots, from a simulation that is handed the belief in each slot."""
    test = drawn.test
    channel = test.channel[trial.delay_slots :]
    slots, ues, _ = channel.shape

    class Replayed(ChannelModel):
        def respond(self, slots: Index) -> Complex:
            return channel[slots, :, None]

    precoder: dict[str, Any] = {
        "kind": _PRECODERS[trial.solver],
        "noise_factor": trial.noise_factor,
    }
    if trial.solver == "stochastic":
        precoder["start_from"] = trial.start
    scheduler = {"kind": "round-robin", "max_ues": trial.ues or ues}
    world = {"slots": slots, "cell": test.cell.document() | {"snr_db": trial.snr_db}}
    simulation = Simulation(
        world | {"ues": {"count": ues}, "channel": Replayed},
        {"preset": "oracle", "scheduler": scheduler, "precoder": precoder},
    )
    gains = np.sqrt(test.snr * 10 ** (-SNR_DB / 10), dtype=np.float32)[..., None]
    basis = test.pilots if drawn.directions.shape[-1] == test.pilots.shape[1] else None
    total, everyone = 0.0, np.ones(ues, bool)
    for directions, gain in zip(drawn.directions[:slots], gains, strict=False):
        samples = (directions[: trial.samples] * gain)[:, :, None]
        estimate = Estimate.from_samples(everyone, samples, basis=basis)
        total += float(simulation.step(belief=estimate).rates.sum())
    return total / slots


def codeword(test: Reported) -> Drawn:
    return Drawn(test.type1[:, None], test)


def noisy_codeword(test: Reported, spread: float, seed: int) -> Drawn:
    """Equation 20."""
    slots, ues, ports = test.type1.shape
    noise = complex_normal(stream(seed, "codeword noise"), slots, SAMPLES, ues, ports) * (
        spread / ports**0.5
    )
    return Drawn((test.type1[:, None] + noise) / (1 + spread**2) ** 0.5, test)


@dataclass
class Learner:
    """Trains the paper's networks by its recipe, and samples them on the test slots."""

    test: Reported
    scale: Scale
    seed: int
    device: str = "cpu"

    def offline(self, sets: Sequence[Examples]) -> list[Drawn]:
        """One network for all UEs, on each set of examples."""
        architecture = Architecture(
            sets[0].labels.shape[1], self.scale.offline_width, residual_blocks=6
        )
        decoders, ues = self._decoders(architecture, sets), self.test.snr.shape[1]
        return [self._draw(decoders, np.full(ues, k), architecture.size) for k in range(len(sets))]

    def online(self, training: Reported, anchored: bool = False) -> Drawn:
        """A network for each UE, on its Type II reports."""
        ues = range(training.snr.shape[1])
        sets = [training[:, ue].examples(training.type2[:, ue]) for ue in ues]
        architecture = replace(Architecture(training.type2.shape[-1], 64), anchored=anchored)
        return self._draw(self._decoders(architecture, sets), np.array(ues), architecture.size)

    def _decoders(self, architecture: Architecture, sets: Sequence[Examples]) -> learning.Decoders:
        rngs = [stream(self.seed, "training", k) for k in range(len(sets))]
        decoders = learning.Decoders(architecture, len(sets))
        for k, trained in enumerate(
            learning.train(
                architecture, Recipe(epochs=self.scale.epochs), sets, rngs, device=self.device
            )
        ):
            decoders.load(k, trained.weights)
        return decoders

    def _draw(self, decoders: learning.Decoders, which: np.ndarray, size: int) -> Drawn:
        rng, given = (
            stream(self.seed, "samples"),
            zip(self.test.coarse(size), self.test.snr, strict=True),
        )
        return Drawn(
            np.stack([decoders.sample(which, coarse, snr, SAMPLES, rng) for coarse, snr in given]),
            self.test,
        )
