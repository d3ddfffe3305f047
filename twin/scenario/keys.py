"""Dotted keys, and the places in a scenario's tables that they stand for."""

import json
import tomllib
from collections.abc import Iterator
from typing import Any

from twin.errors import InputError
from twin.settings import meaning, merged

Key = tuple[str, ...]


def parse_key(text: str) -> Key:
    """The steps of a dotted key. A step with a dot in it goes in quotes, as in TOML."""
    steps = text.split(".")
    if '"' in text or "'" in text:
        try:
            table, steps = tomllib.loads(f"{text} = 0"), []
        except tomllib.TOMLDecodeError:
            raise InputError(f"{text} is not a dotted key such as ues.speed_kmh") from None
        while isinstance(table, dict):
            ((step, table),) = table.items()
            steps.append(step)
    key: Key = ()
    for step in steps:
        key += (spelt(step.strip(), key),)
    return key


def dotted(key: Key) -> str:
    """The text from which `parse_key` makes this key."""
    return ".".join(json.dumps(step) if set(step) & set(".'\"") else step for step in key)


def spelt(step: str, parent: Key) -> str:
    """Keys are case-blind, but for the names of policies, and sweep keys that may hold one."""
    keep = parent in (("policies",), ("sweep", "policies")) or (
        parent == ("sweep",) and "." in step
    )
    return step if keep else step.lower()


def naming_step(key: Key) -> str:
    """The key that a bare name stands for, when it is given in place of this table."""
    return "preset" if key[:-1] == ("policies",) else "model" if key[-1] == "channel" else "kind"


def overlap(one: Key, other: Key) -> bool:
    """Whether two keys reach the same setting, or one of them a table that holds the other."""
    return all(
        "*" in pair or len(set(map(meaning, pair))) == 1 for pair in zip(one, other, strict=False)
    )


def is_under(key: Key, pattern: str) -> bool:
    """Whether a key is the one that a dotted pattern names, or lies in that table."""
    place = parse_key(pattern)
    return len(key) >= len(place) and overlap(key, place)


def leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every value that is not a table or a list of tables, with its key."""
    if is_list_of_tables(value):
        value = {str(number): table for number, table in enumerate(value)}
    if not isinstance(value, dict):
        yield key, value
        return
    for step, item in value.items():
        yield from leaves(item, (*key, step))


def is_list_of_tables(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, dict) for x in value)


def copied(value: Any) -> Any:
    """New tables and lists, with the same values in them."""
    if isinstance(value, dict):
        return {step: copied(item) for step, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def assign(table: Any, key: Key, value: Any, depth: int = 0) -> None:
    """Set a key in place. `*` stands for every entry, and None removes one."""
    step, last = key[depth], depth == len(key) - 1
    places: list[Any] = list(table) if step == "*" else [step]
    if isinstance(table, list):
        places = [k for k in range(len(table)) if step in ("*", str(k))]
        if not places:
            raise InputError(
                f"{dotted(key)}: {key[depth - 1]} has {len(table)} entries, counted from 0"
            )
    for place in places:
        if last and isinstance(table, dict):
            changed = merged(table, {place: None})
            table.clear()
            table.update(changed | {place: copied(value)})
            if value is None:
                del table[place]
        elif last:
            table[place] = copied(value)
        elif value is not None or isinstance(table, list) or place in table:
            inner = table[place] if isinstance(table, list) else table.setdefault(place, {})
            if not isinstance(inner, dict | list):  # a bare name, which now gets settings too
                if depth == 0 and step != "channel":
                    raise InputError(f"{dotted(key)}: {step} is a value, not a table")
                inner = table[place] = {naming_step(key[: depth + 1]): inner}
            assign(inner, key, value, depth + 1)
