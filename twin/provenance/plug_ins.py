"""The identity of plug-ins, and the watch on them while a unit runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from twin.errors import InputError
from twin.files import digest, is_path_key
from twin.provenance.fingerprint import Fingerprint
from twin.provenance.imports import Imports
from twin.provenance.installed import count_as_plug_in, package_of
from twin.provenance.live import Live, Named
from twin.provenance.reads import Reads, watching


@dataclass
class Identity:
    hash: str
    known: bool
    """If not, the hash is one that no other run will have."""
    words: set[str]
    """Strings in its code and globals that might name a file."""
    reads: Reads = field(default_factory=Reads)
    """What it has read in this run, since it may keep a file's contents between units."""


def identity(cls: type) -> Identity:
    """A plug-in class as it stands when the scenario is read."""
    imports = Imports.current
    if cls not in imports.known:
        count_as_plug_in(cls.__module__)
        with imports.active(), watching(imports.reads):
            found = Fingerprint(cls)
        fresh = getattr(imports.modules.get(cls.__module__), cls.__name__, None) is cls
        known = found.complete or (fresh and imports.reads.complete)
        # All that is in a fresh module came from the files that were read to import it.
        rest = None if found.complete else imports.reads.files if known else imports.token
        imports.known[cls] = Identity(digest([found.hash, rest]), known, found.words)
    return imports.known[cls]


def _within(value: Any) -> Iterator[Any]:
    """Some settings, and all that is below them."""
    yield value
    if isinstance(value, BaseModel):
        value = [getattr(value, name) for name in type(value).model_fields]
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        if not isinstance(item, int | float | None):
            yield from _within(item)


def plug_ins_in(settings: Any) -> list[type]:
    """The user's classes among some settings, with those that a table such as `simulator` names."""
    classes = []
    for value in _within(settings):
        if isinstance(value, BaseModel):
            classes.append(type(value))
        elif isinstance(value, Named):
            classes.append(value.value)
    return [cls for cls in classes if package_of(cls.__module__) != "twin"]


def code_hash(settings: Any) -> str | None:
    """A hash of the plug-ins among some settings, or None if there are none."""
    hashes = [identity(cls).hash for cls in plug_ins_in(settings)]
    return digest(hashes) if hashes else None


@contextmanager
def running(settings: Sequence[Any], imports: Imports, sources: Reads) -> Iterator[Reads]:
    """Run plug-ins among their own modules, and gather what they read.

    `sources` is what their import read when the run was planned, perhaps in another process.
    """
    with imports.active():
        identities = [identity(cls) for cls in plug_ins_in(list(settings))]
        for path, known in sources.files.items():
            if imports.reads.files.get(path, known) != known:
                raise InputError(f"{path} was edited during the run; run it again")
        reads = Reads()
        for each in identities:
            reads.files |= each.reads.files
            reads.complete &= each.reads.complete
        own = [part for part in _within(list(settings)) if type(part) in imports.known]
        words = {v for part in own for k, v in part if isinstance(v, str) and not is_path_key(k, v)}
        texts = _within([part.model_dump() for part in own])
        words = words.union(*(text.words for text in texts if isinstance(text, Live)))
        named = _named_files(words.union(*(each.words for each in identities)), imports.folders)
        reads.files = named.files | reads.files
        try:
            with watching(reads):
                yield reads
        finally:
            for path in reads.written & named.files.keys():  # such as a plug-in's own log
                del reads.files[path]
            for each in identities:
                each.reads = reads


def _named_files(words: set[str], folders: Sequence[str]) -> Reads:
    """Files that compiled code, such as HDF5's, may open unseen."""
    named = Reads()
    for word in sorted(words):
        for path in word, *(str(Path(folder, word)) for folder in folders):
            with suppress(OSError, ValueError):
                if Path(path).is_file():
                    named.add(path)
    return named
