"""The scenario reference and its JSON Schema, both made from the settings classes."""

import json
from collections.abc import Iterator
from typing import Any

from twin.channel.neighbours import Neighbours
from twin.channel.world import CHANNELS
from twin.choices import OneOf
from twin.mac.schemes import SCHEMES
from twin.mac.settings import Link, Traffic
from twin.nr.report import Feedback
from twin.scenario.policy import PARTS, Policy
from twin.scenario.presets import DEFAULT_PARTS, PRESETS
from twin.scenario.schema import Scenario
from twin.settings import Settings
from twin.world.cell import Cell
from twin.world.events import EVENTS
from twin.world.location import Location
from twin.world.network import Deployment, Handover, Mast
from twin.world.ues import Ues

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {"string": "text", "boolean": "true or false", "object": "table"}


def json_schema() -> str:
    """For editors. It describes lower-case spellings, and cannot check one key against another."""
    schema = Scenario.model_json_schema()
    policy, presets = schema["$defs"]["Policy"], {"enum": list(PRESETS)}
    del policy["required"]
    del schema["$defs"]["CellPolicy"]["required"]
    policy["properties"]["preset"] = presets
    policy["properties"]["others"]["anyOf"].append(presets)
    policies = schema["properties"]["policies"]
    policies["additionalProperties"] = {"anyOf": [presets, policies["additionalProperties"]]}
    schema["properties"]["sweep"] = {"type": "object", "description": "Keys and their values."}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"


def markdown() -> str:
    """Every key of a scenario."""
    lines = [
        "# Scenario reference",
        "",
        "Made by `twin schema --markdown`. [Scenarios](scenarios.md) explains the file as a whole.",
        *_section(
            "## Top level",
            Scenario,
            {
                "cell",
                "site",
                "ues",
                "channel",
                "events",
                "feedback",
                "policies",
                "neighbours",
                "network",
                "link",
                "traffic",
            },
        ),
        *_section("## `[cell]`", Cell),
        *_section("## `[site]`", Location),
        *_section("## `[ues]`", Ues),
        *_kinds("## `[channel]`", CHANNELS),
        *_section("## `[feedback]`", Feedback),
        *_section("## `[link]`", Link),
        *_section("## `[traffic]`", Traffic),
        *_section("## `[neighbours]`", Neighbours),
        *_section("## `[network]`", Deployment, {"handover"}),
        *_section("## `[[network.sites]]`", Mast),
        *_section("## `[network.handover]`", Handover),
        *_kinds("## `[[events]]`", EVENTS),
        *_section("## `[policies.NAME]`", Policy, set(PARTS)),
        "",
        "| preset | parts that differ from the last row |",
        "|---|---|",
    ]
    for name, parts in [
        *((f"`{name}`", parts) for name, parts in PRESETS.items()),
        ("none", DEFAULT_PARTS),
    ]:
        lines.append(
            f"| {name} | "
            + "; ".join(f"{key}: {_part(table)}" for key, table in parts.items())
            + " |"
        )
    for key, choices in PARTS.items():
        lines += _kinds(f"## A policy's `{key}`", choices)
    lines += _kinds("## A plan's `scheme`", SCHEMES)
    return "\n".join(lines) + "\n"


def _part(table: dict[str, Any]) -> str:
    return ", ".join(
        f"`{v}`" if k == "kind" else f"`{k} = {json.dumps(v)}`" for k, v in table.items()
    )


def _kinds(heading: str, choices: OneOf) -> Iterator[str]:
    yield from ("", heading)
    for cls, names in choices.names().items():
        yield from _section(
            f"### `{choices.key}` = " + ", ".join(f"`{n}`" for n in names), cls, {choices.key}
        )


def _section(heading: str, cls: type[Settings], skipped: set[str] | None = None) -> Iterator[str]:
    schema = cls.model_json_schema()
    yield from ("", heading, "", " ".join(schema["description"].split()))
    if keys := {k: v for k, v in schema["properties"].items() if k not in (skipped or ())}:
        yield from ("", "| key | default | values | meaning |", "|---|---|---|---|")
    for key, field in keys.items():
        default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
        default = "required" if key in schema.get("required", ()) else default
        meaning = " ".join(field["description"].split())
        yield f"| `{key}` | {default} | {_values(field)} | {meaning} |"


def _values(field: dict[str, Any]) -> str:
    if any(each.get("description") == "module:Class" for each in field.get("anyOf", ())):
        return "a name, or a table with `kind`"
    if "anyOf" in field:
        return " or ".join(_values(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if field.get("type") == "array":
        return f"list of {_values(field['items'])}"
    kind = field.get("type", "object")
    bounds = ", ".join(f"{sign} {field[key]:.10g}" for key, sign in _BOUNDS.items() if key in field)
    return f"{_TYPES.get(kind, kind)} {bounds}".strip()
