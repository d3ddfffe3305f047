"""A check of a plug-in against its contract, for use in its author's own tests."""

import tempfile
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from twin.arrays import power
from twin.channel.models import ChannelModel
from twin.channel.world import Playback
from twin.choices import Part
from twin.errors import PartError
from twin.execution.runner import execute
from twin.logs.folder import RunFolder
from twin.scenario.loading import Document
from twin.scenario.policy import PARTS
from twin.scenario.study import Study, world_of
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
    "three subbands": {"cell.subbands": 3},
    "a coded link and little traffic": {"traffic": {"model": "periodic", "packets_per_s": 20}},
}


def check(plug_in: Part | type[Part], overrides: Mapping[str, Any] | None = None) -> None:
    """Raise `PartError` unless a part or a channel model keeps its contract.

    It is run twice through each of several short scenarios. Its arrays must have the right shapes
    and be finite, the power limit must hold, and both runs must give the same rows. `overrides`
    applies to every scenario, such as {"cell.subbands": 1} for a narrowband plug-in.
    """
    cls = plug_in if isinstance(plug_in, type) else type(plug_in)
    keys = [f"policies.checked.{key}" for key, kind in PARTS.items() if issubclass(cls, kind.base)]
    keys += ["channel"] * issubclass(cls, ChannelModel)
    if not keys:
        raise PartError(f"{cls.__name__} is neither one of a policy's parts nor a ChannelModel")
    for case, settings in _CASES.items():
        document = Document.read(_SCENARIO, {**settings, keys[0]: plug_in, **(overrides or {})})
        try:
            if not _rows(document).equals(_rows(document)):
                raise PartError(
                    "two runs with one seed differ; draw from the streams that start() is given, "
                    "and keep all state on self"
                )
            if keys[0] == "channel":
                _check_channel(document)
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
