"""Validated settings, and the parts that are built from them."""

import importlib
import re
import reprlib
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import core_schema

from twin.errors import InputError, suggest
from twin.files import digest, file_hash


class KeyProblem(ValueError):
    """Raised by a validator to blame one key below the table that it checks."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _add_millisecond_keys(schema: dict[str, Any]) -> None:
    for key in [key for key in schema.get("properties", {}) if key.endswith("_slots")]:
        twin_key = f"^{key.removesuffix('slots')}ms$"
        schema.setdefault("patternProperties", {})[twin_key] = {"type": "number", "minimum": 0}


class Settings(BaseModel):
    """A table of a scenario. Keys and fixed choices may be typed in any letter case."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        validate_default=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        json_schema_extra=_add_millisecond_keys,
        protected_namespaces=(),
    )

    @model_validator(mode="before")
    @classmethod
    def _match_spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        names = {name.lower(): name for name in cls.model_fields}
        matched = {}
        for key, value in table.items():
            name = names.get(str(key).lower())
            if name is None and (name := names.get(re.sub("_ms$", "_slots", str(key).lower()))):
                value = _in_slots(key, value)
            if name is None:
                raise KeyProblem(key, f"unknown key; {suggest(str(key), cls.model_fields)}")
            matched[name] = _plain(value, cls.model_fields[name].annotation)
        return matched

    @classmethod
    def parse(cls, table: Any) -> Self:
        """The settings in a table, or an `InputError` that names each bad key."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(describe(error)) from None

    def document(self) -> dict[str, Any]:
        """The settings as a scenario file would hold them."""
        return self.model_dump(exclude_none=True)


SLOT_MS: ContextVar[Any] = ContextVar("slot_ms", default=None)
"""The slot length of the scenario that is being read."""


def _in_slots(key: str, milliseconds: Any) -> int:
    """Any key that ends in _slots may be given in milliseconds instead."""
    slot_ms, numbers = SLOT_MS.get(), (int, float)
    if not (type(milliseconds) in numbers and type(slot_ms) in numbers and slot_ms > 0):
        raise KeyProblem(key, "must be a number, within a scenario with a valid slot_ms")
    slots = milliseconds / slot_ms
    if not abs(slots) < 1e15 or abs(slots - round(slots)) > 1e-6:
        raise KeyProblem(
            key, f"must be a whole number of {slot_ms:g} ms slots; found {milliseconds:g}"
        )
    return round(slots)


def describe(error: ValidationError) -> str:
    """One line for each bad key: the key, what is wrong and what was found."""
    causes: dict[str, str] = {}
    for problem in error.errors():
        # Drop the labels that pydantic adds for the members of a union.
        path = [str(step) for step in problem["loc"] if not _UNION_LABEL.match(str(step))]
        raised = problem.get("ctx", {}).get("error")
        if raised is not None:
            path += [raised.key] if isinstance(raised, KeyProblem) else []
            cause = str(raised)
        elif problem["type"] == "missing":
            cause = "missing"
        else:
            wanted = "must be a table" if problem["type"] == "model_type" else problem["msg"]
            cause = (
                f"{wanted.replace('Input should', 'must')}; found {reprlib.repr(problem['input'])}"
            )
        causes.setdefault(".".join(path), cause)
    return "\n".join(f"{key}: {cause}" if key else cause for key, cause in causes.items())


_UNION_LABEL = re.compile(r"constrained-|\w*\[.*\]$")


def _choices(annotation: Any) -> dict[str, str]:
    if get_origin(annotation) is Literal:
        return {word.lower(): word for word in get_args(annotation) if isinstance(word, str)}
    return {k: v for inner in get_args(annotation) for k, v in _choices(inner).items()}


def _plain(value: Any, annotation: Any) -> Any:
    """A value as TOML would give it, and spelt as the choice that it stands for."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, annotation) for item in value]
    if isinstance(value, Path):
        return str(value)
    return (
        _choices(annotation).get(value.strip().lower(), value) if isinstance(value, str) else value
    )


class Part(Settings):
    """Settings with behaviour. Annotated attributes are its keys in a scenario.

    Each unit of a run works on its own copy, and `start` may add any state to that copy.
    """

    __setattr__ = object.__setattr__

    columns: ClassVar[Mapping[str, str]] = {}
    """Extra columns of the slot log, each with its unit."""

    def log(self, slot: int) -> Mapping[str, Any]:
        """At the end of a slot, each extra column's value: a number, or one for each UE."""
        return {}

    def code_hash(self) -> str | None:
        """For a plug-in, a hash of its code, so that results of an edited one are never reused."""
        own = [cls for cls in type(self).__mro__ if issubclass(cls, Part)]
        own = [cls for cls in own if cls.__module__.partition(".")[0] != "twin"]
        return digest([_code_of(cls) for cls in own]) if own else None


def _code_of(cls: type) -> Any:
    """A module's file; for a class from a script or notebook, which hold much else, its methods."""
    path = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if path and cls.__module__ != "__main__":
        return file_hash(Path(path))
    return [_instructions(f.__code__) for f in vars(cls).values() if isinstance(f, FunctionType)]


def _instructions(code: CodeType) -> Any:
    constants = [
        _instructions(c)
        if isinstance(c, CodeType)
        else sorted(repr(c))
        if isinstance(c, frozenset)
        else repr(c)
        for c in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A table with some keys changed, at any depth."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


@dataclass(frozen=True, eq=False)
class OneOf:
    """Marks a field that takes a part: by name, class or instance, or a table that names it."""

    base: type[Any]
    built_in: Mapping[str, type[Part]]
    key: str = "kind"

    def build(self, spec: Any) -> Part:
        """The part that `spec` describes."""
        if isinstance(spec, self.base):
            return spec.model_copy()
        table = dict(spec) if isinstance(spec, dict) else {self.key: spec}
        name = table.pop(self.key, None)
        if isinstance(name, self.base):  # settings given over an instance
            name, table = type(name), name.document() | table
        cls = self.find(name)
        if self.key in cls.model_fields and isinstance(name, str):
            table[self.key] = name
        return cls.model_validate(table)

    def find(self, name: Any) -> type[Part]:
        """The class behind a built-in name, a `module:Class` name or a class."""
        if isinstance(name, str) and ":" in name:
            name = _import_class(name, self.key)
        elif name is None or isinstance(name, str):
            word = (name or "").strip().lower()
            if word in self.built_in:
                return self.built_in[word]
            hint = suggest(word, [*self.built_in, "module:Class"])
            raise KeyProblem(
                self.key, f"{name!r} is unknown; {hint}" if word else f"missing; {hint}"
            )
        if not (isinstance(name, type) and issubclass(name, self.base)):
            raise KeyProblem(self.key, f"{name!r} is not a subclass of twin.{self.base.__name__}")
        if missing := getattr(name, "__abstractmethods__", None):
            raise KeyProblem(self.key, f"{name.__name__} must define {', '.join(sorted(missing))}")
        return name

    def document(self, part: Part) -> dict[str, Any]:
        """The table from which `build` makes this part again."""
        cls = type(part)
        name = self.names().get(cls, [f"{cls.__module__}:{cls.__qualname__}"])[0]
        return {self.key: name} | part.document()

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        dump = core_schema.plain_serializer_function_ser_schema(self.document)
        return core_schema.no_info_plain_validator_function(self.build, serialization=dump)

    def __get_pydantic_json_schema__(self, _schema: Any, _handler: Any) -> dict[str, Any]:
        plug_in = {"type": "string", "pattern": ".+:.+", "description": "module:Class"}
        tables = []
        for cls, names in self.names().items():
            table = cls.model_json_schema()
            table["properties"][self.key] = {"enum": names}
            tables.append(table)
        own = {"type": "object", "properties": {self.key: plug_in}, "required": [self.key]}
        return {"anyOf": [{"enum": list(self.built_in)}, plug_in, *tables, own]}

    def names(self) -> dict[type[Part], list[str]]:
        """The names of each built-in class."""
        known = self.built_in
        return {cls: [name for name in known if known[name] is cls] for cls in known.values()}


def _import_class(name: str, key: str) -> Any:
    module, _, attribute = name.strip().partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise KeyProblem(key, f"cannot load {name!r}: {type(error).__name__}: {error}") from None
