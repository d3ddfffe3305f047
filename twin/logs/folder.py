"""A run folder on disk."""

import json
import os
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from filelock import FileLock, Timeout
from pydantic import ValidationError

from twin.errors import InputError
from twin.files import replacing, user_path
from twin.logs.manifest import FORMAT_VERSION, Manifest
from twin.logs.schema import DATASETS

_EMPTY = "00000-empty.parquet"


class RunFolder:
    """Every file is written under a hidden name and renamed into place."""

    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path).absolute()
        self.models = self.path / "models"
        self.figure = self.path / "rate.png"
        self.report = self.path / "report.html"
        self._manifest, self._scenario = self.path / "manifest.json", self.path / "scenario.toml"

    def exists(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        try:
            table = json.loads(self._manifest.read_bytes())
            if table["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} has format {table['format_version']}; upgrade twin")
            return Manifest.model_validate(table)
        except InputError:
            raise
        except OSError:
            raise InputError(f"{self.path} is not a run folder: it has no manifest.json") from None
        except (ValidationError, ValueError, KeyError, TypeError):
            raise InputError(f"{self._manifest} is damaged, or was not written by twin") from None

    def save_manifest(self, manifest: Manifest) -> None:
        manifest.finished = all(unit.finished for unit in manifest.units)
        with replacing(self._manifest) as draft:
            draft.write_text(json.dumps(manifest.model_dump(), indent=1), "utf-8")

    def scenario_text(self) -> str:
        return self._scenario.read_text("utf-8") if self._scenario.is_file() else ""

    def scenario(self) -> dict[str, Any]:
        return tomllib.loads(self.scenario_text())

    def save_scenario(self, tables: dict[str, Any]) -> None:
        with replacing(self._scenario) as draft:
            draft.write_text(tomli_w.dumps(tables), "utf-8")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder if need be, and keep other runs out of it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not self.exists() and any(not p.name.startswith(".") for p in self.path.iterdir()):
                raise InputError(f"{self.path} holds other files and no run; choose another --out")
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        with lock:
            yield

    def lay_out(self, schemas: dict[str, pa.Schema]) -> None:
        """Give each dataset a file without rows, so that it loads even if it stays empty."""
        for dataset, schema in schemas.items():
            self._write(self.path / dataset / _EMPTY, schema.empty_table())

    def write_part(self, dataset: str, unit_id: str, number: int, table: pa.Table) -> None:
        self._write(self.path / dataset / f"{unit_id}-{number:06d}.parquet", table)

    @staticmethod
    def _write(path: Path, table: pa.Table) -> None:
        few_values = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        with replacing(path) as draft:
            pq.write_table(table, draft, use_dictionary=few_values)

    def parts(self, dataset: str) -> dict[str, list[Path]]:
        """Each unit's part files, in order of time."""
        folder, found = self.path / dataset, defaultdict(list)
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():  # noqa: PTH208
            if name.endswith(".parquet") and name != _EMPTY and not name.startswith("."):
                found[name.rpartition("-")[0]].append(folder / name)
        return found

    def row_counts(self, unit_ids: Iterable[str]) -> dict[str, int]:
        """How many readable rows of `slots` each unit has."""
        parts, counts = self.parts("slots"), dict.fromkeys(unit_ids, 0)
        for unit_id in counts:
            try:
                counts[unit_id] = sum(pq.read_metadata(path).num_rows for path in parts[unit_id])
            except (OSError, pa.ArrowException) as error:
                if getattr(error, "errno", None):  # the system's trouble, and not the file's
                    raise
        return counts

    def keep_only(self, unit_ids: set[str], inputs: Container[str]) -> None:
        """Delete every other unit's rows and models, unless the next run reads such a model."""
        for dataset in DATASETS:
            for unit_id, paths in self.parts(dataset).items():
                for path in paths if unit_id not in unit_ids else ():
                    path.unlink()
        for path in self.models.glob("*-online-*.safetensors"):
            if path.name.partition("-online-")[0] not in unit_ids and str(path) not in inputs:
                path.unlink()
        for path in [*self.path.glob(".draft-*"), *self.path.glob("*/.draft-*")]:
            path.unlink()
