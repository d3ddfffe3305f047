"""A study: the points of a sweep, and the units of work at each."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from twin.channel.world import World
from twin.errors import InputError, suggest, within
from twin.scenario.keys import Key, dotted, parse_key
from twin.scenario.leaks import check_leaks
from twin.scenario.loading import Document
from twin.scenario.presets import PRESETS
from twin.scenario.schema import MOST_UNITS, Scenario
from twin.scenario.shortening import shortened
from twin.scenario.sweeps import axes_of
from twin.scenario.templates import marked, written
from twin.scenario.units import Point, Unit
from twin.scenario.unused import check_used

_log = logging.getLogger("twin")


@dataclass
class Study:
    """Everything that one call runs, checked before any of it starts."""

    document: Document
    points: list[Point]
    seeds: list[int]
    chosen: list[str]
    """The policies to run now."""
    sweep: dict[str, list[Any]]
    given: dict[str, Any]
    """The tables that every point starts from, before anything is filled in."""

    @classmethod
    def of(
        cls,
        document: Document,
        policies: Sequence[str] = (),
        seeds: int | None = None,
        swept: bool = False,
        quiet: bool = False,
    ) -> Study:
        """The scenario itself or, if `swept`, every combination of its [sweep] table."""
        with within(document.label, ": "):
            axes = axes_of(document) if swept else {}
            changes: dict[Key, Any] = {("sweep",): None}
            listed = axes.pop(("seeds",) if ("seeds",) in axes else ("seed",), None)
            if seeds is not None or isinstance(listed, int):
                changes["seeds",], listed = listed if seeds is None else seeds, None
            base = document.changed(changes | _added_presets(document, policies))
            _check_size(axes, listed, base)
            longest = max((n for n in axes.get(("slots",), ()) if type(n) is int), default=0)
            made = [
                _point(base, dict(zip(axes, values, strict=True)), longest)
                for values in product(*axes.values())
            ]
            points = [point for point, _, _ in made]
            first = points[0].scenario
            all_seeds = listed or list(range(first.seed, first.seed + first.seeds))
            scenarios = [point.scenario for point in points]
            check_used([*document.overrides_in_force(), *axes.items()], scenarios)
            cleared: set[Any] = set()
            for scenario in scenarios:
                check_leaks(scenario, all_seeds, cleared)
        notes = [note for _, _, note in made] + [_too_short(each) for each in scenarios]
        for note in () if quiet else dict.fromkeys(filter(None, notes)):
            _log.warning(note)
        _, events, note = max(made, key=lambda each: each[0].scenario.slots)
        if note and not any(key[0] == "events" for key in axes):
            base = base.changed({("events",): events})
        sweep = {dotted(key): values for key, values in axes.items()} | (
            {"seeds": listed} if listed else {}
        )
        chosen = list(policies or first.policies)
        return cls(document, _with_typed_values(points), all_seeds, chosen, sweep, base.tables)

    def with_seed(self, seed: int) -> Study:
        """The same study with one other seed, without fitting its scenarios again."""
        if not 0 <= seed < 2**31:
            raise InputError(f"seed: must be from 0 to {2**31 - 1}; found {seed}")
        for point in self.points:
            check_leaks(point.scenario, [seed], set())
        return replace(self, seeds=[int(seed)])

    def units(
        self, names: Sequence[str] | None = None, seeds: Sequence[int] | None = None
    ) -> list[Unit]:
        return [
            Unit(point, name, seed)
            for point in self.points
            for name in point.scenario.policies
            if name in (names or self.chosen)
            for seed in seeds or self.seeds
        ]

    def columns(self) -> dict[str, str]:
        """The extra log columns of every part, with their units."""
        return {
            k: unit for point in self.points for k, unit in point.scenario.own_columns().items()
        }

    def resolved(self) -> dict[str, Any]:
        """The scenario with every default written out; for a sweep, those that all points share.

        What was not given is marked, so that it follows any edit.
        """
        shared = _common([point.scenario.document() for point in self.points])
        sweep = {key: written(values, parse_key(key)) for key, values in self.sweep.items()}
        return marked(shared, self.given) | ({"sweep": sweep} if sweep else {})


def world_of(document: Document) -> tuple[World, int]:
    """The fitted world and its seed, whether or not the cell could carry the scenario's pilots."""
    with within(document.label, ": "):
        _, scenario, note = shortened(document.changed({("sweep",): None}))
        if note:
            _log.warning(note)
        return World.fitted(scenario).world(), scenario.seed


def _too_short(scenario: Scenario) -> str:
    slots, delay_slots = scenario.slots, scenario.feedback.delay_slots
    return (slots <= delay_slots) * (
        f"With slots = {slots}, the run ends before a report arrives in slot {delay_slots}, "
        "so only an oracle can serve anyone."
    )


def _added_presets(document: Document, chosen: Sequence[str]) -> dict[Key, Any]:
    named = document.tables.get("policies")
    missing = [name for name in chosen if isinstance(named, dict) and name not in named]
    for name in missing:
        if name not in PRESETS:
            raise InputError(
                f"there is no policy {name!r}; {suggest(name, dict(named or {}) | PRESETS)}"
            )
    return {("policies", name): {} for name in missing}


def _check_size(axes: dict[Key, list[Any]], listed: list[Any] | None, base: Document) -> None:
    if ("seed",) in axes:
        raise InputError("sweep.seed: give either seed or seeds")
    if listed and not all(type(seed) is int and 0 <= seed < 2**31 for seed in listed):
        raise InputError(f"sweep.seeds: must be a count or a list of seeds; found {listed}")
    seeds, policies = len(listed or ()) or base.tables.get("seeds", 1), base.tables.get("policies")
    if isinstance(seeds, int) and isinstance(policies, dict):
        points = math.prod(map(len, axes.values()))
        if points * seeds * len(policies) > MOST_UNITS:
            raise InputError(
                f"{'sweep' if axes else 'seeds'}: {points:,} points x {seeds:,} seeds x "
                f"{len(policies)} policies is past the limit of {MOST_UNITS:,} units"
            )


def _point(base: Document, values: dict[Key, Any], longest: int) -> tuple[Point, Any, str]:
    """A point, the tables of the events that it reaches, and a note if there are others."""
    named = {dotted(key): written(value, key) for key, value in values.items()}
    with within(f"at {named}" if named else "", ": "):
        document, scenario, note = shortened(base.changed(values), longest)
        return Point(named, scenario.fitted()), document.tables.get("events"), note


def _with_typed_values(points: list[Point]) -> list[Point]:
    """Give each swept key's column one type: numbers, truth values or text."""
    for key in points[0].values:
        kinds = {type(point.values[key]) for point in points}
        for point in points:
            value = point.values[key]
            if kinds == {int, float}:
                point.values[key] = float(value)
            elif isinstance(value, str):
                point.values[key] = str(value)  # without the object that it may hold
            elif kinds not in ({int}, {float}, {bool}):
                point.values[key] = json.dumps(value, default=repr)
    return points


def _common(values: list[Any]) -> Any:
    """What all these tables agree on, at any depth. None where they do not."""
    first = values[0]
    if all(isinstance(value, dict) for value in values):
        shared = {key: _common([value.get(key) for value in values]) for key in first}
        return {key: value for key, value in shared.items() if value is not None}
    if all(value == first for value in values):
        return first
    if all(isinstance(value, list) and len(value) == len(first) for value in values):
        items = [_common(list(column)) for column in zip(*values, strict=True)]
        return None if None in items else items
    return None
