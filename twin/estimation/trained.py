"""The estimators that learn before the run, as parts of a policy."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict
from typing import ClassVar

import numpy as np
from pydantic import Field

from twin import estimation
from twin.arrays import Complex, Real, power
from twin.channel.world import Playback, World, by_receiver
from twin.errors import InputError, PartError
from twin.estimation import linear
from twin.estimation.design import Design, Schooling
from twin.exchange import Context, Fit, Measurement
from twin.learning.devices import check_device
from twin.learning.simulated import Simulated
from twin.learning.store import Saved
from twin.nr.report import Feedback
from twin.parts import Estimator
from twin.streams import stream
from twin.world.pilots import same_pilots
from twin.world.ues import Pair

_POWER_SLOTS = 200  # over which a UE averages its pilots' power


class Trained(Estimator, Simulated):
    """Works on each UE's latest snapshots, in beam space and scaled to unit mean power."""

    needs_cell_pilots: ClassVar[bool] = True

    points: int = Field(40_000, ge=2, le=10_000_000)
    """Training tracks."""
    snapshots: int = Field(8, ge=2, le=64)
    """Slots in a track."""

    def fit(self, world: World) -> None:
        super().fit(world)
        if self.simulator["slots"] < self.snapshots:
            raise InputError(
                f"points: leaves {self.simulator['slots']} slots in a drop, fewer than the "
                f"{self.snapshots} snapshots of a track; raise it, or lower drops"
            )

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        yield "points", 16 * self.points * self.snapshots * world.cell.ports

    def start(self, context: Context) -> None:
        self._context, (n1, n2) = context, context.layout
        dft = np.kron(np.fft.fft(np.eye(n1), norm="ortho"), np.fft.fft(np.eye(n2), norm="ortho"))
        self._to_beams = np.kron(np.eye(2), dft).astype(np.complex64)
        shape = context.ues * context.cell.subbands, self.snapshots, context.cell.ports
        self._history = np.zeros(shape, np.complex64)
        self._mean_power, self._heard = np.zeros(context.ues), np.zeros(context.ues)
        self._load(self.trained("estimator", context, self._train, unused={"predict"}))

    def admit(self, ue: int, learned: None) -> None:
        self._heard[ue] = 0

    def estimate(self, measurement: Measurement) -> Complex:
        received, present = measurement.received, measurement.present
        if not same_pilots(measurement.pilots, self._context.pilots):
            raise PartError(
                "this estimator learns the cell's own pilots, but the plan changed them"
            )
        self._heard = (self._heard + 1) * present
        step = 1 / np.clip(self._heard, 1, _POWER_SLOTS)
        self._mean_power += step * (power(received).mean(axis=(1, 2)) - self._mean_power)
        level = np.maximum(
            self._mean_power - measurement.noise_power, 0.1 * self._mean_power + 1e-36
        )
        level = np.repeat(level, received.shape[1])
        newest = received.reshape(len(level), 1, -1) @ self._to_beams
        is_new = np.repeat(self._heard <= 1, received.shape[1])[:, None, None]
        self._history = np.where(
            is_new, newest, np.concatenate([self._history[:, 1:], newest], axis=1)
        )
        beams = self._filter(
            self._history / np.sqrt(level)[:, None, None],
            np.repeat(measurement.noise_power, received.shape[1]) / level,
        )
        return (beams * np.sqrt(level)[:, None] @ self._to_beams.conj().T).reshape(received.shape)

    def _tracks(self) -> Complex:
        """Noiseless (track, snapshot, bin) examples from the simulator."""
        rng, tracks = stream("estimator tracks", self.seed), []
        for world, streams, share in self.each_drop():
            for block in Playback(world, streams).blocks(max(_POWER_SLOTS, self.snapshots)):
                if len(block.slots) < self.snapshots:
                    continue
                rows = by_receiver(block.channel).reshape(
                    *block.present.shape, -1, world.cell.antennas
                )
                beams = rows @ (self._context.pilots.conj() @ self._to_beams)
                beams = beams / np.sqrt(power(beams).mean(axis=(0, 2, 3), keepdims=True) + 1e-36)
                count = int(np.ceil(share * block.present.size))
                first = rng.integers(len(beams) - self.snapshots + 1, size=(count, 1))
                ue, subband = (rng.integers(size, size=(count, 1)) for size in beams.shape[1:3])
                tracks.append(beams[first + np.arange(self.snapshots), ue, subband])
        return np.concatenate(tracks)

    @abstractmethod
    def _train(self) -> Saved: ...

    @abstractmethod
    def _load(self, model: Saved) -> None: ...

    @abstractmethod
    def _filter(self, y: Complex, noise_power: Real) -> Complex:
        """The (track, bin) estimates from (track, snapshot, bin) observations."""


class Lmmse(Trained):
    """The LMMSE estimate from the newest pilots, with the simulator's covariance over the ports."""

    def _train(self) -> Saved:
        tracks = self._tracks()
        moments = {
            "space": linear.space_covariance(tracks),
            "time": linear.time_correlation(tracks),
        }
        return Saved(
            {"moments": {k: np.ascontiguousarray(v).view(float) for k, v in moments.items()}}, {}
        )

    def _load(self, model: Saved) -> None:
        self._space, self._time = (
            model.networks["moments"][k].view(complex) for k in ("space", "time")
        )

    def _filter(self, y: Complex, noise_power: Real) -> Complex:
        return linear.lmmse(y[:, -1], self._space, noise_power)


class Wiener(Lmmse):
    """A Wiener filter over time in each beam, with the simulator's correlation over time."""

    def _filter(self, y: Complex, noise_power: Real) -> Complex:
        return linear.wiener(y, self._time, noise_power)


class Vae(Trained, Schooling):
    """The memoryless VAE estimator."""

    family: ClassVar[str] = "vae"

    snr_range_db: Pair = [-10, 30]
    """Each track of each batch gets fresh noise, at an SNR that is uniform over this range."""
    latent: int = Field(16, ge=1, le=1024)
    """Dimension of a latent variable."""
    width: int = Field(64, ge=2, le=2048)
    """Width of the encoder; the decoder is twice as wide."""
    kernel: int = Field(3, ge=1, le=63)
    """Taps of the encoder's convolutions."""

    def fit(self, world: World) -> None:
        check_device(self.device)
        super().fit(world)

    def _design(self) -> Design:
        sizes = self.model_dump(include={"memory", "latent", "width", "kernel"})
        return Design.of(self.family, self._context.cell.ports, self.snapshots, **sizes)

    def _train(self) -> Saved:
        tracks, rng = self._tracks(), stream("estimator training", self.seed)
        network = estimation.MarkovVae.untrained(self._design(), rng, self.device)
        losses = network.fit(tracks, self, rng)
        fit = Fit(None, len(tracks), self.steps, losses, diverged=losses[-1] >= 10 * abs(losses[0]))
        if not fit.usable:
            raise PartError(
                f"the estimator's training diverged at learning_rate = {self.learning_rate:g}"
            )
        return Saved({"shared": network.weights()}, {"fit": asdict(fit)})

    def _load(self, model: Saved) -> None:
        self._network = estimation.MarkovVae(self._design(), model.networks["shared"], self.device)
        self._fit = Fit(**model.facts["fit"])

    def pretraining(self) -> list[Fit]:
        return [self._fit]

    def _filter(self, y: Complex, noise_power: Real) -> Complex:
        return self._network.estimate(y, noise_power)[:, -1]


class Tsvae(Vae):
    """A VAE whose encoder sees the whole track."""

    family: ClassVar[str] = "tsvae"


class Kmmvae(Vae):
    """The k-MemoryMarkovVAE."""

    family: ClassVar[str] = "kmmvae"

    memory: int = Field(3, ge=0, le=63)
    """k: the earlier snapshots that an encoder sees."""
    predict: bool = False
    """Report the next slot's channel, from the prior rolled one step forward."""

    def lead_slots(self) -> int:
        return int(self.predict)

    def _filter(self, y: Complex, noise_power: Real) -> Complex:
        return self._network.predict(y) if self.predict else super()._filter(y, noise_power)
