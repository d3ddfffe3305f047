"""The units of work, and the hashes that say when two of them are the same."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from twin.files import by_content, digest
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
        return digest([by_content(shared), scenario.channel.code_hash()])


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
        code = [part.code_hash() for part in self.policy.parts().values()]
        return digest([by_content(self.policy.document()), code])

    @cached_property
    def key(self) -> str:
        """A hash of everything that shapes this unit's rows."""
        point = self.point
        return digest([point.world_hash, point.values, self.name, self.settings_hash, self.seed])
