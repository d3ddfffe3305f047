"""The .json file beside an exported channel, which says what world the array came from."""

import json
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from twin.arrays import Index, Real, power
from twin.errors import InputError
from twin.files import read_text
from twin.streams import stream
from twin.world.events import EVENTS, Event
from twin.world.scene import Scene
from twin.world.script import Script
from twin.world.ues import TRACK_KEYS

_PANEL = "columns", "rows", "polarisations", "column_spacing", "row_spacing", "element"
_SITE = "downtilt_deg", "carrier_ghz", "height_m", "stacked", "stack_tilt_deg"
_BLOCK_SLOTS = 256


class Sidecar(BaseModel, defer_build=True):
    """Its `scenario` holds the seed and the fitted world."""

    twin: str
    axes: list[str]
    shape: list[int]
    convention: str = "Hx"
    antenna_order: list[str] = ["pol", "column", "row"]
    scenario: dict[str, Any]
    power: list[float] | None = None
    """Each UE's mean power per antenna in the array, which tells it from one saved over it."""

    @classmethod
    def of(cls, world: Scene, seed: int) -> Sidecar:
        axes = ["slot", "ue", "subband", *["rx"] * (world.ues.antennas > 1), "antenna"]
        sizes = dict(zip(axes, (world.slots, *world.shape), strict=True))
        if world.cell.subbands == world.ues.antennas == 1:
            del sizes["subband"]
        scenario = {"seed": seed} | world.document()
        return cls(twin=version("twin"), axes=[*sizes], shape=[*sizes.values()], scenario=scenario)

    @classmethod
    def read(cls, path: Path) -> Sidecar:
        try:
            sidecar = cls.model_validate_json(read_text(path, limit_mb=10))
            if all(isinstance(sidecar.scenario.get(k), dict) for k in ("cell", "ues", "channel")):
                return sidecar
        except ValidationError:
            pass
        raise InputError(f"{path} is damaged; export the channel again, or delete this file")

    def text(self) -> str:
        return json.dumps(self.model_dump(), indent=1)

    def settings(self, whole_band: bool) -> dict[str, Any]:
        """What a scenario that reads the array need not repeat."""
        cell, ues = dict(self.scenario["cell"]), dict(self.scenario["ues"])
        if not whole_band:
            cell = {key: value for key, value in cell.items() if "subband" not in key}
        ues = {key: value for key, value in ues.items() if key not in ("count", "antennas")}
        ues["groups"] = [dict(group) for group in ues.get("groups", [])]
        for group in [ues, *ues["groups"]]:
            if group.pop("track_path", None):  # it is not read again, and may be gone
                for key in "mobility", *TRACK_KEYS:
                    group.pop(key, None)
        shared = {key: self.scenario[key] for key in ("seed", "slot_ms") if key in self.scenario}
        return shared | {"cell": cell, "ues": ues}

    def contradiction(self, world: Scene) -> tuple[str, Any, Any] | None:
        """A key that the array's values depend on, its value in `world`, and the true one."""
        cell, keys = self.scenario["cell"], [*_PANEL, *_SITE]
        if world.cell.subbands > 1:
            keys += ["bandwidth_mhz", "subband_prbs"]
            keys += ["subcarrier_khz"] * ("subband_prbs" in cell)
        facts = [(f"cell.{key}", getattr(world.cell, key), cell.get(key)) for key in keys]
        facts.append(("slot_ms", world.slot_ms, self.scenario.get("slot_ms")))
        return next((fact for fact in facts if fact[2] not in (None, fact[1])), None)

    def timeline(self) -> list[tuple[int, Event]]:
        """The events that the array shows, each with its slot, in order of time."""
        events: list[Any] = [EVENTS.build(table) for table in self.scenario.get("events", [])]
        timed = [(event.start_slot(self._slot_s), event) for event in events]
        return sorted(timed, key=lambda pair: pair[0])

    def unscripted(self, measured: Real, chosen: Index) -> Real:
        """What each chosen UE's mean power would have been without the events."""
        if "snr_db" in self.scenario["cell"]:
            return np.ones(len(measured))
        (slots, ues, *_, antennas), timeline = self.shape, self.timeline()
        script, kept = Script(timeline, ues, self._slot_s, partial(stream, 0)), np.zeros(ues)
        for first in range(0, slots, _BLOCK_SLOTS):
            numbers = np.arange(first, min(first + _BLOCK_SLOTS, slots))
            block = script.play(numbers, np.ones((len(numbers), ues, 1, antennas), np.complex64))
            kept += power(block.channel).mean(axis=(2, 3), dtype=float).sum(axis=0)
        kept = kept[chosen]
        return np.divide(measured * slots, kept, out=np.ones(len(kept)), where=measured * kept > 0)

    @property
    def _slot_s(self) -> float:
        return float(self.scenario["slot_ms"] / 1000)


def is_sidecar(path: Path) -> bool:
    """Whether twin wrote this file. Other tools keep their notes under the same name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**20)
    return b'"twin":' in start and b'"antenna_order":' in start
