"""A hash of a live class: its code, and every value that the code can reach."""

import copyreg
import dis
import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cached_property, reduce
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, get_args

from twin.files import digest
from twin.provenance.installed import (
    is_installed,
    is_library,
    library_version,
    package_of,
    plug_in_packages,
)
from twin.provenance.reads import content_hash

_OPEN_ENDED_BUILT_INS = {"globals", "eval", "exec", "__import__"}
_OPEN_ENDED_NAMES = {"import_module", "__main__"}
_READ_ENVIRONMENT = {"environ", "getenv"}
_LONGEST_PATH = 1000


class Fingerprint:
    """Follows globals, closures, class attributes and imports, as far as the libraries."""

    def __init__(self, value: Any) -> None:
        self.complete = True
        """False if the code reaches something whose state cannot be read."""
        self.words: set[str] = set()
        """The strings on the way that might name a file."""
        self._seen: dict[int, tuple[Any, str]] = {}
        self.hash = self._of(value)

    def _of(self, value: Any) -> str:
        if type(value) in (type(None), bool, int, float, complex):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            try:
                self._seen[id(value)] = value, digest(self._describe(value))
            except Exception:  # the user's objects may raise anything, as open files and locks do
                self.complete = False
        return self._seen[id(value)][1]

    def _each(self, *values: Any) -> list[str]:
        return [self._of(value) for value in values]

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or isinstance(value, PurePath):
            if len(text := str(value)) < _LONGEST_PATH and {".", "/"} & set(text):
                self.words.add(text)
            return text
        if kind in (bytes, bytearray):
            return ["bytes", hashlib.sha256(value).hexdigest()]
        if kind in (list, tuple, set, frozenset):
            items = self._each(*value)
            return [kind.__name__, items if kind in (list, tuple) else sorted(items)]
        if kind in (dict, MappingProxyType):
            return ["dict", self._each(*value), self._each(*value.values())]
        if isinstance(value, ModuleType):
            return self._module(value)
        if _is_from_library(value):
            return [
                value.__module__,
                value.__qualname__,
                library_version(package_of(value.__module__)),
            ]
        if isinstance(value, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CodeType:
            signature = value.co_varnames, value.co_argcount, value.co_flags
            steps = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names
            return self._each(*signature, *steps)
        return self._object(value)

    def _module(self, module: ModuleType) -> Any:
        if is_library(module.__name__):
            return [module.__name__, library_version(package_of(module.__name__))]
        self.complete &= module.__name__ != "__main__"
        names = {name: item for name, item in vars(module).items() if not name.startswith("__")}
        return [_sources(vars(module)), self._of(names)]

    def _class(self, cls: type) -> Any:
        """Names in double underscores are Python's and pydantic's records, unless they are code."""
        attributes = {
            name: item
            for name, item in sorted(vars(cls).items())
            if not name.startswith(("__", "_abc_"))
            or name == "__private_attributes__"
            or isinstance(item, FunctionType | classmethod | staticmethod)
        }
        attributes.pop("__annotate_func__", None)  # its closure holds all those records
        fields = getattr(cls, "__pydantic_fields__", {}).values()
        nested = [inner for field in fields for inner in _classes_in(field.annotation)]
        return [cls.__qualname__, self._each(cls.__bases__, attributes, nested)]

    def _function(self, function: FunctionType) -> Any:
        names, code = function.__globals__, function.__code__
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        own = self._each(
            code, cells, function.__defaults__, function.__kwdefaults__, vars(function)
        )
        if is_library(names.get("__name__")):  # made by a library, as a decorator's wrapper is
            return own
        return [own, _sources(names), self._each(*self._reached(code, names))]

    def _reached(self, code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
        """The globals, modules and environment variables that some code uses."""
        self.complete &= not _OPEN_ENDED_NAMES & set(code.co_names)
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                self.complete &= step.argval not in _OPEN_ENDED_BUILT_INS
                yield names.get(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, wanted = steps[place - 2].argval, steps[place - 1].argval
                yield _imported(step.argval, names, wanted, level)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self._reached(constant, names)
            elif isinstance(constant, str) and _READ_ENVIRONMENT & set(code.co_names):
                yield os.environ.get(constant)

    def _object(self, value: Any) -> Any:
        if isinstance(value, property):
            return self._each(value.fget, value.fset)
        if isinstance(value, cached_property):
            return self._of(value.func)
        if is_library(type(value).__module__):
            if hasattr(value, "cache_clear"):  # a cache would hide old globals, and what was read
                value.cache_clear()
            if hasattr(value, "__wrapped__"):
                return [type(value).__name__, self._of(value.__wrapped__)]
            if hasattr(value, "detach") and hasattr(value, "numpy"):  # a tensor pickles its address
                return self._each(value.detach().cpu().numpy(), value.requires_grad)
        recipe = copyreg.dispatch_table.get(type(value))
        parts = recipe(value) if recipe else value.__reduce_ex__(4)
        if isinstance(parts, str):  # the name of a global
            return [parts, self._each(getattr(value, "__module__", None))]
        return self._each(*(list(part) if isinstance(part, Iterator) else part for part in parts))


def _is_from_library(value: Any) -> bool:
    """Whether it is a function or a class that a library offers under its name."""
    if not (callable(value) and hasattr(value, "__qualname__")):
        return False
    module = getattr(value, "__module__", None)
    steps = value.__qualname__.split(".")
    found = reduce(
        lambda owner, step: getattr(owner, step, None), steps, sys.modules.get(module or "")
    )
    return found is value and is_library(module)


def _sources(names: dict[str, Any]) -> list[str | None]:
    """The files of a module and of those that it imports, for what they do as they are imported.

    A script or a notebook holds much else, and is known by its objects alone.
    """
    if names.get("__name__") == "__main__" or "__file__" not in names:
        return []
    modules = [item for item in names.values() if isinstance(item, ModuleType)]
    files = [vars(each).get("__file__") for each in modules if not is_library(each.__name__)]
    return [content_hash(file) for file in [names["__file__"], *files] if file]


def _imported(name: str, names: dict[str, Any], wanted: Any, level: int) -> Any:
    """What an import inside a function will give. A library is not loaded just to be named."""
    if not level:
        package = package_of(name)
        spec = find_spec(package)
        if not spec:
            return None
        if package in ("twin", *sys.builtin_module_names) or _is_installed_spec(spec):
            return name, library_version(package)
    return __import__(name, names, None, wanted, level)


def _is_installed_spec(spec: ModuleSpec) -> bool:
    places = [spec.origin or "", *(spec.submodule_search_locations or ())]
    installed = spec.origin == "frozen" or any(map(is_installed, places))
    return installed and spec.name not in plug_in_packages


def _classes_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and not is_library(annotation.__module__):
        yield annotation
    for inner in get_args(annotation):
        yield from _classes_in(inner)
