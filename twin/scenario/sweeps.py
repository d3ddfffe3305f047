"""The axes of a sweep, as the [sweep] table and then the overrides give them."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from twin.errors import InputError
from twin.scenario.keys import Key, dotted, overlap, parse_key
from twin.scenario.loading import Document
from twin.scenario.schema import MOST_UNITS
from twin.scenario.templates import written

Axes = dict[Key, Any]


def axes_of(document: Document) -> Axes:
    """Each swept key with its values. An override of a swept key leaves it that one value."""
    axes = _listed(document.file_sweep, ())
    for key, value in document.overrides:
        if key[0] == "sweep":
            place = parse_key(key[1]) + key[2:] if key[1:] else ()
            new = {} if value is None else _listed(value, place)
            axes = {
                k: v for k, v in axes.items() if (k == place and new) or not _covers(place, k)
            } | new
        else:
            _hold(axes, key, value)
    return axes


def _listed(value: Any, key: Key) -> Axes:
    if not key and not isinstance(value, dict):
        raise InputError("sweep: must be a table of keys and their lists of values")
    listed = list(_flattened(value, key))
    for (one, _), (other, _) in combinations(listed, 2):
        if len(one) >= len(other) and overlap(one, other) and "*" not in one + other:
            raise InputError(
                f"sweep.{dotted(other)}: would be ignored or undo sweep.{dotted(one)}; keep one"
            )
    return dict(listed)


def _flattened(value: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict):
        for step, item in value.items():
            yield from _flattened(item, (*key, step) if key else parse_key(step))
    elif key == ("seeds",) and isinstance(value, int):
        yield key, value
    elif not isinstance(value, list) or not value:
        raise InputError(f"sweep.{dotted(key)}: must be a list of values; found {value!r}")
    elif len(value) > MOST_UNITS or _has_repeats(written(value, key)):
        raise InputError(f"sweep.{dotted(key)}: lists a value twice, or more than {MOST_UNITS}")
    else:
        yield key, value


def _has_repeats(values: list[Any]) -> bool:
    return any(value in values[:k] for k, value in enumerate(values))


def _covers(key: Key, axis: Key) -> bool:
    """Whether a key reaches every setting that an axis does."""
    narrower = any(wide == "*" != step for step, wide in zip(key, axis, strict=False))
    return len(key) <= len(axis) and overlap(key, axis) and not narrower


def _hold(axes: Axes, key: Key, value: Any) -> None:
    """Let an override win over the axes that would undo it."""
    if key == ("seeds",) or (key == ("seed",) and isinstance(axes.get(("seeds",)), list)):
        axes.pop(("seeds",), None)
        axes.pop(("seed",), None)
    for axis in list(axes):
        if not overlap(key, axis) or (len(axis) > len(key) and value is not None):
            continue
        if not _covers(key, axis):
            raise InputError(
                f"{dotted(key)}: sweep.{dotted(axis)} would undo this override; put it in that "
                "list's values, or override the swept key itself"
            )
        if key[-1] == axis[-1] and isinstance(value, str | int | float):
            axes[axis] = [value]
        else:
            del axes[axis]
    for step, item in value.items() if isinstance(value, dict) else ():
        _hold(axes, (*key, step), item)
