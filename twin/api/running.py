"""Running scenarios and sweeps."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twin import outputs
from twin.errors import InputError, RunError
from twin.scenario.loading import Document, Source
from twin.scenario.study import Study

if TYPE_CHECKING:
    from twin.analysis.comparison import Comparison
    from twin.analysis.run import Run


def check(scenario: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    """Check a scenario, every point of its sweep and its input files. Raises `InputError`."""
    return Study.of(Document.read(scenario, overrides), swept=True)


def run(
    scenario: Source,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    policies: Sequence[str] = (),
    seeds: int | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    update: bool = False,
) -> "Run":
    """Run a scenario, without its sweep, or resume it.

    `scenario` is a file, a bundled name or a dict of tables, and `overrides` maps dotted keys to
    values; None removes a key. `out` defaults to results/NAME and `jobs` to the number of cores.
    Raises `InputError` before any work, and `RunError` after it if a unit failed.
    """
    study = Study.of(Document.read(scenario, overrides), policies, seeds)
    return _checked(carry_out(study, out, jobs, overwrite, update)[0])


def sweep(
    scenario: Source,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    policies: Sequence[str] = (),
    seeds: int | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    update: bool = False,
    cluster: str | None = None,
) -> "Run":
    """As `run`, for every combination in the [sweep] table. `cluster` is a dask address."""
    study = Study.of(Document.read(scenario, overrides), policies, seeds, swept=True)
    return _checked(carry_out(study, out, jobs, overwrite, update, cluster)[0])


def remove(
    run: "str | Path | Run",
    *,
    policies: Sequence[str] = (),
    seeds: Sequence[int] = (),
    at: Mapping[str, Any] | None = None,
) -> int:
    """Delete a run folder's units that match all that is named, and return how many there were.

    `at` maps swept keys to one value each.
    """
    from twin.execution import contents
    from twin.logs.folder import RunFolder

    return contents.remove(RunFolder(os.fspath(run)), policies, seeds, at or {})


def carry_out(
    study: Study,
    out: str | Path | None,
    jobs: int | None,
    overwrite: bool,
    update: bool,
    cluster: str | None = None,
) -> tuple["Run", "Comparison | None"]:
    """Run a checked study, and draw its figure if any unit finished."""
    from twin.execution.runner import execute
    from twin.logs.folder import RunFolder

    if jobs is not None and jobs < 1:
        raise InputError(f"jobs: must be at least 1, not {jobs}")
    folder = RunFolder(Path("results") / study.document.name if out is None else out)
    manifest = execute(study, folder, jobs, overwrite, update, cluster)

    from twin.analysis import Run, compare, figures

    opened = Run(folder.path)
    if not any(unit.finished for unit in manifest.units):
        return opened, None
    comparison = compare(opened)
    _, draw = next(figures.every_figure(comparison))
    with outputs.publishing(folder.figure, "run") as draft:
        figures.save(draw(), draft)
    return opened, comparison


def failures(opened: "Run") -> str:
    """Which units failed and why; empty if none did."""
    failed = [unit for unit in opened.manifest.units if unit.error]
    lines = [f"{len(failed)} of {len(opened.manifest.units)} units in {opened.path} failed:"]
    for unit in failed[:10]:
        values = opened.manifest.points[unit.point].values
        lines.append(
            f"{unit.policy}, seed {unit.seed}{f', at {values}' if values else ''}: {unit.error}"
        )
    return "\n".join(lines) if failed else ""


def _checked(opened: "Run") -> "Run":
    if message := failures(opened):
        raise RunError(message)
    return opened
