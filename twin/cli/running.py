"""Running a study in a terminal: its progress, then the closing table."""

import sys
from pathlib import Path

from twin.api.running import carry_out, failures
from twin.cli.showing import showing_progress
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
    try:
        with showing_progress():
            opened, comparison = carry_out(study, out, jobs, overwrite, update, cluster)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the run.", file=sys.stderr)
        raise
    except WriteError as error:
        raise WriteError(
            f"{error}. Finished units are kept, and the same command resumes"
        ) from None
    if comparison:
        from twin.analysis import formats, tables

        print(formats.as_text(comparison, tables.headline(comparison)))
        print(f"Logs: {opened.path}\nFigure: {opened.folder.figure}")
    if message := failures(opened):
        sys.exit(f"error: {message}")
