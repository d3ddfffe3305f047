"""The first paper's protocol on one channel: train on the early slots, test on the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from twin import learning, nr, precoding
from twin.arrays import Complex, Real, power, unit
from twin.channel.world import World
from twin.kernels.principal import principal_components
from twin.learning.architecture import Architecture, Examples, Recipe
from twin.learning.dataset import joined, reported_channels
from twin.nr.pilots import port_layout
from twin.nr.report import Feedback
from twin.streams import complex_normal, stream

FEEDBACK = Feedback(delay_slots=0, pilot_gain_db=np.inf, cqi="continuous")
SNR_DB = 10
SAMPLES = 100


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

    @classmethod
    def of(cls, world: World, *keys: Any) -> "Reported":
        layout, pilots = port_layout(world.cell), nr.pilot_matrix(world.cell)
        books = [nr.Type1(*layout), nr.Type2(*layout)]
        table = joined(
            list(reported_channels(world, FEEDBACK, pilots, books, partial(stream, *keys)))
        )
        shape = world.slots, world.ues.count
        channel, type1, type2 = (
            table[key].reshape(*shape, -1) for key in ("channel", "type1", "type2")
        )
        return cls(channel, type1, type2, table["type1_snr"].reshape(shape), pilots)

    def __getitem__(self, index: Any) -> "Reported":
        return Reported(
            self.channel[index], self.type1[index], self.type2[index], self.snr[index], self.pilots
        )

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
    """The mean over the test slots, on the true channel."""
    from twin.precoding.parts import Ezf, StochasticWmmse, Wmmse

    solvers = {
        "ezf": Ezf(),
        "wmmse": Wmmse(),
        "stochastic": StochasticWmmse.parse({"start_from": trial.start}),
    }
    test, noise, total = drawn.test, 10 ** (-trial.snr_db / 10), 0.0
    gains = np.sqrt(test.snr * 10 ** (-SNR_DB / 10), dtype=np.float32)
    slots, ues = len(gains) - trial.delay_slots, gains.shape[1]
    count = min(trial.ues or ues, ues)
    for slot in range(slots):
        served = (slot * count + np.arange(count)) % ues  # round robin
        samples = drawn.directions[slot, : trial.samples][:, served] * gains[slot, served, None]
        assumed = np.full(count, noise * trial.noise_factor)
        precoder = solvers[trial.solver].solve(
            principal_components(samples), samples, assumed, np.ones(count)
        )
        true = test.channel[slot + trial.delay_slots, served]
        total += np.log2(1 + precoding.sinr(true, drawn.on_antennas(precoder.T).T, noise)).sum()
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

    def _decoders(
        self, architecture: Architecture, sets: Sequence[Examples]
    ) -> "learning.Decoders":
        rngs = [stream(self.seed, "training", k) for k in range(len(sets))]
        decoders = learning.Decoders(architecture, len(sets))
        for k, trained in enumerate(
            learning.train(
                architecture, Recipe(epochs=self.scale.epochs), sets, rngs, device=self.device
            )
        ):
            decoders.load(k, trained.weights)
        return decoders

    def _draw(self, decoders: "learning.Decoders", which: np.ndarray, size: int) -> Drawn:
        rng, given = (
            stream(self.seed, "samples"),
            zip(self.test.coarse(size), self.test.snr, strict=True),
        )
        return Drawn(
            np.stack([decoders.sample(which, coarse, snr, SAMPLES, rng) for coarse, snr in given]),
            self.test,
        )
