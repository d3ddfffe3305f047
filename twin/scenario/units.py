"""The units of work, and the hashes that say when two of them are the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from twin.files import by_content, digest
from twin.provenance.own import own_code_hash
from twin.provenance.plug_ins import code_hash, plug_ins_in
from twin.scenario.identity import as_hashed
from twin.scenario.policy import Policy
from twin.scenario.schema import Scenario


@dataclass
class Point:
    """One fitted scenario, and the swept values that gave it."""

    values: dict[str, Any]
    scenario: Scenario

    @cached_property
    def world_hash(self) -> str:
        """Equal for two scenarios whose policies may be compared slot by slot."""
        scenario = self.scenario
        shared = scenario.model_dump(exclude={"seed", "seeds", "policies"}, exclude_none=True)
        return digest([by_content(as_hashed(shared)), code_hash(self.world_settings)])

    @property
    def world_settings(self) -> list[Any]:
        return [value for key, value in self.scenario if key != "policies"]


@dataclass
class Unit:
    """One policy at one point with one seed: the unit of parallel work and of resuming."""

    point: Point
    name: str
    seed: int

    @property
    def policy(self) -> Policy:
        return self.point.scenario.policies[self.name]

    @cached_property
    def settings_hash(self) -> str:
        code = [part.code_hash() for part in self.policy.every_part().values()]
        return digest([by_content(self.policy.document()), code])

    @property
    def settings(self) -> list[Any]:
        return [self.point.world_settings, self.policy]

    @cached_property
    def plug_ins(self) -> list[type]:
        return plug_ins_in(self.settings)

    @cached_property
    def key(self) -> str:
        """A hash of all that shapes this unit's rows, but for the files that plug-ins open."""
        world = self.point.world_hash
        return digest([own_code_hash(), world, self.name, self.settings_hash, self.seed])
