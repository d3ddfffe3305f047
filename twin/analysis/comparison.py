"""Comparing the policies of some runs."""

from collections.abc import Sequence
from pathlib import Path

from twin.analysis import tables
from twin.analysis.logged import Logged
from twin.analysis.statistics import Statistics
from twin.errors import InputError


class Comparison(Statistics):
    """The data frames `summary`, `differences`, `crossings` and `recoveries`, and their text."""

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self) -> str:
        """The tables for a terminal."""
        return tables.as_text(self)

    def export(self, style: str, table: str | None = None) -> str:
        """The tables, or one of them, as "table", "csv", "json" or "latex"."""
        return tables.export(self, style, table)


Runs = Logged | str | Path


def compare(
    *runs: Runs | Sequence[Runs], baseline: str | None = None, window_s: float | None = None
) -> Comparison:
    """Compare the policies of one run or several.

    The baseline is `type1-wmmse` if it ran, and else the first policy that is not an oracle.
    """
    flat = [
        each
        for run in runs
        for each in (run if isinstance(run, Sequence) and not isinstance(run, str) else [run])
    ]
    if not flat:
        raise InputError("name at least one run folder")
    return Comparison(
        [run if isinstance(run, Logged) else Logged(run) for run in flat], baseline, window_s
    )
