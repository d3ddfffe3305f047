"""Running a study in a terminal: a progress bar, then the closing table."""

import sys
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from twin.api.running import carry_out, failures
from twin.errors import WriteError
from twin.scenario.study import Study


def run_and_show(
    study: Study,
    out: Path | None,
    jobs: int | None,
    overwrite: bool,
    update: bool,
    cluster: str | None = None,
) -> None:
    columns = (
        "Simulating",
        BarColumn(),
        TaskProgressColumn(),
        "{task.completed:,}/{task.total:,} slots",
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=Console(stderr=True))
    task = bar.add_task("", total=1)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        opened, comparison = carry_out(study, out, jobs, overwrite, update, cluster, advance)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the run.", file=sys.stderr)
        raise
    except WriteError as error:
        raise WriteError(
            f"{error}. Finished units are kept, and the same command resumes"
        ) from None
    finally:
        if bar.live.is_started:
            bar.stop()
    if comparison:
        from twin.analysis import tables

        print(tables.as_text(comparison, tables.headline(comparison)))
        print(f"Logs: {opened.path}\nFigure: {opened.folder.figure}")
    if message := failures(opened):
        sys.exit(f"error: {message}")
