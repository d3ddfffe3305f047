"""A written-out scenario without marks, in which derived values look like chosen ones."""

import copy
import json
from pathlib import Path
from typing import Any

from twin.belief.paper.kinds import PAPER_KINDS
from twin.errors import InputError
from twin.scenario.keys import Key, assign, dotted, is_under, leaves, overlap, parse_key
from twin.scenario.schema import Scenario
from twin.scenario.units import Point
from twin.settings import FILLED_IN

_FROM_THE_WORLD = [
    "cell.height_m",
    "cell.tilt_deg",
    "cell.subcarrier_khz",
    "channel.mean_power",
    "neighbours.site_distance_m",
    "traffic.packet_bytes",
    "traffic.packets_per_s",
    "ues.groups.*",
]
_FROM_A_TRACE = ["slots", "ues.count", "cell.subbands"]
_FROM_THE_CELL = ["policies.*.*.simulator", "policies.*.plan.type2_beams"]
_EVER_DERIVED: dict[str, list[float]] = {
    "height_m": [10, 25, 35],
    "site_distance_m": [200, 500, 1732],
    "packet_bytes": [1500, 500_000],
    "packets_per_s": [0.25, 100],
    "type2_beams": [2, 4],
}
_ALWAYS_WRITTEN = {("cell", "polarisations"), ("ues", "block_m"), ("feedback", "missed_reports")}


def is_frozen(tables: dict[str, Any]) -> bool:
    """Whether twin wrote these tables out without saying which keys it had filled in."""
    keys = {key for key, _ in leaves(tables)}
    return FILLED_IN not in tables and keys >= _ALWAYS_WRITTEN and "events" in tables


def thawed(tables: dict[str, Any], folder: Path, overridden: list[Key]) -> dict[str, Any]:
    """The tables without the values that twin would derive again.

    One that it would now derive differently was chosen, or is left over from before an edit. That
    is settled only if the run's manifest lies beside the file and shows the world to be unedited.
    """
    tables = _with_the_papers_networks(tables)
    unedited, values = _is_its_runs_world(tables, folder), _values(tables)
    in_the_world = _FROM_THE_WORLD + _FROM_A_TRACE * (("channel", "path") in values)
    in_the_world += ["cell.subbands"] * (("cell", "subband_prbs") in values)
    tables, doubts = _thaw(tables, in_the_world)
    tables, more = _thaw(tables, _FROM_THE_CELL)
    doubts = [] if unedited else doubts + more
    # The length of a random drop follows from its part's own keys, which the manifest cannot clear.
    tables, lengths = _thaw(tables, ["policies.*.*.simulator.slots"])
    doubts += [key for key in lengths if (*key[:4], "channel", "path") not in values]
    if doubts := [key for key in doubts if not any(overlap(key, other) for other in overridden)]:
        named = dict.fromkeys(dotted(key if key in lengths else key[:4]) for key in doubts)
        raise InputError(
            f"{', '.join(named)}: an earlier twin wrote this file, and did not mark which values "
            "it had derived; these do not follow from the other keys. Delete each one that you "
            f'did not choose. To keep the rest, put {FILLED_IN} = "" on the first line'
        )
    return tables


def _with_the_papers_networks(tables: dict[str, Any]) -> dict[str, Any]:
    """When such files were written, the CVAEs were the paper's."""
    tables = copy.deepcopy(tables)
    for key, value in list(leaves(tables)):
        if is_under(key, "policies.*.belief.kind") and value in tuple(PAPER_KINDS):
            assign(tables, key, PAPER_KINDS[value])
    return tables


def _thaw(tables: dict[str, Any], patterns: list[str]) -> tuple[dict[str, Any], list[Key]]:
    """The tables without those of some keys that follow from the others, and the doubtful rest."""
    values = _values(tables)
    suspects = [key for key in values if any(is_under(key, pattern) for pattern in patterns)]
    suspects = [key for key in suspects if key[:2] + key[3:] != ("ues", "groups", "count")]
    derived = _derived(_without(tables, suspects))
    same = [key for key in suspects if derived.get(key) == values[key]]
    if _derived(_without(tables, same)) != _derived(tables):
        same = []
    doubts = [key for key in suspects if key not in same and _may_be_derived(key, values[key])]
    return _without(tables, same), doubts


def _may_be_derived(key: Key, value: Any) -> bool:
    return value in _EVER_DERIVED.get(key[-1], [value])


def _values(tables: dict[str, Any]) -> dict[Key, Any]:
    """Each key's value. A simulator's groups count as one, since a list replaces another whole."""
    values: dict[Key, Any] = {}
    for key, value in leaves(tables):
        if is_under(key, "policies.*.*.simulator.ues.groups.*"):
            values.setdefault(key[:6], {})[key[6:]] = value
        else:
            values[key] = value
    return values


def _derived(tables: dict[str, Any]) -> dict[Key, Any]:
    try:
        scenario = _fitted(tables)
    except InputError:
        return {}
    beams = 2 if scenario.cell.ports == 4 else 4  # which a plan now leaves to its codebook
    usual: dict[Key, Any] = {
        ("policies", name, "plan", "type2_beams"): beams for name in scenario.policies
    }
    return usual | _values(scenario.document())


def _without(tables: dict[str, Any], keys: list[Key]) -> dict[str, Any]:
    tables = copy.deepcopy(tables)
    for key in keys:
        assign(tables, key, None)
    return tables


def _fitted(tables: dict[str, Any]) -> Scenario:
    return Scenario.parse(_without(tables, [("sweep",)])).fitted()


def _is_its_runs_world(tables: dict[str, Any], folder: Path) -> bool:
    try:
        point = json.loads((folder / "manifest.json").read_bytes())["points"][0]
        tables = copy.deepcopy(tables)
        for key, value in point["values"].items():
            assign(tables, parse_key(key), value)
        return bool(Point({}, _fitted(tables)).world_hash == point["world"])
    except OSError, ValueError, LookupError, TypeError:
        return False
