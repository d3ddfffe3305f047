"""The reproductions, from settings to a folder of figures and tables."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from loky import cpu_count

from twin import outputs
from twin.errors import InputError
from twin.execution.workers import new_pool
from twin.learning.devices import check_device
from twin.progress import Count, posted, posting, reporting
from twin.reproduce import beamforming as first
from twin.reproduce import beamforming_results, estimation_results, protocol
from twin.scenario.loading import Document
from twin.scenario.study import world_of
from twin.world.pilots import port_layout

_FILES = {
    "beamforming": [
        "results.csv",
        "figure1-samples.png",
        "figure7-offline.png",
        "figure8-online.png",
        "figure9-simulation-noise.png",
    ],
    "estimation": ["results.csv", "search.csv", "nmse.png"],
    "csi": ["results.csv", "csi.png"],
}


@contextmanager
def _parallel(jobs: int | None) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over worker processes, which reports its progress and theirs."""
    pool = new_pool(jobs or cpu_count())
    futures: list[Future[Any]] = []

    def each(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        start = len(futures)
        for number, item in enumerate(items, start + 1):
            futures.append(pool.submit(_posted, function, item, Path(scratch, str(number))))
        return (future.result() for future in futures[start:])

    def counts() -> list[Count]:
        own = Count("Experiments so far", sum(f.done() for f in futures), len(futures))
        return [own] + [
            count._replace(label=f"experiment {number}, {count.label}")
            for number, others in posted(Path(scratch)).items()
            for count in others
        ]

    with tempfile.TemporaryDirectory() as scratch, reporting(counts):
        try:
            yield each
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _posted(function: Callable[[Any], Any], item: Any, path: Path) -> Any:
    with posting(path):
        return function(item)


def _folder(out: str | Path | None, name: str, quick: bool, overwrite: bool) -> Path:
    """Where the files go. One of the user's that is in the way is found before the work starts."""
    folder = Path(out or Path("results") / (name + "-quick" * quick))
    for file in "README.md", *_FILES[name]:
        outputs.check_replaceable(folder / file, f"reproduce {name}", overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _finish(
    folder: Path,
    name: str,
    options: list[str],
    tables: Mapping[str, pd.DataFrame],
    present: Callable[[Path], list[str]],
    overwrite: bool,
) -> str:
    """`present` draws the figures in a folder, and returns the sections of the text."""
    command, typed = f"reproduce {name}", shlex.join(["twin", "reproduce", name, *options])
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        text = "\n\n".join([f"# twin {command}", f"Made by `{typed}`.", *present(made)]) + "\n"
        (made / "README.md").write_text(text, "utf-8")
        for key, table in tables.items():
            table.to_csv(made / f"{key}.csv", index=False, float_format="%.5g")
        for file in made.iterdir():
            path = folder / file.name  # the user may have edited it during the work
            path = path if overwrite else outputs.free_name(path, command)
            with outputs.publishing(path, command) as draft:
                shutil.copyfile(file, draft)
    return f"{text}\nFigures and tables: {folder}"


def beamforming(
    out: str | Path | None = None,
    quick: bool = False,
    seeds: int = 3,
    trace: str | Path | None = None,
    trace_settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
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
    folder = _folder(out, "beamforming", quick, overwrite)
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
        partial(beamforming_results.present, table),
        overwrite,
    )


def estimation(
    out: str | Path | None = None,
    quick: bool = False,
    full: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> str:
    """Run the second paper's experiments, and return the tables as Markdown."""
    from twin.reproduce import estimation as second

    check_device(device)
    if quick and full:
        raise InputError("choose either --quick or --full")
    scale = replace(
        second.QUICK if quick else second.FULL if full else second.Scale(), device=device
    )
    folder = _folder(out, "estimation", quick, overwrite)
    with _parallel(jobs) as parallel:
        search, results = map(pd.DataFrame, second.run_all(scale, parallel))
    return _finish(
        folder,
        "estimation",
        ["--quick"] * quick + ["--full"] * full,
        {"search": search, "results": results},
        partial(estimation_results.present, search, results),
        overwrite,
    )


def csi(
    out: str | Path | None = None,
    quick: bool = False,
    jobs: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> str:
    """Run the experiments of TR 38.843, and return the tables as Markdown."""
    from twin.reproduce.csi import channels, compression, prediction, results

    check_device(device)
    scale = replace(channels.QUICK if quick else channels.Scale(), device=device)
    studies = [prediction.prediction, compression.generalisation, compression.untrained_schemes]
    studies += [partial(compression.autoencoder, bits) for bits in scale.sizes]
    folder = _folder(out, "csi", quick, overwrite)
    with _parallel(jobs) as parallel:
        table = pd.DataFrame(
            row for rows in parallel(lambda run: run(scale), studies) for row in rows
        )
    present = partial(results.present, table)
    return _finish(folder, "csi", ["--quick"] * quick, {"results": table}, present, overwrite)
