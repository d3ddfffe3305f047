"""Settings with behaviour, and how a scenario chooses one by name."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic_core import core_schema

from twin.errors import suggest
from twin.provenance import plug_ins
from twin.provenance.imports import Imports
from twin.provenance.own import own_code_hash as own_code_hash
from twin.settings import KeyProblem, Settings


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
        return plug_ins.code_hash(self)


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
    try:
        return Imports.current.load(name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise KeyProblem(key, f"cannot load {name!r}: {type(error).__name__}: {error}") from None


def look_in(folders: list[str]) -> None:
    """Have the scenario that is about to be read import its plug-ins afresh, from its folders."""
    Imports.current = Imports(folders)
    # For what a plug-in imports while its settings are checked:
    sys.path.extend(folder for folder in folders if folder not in sys.path)
