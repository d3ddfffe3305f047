"""Validated settings."""

import re
import reprlib
from contextvars import ContextVar
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from twin.errors import InputError, suggest
from twin.provenance.live import LIVE_TEXT, Live

FILLED_IN = "filled_in"
"""In any table of a written-out scenario, the key that lists what twin filled in."""


class KeyProblem(ValueError):
    """Raised by a validator to blame one key below the table that it checks."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _add_other_keys(schema: dict[str, Any]) -> None:
    schema["patternProperties"] = {f"^{FILLED_IN}$": {"type": "string"}}
    for key in [key for key in schema.get("properties", {}) if key.endswith("_slots")]:
        twin_key = f"^{key.removesuffix('slots')}ms$"
        schema["patternProperties"][twin_key] = {"type": "number", "minimum": 0}


class Settings(BaseModel):
    """A table of a scenario. Keys and fixed choices may be typed in any letter case."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        validate_default=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        json_schema_extra=_add_other_keys,
        protected_namespaces=(),
    )

    @model_validator(mode="before")
    @classmethod
    def _match_spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        names = {name.lower(): name for name in cls.model_fields}
        matched: dict[str, Any] = {}
        for key, given in table.items():
            if key == FILLED_IN:
                continue
            name, value = names.get(str(key).lower()), given
            if name is None and (name := names.get(re.sub("_ms$", "_slots", str(key).lower()))):
                value = _in_slots(key, value)
            if name is None:
                raise KeyProblem(key, f"unknown key; {suggest(str(key), cls.model_fields)}")
            value = _plain(_with_objects(value, name), cls.model_fields[name].annotation)
            if name in matched and matched[name] != value:
                first = next(k for k in table if meaning(str(k).lower()) == meaning(name.lower()))
                raise KeyProblem(
                    key, f"is {given!r}, but {first} = {table[first]!r} says otherwise; keep one"
                )
            matched[name] = value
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
            cause = "missing, and it has no default"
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


def _with_objects(value: Any, key: str) -> Any:
    """A value with its live objects in the place of their texts."""
    if isinstance(value, Live):
        return value.value
    if isinstance(value, str) and (match := LIVE_TEXT.fullmatch(value)):
        raise KeyProblem(
            key,
            f"was a Python object ({match[1]}), which a file cannot hold; run this from Python, "
            "with the object as an override of this key",
        )
    if type(value) is dict:
        return {step: _with_objects(item, f"{key}.{step}") for step, item in value.items()}
    return [_with_objects(item, key) for item in value] if type(value) is list else value


def _takes(annotation: Any, value: Any, depth: int = 0) -> bool:
    """Whether an annotation allows this object, within `depth` lists."""
    annotation = getattr(annotation, "__value__", annotation)  # of an alias, such as NDArray
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Any, object) or (depth and annotation is list):
        return True
    if kind in (Union, UnionType, Annotated):
        return any(_takes(each, value, depth) for each in inner)
    if depth:
        return any(_takes(each, value, depth - 1) for each in inner)
    return isinstance(kind, type) and isinstance(value, kind)


def _plain(value: Any, annotation: Any, depth: int = 0) -> Any:
    """A value as TOML would give it, and spelt as the choice that it stands for.

    An array or a tensor stays one where the annotation allows it.
    """
    is_array = hasattr(value, "tolist")
    if isinstance(value, np.generic) or (is_array and not _takes(annotation, value, depth)):
        value = value.tolist()
    if type(value) in (list, tuple):
        return [_plain(item, annotation, depth + 1) for item in value]
    if isinstance(value, Path):
        return str(value)
    return (
        _choices(annotation).get(value.strip().lower(), value) if isinstance(value, str) else value
    )


def meaning(key: str) -> str:
    """One name for the keys that give the same setting in slots and as a time."""
    return "slot" if key == "time_s" else re.sub("_ms$", "_slots", key)


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A table with some keys changed, at any depth. A key replaces its twin in other units."""
    replaced = set(map(meaning, changes))
    result = {k: v for k, v in base.items() if k in changes or meaning(k) not in replaced}
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result
