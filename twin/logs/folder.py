"""A run folder on disk."""

import json
import os
import re
import shutil
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from filelock import FileLock, Timeout
from pydantic import ValidationError

from twin import outputs
from twin.errors import InputError
from twin.files import DRAFT, replacing, user_path, writing
from twin.logs.manifest import FORMAT_VERSION, Manifest, UnitRecord
from twin.logs.schema import DATASETS

_EMPTY = "00000-empty.parquet"
_PART = re.compile(r"(.+)-\d{6}\.parquet")


def _files_in(path: Path) -> list[Path]:
    """The file itself, or those in the folder at any depth."""
    return sorted(each for each in [path, *path.rglob("*")] if each.is_file())


class RunFolder:
    """Every file is written under a hidden name and renamed into place.

    Twin's own files are those of the manifest's units, and the outputs that it has recorded.
    All others are the user's, and are never read, replaced or deleted.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path).absolute()
        self.models = self.path / "models"
        self._manifest, self._scenario = self.path / "manifest.json", self.path / "scenario.toml"
        self._staging = self.path / ".twin-staging"
        self.progress = self._staging / "progress"
        """Where running units say how far they have got."""
        self.channels = self._staging / "channels"
        """Where they share costly channels."""

    @property
    def figure(self) -> Path:
        return outputs.free_name(self.path / "rate.png", "run")

    @property
    def report(self) -> Path:
        return outputs.free_name(self.path / "report.html", "report")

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
        except ValidationError, ValueError, KeyError, TypeError:
            raise InputError(f"{self._manifest} is damaged, or was not written by twin") from None

    def save_manifest(self, manifest: Manifest) -> None:
        manifest.finished = all(unit.finished and not unit.successor for unit in manifest.units)
        with replacing(self._manifest) as draft:
            draft.write_text(json.dumps(manifest.model_dump(), indent=1), "utf-8")

    def scenario_text(self) -> str:
        if recorded := self.manifest().scenario:
            return recorded
        return self._scenario.read_text("utf-8", "replace") if self._scenario.is_file() else ""

    def scenario(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.scenario_text())
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self._scenario} is not valid TOML: {error}") from None

    def adopt_early_scenario(self) -> None:
        """Early folders record no outputs, but an edited scenario is newer than the manifest."""
        if self._scenario.is_file() and not self.manifest().scenario:
            older = self._scenario.stat().st_mtime_ns <= self._manifest.stat().st_mtime_ns
            if older and self.scenario_text() == tomli_w.dumps(self.scenario()):
                outputs.record(self._scenario, "run", self._scenario)

    def save_scenario(self, manifest: Manifest, tables: dict[str, Any]) -> None:
        """Save the manifest with this scenario, and its file unless that says the same."""
        before, manifest.scenario = manifest.scenario, tomli_w.dumps(tables)
        self.save_manifest(manifest)
        with suppress(OSError, ValueError):
            if tomllib.loads(self._scenario.read_text("utf-8")) == tables:
                return
        path = outputs.free_name(self._scenario, "run")
        if path.exists() or path == self._scenario or before != manifest.scenario:
            outputs.write_text(path, "run", manifest.scenario)

    def discard_drawings(self) -> None:
        """Delete twin's own figure and report, which no longer show what the folder holds."""
        self.figure.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)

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

    def layout(self) -> dict[str, pa.Schema]:
        """The schemas that `lay_out` last gave."""
        found = {}
        for dataset in DATASETS:
            with suppress(OSError, pa.ArrowException):
                found[dataset] = pq.read_schema(self.path / dataset / _EMPTY)
        return found

    def lay_out(self, schemas: dict[str, pa.Schema], units: Iterable[UnitRecord]) -> None:
        """Give these units' files one schema, with nulls in the columns that they lacked.

        Each dataset also gets a file without rows, so that it loads even if it stays empty.
        """
        before, ids = self.layout(), [unit.id for unit in units]
        for dataset, schema in schemas.items():
            if dataset in before and before[dataset].equals(schema):
                continue
            parts = self.parts(dataset)
            for path in (path for unit_id in ids for path in parts[unit_id]):
                with suppress(pa.ArrowInvalid):  # a damaged part is named when it is read
                    if not pq.read_schema(path).equals(schema):
                        self._write(path, pq.read_table(path, schema=schema))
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
            if match := _PART.fullmatch(name):
                found[match[1]].append(folder / name)
        return found

    def files(self, dataset: str) -> list[Path]:
        """The files of a dataset, without any that the user has put among them."""
        parts = self.parts(dataset)
        own = sorted(path for unit in self.manifest().units for path in parts[unit.id])
        return [*(self.path / dataset).glob(_EMPTY), *own]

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

    def staging(self, unit: UnitRecord) -> RunFolder:
        """Where a unit is written while the one that it replaces is still in the folder."""
        return RunFolder(self._staging / unit.id)

    @contextmanager
    def saving(self, unit: UnitRecord, part: str, names: list[str]) -> Iterator[Path]:
        """A path for a part to save to. All that it writes there, or beside it, then moves into
        models/ under the unit's name, and is added to `names`."""
        name = Path(unit.model_name(part))
        with writing(self.models / name):
            self._staging.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=self._staging) as scratch:
                yield scratch / name
                for path in _files_in(Path(scratch)):
                    own = path.relative_to(scratch).as_posix()
                    names.append(own if own.startswith(name.stem) else f"{name.stem}-{own}")
                    with replacing(self.models / names[-1]) as draft:
                        path.replace(draft)

    def take_staged(self, unit: UnitRecord) -> None:
        staged = self.staging(unit).path
        # The last part of slots shows a unit to be whole, so it comes last.
        for path in sorted(_files_in(staged), key=lambda path: (path.parent.name == "slots", path)):
            with writing(target := self.path / path.relative_to(staged)):
                path.replace(target)

    def delete_discarded(self, manifest: Manifest) -> None:
        """Save the manifest, and then delete the files of the units that it no longer counts."""
        self.save_manifest(manifest)
        if not manifest.discarded:
            return
        for parts in map(self.parts, DATASETS):
            for path in (path for unit in manifest.discarded for path in parts[unit.id]):
                path.unlink()
        inputs = {Path(path).resolve() for path in manifest.inputs}
        for model in (path for unit in manifest.discarded for path in self._models_of(unit)):
            if model.resolve() not in inputs:
                model.unlink(missing_ok=True)
                with suppress(OSError):  # the part's own folder, once it is empty
                    for parent in model.relative_to(self.models).parents[:-1]:
                        (self.models / parent).rmdir()
        manifest.discarded = []
        self.save_manifest(manifest)

    def _models_of(self, unit: UnitRecord) -> list[Path]:
        """What a unit's parts saved. One that was cut off has not recorded it."""
        names = [unit.model_name("belief"), *chain(*unit.saved.values())]
        begun = () if unit.finished else self.models.glob(f"{unit.id}-*")
        inside = [name for name in names if name.startswith(f"{unit.id}-") and "/../" not in name]
        return [*(self.models / name for name in inside), *chain(*map(_files_in, begun))]

    def delete_drafts(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        for folder in "", "models", *DATASETS:
            for path in (self.path / folder).glob(".draft-*"):
                if DRAFT.fullmatch(path.name):
                    path.unlink()
