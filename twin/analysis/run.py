"""A run folder, opened for analysis."""

from pathlib import Path

import pandas as pd

from twin.analysis.comparison import compare
from twin.analysis.logged import Logged


class Run(Logged):
    """A run's tables as data frames: `slots`, `training`, `events` and `packets`."""

    def summary(self) -> pd.DataFrame:
        """A row for each policy (and swept point), over the finished units."""
        return compare(self).summary


def load(path: str | Path) -> Run:
    """Open a run folder."""
    return Run(path)
