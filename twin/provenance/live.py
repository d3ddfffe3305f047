"""Python objects among settings, such as a network, an array or a function."""

import inspect
import io
import pickle
import re
from datetime import date, time
from typing import Any, Self

from twin.files import digest
from twin.provenance.fingerprint import Fingerprint
from twin.provenance.imports import Imports
from twin.provenance.reads import watching

SCALARS = str, int, float, date, time, type(None)
"""What a scenario's tables hold, beside lists and other tables."""
LIVE_TEXT = re.compile(r"<live (\S+) [0-9a-f]{16}>")
_OUTSIDE_AN_AGENT = {"env": None, "_vec_normalize_env": None, "_logger": None}


class Text(str):
    """The text for a value in a scenario's tables. In memory, it also holds the value."""

    value: Any

    @classmethod
    def holding(cls, text: str, value: Any) -> Self:
        self = cls(text)
        self.value = value
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self


class Named(Text):
    """A class as `module:Class`, even one that could not be imported by that name."""

    @classmethod
    def of(cls, kind: type) -> Self:
        return cls.holding(f"{kind.__module__}:{kind.__qualname__}", kind)


class Live(Text):
    """An object as its type and a hash of its content. Once written out, the object is gone."""

    words: set[str]
    """Strings in it that might name a file."""

    @classmethod
    def of(cls, value: Any) -> Self:
        imports = Imports.current
        with imports.active(), watching(imports.reads):
            found = Fingerprint(value)
        content = digest([found.hash, None if found.complete else imports.token])
        self = cls.holding(f"<live {type(value).__name__} {content}>", value)
        self.words = found.words
        return self


class Copier(pickle.Pickler):
    """Copies objects as a worker would get them, but shares their classes and functions.

    What two objects have in common, as a network and its optimiser do, their copies have too.
    """

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL)
        self._reader = _Reader(self._file)

    def copy(self, value: Any) -> Any:
        self.dump(value)
        self._file.seek(0)
        copied = self._reader.load()
        self._file.seek(0)
        self._file.truncate()
        return copied

    def persistent_id(self, value: Any) -> int | None:
        if not callable(value) or inspect.ismethod(value) or not hasattr(value, "__qualname__"):
            return None
        self._reader.code.append(value)
        return len(self._reader.code) - 1

    def reducer_override(self, value: Any) -> Any:
        """A Stable-Baselines3 model leaves its environment and logger behind, as when saved."""
        if not hasattr(type(value), "_excluded_save_params"):
            return NotImplemented
        state = vars(value) | _OUTSIDE_AN_AGENT | {"_custom_logger": False}
        return object.__new__, (type(value),), state


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.code: list[Any] = []

    def persistent_load(self, place: int) -> Any:
        return self.code[place]
