"""Comparing the policies of some runs."""

from collections.abc import Sequence
from pathlib import Path

from twin.analysis import formats
from twin.analysis.logged import Logged
from twin.analysis.statistics import Statistics
from twin.errors import InputError


class Comparison(Statistics):
    """The data frames `summary`, `differences`, `crossings` and `recoveries`, and their text."""

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self) -> str:
        """The tables for a terminal."""
        return formats.as_text(self)

    def export(self, style: str, table: str | None = None) -> str:
        """The tables, or one of them, as "table", "csv", "json" or "latex"."""
        return formats.export(self, style, table)


Runs = Logged | str | Path


def compare(
    *runs: Runs | Sequence[Runs],
    baseline: str | None = None,
    window_s: float | None = None,
    policies: Sequence[str] = (),
) -> Comparison:
    """Compare the policies of one run or several.

    The baseline is `type1-wmmse` if it ran, and else the first policy that is not an oracle.
    `window_s` smooths the rates. If `policies` names any, only those and the baseline are read.
    """
    flat = [
        each
        for run in runs
        for each in (run if isinstance(run, Sequence) and not isinstance(run, str) else [run])
    ]
    if not flat:
        raise InputError("name at least one run folder")
    opened = [run if isinstance(run, Logged) else Logged(run) for run in flat]
    return Comparison(opened, baseline, window_s, policies)
