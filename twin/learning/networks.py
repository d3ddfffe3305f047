"""Naming a model in a scenario, without importing torch for the built-in ones."""

import importlib
from typing import Any

from pydantic_core import core_schema

from twin.errors import suggest
from twin.provenance.imports import Imports

_BUILT_IN = {"cvae": "Cvae", "mixture": "Mixture"}


class _Networks:
    """Marks a field that holds a built-in model's name, or a user's subclass of `twin.Model`."""

    def check(self, value: Any) -> Any:
        if isinstance(value, str) and ":" not in value:
            if (name := value.strip().lower()) not in _BUILT_IN:
                raise ValueError(
                    f"{value!r} is unknown; {suggest(name, [*_BUILT_IN, 'module:Class'])}"
                )
            return name
        from twin.learning.model import Model

        try:
            cls = Imports.current.load(value) if isinstance(value, str) else value
        except Exception as error:  # importing runs the user's code, which may raise anything
            raise ValueError(f"cannot load {value!r}: {type(error).__name__}: {error}") from None
        if not (isinstance(cls, type) and issubclass(cls, Model)):
            raise ValueError(f"{value!r} is not a subclass of twin.Model")
        if cls.__abstractmethods__:
            raise ValueError(f"{cls.__name__} must define {', '.join(cls.__abstractmethods__)}")
        return cls

    def name(self, value: Any) -> str:
        return value if isinstance(value, str) else f"{value.__module__}:{value.__qualname__}"

    def load(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return getattr(importlib.import_module(f"twin.learning.models.{value}"), _BUILT_IN[value])

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        dump = core_schema.plain_serializer_function_ser_schema(self.name)
        return core_schema.no_info_plain_validator_function(self.check, serialization=dump)

    def __get_pydantic_json_schema__(self, _schema: Any, _handler: Any) -> dict[str, Any]:
        return {"type": "string"}


NETWORKS = _Networks()
