"""Refusing overrides and swept keys that would change nothing.

A file may hold such keys, so that one override can switch it to another channel or traffic.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from twin.errors import InputError, suggest
from twin.scenario.keys import Key, dotted, is_under
from twin.scenario.schema import Scenario
from twin.settings import Settings, meaning
from twin.world.ues import Group


def check_used(changes: Iterable[tuple[Key, Any]], scenarios: Sequence[Scenario]) -> None:
    """Raise `InputError` for a change that has no effect at any point of a study."""
    unused = [list(_unused(scenario)) for scenario in scenarios]
    for key, value in changes:
        if value is None:
            _check_spelling(key, scenarios[0])
            continue
        causes = [_cause(key, value, each) for each in unused]
        if all(causes):
            raise InputError(f"{dotted(key)}: would change nothing, since {causes[0]}")


def _cause(key: Key, value: Any, unused: list[tuple[str, Any, str]]) -> str | None:
    for name, usual, cause in unused:
        if is_under(key, name) and value != usual:
            return cause
    return None


def _unused(scenario: Scenario) -> Iterator[tuple[str, Any, str]]:
    """Each key that nothing reads, the value that it may have all the same, and the cause."""
    cell, channel, ues = scenario.cell, scenario.channel, scenario.ues
    if cell.snr_db is not None:
        for key in "tx_power_dbm", "noise_figure_db":
            usual = type(cell).model_fields[key].default
            yield f"cell.{key}", usual, "cell.snr_db replaces the link budget"
    else:
        yield "channel.mean_power", None, "a link budget keeps a trace's own gains"
    if scenario.traffic and scenario.traffic.model == "full-buffer":
        for key in "packet_bytes", "packets_per_s":
            yield f"traffic.{key}", None, 'traffic.model is "full-buffer"'
    if not scenario.link:
        yield "policies.*.adaptation.*", None, "there is no [link]"
    if not any(group.track_path for group in ues.each_group()) and not hasattr(channel, "scene"):
        yield "site.*", None, "there is neither a track file nor a scene"
    for key in "los", "release":
        if key not in type(channel).model_fields:
            yield f"channel.{key}", None, "only uma, umi and rma have it"
    parts = [part for policy in scenario.policies.values() for part in policy.every_part().values()]
    if channel.recorded and not any(part.trained_in() for part in parts):
        described = Group().document() | channel.described().get("ues", {})
        for key in Group.model_fields.keys() - {"count"}:
            yield f"ues.{key}", described.get(key), "the channel is read from a file"
    for key in ues.model_fields_set - {"count", "groups", "antennas"} if ues.groups else ():
        if all(getattr(group, key) != getattr(ues, key) for group in ues.groups):
            yield f"ues.{key}", None, f"every group sets its own; use ues.groups.*.{key}"


def _check_spelling(key: Key, table: Any) -> None:
    """Removing a key that is not set does no harm, unless another was meant."""
    for step in key:
        if isinstance(table, Settings) and step != "*":
            names = {meaning(name.lower()): name for name in type(table).model_fields}
            if meaning(step) in names:
                table = getattr(table, names[meaning(step)])
            elif step not in ("sweep", "kind", "model"):
                hint = suggest(step, names.values())
                raise InputError(f"{dotted(key)}: unknown key; {hint}")
        else:
            table = table.get(step) if isinstance(table, dict) else None
