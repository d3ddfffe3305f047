"""Sorting the finished units of some runs into worlds, within which policies may be paired."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from twin.analysis.course import Course
from twin.analysis.digest import Digest, add_layers, add_link, digest_unit, read_columns
from twin.analysis.learners import Learning, learning_of
from twin.analysis.logged import Logged
from twin.analysis.networks import Spread, add_network
from twin.analysis.script import describe
from twin.arrays import Real
from twin.errors import InputError, suggest
from twin.logs.manifest import PointRecord, UnitRecord


@dataclass
class Result:
    """One finished unit."""

    run: Logged
    record: UnitRecord
    parts: dict[str, list[Path]]
    digest: Digest = field(init=False)
    spread: Spread | None = None

    @cached_property
    def training(self) -> list[dict[str, Any]]:
        return self.rows("training")

    @cached_property
    def learning(self) -> Learning | None:
        point = self.run.manifest.points[self.record.point]
        cells = point.network.upgraded if point.network and self.record.mixed else None
        return learning_of(
            self.record.belief,
            self.training,
            self.rows("events"),
            self.parts["slots"],
            point.ues,
            cells,
        )

    def shares_code_with(self, other: Result) -> bool:
        """Whether the same twin made both, and no file that both read was changed in between."""
        mine, theirs = (
            {(Path(path).name, content) for path, content in result.record.reads.items()}
            for result in (self, other)
        )
        changed = {name for name, _ in mine - theirs} & {name for name, _ in theirs - mine}
        return self.record.code == other.record.code and not changed

    def rows(self, dataset: str) -> list[dict[str, Any]]:
        """Its rows of one of the small datasets."""
        return [row for path in self.parts[dataset] for row in read_columns(path, None).to_pylist()]


@dataclass(eq=False)
class Series:
    """One policy in one world, by seed."""

    name: str
    belief: str
    results: dict[int, Result] = field(default_factory=dict)

    def sum_rates(self, seeds: Sequence[int] | None = None) -> Real:
        """(seed, slot): the cell's goodput over a coded link, and else its Shannon sum rate."""
        digests = [self.results[seed].digest for seed in seeds or self.results]
        return np.stack([d.sum_rate if d.goodput is None else d.goodput for d in digests])

    def learning(self, seeds: Sequence[int] | None = None) -> list[Learning]:
        """Of each seed; empty if the policy does not learn."""
        return [unit for seed in seeds or self.results if (unit := self.results[seed].learning)]

    def takes(self, result: Result) -> bool:
        """Whether a unit is known to be another seed of this very policy."""
        first, record = next(iter(self.results.values()), result), result.record
        known = (
            first.run is result.run
            or not record.code
            or (record.reusable and first.record.reusable)
        )
        same = (first.record.settings, first.record.steered) == (record.settings, record.steered)
        return known and same and first.shares_code_with(result)

    def shared_seeds(self, other: Series) -> list[int]:
        return common_seeds([self, other])

    def on(self, seeds: Sequence[int]) -> Series:
        return Series(self.name, self.belief, {seed: self.results[seed] for seed in seeds})

    @property
    def is_oracle(self) -> bool:
        return self.belief == "oracle"


def common_seeds(series: Iterable[Series]) -> list[int]:
    """Those that all of them ran."""
    ran = [each.results for each in series]
    return [seed for first in ran[:1] for seed in first if all(seed in own for own in ran)]


@dataclass
class Group:
    """The policies that ran in one world."""

    point: PointRecord
    keys: dict[str, Any]
    """What tells it from the other groups: swept values, and perhaps the run."""
    series: dict[str, Series] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.keys.items())

    @property
    def mixes_code(self) -> bool:
        first, *others = (r for series in self.series.values() for r in series.results.values())
        return not all(map(first.shares_code_with, others))

    @property
    def measure(self) -> str:
        """The name of the measure that `Series.sum_rates` follows over time."""
        return "goodput_mbps" if self.point.coded else "sum_rate"

    @property
    def slot_s(self) -> float:
        return self.point.slot_ms / 1000

    @cached_property
    def events(self) -> dict[int, str]:
        """The kinds of the scripted events at each slot that has any, in order of time."""
        kinds: dict[int, dict[str, None]] = {}
        for slot, kind in self.point.events:
            kinds.setdefault(slot, {})[kind] = None
        return {slot: ", ".join(kinds[slot]) for slot in sorted(kinds) if slot < self.point.slots}

    @cached_property
    def script(self) -> dict[int, str]:
        """The same in words, with their settings."""
        result = next(r for series in self.series.values() for r in series.results.values())
        words = describe(self.point.events, result.rows("events")) if self.events else {}
        return {slot: words[slot] for slot in self.events}

    def learners(self) -> tuple[list[Series], list[Series]]:
        """The policies that train during the run, and those that train only before it."""
        learned = [series for series in self.series.values() if series.learning()]
        online = [series for series in learned if any(unit.online for unit in series.learning())]
        return online, [series for series in learned if series not in online]

    def course(self, by_seed: Real) -> Course:
        """Seeds on a trace share its channel, and so count as one drop."""
        return Course(by_seed.mean(axis=0)[None] if self.point.one_drop else by_seed)

    def lead(self, series: Series, other: Series) -> Course:
        """One policy's rate less another's, seed by seed."""
        seeds = series.shared_seeds(other)
        return self.course(series.sum_rates(seeds) - other.sum_rates(seeds))


def collect(runs: Sequence[Logged], policies: Sequence[str] = ()) -> list[Group]:
    """Read some policies of the runs once, or all.

    A policy whose settings, code or data differ gets its run's name too.
    """
    runs = list({run.path: run for run in runs}.values())
    names = Counter(run.path.name for run in runs)
    groups: dict[Any, Group] = {}
    first_run: dict[Any, str] = {}
    for run in runs:
        run_name = run.path.name if names[run.path.name] == 1 else str(run.path)
        parts = {
            dataset: run.folder.parts(dataset)
            for dataset in ("slots", "training", "events", "beams", "packets")
        }
        for record in run.manifest.units:
            if not record.finished:
                continue
            point = run.manifest.points[record.point]
            world = point.world, tuple(point.values.items())
            group = groups.setdefault(world, Group(point, dict(point.values)))
            first_run.setdefault(world, run_name)
            own_parts = {dataset: found[record.id] for dataset, found in parts.items()}
            result = Result(run, record, own_parts)
            _series_for(result, group, run_name).results.setdefault(record.seed, result)
    if not groups:
        raise InputError(
            f"no unit of {', '.join(str(run.path) for run in runs)} has finished; run it again "
            "to resume"
        )
    if policies:
        _keep_only(policies, groups)
    if len({values for _, values in groups}) < len(groups):
        for world, group in groups.items():
            group.keys = {"run": first_run[world]} | group.keys
    _digest_all(list(groups.values()))
    return list(groups.values())


def _keep_only(policies: Sequence[str], groups: dict[Any, Group]) -> None:
    known = dict.fromkeys(name for group in groups.values() for name in group.series)
    for name in policies:
        if name not in known:
            raise InputError(f"there is no policy {name!r}; {suggest(name, known)}")
    for world, group in list(groups.items()):
        group.series = {name: own for name, own in group.series.items() if name in policies}
        if not group.series:
            del groups[world]


def _series_for(result: Result, group: Group, run_name: str) -> Series:
    policy = result.record.policy
    later = (f"{policy} ({run_name}, {number})" for number in count(2))
    names = chain([policy, f"{policy} ({run_name})"], later)
    candidates = (group.series.setdefault(n, Series(n, result.record.belief)) for n in names)
    return next(series for series in candidates if series.takes(result))


def _digest_all(groups: list[Group]) -> None:
    def fill(point: PointRecord, result: Result) -> None:
        label = f"{result.run.path}: {result.record.policy}, seed {result.record.seed},"
        result.digest = digest_unit(result.parts["slots"], point.slots, point.ues, label)
        add_layers(result.digest.totals, result.parts["slots"])
        if point.coded:
            add_link(result.digest, result.parts["slots"], result.parts["packets"], point.ues)
        if point.network:
            events = result.rows("events")
            result.spread = add_network(result.digest, result.parts["slots"], events, point)

    work = [
        (g.point, result)
        for g in groups
        for s in g.series.values()
        for result in s.results.values()
    ]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(fill, *zip(*work, strict=True)))
