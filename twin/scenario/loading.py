"""From a scenario's name or file, and overrides, to its tables."""

import copy
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twin.choices import look_in
from twin.errors import InputError, suggest
from twin.files import is_path_key, read_text, user_path
from twin.scenario.presets import PRESETS

Source = str | Path | Mapping[str, Any]
Key = tuple[str, ...]
_LONGEST_LIST = 1_000_000


def bundled() -> dict[str, Path]:
    """The scenarios that come with twin: inside the package, or beside it in a checkout."""
    here = Path(__file__).parent
    folder = here / "bundled" if (here / "bundled").is_dir() else here.parents[1] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


@dataclass
class Document:
    """A scenario's tables as the user gave them, with lower-case keys and absolute paths."""

    name: str
    label: str
    """How messages refer to it."""
    tables: dict[str, Any]
    folders: list[str]
    """Where plug-in modules are looked for, after the installed packages."""

    @classmethod
    def read(cls, source: Source, overrides: Mapping[str, Any] | None = None) -> "Document":
        if isinstance(source, Mapping):
            name, label, folder, tables = "scenario", "scenario", Path.cwd(), dict(source)
        else:
            path = _find(source)
            name, label, folder = path.stem, str(source), path.absolute().parent
            try:
                tables = tomllib.loads(read_text(path, limit_mb=10))
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise InputError(f"{label} is not valid TOML: {error}") from None
        if not tables and not isinstance(source, Mapping):
            raise InputError(f"{label} is empty; twin init writes a scenario to start from")
        tables = _normalised(tables, (), folder)
        tables.setdefault("policies", {preset: {} for preset in PRESETS})
        document = cls(name, label, tables, list(dict.fromkeys([str(folder), str(Path.cwd())])))
        look_in(document.folders)
        return document.changed({parse_key(key): value for key, value in (overrides or {}).items()})

    def changed(self, values: Mapping[Key, Any]) -> "Document":
        """A copy with some keys set. A path among the values is relative to the current folder."""
        tables = copy.deepcopy(self.tables)
        for key, value in values.items():
            _assign(tables, key, 0, _normalised(value, key, Path.cwd()))
        return Document(self.name, self.label, tables, self.folders)


def _find(source: str | Path) -> Path:
    path, known = user_path(source), bundled()
    if path.is_file():
        return path
    if str(source).lower() in known:
        return known[str(source).lower()]
    raise InputError(
        f"{source} is neither a file nor a bundled scenario; {suggest(str(source), known)}"
    )


def parse_key(dotted: str) -> Key:
    """The steps of a dotted key. A step with a dot in it goes in quotes, as in TOML."""
    steps = dotted.split(".")
    if '"' in dotted or "'" in dotted:
        try:
            table, steps = tomllib.loads(f"{dotted} = 0"), []
        except tomllib.TOMLDecodeError:
            raise InputError(f"{dotted} is not a dotted key such as ues.speed_kmh") from None
        while isinstance(table, dict):
            ((step, table),) = table.items()
            steps.append(step)
    key: Key = ()
    for step in steps:
        key += (_spelt(step.strip(), key),)
    return key


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE with a TOML value. A shell strips quotes, so a bare word is taken as text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as ues.speed_kmh=60; found {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        words = value.strip()
        if words.startswith("[") and words.endswith("]") and "[" not in words[1:]:
            return key, [parse_setting(f"{key}={word}")[1] for word in words[1:-1].split(",")]
        return key, {"true": True, "false": False, "inf": float("inf")}.get(words.lower(), words)


def _spelt(step: str, parent: Key) -> str:
    """Keys are case-blind, but for the names of policies, and sweep keys that may hold one."""
    keep = parent in (("policies",), ("sweep", "policies")) or (
        parent == ("sweep",) and "." in step
    )
    return step if keep else step.lower()


def _normalised(value: Any, key: Key, folder: Path) -> Any:
    if isinstance(value, Mapping):
        table = {}
        for step, item in value.items():
            step = _spelt(str(step), key)
            if step in table:
                raise InputError(
                    f"{'.'.join((*key, step))}: is given twice, in different letter case"
                )
            table[step] = _normalised(item, (*key, step), folder)
        return table
    if isinstance(value, list | tuple | range | np.ndarray):
        count = value.size if isinstance(value, np.ndarray) else len(value)
        if count > _LONGEST_LIST:
            raise InputError(f"{'.'.join(key)}: has {count} values; the limit is {_LONGEST_LIST}")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_normalised(item, key, folder) for item in value]
    if (
        isinstance(value, str | Path)
        and key
        and is_path_key(key[-1].lower())
        and key[:-1] != ("policies",)
    ):
        return str(folder / user_path(value))
    return value


def _assign(table: Any, key: Key, depth: int, value: Any) -> None:
    """Set a key. `*` stands for every entry, and None removes one."""
    step, last = key[depth], depth == len(key) - 1
    places: list[Any] = [step]
    if isinstance(table, list):
        places = [k for k in range(len(table)) if step in ("*", str(k))]
        if not places:
            raise InputError(
                f"{'.'.join(key)}: {key[depth - 1]} has {len(table)} entries, counted from 0"
            )
    elif step == "*":
        places = list(table)
    for place in places:
        if last and value is None and isinstance(table, dict):
            table.pop(place, None)
        elif last:
            table[place] = copy.deepcopy(value)
        else:
            inner = table[place] if isinstance(table, list) else table.setdefault(place, {})
            if not isinstance(inner, dict | list):  # a bare name, which now gets settings too
                if depth == 0 and step != "channel":
                    raise InputError(f"{'.'.join(key)}: {step} is a value, not a table")
                names = (
                    "model"
                    if step == "channel"
                    else "preset"
                    if key[:depth] == ("policies",)
                    else "kind"
                )
                inner = table[place] = {names: inner}
            _assign(inner, key, depth + 1, value)
