"""How far long work has got. Loops keep count, and a listener looks now and then."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class Count(NamedTuple):
    label: str
    done: int
    total: int


Source = Callable[[], list[Count]]
_PERIOD_S = 0.25
_sources: ContextVar[list[Source] | None] = ContextVar("sources", default=None)


def progress[T](items: Sequence[T], label: str) -> Iterator[T]:
    """The steps of a loop, which are counted if anyone listens."""
    return progress_by(items, label, len(items), lambda _: 1) if is_heard() else iter(items)


def progress_by[T](
    items: Iterable[T], label: str, total: int, size: Callable[[T], int]
) -> Iterator[T]:
    """The same for items that each make up `size(item)` of a total."""
    done = 0
    with reporting(lambda: [Count(label, done, total)]):
        for item in items:
            share = size(item)
            yield item
            done += share


def is_heard() -> bool:
    return _sources.get() is not None


@contextmanager
def reporting(source: Source) -> Iterator[None]:
    """Meanwhile, the listener also hears of these counts."""
    sources = _sources.get()
    sources = [] if sources is None else sources
    sources.append(source)
    try:
        yield
    finally:
        sources.remove(source)


@contextmanager
def listening(listener: Callable[[list[Count]], None]) -> Iterator[None]:
    """Meanwhile, another thread tells the listener of the loops under way, the outermost first."""
    sources: list[Source] = []
    stop = threading.Event()

    def look() -> None:
        while not stop.wait(_PERIOD_S):
            with suppress(OSError):  # a full disk or a closed pipe is for the work to find
                listener([count for source in sources[:] for count in source()])

    token, thread = _sources.set(sources), threading.Thread(target=look, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        _sources.reset(token)


@contextmanager
def posting(path: Path) -> Iterator[None]:
    """Meanwhile, keep the counts in a file, which another process or machine can read."""

    def post(counts: list[Count]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}")
        draft.write_text(json.dumps(counts), "utf-8")
        draft.replace(path)

    try:
        with listening(post):
            yield
    finally:
        with suppress(OSError):
            path.unlink()


def posted(folder: Path) -> dict[str, list[Count]]:
    """The counts in a folder, by the name of their file."""
    found = {}
    for path in sorted(folder.glob("[!.]*")):
        with suppress(OSError, ValueError):  # its work has just ended
            found[path.name] = [Count(*count) for count in json.loads(path.read_bytes())]
    return found
