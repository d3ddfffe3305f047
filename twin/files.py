"""Writing files whole or not at all, and hashing what goes into a result."""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from twin.errors import InputError, WriteError

DRAFT = re.compile(r"\.draft-[0-9a-f]{32}.*")
_COARSEST_FILE_CLOCK_S = 2


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a file's folder, and name the file in whatever the system then refuses."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except WriteError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise WriteError(f"cannot write {path}: {cause}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which is renamed to `path` once all of it is on the disk."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def user_path(typed: str | Path) -> Path:
    """A path as typed. ~ is the home folder, and ~name stays as it is if there is no such user."""
    if "\0" in os.fspath(typed):
        raise InputError(f"the path {str(typed)!r} holds a null character")
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def check_room(path: Path, size: int) -> None:
    """Refuse a file that the disk cannot hold, before any of it is made."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(f"{path} would take {size / 1e9:.1f} GB, but {free / 1e9:.1f} GB are free")


def read_text(path: Path, limit_mb: int) -> str:
    """The text of a user's UTF-8 file."""
    try:
        if path.stat().st_size > limit_mb * 2**20:
            raise InputError(f"{path} is larger than the limit of {limit_mb} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def file_stamp(path: Path) -> tuple[int, ...]:
    """What changes when a file does: the key for caching anything read from it."""
    status = path.stat()
    # On Windows st_ctime is the time of creation, and elsewhere a copy may keep its st_mtime.
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def file_hash(path: Path) -> str:
    """The SHA-256 of a file. One that was just written may change again under the same stamp."""
    stamp = file_stamp(path)
    settled = abs(time.time() - stamp[0] / 1e9) > _COARSEST_FILE_CLOCK_S
    return (_file_hash if settled else _file_hash.__wrapped__)(path.absolute(), stamp)


@lru_cache(maxsize=1024)
def _file_hash(path: Path, _stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(kind: str = "models") -> Path:
    """Where trained models, or other things that take long, are kept between runs."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TWIN_CACHE_DIR") or user_cache_path("twin")).absolute() / kind


def is_path_key(key: str, value: Any) -> bool:
    """Settings that name an input file are called `path` or end in `_path`, or are a `scene`."""
    last = key.rpartition(".")[2]
    is_scene = last == "scene" and str(value).lower().endswith(".xml")
    return is_scene or last.rpartition("_")[2] == "path"


def by_content(document: Any) -> Any:
    """Settings with each input file's path replaced by its hash, so that moving it is no change."""
    if isinstance(document, list):
        return [by_content(item) for item in document]
    if not isinstance(document, dict):
        return document
    return {
        key: file_hash(Path(value))
        if is_path_key(key, value) and isinstance(value, str) and Path(value).is_file()
        else by_content(value)
        for key, value in document.items()
    }
