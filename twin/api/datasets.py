"""Training data: channels with the estimates and reports that UEs would have of them."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from threadpoolctl import threadpool_limits

from twin.api.exporting import new_file, write_header
from twin.arrays import Index
from twin.errors import InputError
from twin.feedback.dataset import Table, joined, reported_channels
from twin.files import cache_folder, replacing
from twin.progress import progress_by
from twin.scenario.loading import Document, Source
from twin.scenario.study import Study
from twin.sim.parts import start_parts
from twin.streams import stream
from twin.world.pilots import pilot_matrix, port_layout

_MOST_DATASET_VALUES = 2**28
_OWN_ARRAYS = {
    "seed",
    "slot",
    "ue",
    "channel",
    "estimate",
    "order",
    "sequence",
    "pilots",
    "layout",
    "noise_power",
}
_SUFFIXES = "_pmi", "_bits", "_cqi", "_snr"


def dataset(
    scenario: Source,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    schemes: Mapping[str, Any] | Sequence[Any] = (),
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Channels h of y = h^H v with their estimates and reports, saved to `out` if given.

    There is a row for each of the scenario's seeds, slots and present UEs. Beside Type I and
    Type II it holds the reports of `schemes`, each given as a plan's `scheme` is, perhaps under a
    name. docs/datasets.md lists the arrays.
    """
    path = None if out is None else new_file(out, ".npz", overwrite)
    with threadpool_limits(1):  # sums that are split over threads round differently
        blocks, constants = _reported(scenario, overrides, schemes)
        tables = list(blocks)
    if path:
        _save_dataset(path, tables, constants)
    table = joined(tables)
    return table | constants | _sequences(table["seed"], table["ue"], table["slot"])


def export_dataset(
    scenario: Source,
    out: str | Path,
    overrides: Mapping[str, Any],
    *,
    schemes: Mapping[str, Any],
    overwrite: bool,
) -> int:
    """Write what `dataset` would, without holding it in memory. Returns the number of rows."""
    path = new_file(out, ".npz", overwrite)
    with threadpool_limits(1):
        return _save_dataset(path, *_reported(scenario, overrides, schemes))


def _reported(
    scenario: Source,
    overrides: Mapping[str, Any] | None,
    schemes: Mapping[str, Any] | Sequence[Any],
) -> tuple[Iterator[Table], Table]:
    """The rows in blocks, of which there is at least one, and the arrays that all rows share."""
    wanted = {"type1": "type1", "type2": "type2"} | _named(schemes)
    policies = {
        name: {"preset": "type1-wmmse", "plan": {"scheme": wanted[name]}} for name in wanted
    }
    study = Study.of(Document.read(scenario, {**(overrides or {}), "policies": policies}))
    world = study.points[0].scenario
    values = len(study.seeds) * world.slots * int(np.prod(world.shape))
    if values > _MOST_DATASET_VALUES:
        raise InputError(
            f"slots: the data set would hold {values} channel values; the limit is "
            f"{_MOST_DATASET_VALUES}"
        )

    def blocks() -> Iterator[Table]:
        for seed in study.seeds:
            started = {}
            for name, policy in world.policies.items():
                own, context = start_parts(
                    world, policy, partial(stream, seed), model_folders=[cache_folder()]
                )
                (started[name],) = own.schemes().values()
            rank = world.feedback.max_rank or 1
            tables = reported_channels(world.world(), context, started, partial(stream, seed), rank)
            for table in progress_by(tables, f"Slots of seed {seed}", world.slots, _slots_in):
                yield {"seed": np.full(len(table["ue"]), seed)} | table

    tables = blocks()
    if (first := next(tables, None)) is None:
        raise InputError("events: no UE is present in any slot")
    constants = {
        "pilots": pilot_matrix(world.cell),
        "layout": np.array(port_layout(world.cell)),
        "noise_power": np.array(world.cell.noise_power),
    }
    return chain([first], tables), constants


def _slots_in(table: Table) -> int:
    return len(np.unique(table["slot"]))


def _named(schemes: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    """A scheme without a name is called after its class, in lower case."""
    if not isinstance(schemes, Mapping):
        listed = [schemes] if isinstance(schemes, str) else schemes
        schemes = {default_name(scheme): scheme for scheme in listed}
        if len(schemes) < len(listed):
            raise InputError("schemes: two are of one kind; give each a name")
    for name in schemes:
        if not name.isidentifier() or name in _OWN_ARRAYS or name.endswith(_SUFFIXES):
            raise InputError(f"schemes: {name!r} cannot name a scheme's arrays; choose another")
    return dict(schemes)


def default_name(scheme: Any) -> str:
    kind = scheme.get("kind", "") if isinstance(scheme, Mapping) else scheme
    name = kind if isinstance(kind, str) else getattr(kind, "__name__", type(kind).__name__)
    return name.rpartition(":")[2].strip().lower()


def _sequences(seed: Index, ue: Index, slot: Index) -> Table:
    """The rows by seed, UE and slot, and each row's unbroken stretch of one UE's slots."""
    order = np.lexsort((slot, ue, seed))
    steps = np.diff([seed[order], ue[order], slot[order]]).T
    sequence = np.empty_like(order)
    sequence[order] = np.append(0, (steps != [0, 0, 1]).any(axis=1).cumsum())
    return {"order": order, "sequence": sequence}


def _save_dataset(path: Path, tables: Iterable[Table], constants: Table) -> int:
    """An .npz holds one array after another, so each is first gathered in a nameless file."""
    with replacing(path) as draft, ExitStack() as stack:
        spools: dict[str, IO[bytes]] = defaultdict(
            lambda: stack.enter_context(TemporaryFile(dir=path.parent))
        )
        rows, keys = 0, []
        for table in tables:
            rows += len(table["ue"])
            keys.append(np.stack([table[key] for key in ("seed", "ue", "slot")], dtype=np.int32))
            for key, column in table.items():
                spools[key].write(column.tobytes())
        with draft.open("wb") as file:
            np.savez(file, **constants, **_sequences(*np.hstack(keys)))  # type: ignore[arg-type]
        archive = stack.enter_context(ZipFile(draft, "a"))
        for key, spool in spools.items():
            with spool, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_header(member, table[key].dtype, (rows, *table[key].shape[1:]))
                spool.seek(0)
                shutil.copyfileobj(spool, member)
    return rows
