"""From a scenario's name or file, and overrides, to its tables."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from twin.choices import look_in
from twin.errors import InputError, suggest, within
from twin.files import is_path_key, read_text, user_path
from twin.provenance.live import Copier
from twin.scenario.frozen import is_frozen, thawed
from twin.scenario.keys import Key, assign, copied, dotted, leaves, parse_key, spelt
from twin.scenario.objects import taken_in
from twin.scenario.presets import PRESETS
from twin.scenario.templates import unmarked

Source = str | Path | Mapping[str, Any]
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
    file_sweep: Any
    """The [sweep] table before any override."""
    file_slots: Any
    """Likewise `slots`, or None."""
    overrides: list[tuple[Key, Any]] = field(default_factory=list)
    """All that has been set since it was read, in order."""

    @classmethod
    def read(cls, source: Source, overrides: Mapping[str, Any] | None = None) -> Document:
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
        folders = list(dict.fromkeys([str(folder), str(Path.cwd())]))
        look_in(folders)
        with within(label, ": "):
            copier, keyed = Copier(), [(parse_key(k), v) for k, v in (overrides or {}).items()]
            given = _normalised(taken_in(unmarked(tables), (), copier), (), folder)
            changes = [(key, taken_in(value, key, copier)) for key, value in keyed]
            if is_frozen(tables):
                given = thawed(given, folder, [key for key, _ in changes])
            given.setdefault("policies", {preset: {} for preset in PRESETS})
            document = cls(name, label, given, folders, given.get("sweep", {}), given.get("slots"))
            return document.changed(dict(changes))

    def changed(self, values: Mapping[Key, Any]) -> Document:
        """A copy with some keys set. A path among the values is relative to the current folder."""
        document = replace(self, tables=copied(self.tables), overrides=[*self.overrides])
        for key, value in values.items():
            document._set(key, _normalised(value, key, Path.cwd()))
        return document

    def overrides_in_force(self) -> list[tuple[Key, Any]]:
        """The overrides that no later one has replaced."""
        kept: list[tuple[Key, Any]] = []
        for key, value in self.overrides:
            kept = [pair for pair in kept if pair[0][: len(key)] != key] + [(key, value)]
        return kept

    def _set(self, key: Key, value: Any) -> None:
        policies = self.tables.get("policies", {})
        named = key[0] == "policies" and key[1:] and key[1] != "*" and isinstance(policies, dict)
        steps = [(key, value)]
        if named and key[1] not in policies:
            _check_new_policy(key, value, policies)
            if value is not None:
                steps = self._adding_policy(key, value)
        for step in steps:
            assign(self.tables, *step)
        self.overrides.append((key, value))

    def _adding_policy(self, key: Key, value: Any) -> list[tuple[Key, Any]]:
        """A new policy takes what `policies.*` has set so far, and then its own keys."""
        for_all = [
            ((*key[:2], *earlier[2:]), setting)
            for earlier, setting in self.overrides
            if earlier[:2] == ("policies", "*") and earlier[2:]
        ]
        if key[2:]:
            return [*for_all, (key, value)]
        own = value if isinstance(value, dict) else {"preset": value}
        return [(key, own), *for_all, *leaves(own, key)]


def _check_new_policy(key: Key, value: Any, policies: dict[str, Any]) -> None:
    """Only a whole policy or a preset may be added, so that a misspelt name adds nothing."""
    name, adds_whole = key[1], len(key) == 2 and value is not None
    near = get_close_matches(name.lower(), map(str.lower, policies), cutoff=0.8)
    is_preset = name in PRESETS and name not in near
    if not (adds_whole or is_preset or (key[2:] == ("preset",) and not near)):
        hint = suggest(near[0] if near else name, policies)
        raise InputError(
            f"{dotted(key)}: there is no policy {name!r}; {hint}\n"
            f"to add one, first set {dotted(key[:2])} to the name of a preset"
        )


def _find(source: str | Path) -> Path:
    path, known = user_path(source), bundled()
    if path.is_file():
        return path
    if str(source).lower() in known:
        return known[str(source).lower()]
    raise InputError(
        f"{source} is neither a file nor a bundled scenario; {suggest(str(source), known)}"
    )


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


def _normalised(value: Any, key: Key, folder: Path) -> Any:
    if isinstance(value, Mapping):
        table = {}
        for step, item in value.items():
            step = spelt(str(step), key)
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
        and is_path_key(key[-1].lower(), value)
        and key[:-1] != ("policies",)
    ):
        return str(folder / user_path(value))
    return value
