"""Tables, figures and reports, which replace only what twin itself wrote.

A hidden file in each folder lists them by content, command and name. So one that the user has
edited, or made under the same name, is the user's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from twin.errors import InputError
from twin.files import digest, file_hash, replacing, writing

_LEDGER = ".twin-outputs"


def _entry(path: Path, command: str, content: Path) -> str:
    return digest([file_hash(content), command, path.name])


def _entries(path: Path) -> str:
    ledger = path.with_name(_LEDGER)
    return ledger.read_text("ascii", "replace") if ledger.is_file() else ""


def is_replaceable(path: Path, command: str) -> bool:
    """Whether there is no such file, or just what this command wrote there."""
    if not path.exists():
        return True
    return path.is_file() and _entry(path, command, path) in _entries(path)


def check_replaceable(path: Path, command: str, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file; name a file to write")
    if not overwrite and not is_replaceable(path, command):
        raise InputError(
            f"{path} was not written by twin {command}, or has been edited since; choose another "
            "name, or pass --overwrite"
        )


def free_name(path: Path, command: str) -> Path:
    """The path itself or, if the user's file is there, NAME-2 or a later one."""
    names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
    return next(name for name in names if is_replaceable(name, command))


def record(path: Path, command: str, content: Path) -> None:
    """Enter the contents of one file as this command's output at `path`."""
    if (entry := _entry(path, command, content)) not in _entries(path):
        with writing(path), path.with_name(_LEDGER).open("a", encoding="ascii") as ledger:
            ledger.write(entry + "\n")


@contextmanager
def publishing(path: Path, command: str) -> Iterator[Path]:
    """As `replacing`, and the file is recorded."""
    with replacing(path) as draft:
        yield draft
        record(path, command, draft)


def write_text(path: Path, command: str, text: str) -> None:
    with publishing(path, command) as draft:
        draft.write_text(text, "utf-8")
