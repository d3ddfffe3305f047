"""A scenario with every key written out, which can still be edited as its original could.

Each table lists the keys that twin filled in, with a checksum of each value. Reading it drops
those that are unchanged, so they follow an edit of whatever they came from.
"""

from typing import Any

from twin.choices import Part
from twin.files import digest
from twin.provenance.live import Named
from twin.scenario.keys import Key, is_list_of_tables, naming_step
from twin.settings import FILLED_IN


def marked(full: dict[str, Any], given: Any, key: Key = ()) -> dict[str, Any]:
    """The `full` table, with all that was `given`, and marks on the rest."""
    given = _as_table(given, key)
    table, marks = {}, []
    for step, value in full.items():
        own = given.pop(step if key == ("policies",) else step.lower(), None)
        if isinstance(value, dict) and not _is_a_value(step, full):
            value = marked(value, own, (*key, step))
            marks += [step] * (own is None and key != ("policies",))
        elif own is None:
            marks.append(_mark(step, value))
        elif is_list_of_tables(value) and len(own) == len(value):
            value = [marked(a, b, (*key, step)) for a, b in zip(value, own, strict=True)]
        table[step] = value
    table |= written(given, key)
    return table | ({FILLED_IN: " ".join(marks)} if marks or not key else {})


def unmarked(value: Any) -> Any:
    """The tables as they were given, with any edits."""
    if is_list_of_tables(value):
        return [unmarked(table) for table in value]
    if not isinstance(value, dict):
        return value
    marks = str(value.get(FILLED_IN, "")).split()
    table = {step: unmarked(item) for step, item in value.items() if step != FILLED_IN}
    return {
        step: item
        for step, item in table.items()
        if not marks or not (_mark(step, item) in marks or (step in marks and item == {}))
    }


def _mark(step: str, value: Any) -> str:
    return f"{step}:{digest(value)[:5]}"


def _is_a_value(step: str, table: dict[str, Any]) -> bool:
    """A part's setting may be a table too, but its keys have no defaults of their own."""
    return step != "simulator" and any(isinstance(table.get(k), str) for k in ("kind", "model"))


def _as_table(given: Any, key: Key) -> dict[str, Any]:
    """A new table for a table, a bare name, a class or an object."""
    if given is None or not key:
        return dict(given or {})
    name = naming_step(key)
    table = dict(given) if isinstance(given, dict) else {name: given}
    if isinstance(part := table.get(name), Part):
        own = {step.lower(): value for step, value in part.document().items()}
        return own | table | {name: type(part)}
    return table


def written(value: Any, key: Key) -> Any:
    """A value that only the user gave, such as a time in ms, in the types that TOML has."""
    if isinstance(value, type):
        return Named.of(value)
    if isinstance(value, list):
        return [written(item, key) for item in value]
    if isinstance(value, dict | Part):
        table = _as_table(value, key)
        return {k: written(item, (*key, k)) for k, item in table.items() if item is not None}
    return value
