"""Writing a channel for use outside twin."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from twin.channel.traces.sidecar import Sidecar, is_sidecar
from twin.channel.world import Playback
from twin.errors import InputError
from twin.files import check_room, replacing, user_path
from twin.progress import progress_by
from twin.scenario.loading import Document, Source
from twin.scenario.study import world_of
from twin.streams import stream


def new_file(path: str | Path, suffix: str, overwrite: bool) -> Path:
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
    With several UE antennas it is (slot, ue, subband, rx, antenna).
    """
    path = new_file(out, ".npy", overwrite)
    beside = path.with_suffix(".json")
    if beside.exists() and not is_sidecar(beside):
        raise InputError(f"{beside} exists, and twin did not write it; choose another --out")
    new_file(beside, ".json", overwrite)
    world, seed = world_of(Document.read(scenario, overrides))
    sidecar, powers = Sidecar.of(world, seed), np.zeros(world.ues.count)
    check_room(path, 8 * math.prod(sidecar.shape))
    with replacing(beside) as notes, replacing(path) as draft, draft.open("wb") as file:
        write_header(file, np.dtype(np.complex64), tuple(sidecar.shape))
        blocks = Playback(world, partial(stream, seed)).blocks()
        for block in progress_by(blocks, "Writing slots", world.slots, lambda b: len(b.slots)):
            file.write(block.channel.conj().data)
            parts = block.channel.view(np.float32).reshape(*block.present.shape, -1)
            powers += np.vecdot(parts, parts).sum(axis=0, dtype=float)
        sidecar.power = (powers * world.ues.count / math.prod(sidecar.shape)).tolist()
        notes.write_text(sidecar.text(), "utf-8")
    return path


def write_header(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
