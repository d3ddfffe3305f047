"""A world's settings in the form that is hashed, so that format 1 folders pair with new ones."""

from typing import Any

from twin.channel.environments import ENVIRONMENTS
from twin.mac.settings import Link
from twin.settings import Settings
from twin.world.cell import Cell
from twin.world.numerology import fitting_spacing_khz, usual_spacing_khz
from twin.world.ues import USUAL_HIGH_LOSS_FRACTION, Ues

_NEWER_KEYS: dict[type[Settings], list[str]] = {
    Cell: ["stacked", "stack_tilt_deg", "max_layers", "precoders_per_subband"],
    Ues: ["antennas", "in_car", "downtilt_deg", "slant_deg"],
    Link: ["other_elements"],
}


def as_hashed(world: dict[str, Any]) -> dict[str, Any]:
    """A fitted scenario's tables, with defaults that change nothing spelt as format 1 has them."""
    cell, ues, slot_ms = world["cell"], world["ues"], world["slot_ms"]
    usual = {"high_loss_fraction": USUAL_HIGH_LOSS_FRACTION}
    cell = _as_released(cell, Cell)
    groups = [usual | _as_released(group, Ues) for group in ues["groups"]]
    hashed = world | {"cell": cell, "ues": usual | _as_released(ues, Ues) | {"groups": groups}}
    if "link" in world:
        hashed["link"] = _as_released(world["link"], Link)
    if fixed := _groups_behind_fixed_walls(world):
        hashed["fixed_walls"] = fixed
    fitting_khz = fitting_spacing_khz(cell["carrier_ghz"], cell["bandwidth_mhz"], slot_ms)
    if "link" not in world and "subband_prbs" not in cell and cell["subcarrier_khz"] == fitting_khz:
        hashed["cell"] = cell | {"subcarrier_khz": usual_spacing_khz(slot_ms)}
    return hashed


def _as_released(table: dict[str, Any], cls: type[Settings]) -> dict[str, Any]:
    """Without the keys that format 1 lacks, where they have their defaults."""
    idle = {key for key in _NEWER_KEYS[cls] if table.get(key) == cls.model_fields[key].default}
    return {key: value for key, value in table.items() if key not in idle}


def _groups_behind_fixed_walls(world: dict[str, Any]) -> list[int]:
    models = [table.get("model") for table in [world["channel"], *world["events"]]]
    met = [environment for name, environment in ENVIRONMENTS.items() if name in models]
    if not any(environment.has_fixed_walls(world["cell"]["carrier_ghz"]) for environment in met):
        return []
    return [
        number
        for number, group in enumerate(world["ues"]["groups"] or [world["ues"]])
        if group["indoor_fraction"] and "high_loss_fraction" not in group
    ]
