"""Importing the user's modules afresh for each scenario that is read."""

import importlib
import io
import pickle
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any, ClassVar

import cloudpickle

from twin.provenance.installed import is_installed, location, package_of
from twin.provenance.reads import Reads, note, watching

_CACHED_FUNCTION: Any = type(lru_cache(print))


class Imports:
    """The user's modules as one reading of a scenario sees them.

    They are kept apart from `sys.modules`, so that they are today's files from this scenario's
    folders, whatever the process imported before, and the user's own imports stay as they are.
    """

    current: ClassVar[Imports]
    """Those of the scenario that was read last, or of the unit that is running."""

    def __init__(self, folders: Sequence[str], token: str | None = None) -> None:
        self.folders, self.token = list(folders), token or uuid.uuid4().hex
        self.modules: dict[str, ModuleType] = {}
        self.reads = Reads()
        """The sources, and the data that they read as they were imported."""
        self.known: dict[type, Any] = {}
        """What has been found out about each plug-in class."""
        self._path = [*filter(is_installed, sys.path), *folders, *sys.path]
        self._loaded: dict[str, Any] = {}
        self._active = False
        importlib.invalidate_caches()

    def __reduce__(self) -> Any:
        return _in_worker, (tuple(self.folders), self.token)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Meanwhile, `import` gives these modules."""
        if self._active:
            yield
            return
        outer, path, hidden = Imports.current, sys.path[:], _take_user_modules()
        Imports.current, sys.path[:], self._active = self, self._path, True
        unfindable = {p for p in map(package_of, hidden) if p in hidden and not find_spec(p)}
        borrowed = {name: hidden[name] for name in hidden if package_of(name) in unfindable}
        sys.modules.update(borrowed | self.modules)
        sys.meta_path.insert(0, _FromSource)
        try:
            yield
        finally:
            sys.meta_path.remove(_FromSource)
            self.modules = {n: m for n, m in _take_user_modules().items() if n not in borrowed}
            sys.modules.update(hidden)
            Imports.current, self._path, sys.path[:], self._active = outer, sys.path[:], path, False

    def load(self, name: str) -> Any:
        """What `module:attribute` names."""
        module, _, attribute = name.strip().partition(":")
        if name in self._loaded:
            return self._loaded[name]
        with self.active(), watching(self.reads):
            found = getattr(importlib.import_module(module), attribute)
            if hasattr(found, "model_rebuild"):  # pydantic needs the module to read annotations
                found.model_rebuild()
        return self._loaded.setdefault(name, found)

    def pack(self, value: Any) -> bytes:
        """A pickle that refers to these modules, and holds the user's live objects by value."""
        with self.active(), io.BytesIO() as file:
            _LivePickler(file).dump(value)
            return file.getvalue()

    def unpack(self, packed: bytes) -> Any:
        with self.active(), watching(self.reads):
            return pickle.loads(packed)


Imports.current = Imports([])


@lru_cache(maxsize=1)
def _in_worker(folders: tuple[str, ...], token: str) -> Imports:
    """A worker imports once for each run, so that a later edit does not disturb it."""
    return Imports(folders, token)


def _take_user_modules() -> dict[str, ModuleType]:
    """Remove them from `sys.modules`, but for compiled packages, which cannot be loaded twice."""
    places = {name: location(module) for name, module in list(sys.modules.items())}
    own = {n for n, place in places.items() if place and "." not in n and not is_installed(place)}
    own -= {"twin", "__main__", "__mp_main__"}
    names = [name for name in places if package_of(name) in own]
    own -= {package_of(n) for n in names if str(places[n]).endswith(tuple(EXTENSION_SUFFIXES))}
    return {name: sys.modules.pop(name) for name in names if package_of(name) in own}


class _Source(SourceFileLoader):
    """Never uses a .pyc file, which misses an edit within the second of the one before."""

    def get_code(self, fullname: str) -> CodeType:
        note(self.path)
        return self.source_to_code(self.get_data(self.path), self.path)


class _FromSource:
    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if package_of(name) == "twin":
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not cls)
        spec = next(filter(None, specs), None)
        if spec and type(spec.loader) is SourceFileLoader and not is_installed(spec.loader.path):
            spec.loader = _Source(name, spec.loader.path)
        return spec


class _LivePickler(cloudpickle.Pickler):
    """Also takes by value what cloudpickle would leave the worker to import by its name."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is not value:
            names = {name: item for name, item in vars(value).items() if name != "__builtins__"}
            return ModuleType, (value.__name__,), names
        if isinstance(value, _CACHED_FUNCTION) and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _is_importable(function: Any) -> bool:
    module = sys.modules.get(function.__module__)
    return function.__module__ != "__main__" and getattr(module, function.__name__, 0) is function


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
