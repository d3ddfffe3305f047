"""A check of a plug-in against its contract, for use in its author's own tests."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twin.arrays import Complex, Mask, power
from twin.channel.models import ChannelModel
from twin.channel.world import Playback
from twin.choices import Part
from twin.errors import PartError
from twin.execution.runner import execute
from twin.feedback.dataset import joined, reported_channels
from twin.feedback.ends import Decoder, Encoder
from twin.files import cache_folder
from twin.logs.folder import RunFolder
from twin.nr.report import Message, Occasion
from twin.parts import FeedbackScheme
from twin.phy.modes import sgcs
from twin.scenario.loading import Document
from twin.scenario.policy import PARTS
from twin.scenario.study import Study, world_of
from twin.sim.parts import start_parts
from twin.streams import stream

_SCENARIO = {
    "slots": 60,
    "cell": {"snr_db": 10},
    "ues": {"count": 4},
    "policies": {"checked": {"preset": "type1-stochastic", "plan": {"type2_period_slots": 3}}},
}
_CASES: dict[str, dict[str, Any]] = {
    "four UEs": {},
    "one UE": {"ues.count": 1},
    "more UEs than ports, at 60 dB": {"ues.count": 12, "cell.snr_db": 60},
    "lost and late reports": {"feedback.loss": 0.5, "feedback.delay_slots": 3},
    "a UE that joins late": {"events": [{"kind": "join", "ue": 0, "slot": 20}]},
    "UEs with two antennas": {"ues.antennas": 2},
    "three subbands": {"cell.subbands": 3},
    "a coded link and little traffic": {"traffic": {"model": "periodic", "packets_per_s": 20}},
}


def check(plug_in: Part | type[Part], overrides: Mapping[str, Any] | None = None) -> None:
    """Raise `PartError` unless a part, a feedback scheme or a channel model keeps its contract.

    It is run twice through each of several short scenarios. Its arrays must have the right shapes
    and be finite, the power limit must hold, and both runs must give the same rows. `overrides`
    applies to every scenario, such as {"cell.subbands": 1} for a narrowband plug-in.
    """
    cls = plug_in if isinstance(plug_in, type) else type(plug_in)
    keys = [f"policies.checked.{key}" for key, kind in PARTS.items() if issubclass(cls, kind.base)]
    keys += ["policies.checked.plan.scheme"] * issubclass(cls, FeedbackScheme)
    keys += ["channel"] * issubclass(cls, ChannelModel)
    if not keys:
        raise PartError(f"{cls.__name__} is neither a policy's part, a scheme nor a ChannelModel")
    for case, settings in _CASES.items():
        if keys[0] == "channel" and "ues.antennas" in settings:
            continue  # a model need not have them; `overrides` can ask for them
        document = Document.read(_SCENARIO, {**settings, keys[0]: plug_in, **(overrides or {})})
        try:
            if not _rows(document).equals(_rows(document)):
                raise PartError(
                    "two runs with one seed differ; draw from the streams that start() is given, "
                    "and keep all state on self"
                )
            if keys[0] == "channel":
                _check_channel(document)
            if issubclass(cls, FeedbackScheme):
                _check_scheme(document)
        except PartError as error:
            raise PartError(f"{cls.__name__}, with {case}: {error}") from None


def _rows(document: Document) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch)
        (unit,) = execute(Study.of(document), folder, jobs=1).units
        if unit.error:
            raise PartError(unit.error)
        return pd.read_parquet(folder.path / "slots")


def _check_channel(document: Document) -> None:
    world, seed = world_of(document)
    whole, pieces = (
        np.concatenate(
            [block.channel for block in Playback(world, partial(stream, seed)).blocks(size)]
        )
        for size in (None, 7)
    )
    if not np.allclose(whole, pieces, atol=1e-5 * np.abs(whole).max(), rtol=0):
        raise PartError("the channel depends on how the slots are cut into blocks")
    if world.cell.snr_db is not None and not 0.25 < (mean := power(whole).mean()) < 4:
        raise PartError(f"the mean power per antenna is {mean:.3g}; under cell.snr_db it must be 1")


def _check_scheme(document: Document) -> None:
    """Encode a whole run before decoding any of it, and again with the other UEs left out."""
    study = Study.of(document)
    scenario, seed = study.points[0].scenario, study.seeds[0]
    policy, context = start_parts(
        scenario,
        scenario.policies["checked"],
        partial(stream, seed),
        model_folders=[cache_folder()],
    )
    (scheme,) = policy.schemes().values()
    table = joined(list(reported_channels(scenario.world(), context, {}, partial(stream, seed))))

    estimates = table["estimate"].reshape(*table["estimate"].shape[:2], -1, context.cell.ports)
    context = replace(context, max_rank=1)

    def send(wanted: Mask) -> list[tuple[Message, Complex]]:
        encoder, sent = Encoder(scheme, context), []
        for slot in np.unique(table["slot"][wanted]).tolist():
            rows = wanted & (table["slot"] == slot)
            occasion = Occasion(table["ue"][rows], slot, slot, context.pilots)
            sent += encoder.send(
                np.tile(estimates[None, rows], (encoder.intervals, 1, 1)), occasion
            )
        return sent

    sent, decoder = send(table["ue"] >= 0), Decoder(scheme, context)
    reports = [decoder.receive(message, np.zeros(context.ues))[0] for message, _ in sent]
    vectors = np.concatenate([report.layers for report in reports])
    if not np.allclose(vectors, np.concatenate([own[:, 0] for _, own in sent]), atol=1e-4):
        raise PartError(
            "the base station decodes other vectors than the UEs do; decode may use only the "
            "payload, the occasion, and what decode itself remembered"
        )
    last = table["ue"] == context.ues - 1
    alone = np.concatenate([message.payload for message, _ in send(last)])
    together = np.concatenate([message.payload for message, _ in sent])[last]
    if (alone != together).any(axis=1).mean() > 0.1:  # a batch may round a few otherwise
        raise PartError("a UE's payload depends on the other UEs that report")
    missed = 1 - sgcs(vectors, estimates).mean()
    stated = np.mean([report.error for report in reports])
    if missed > 2 * stated + 0.1:
        raise PartError(f"it states an error of {stated:.2f}, but misses {missed:.2f} of the power")
