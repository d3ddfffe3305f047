"""The two reproductions, from settings to a folder of figures and tables."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from loky import cpu_count

from twin.errors import InputError
from twin.files import replacing
from twin.learning.architecture import check_device
from twin.nr.pilots import port_layout
from twin.reproduce import beamforming as first
from twin.reproduce import beamforming_results, estimation_results, protocol
from twin.scenario.loading import Document
from twin.scenario.study import world_of
from twin.sim.workers import new_pool


@contextmanager
def _parallel(jobs: int | None) -> Iterator[Callable[..., Iterator[Any]]]:
    pool = new_pool(jobs or cpu_count())
    try:
        yield pool.map
    finally:
        pool.shutdown(kill_workers=True)


def _folder(out: str | Path | None, name: str, quick: bool) -> Path:
    folder = Path(out or Path("results") / (name + "-quick" * quick))
    notes = folder / "README.md"
    if notes.exists() and not notes.read_text("utf-8").startswith(f"# twin reproduce {name}"):
        raise InputError(f"{notes} was not written by this command; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _finish(
    folder: Path,
    name: str,
    options: list[str],
    tables: Mapping[str, pd.DataFrame],
    sections: list[str],
) -> str:
    command = shlex.join(["twin", "reproduce", name, *options])
    text = "\n\n".join([f"# twin reproduce {name}", f"Made by `{command}`.", *sections]) + "\n"
    files = {
        f"{key}.csv": table.to_csv(index=False, float_format="%.5g")
        for key, table in tables.items()
    }
    for file, content in (files | {"README.md": text}).items():
        with replacing(folder / file) as draft:
            draft.write_text(content, "utf-8")
    return f"{text}\nFigures and tables: {folder}"


def beamforming(
    out: str | Path | None = None,
    quick: bool = False,
    seeds: int = 3,
    trace: str | Path | None = None,
    trace_settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    device: str = "cpu",
) -> str:
    """Run the first paper's experiments, and return the tables as Markdown."""
    check_device(device)
    if trace_settings and not trace:
        raise InputError("--set describes the trace, but there is no --trace")
    scale = protocol.QUICK if quick else protocol.Scale()
    base = {"slots": scale.train_slots + scale.test_slots, "cell": {"snr_db": protocol.SNR_DB}}
    worlds = [("built-in", base, seed) for seed in range(1, seeds + 1)]
    options = ["--quick"] * quick + ["--seeds", str(seeds)] * (seeds != 3)
    if trace:
        changes = {"channel": {"model": "trace", "path": trace}, **(trace_settings or {})}
        world, _ = world_of(Document.read(base, changes))
        port_layout(world.cell)
        worlds.append(("trace", world.document(), 1))
        sets = [
            f"{key}={value}".replace(" ", "").replace("'", "")
            for key, value in (trace_settings or {}).items()
        ]
        options += [
            "--trace",
            Path(trace).name,
            *(word for each in sets for word in ("--set", each)),
        ]
    folder = _folder(out, "beamforming", quick)
    with _parallel(jobs) as parallel:
        found = parallel(lambda world: first.run_world(world[1], world[2], scale, device), worlds)
        rows = [
            {"channel": name, "seed": seed} | row
            for (name, _, seed), own in zip(worlds, found, strict=True)
            for row in own
        ]
    table = pd.DataFrame(rows)
    return _finish(
        folder,
        "beamforming",
        options,
        {"results": table},
        beamforming_results.present(table, folder),
    )


def estimation(
    out: str | Path | None = None,
    quick: bool = False,
    full: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
) -> str:
    """Run the second paper's experiments, and return the tables as Markdown."""
    from twin.reproduce import estimation as second

    check_device(device)
    if quick and full:
        raise InputError("choose either --quick or --full")
    scale = replace(
        second.QUICK if quick else second.FULL if full else second.Scale(), device=device
    )
    folder = _folder(out, "estimation", quick)
    with _parallel(jobs) as parallel:
        search, results = map(pd.DataFrame, second.run_all(scale, parallel))
    sections = estimation_results.present(search, results, folder)
    return _finish(
        folder,
        "estimation",
        ["--quick"] * quick + ["--full"] * full,
        {"search": search, "results": results},
        sections,
    )
