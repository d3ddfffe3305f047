"""Scripted events in words, from what a run logged of them."""

import json
from typing import Any

_SENTENCES = {
    "join": "arrival of {ues}",
    "leave": "departure of {ues}",
    "speed": "{ues} at {speed_kmh:g} km/h",
    "block": "{ues} blocked by {loss_db:g} dB{duration}",
    "environment": "new scatterers{environment}",
    "antenna-failure": "{antennas} off",
    "phase-drift": "phases of {antennas} drift at {rate_deg_per_s:g}°/s{duration}",
}
_MOST_LISTED = 4


def describe(script: list[tuple[int, str]], logged: list[dict[str, Any]]) -> dict[int, str]:
    """What happens at each slot of a (slot, kind) script. `logged` holds a unit's events."""
    details: dict[tuple[int, str], dict[str, None]] = {event: {} for event in sorted(script)}
    for row in logged:
        details.get((row["slot"], row["kind"]), {})[row["detail"]] = None
    words: dict[int, list[str]] = {}
    for (slot, kind), own in details.items():
        found = [_in_words(kind, json.loads(detail)) for detail in own]
        words.setdefault(slot, []).extend(found or [kind])
    return {slot: "; ".join(own) for slot, own in words.items()}


def _in_words(kind: str, logged: dict[str, Any]) -> str:
    keys = {key: value for key, value in logged.items() if value is not None}
    if kind not in _SENTENCES:
        own = [f"{key} = {keys[key]}" for key in keys if key not in ("kind", "slot", "time_s")]
        return kind + f" ({', '.join(own)})" * bool(own)
    changes = [str(keys[key]).upper() for key in ("model", "los") if key in keys]
    phrases = {
        "ues": _listed("UE", keys.get("ue")),
        "antennas": _listed("antenna", keys.get("antennas")),
        "duration": f" for {keys['duration_s']:g} s" if "duration_s" in keys else "",
        "environment": f" ({', '.join(changes)})" * bool(changes),
    }
    return _SENTENCES[kind].format_map(keys | phrases)


def _listed(noun: str, numbers: int | list[int] | None) -> str:
    if numbers is None:
        return f"all {noun}s"
    numbers = numbers if isinstance(numbers, list) else [numbers]
    if len(numbers) > _MOST_LISTED:
        return f"{len(numbers)} {noun}s"
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
