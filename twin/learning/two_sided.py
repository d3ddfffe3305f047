"""The autoencoder as a feedback scheme, and how its two ends change model together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from twin import learning
from twin.arrays import Complex, Index, Real, unit
from twin.channel.world import Playback, World, by_receiver
from twin.errors import InputError
from twin.exchange import Context, Fit, Job
from twin.feedback.measurement import on_ports
from twin.learning.life_cycle import LifeCycle
from twin.learning.lineage import Stretch, as_facts, from_facts, stretch_of
from twin.learning.retraining import Retraining
from twin.learning.rollout import ID_BITS, Rollout
from twin.learning.saved import WithSavedModel
from twin.learning.simulated import Simulated
from twin.learning.store import Saved
from twin.nr.report import Feedback, Occasion, Report
from twin.parts import FeedbackScheme
from twin.phy.modes import eigenmodes
from twin.streams import stream
from twin.world.pilots import same_pilots

if TYPE_CHECKING:
    from twin.learning.models.autoencoder import Autoencoder, Precoders

_BATCH, _TUNING_STEPS, _MOST_PASSES = 128, 60, 8
_DRIFT_NATS, _HEAD_START_NATS = 0.1, 0.02  # a label's loss is -log SGCS
_BITS_IN_A_WEIGHT = 32
_TUNING_KEYS = {*Retraining.model_fields, "tuning_rate", "transfer_mbps"}


class TwoSided(Retraining, WithSavedModel, Simulated, FeedbackScheme):
    """An autoencoder of each layer's precoder, which is trained in a simulator. It uses no earlier
    reports."""

    scheme: ClassVar[str] = "autoencoder"
    columns: ClassVar[Mapping[str, str]] = {"model_bits": "bit"}

    bits: int | None = Field(None, ge=12, le=600)
    """For each layer. Ranks 3 and 4 share those of two layers. Left out: 62, or 31 on a single
    subband."""
    points: int = Field(30_000, ge=2, le=10_000_000)
    """Training examples, each of which gives the precoders of up to two layers."""
    epochs: int = Field(4, ge=1, le=10_000)
    """Passes over them."""
    learning_rate: float = Field(0.04, gt=0, le=1e6)
    """Adam's greatest rate in that training."""
    finetuned: bool = False
    """Also train it during the run, on Type II reports, and send the UEs each better model."""
    tuning_rate: float = Field(0.02, gt=0, le=1e6)
    """Adam's greatest rate in a job."""
    transfer_mbps: float = Field(2, ge=1e-6, le=1e9)
    """The rate at which a UE downloads a model. It uses its old one meanwhile."""

    def fit(self, world: World) -> None:
        unused = self.model_dump(exclude_defaults=True).keys() & _TUNING_KEYS
        if unused and not self.finetuned:
            raise InputError(f"{min(unused)}: has no effect without finetuned = true")
        super().fit(world)
        if self.model_path:
            key, made_for = "model_path", Saved.load(Path(self.model_path)).facts.get("sizes", {})
        else:
            key, made_for = "simulator", self.simulator["cell"]
        if (subbands := made_for.get("subbands")) not in (None, world.cell.subbands):
            raise InputError(f"{key}: has {subbands} subbands, and the cell {world.cell.subbands}")

    def learned_from(self) -> dict[str, list[Stretch]]:
        return WithSavedModel.learned_from(self) or Simulated.learned_from(self)

    def least_bytes(self, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
        values = world.cell.subbands * world.cell.ports * world.ues.antennas
        yield "points", 16 * self.points * values * (not self.model_path)

    def needs_labels(self) -> bool:
        return self.finetuned

    def start(self, context: Context) -> None:
        self._pilots, self._layers = context.pilots, context.max_rank
        saved = self.saved_model(context.pilots) or self.trained(
            "autoencoder", context, lambda: self._pretrain(context), {"finetuned", *_TUNING_KEYS}
        )
        self._facts_of_model = facts = saved.facts
        first = learning.fitting.build(learning.Autoencoder, stream(0), **facts["sizes"])
        learning.fitting.load(first, saved.networks["shared"])
        self._model_bits = _BITS_IN_A_WEIGHT * first.parameters_and_flops()[0]
        transfer_slots = self._model_bits / (1e6 * self.transfer_mbps * context.slot_s)
        self._rollout = Rollout(first, context.ues, int(np.ceil(transfer_slots)))
        self._is_pooled, self._is_at_station = context.pooled_cells > 1, False

        rules = self.rules(context, _DRIFT_NATS, _HEAD_START_NATS)
        life = LifeCycle(first, True, rules, self._tune, _judge, context.note)
        shared = context.pool.setdefault("life", life)
        # Each end is a deep copy of this object, which a function's contents are spared.
        self._life, self._trains = lambda: shared, shared is life
        self._streams = lambda *keys: context.streams(*keys)

    def max_rank(self) -> int:
        return self._layers

    def field_bits(self) -> list[int]:
        return [ID_BITS * self.finetuned, *self._widths().tolist() * self.rank]

    def _widths(self) -> Index:
        widths = self._rollout.models[0].widths
        fitting = np.count_nonzero(widths.cumsum() <= widths.sum() * 2 / self.rank)
        return widths[: max(fitting, 2)]

    def error(self) -> float:
        return float(self._facts_of_model["error"])

    def encode(self, channel: Complex, occasion: Occasion) -> Index:
        count, fields = len(channel), len(self._widths())
        layers = self._on_own_pilots(channel.reshape(*channel.shape[:2], self.rank, -1), occasion)
        ids = self._rollout.in_use(occasion.ues, occasion.slot)
        payload = np.empty((count, self.rank, fields), int)
        for model, rows in self._rollout.groups(ids):
            found = model.encode(_by_layer(layers[rows]), fields)
            payload[rows] = found.reshape(-1, self.rank, fields)
        return np.column_stack([ids, payload.reshape(count, -1)])

    def decode(self, payload: Index, occasion: Occasion) -> Complex:
        ids, fields = payload[:, 0], payload[:, 1:].reshape(len(payload), self.rank, -1)
        self._rollout.note_use(occasion.ues, ids)
        shape = self._facts_of_model["sizes"]["subbands"], self._pilots.shape[1]
        layers = np.empty((len(payload), self.rank, *shape), np.complex64)
        for model, rows in self._rollout.groups(ids):
            found = model.decode(fields[rows].reshape(-1, fields.shape[2]))
            layers[rows] = found.reshape(-1, self.rank, *shape)
        layers = self._on_own_pilots(layers.swapaxes(1, 2), occasion, back=True)
        return layers[:, :, 0] if self.rank == 1 else np.linalg.qr(layers.mT)[0].mT

    def _on_own_pilots(self, layers: Complex, occasion: Occasion, back: bool = False) -> Complex:
        """(ue, subband, layer, port) vectors, turned from any other pilots to the cell's."""
        if same_pilots(occasion.pilots, self._pilots):
            return layers
        left, _, right = np.linalg.svd(occasion.pilots.mT @ self._pilots.conj())
        rotation = (left @ right)[..., None, :, :]
        return layers @ (rotation.conj().mT if back else rotation)

    def observe(self, labels: Sequence[Report]) -> None:
        for report in labels:
            layers = self._on_own_pilots(report.layers, report)
            self._life().learn(learning.Precoders(_by_layer(layers)))

    def next_job(self, slot: int) -> Job | None:
        return self._life().next_job(slot) if self._is_at_station and self._trains else None

    def announce(self) -> Any:
        self._is_at_station, life = True, self._life()
        return self._rollout.publish(None if life.model is life.first else life.model)

    def hear(self, news: Any) -> None:
        self._rollout.receive(*news)

    def log(self, slot: int) -> dict[str, Real]:
        return {"model_bits": self._rollout.downloads() * float(self._model_bits)}

    def release(self, ue: int) -> Any:
        return self._rollout.release(ue) if self._is_pooled else None

    def admit(self, ue: int, learned: Any) -> None:
        self._rollout.admit(ue, learned)

    def pretraining(self) -> list[Fit]:
        return [Fit(**self._facts_of_model["fit"])] if not self.model_path else []

    def save(self, path: Path, origin: dict[str, Any]) -> None:
        if self.finetuned and self._trains:
            lineage = as_facts([*from_facts(self._facts_of_model), stretch_of(origin)])
            weights = learning.fitting.weights_of(self._life().model)
            Saved({"shared": weights}, self._facts_of_model | lineage).save(path)

    def _pretrain(self, context: Context) -> Saved:
        subbands = context.cell.subbands
        bits = self.bits or (62 if subbands > 1 else 31)
        sizes = {"layout": context.layout, "subbands": subbands, "bits": bits}
        rng, found = stream("autoencoder training", self.seed), list[Complex]()
        for world, streams, share in self.each_drop():
            for block in Playback(world, streams).blocks():
                kept = block.present & (rng.random(block.present.shape) < share)
                if not (found or kept.any()):  # so few points that chance may give none
                    kept[0] = block.present[0]
                modes = eigenmodes(on_ports(by_receiver(block.channel)[kept], context.pilots))
                found.append(unit(modes[:, :, :2]).astype(np.complex64))
        layers = np.concatenate(found)
        model, fit = learning.fitting.train(
            learning.fitting.build(learning.Autoencoder, rng, **sizes),
            learning.Precoders(_by_layer(layers)),
            **self.model_dump(include={"epochs", "learning_rate", "device"}),
            batch=_BATCH,
            rng=rng,
            label="autoencoder training",
        )
        error = 1 - model.sgcs(rng.choice(layers[:, :, 0], 1000)).mean()
        facts = {"sizes": sizes, "fit": asdict(fit), "error": float(error.clip(0, 0.9))}
        return Saved({"shared": learning.fitting.weights_of(model)}, self._facts(context) | facts)

    def _tune(
        self, start: Autoencoder, labels: Precoders, slot: int
    ) -> tuple[Autoencoder, Fit, float]:
        model, fit = learning.fitting.train(
            start,
            labels,
            epochs=min(-(-_TUNING_STEPS * _BATCH // len(labels)), _MOST_PASSES),
            batch=_BATCH,
            learning_rate=self.tuning_rate,
            device=self.device,
            rng=self._streams("training", slot),
        )
        return model, fit, fit.steps * _BATCH * model.parameters_and_flops()[1]


def _judge(model: Autoencoder, labels: Precoders, _fallback: None) -> tuple[Real, Real]:
    losses = -np.log(model.sgcs(labels.vectors) + 1e-3)
    return losses, losses


def _by_layer(layers: Complex) -> Complex:
    """(ue, subband, layer, port) as rows of (subband, port)."""
    return layers.swapaxes(1, 2).reshape(-1, layers.shape[1], layers.shape[3])
