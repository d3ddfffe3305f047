"""Settings with behaviour, and how a scenario chooses one by name."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, model_serializer
from pydantic_core import core_schema

from twin.errors import suggest
from twin.provenance import plug_ins
from twin.provenance.fingerprint import Fingerprint
from twin.provenance.imports import Imports
from twin.provenance.live import SCALARS, Live, Named
from twin.provenance.own import own_code_hash as own_code_hash
from twin.settings import KeyProblem, Settings


class Part(Settings):
    """Settings with behaviour. Annotated attributes are its keys in a scenario.

    Each unit of a run works on its own copy, and `start` may add any state to that copy. A
    setting may hold any Python object, which its document shows as a `Live` text.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)
    __setattr__ = object.__setattr__

    columns: ClassVar[Mapping[str, str]] = {}
    """Extra columns of the slot log, each with its unit."""

    def log(self, slot: int) -> Mapping[str, Any]:
        """At the end of a slot, each extra column's value: a number, or one for each UE."""
        return {}

    def code_hash(self) -> str | None:
        """For a plug-in, a hash of its code, so that results of an edited one are never reused."""
        return plug_ins.code_hash(self)

    def rebuilt(self) -> Self:
        """A checked copy, made from its settings alone. Raises if that would lose anything."""
        cls, own = type(self), vars(self)
        given = {key: own[key] for key in self.model_fields_set}
        try:
            part = cls.model_validate(given)
        except TypeError as error:
            raise KeyProblem("kind", f"{cls.__name__} must not define __init__: {error}") from None
        changed = {key: own[key] for key in own if key not in given and not _same(self, part, key)}
        for key in sorted(changed.keys() - cls.model_fields.keys()):
            raise KeyProblem(
                key,
                f"is set on this {cls.__name__} but is not one of its settings, so no unit would "
                f"get it; annotate it in the class, as `{key.lstrip('_')}: "
                f"{type(own[key]).__name__}`, or set it in start()",
            )
        return cls.model_validate(given | changed) if changed else part

    @model_serializer(mode="wrap")
    def _with_live_texts(self, dump: Any) -> Any:
        table, fields = dump(self), type(self).model_fields
        for key in table.keys() & fields.keys():
            declared = [*fields[key].metadata, *_mentioned(fields[key].annotation)]
            if not _fits_a_file(value := getattr(self, key), declared):
                table[key] = _as_text(value)
        return table


def _same(part: Part, again: Part, key: str) -> bool:
    """Whether an attribute of a part comes back when it is built again."""
    if key not in vars(again):
        return isinstance(getattr(type(part), key, None), cached_property)
    one, other = vars(part)[key], vars(again)[key]
    return one is other or Fingerprint(one).hash == Fingerprint(other).hash


def _mentioned(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _mentioned(inner)


def _fits_a_file(value: Any, declared: list[Any]) -> bool:
    """Whether a table would give the value back, to a field that mentions the `declared` types."""
    if type(value) in (list, tuple):
        return all(item is not None and _fits_a_file(item, declared) for item in value)
    if type(value) is dict:
        return all(isinstance(k, str) and _fits_a_file(v, declared) for k, v in value.items())
    if isinstance(value, Part):
        return any(each is type(value) or isinstance(each, OneOf) for each in declared)
    if isinstance(value, BaseModel) and type(value) in declared:
        fields = type(value).model_fields.items()
        return all(_fits_a_file(getattr(value, k), [*_mentioned(f.annotation)]) for k, f in fields)
    return isinstance(value, SCALARS)


def _as_text(value: Any) -> Any:
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {key: _as_text(item) for key, item in value.items()}
    return value if _fits_a_file(value, []) else Live.of(value)


@dataclass(frozen=True, eq=False)
class OneOf:
    """Marks a field that takes a part: by name, class or instance, or a table that names it."""

    base: type[Any]
    built_in: Mapping[str, type[Part]]
    key: str = "kind"

    def build(self, spec: Any) -> Part:
        """The part that `spec` describes."""
        if isinstance(spec, self.base):
            return spec.rebuilt()
        table = dict(spec) if isinstance(spec, dict) else {self.key: spec}
        name = table.pop(self.key, None)
        if isinstance(name, self.base):  # settings given over an instance
            name, table = type(name), name.rebuilt().document() | table
        cls = self.find(name)
        if self.key in cls.model_fields and isinstance(name, str):
            table[self.key] = name
        return cls.model_validate(table)

    def find(self, name: Any) -> type[Part]:
        """The class behind a built-in name, a `module:Class` name or a class."""
        if isinstance(name, Named):
            name = name.value
        elif isinstance(name, str) and ":" in name:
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
        name = self.names().get(cls, [Named.of(cls)])[0]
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
    try:
        return Imports.current.load(name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise KeyProblem(key, f"cannot load {name!r}: {type(error).__name__}: {error}") from None


def look_in(folders: list[str]) -> None:
    """Have the scenario that is about to be read import its plug-ins afresh, from its folders."""
    Imports.current = Imports(folders)
    # For what a plug-in imports while its settings are checked:
    sys.path.extend(folder for folder in folders if folder not in sys.path)
