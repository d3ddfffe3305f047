"""A run folder's tables."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from twin.logs.folder import RunFolder


class Logged:
    """The tables are read when first asked for, and warn if they hold unfinished units."""

    def __init__(self, path: str | Path) -> None:
        self.folder = RunFolder(path)
        self.path = self.folder.path
        self.manifest = self.folder.manifest()

    def __repr__(self) -> str:
        done = sum(unit.finished and not unit.successor for unit in self.manifest.units)
        return f"Run({str(self.path)!r}, {done} of {len(self.manifest.units)} units finished)"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> bool:
        return self.manifest.finished

    @cached_property
    def scenario(self) -> dict[str, Any]:
        """The resolved scenario."""
        return self.folder.scenario()

    @cached_property
    def slots(self) -> pd.DataFrame:
        """A row for each policy, seed, slot and UE."""
        return self._read("slots")

    @cached_property
    def training(self) -> pd.DataFrame:
        """A row for each model that a job trained."""
        return self._read("training")

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each scripted event, and for each decision of a learner."""
        return self._read("events")

    @cached_property
    def packets(self) -> pd.DataFrame:
        """A row for each packet that arrived."""
        return self._read("packets")

    def _read(self, dataset: str) -> pd.DataFrame:
        if not self.finished:
            warnings.warn(f"{self!r} is partial, and so are its {dataset}", stacklevel=4)
        return pd.read_parquet(self.folder.files(dataset))
