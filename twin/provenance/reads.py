"""Watching which files a plug-in reads by itself."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from twin.files import digest, file_hash
from twin.provenance.installed import is_installed, package_of, plug_in_packages

_READS = {"open", "os.listdir", "os.scandir", "ctypes.dlopen"}
_UNSEEN = {"subprocess.Popen", "os.system", "os.posix_spawn", "socket.connect", "sqlite3.connect"}
_EVENTS = _READS | _UNSEEN
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_COMPILED = (".pyc", ".nbi", ".nbc")


@dataclass
class Reads:
    """The files behind a result."""

    files: dict[str, str | None] = field(default_factory=dict)
    """The hash of each, by its path as it was opened. None stands for a missing file."""
    complete: bool = True
    """False if another program, a database or the network was asked too."""
    written: set[str] = field(default_factory=set)

    def add(self, path: str) -> None:
        if path not in self.files and path not in self.written:
            self.files[path] = content_hash(path)


def content_hash(path: str) -> str | None:
    """The hash of a file, or of the names in a folder."""
    place = Path(path)
    try:
        if place.is_dir():
            return digest(sorted(entry.name for entry in place.iterdir()))
        return file_hash(place) if place.is_file() else None
    except OSError:
        return None


def changed_files(files: Mapping[str, str | None]) -> list[str]:
    return [path for path, known in files.items() if content_hash(path) != known]


_watches: list[Reads] = []


@contextmanager
def watching(reads: Reads) -> Iterator[Reads]:
    """Add to `reads` what the user's code opens meanwhile."""
    _install_hook()
    _watches.append(reads)
    try:
        yield reads
    finally:
        _watches.pop()


def note(path: str) -> None:
    """Count a file as read, for everything that is watching."""
    for reads in _watches:
        reads.add(path)


def read_so_far() -> dict[str, Any]:
    """What the running unit has read, to keep with something that is cached."""
    reads = _watches[0] if _watches else Reads(complete=False)
    return {"files": dict(reads.files), "complete": reads.complete}


def read_again(earlier: Mapping[str, Any]) -> bool:
    """Whether all that `read_so_far` gave is unchanged. If so, it counts as read now too."""
    if not earlier["complete"] or changed_files(earlier["files"]):
        return False
    for path in earlier["files"]:
        note(path)
    return True


def take_over(others: Reads) -> None:
    """Count what was read for another unit as read by this one."""
    for reads in _watches:
        reads.files = others.files | reads.files
        reads.complete &= others.complete


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watches or not _is_users_doing(sys._getframe().f_back):
        return
    if event in _UNSEEN:
        for reads in _watches:
            reads.complete = False
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # a descriptor
        return
    path = os.fsdecode(arguments[0])
    if path.startswith(_SYSTEM_FOLDERS) or path.endswith(_COMPILED):
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        for reads in _watches:
            reads.written.add(path)
    else:
        note(path)


def _is_users_doing(frame: FrameType | None) -> bool:
    """Whether the nearest caller that is no library is the user's code, not twin or an import."""
    while frame:
        package, file = package_of(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if package == "twin" or file.startswith("<frozen importlib"):
            return False
        if package in plug_in_packages or not (is_installed(file) or file.startswith("<frozen")):
            return True
        frame = frame.f_back
    return False
