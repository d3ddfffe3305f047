"""Writing channels and training data for use outside twin."""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from twin import nr
from twin.channel.traces.sidecar import Sidecar, is_sidecar
from twin.channel.world import Playback
from twin.errors import InputError
from twin.files import check_room, replacing, user_path
from twin.learning.dataset import Table, joined, reported_channels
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
    beside = path.with_suffix(".json")
    if beside.exists() and not is_sidecar(beside):
        raise InputError(f"{beside} exists, and twin did not write it; choose another --out")
    _new_file(beside, ".json", overwrite)
    world, seed = world_of(Document.read(scenario, overrides))
    sidecar, powers = Sidecar.of(world, seed), np.zeros(world.ues.count)
    check_room(path, 8 * math.prod(sidecar.shape))
    with replacing(beside) as notes, replacing(path) as draft, draft.open("wb") as file:
        _write_header(file, np.dtype(np.complex64), tuple(sidecar.shape))
        for block in Playback(world, partial(stream, seed)).blocks():
            file.write(block.channel.conj().data)
            parts = block.channel.view(np.float32).reshape(*block.present.shape, -1)
            powers += np.vecdot(parts, parts).sum(axis=0, dtype=float)
        sidecar.power = (powers * world.ues.count / math.prod(sidecar.shape)).tolist()
        notes.write_text(sidecar.text(), "utf-8")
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
    blocks, constants = _reported(scenario, overrides)
    tables = list(blocks)
    if path:
        _save_dataset(path, tables, constants)
    return joined(tables) | constants


def export_dataset(
    scenario: Source, out: str | Path, overrides: Mapping[str, Any], *, overwrite: bool
) -> int:
    """Write what `dataset` would, without holding it in memory. Returns the number of rows."""
    path = _new_file(out, ".npz", overwrite)
    return _save_dataset(path, *_reported(scenario, overrides))


def _reported(
    scenario: Source, overrides: Mapping[str, Any] | None
) -> tuple[Iterator[Table], Table]:
    """The rows in blocks, of which there is at least one, and the arrays that all rows share."""
    only_type2: dict[str, Any] = {"policies": {"type2-wmmse": {}}}
    study = Study.of(Document.read(scenario, {**(overrides or {}), **only_type2}))
    world = study.points[0].scenario
    values = len(study.seeds) * world.slots * int(np.prod(world.shape))
    if values > _MOST_DATASET_VALUES:
        raise InputError(
            f"slots: the data set would hold {values} channel values; the limit is "
            f"{_MOST_DATASET_VALUES}"
        )
    layout, pilots = port_layout(world.cell), nr.pilot_matrix(world.cell)
    codebooks = [nr.Type1(*layout, per_subband=True), nr.Type2(*layout)]
    tables = (
        {"seed": np.full(len(table["ue"]), seed)} | table
        for seed in study.seeds
        for table in reported_channels(
            world.world(), world.feedback, pilots, codebooks, partial(stream, seed)
        )
    )
    if (first := next(tables, None)) is None:
        raise InputError("events: no UE is present in any slot")
    constants = {"pilots": pilots, "noise_power": np.array(world.cell.noise_power)}
    return chain([first], tables), constants


def _save_dataset(path: Path, tables: Iterable[Table], constants: Table) -> int:
    """An .npz holds one array after another, so each is first gathered in a nameless file."""
    with replacing(path) as draft, ExitStack() as stack:
        spools: dict[str, IO[bytes]] = defaultdict(
            lambda: stack.enter_context(TemporaryFile(dir=path.parent))
        )
        rows = 0
        for table in tables:
            rows += len(table["ue"])
            for key, column in table.items():
                spools[key].write(column.tobytes())
        with draft.open("wb") as file:
            np.savez(file, **constants)  # type: ignore[arg-type]
        archive = stack.enter_context(ZipFile(draft, "a"))
        for key, spool in spools.items():
            with spool, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                _write_header(member, table[key].dtype, (rows, *table[key].shape[1:]))
                spool.seek(0)
                shutil.copyfileobj(spool, member)
    return rows


def _write_header(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
