"""The errors that twin raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A scenario, file or argument is wrong. The message names the cause and what would work."""


class PartError(RuntimeError):
    """A part of a policy, or a channel model, broke its contract."""


class RunError(RuntimeError):
    """Some units of a run failed. The others finished and are in the run folder."""


class WriteError(OSError):
    """A file could not be written, as on a full disk. What was there before is unchanged."""


@contextmanager
def within(prefix: str, joint: str = ".") -> Iterator[None]:
    """Put the enclosing key, or the file's name, before each line of an `InputError`."""
    try:
        yield
    except InputError as error:
        lines = str(error).splitlines()
        raise InputError(
            "\n".join(prefix + joint * bool(prefix) + line for line in lines)
        ) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or all of them."""
    known = list(choices)
    nearest = get_close_matches(word, known, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return "choose from " + ", ".join(known) if known else "there are none to choose from"
