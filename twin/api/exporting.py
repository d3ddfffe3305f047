"""Writing channels and training data for use outside twin."""

import json
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from twin import nr
from twin.channel.world import Playback
from twin.errors import InputError
from twin.files import check_room, replacing, user_path
from twin.learning.dataset import joined, reported_channels
from twin.nr.pilots import port_layout
from twin.scenario.loading import Document, Source
from twin.scenario.study import Study, world_of
from twin.streams import stream

_MOST_DATASET_VALUES = 2**28


def _new_file(path: str | Path, suffix: str, overwrite: bool) -> Path:
    path = user_path(path)
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(f"{path} must be a file that ends in {suffix}")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another --out, or pass --overwrite")
    return path


def export_channel(
    scenario: Source,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a scenario's channel H of y = H x, with a .json file of its settings beside it.

    The array is complex64 (slot, ue, antenna), with a subband axis third if there are several.
    """
    path = _new_file(out, ".npy", overwrite)
    sidecar = _new_file(path.with_suffix(".json"), ".json", overwrite)
    world, seed = world_of(Document.read(scenario, overrides))
    sizes = dict(
        zip(["slot", "ue", "subband", "antenna"], (world.slots, *world.shape), strict=True)
    )
    if world.cell.subbands == 1:
        del sizes["subband"]
    check_room(path, 8 * int(np.prod(list(sizes.values()), dtype=float)))
    facts = {
        "twin": version("twin"),
        "axes": list(sizes),
        "shape": list(sizes.values()),
        "convention": "Hx",
        "antenna_order": ["pol", "column", "row"],
        "scenario": {"seed": seed} | world.document(),
    }
    with replacing(sidecar) as notes, replacing(path) as draft, draft.open("wb") as file:
        header = {
            "descr": np.dtype(np.complex64).str,
            "fortran_order": False,
            "shape": tuple(sizes.values()),
        }
        np.lib.format.write_array_header_1_0(file, header)
        for block in Playback(world, partial(stream, seed)).blocks():
            file.write(block.channel.conj().data)
        notes.write_text(json.dumps(facts, indent=1), "utf-8")
    return path


def dataset(
    scenario: Source,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Channels h of y = h^H v with their Type I and Type II reports, saved to `out` if given.

    There is a row for each of the scenario's seeds, slots and present UEs. docs/plugins.md lists
    the arrays.
    """
    path = None if out is None else _new_file(out, ".npz", overwrite)
    only_type2: dict[str, Any] = {"policies": {"type2-wmmse": {}}}
    study = Study.of(Document.read(scenario, {**(overrides or {}), **only_type2}))
    world = study.points[0].scenario
    if (
        values := len(study.seeds) * world.slots * int(np.prod(world.shape))
    ) > _MOST_DATASET_VALUES:
        raise InputError(
            f"slots: the data set would hold {values} channel values; the limit is "
            f"{_MOST_DATASET_VALUES}"
        )
    layout, pilots = port_layout(world.cell), nr.pilot_matrix(world.cell)
    codebooks = [nr.Type1(*layout, per_subband=True), nr.Type2(*layout)]
    tables = [
        {"seed": np.full(len(table["ue"]), seed)} | table
        for seed in study.seeds
        for table in reported_channels(
            world.world(), world.feedback, pilots, codebooks, partial(stream, seed)
        )
    ]
    if not tables:
        raise InputError("events: no UE is present in any slot")
    arrays: dict[str, Any] = joined(tables) | {
        "pilots": pilots,
        "noise_power": np.array(world.cell.noise_power),
    }
    if path:
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
    return arrays
