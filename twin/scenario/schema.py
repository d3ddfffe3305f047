"""A whole scenario: the world, the feedback and the policies to compare."""

import math
from typing import Any, Self

from pydantic import Field, field_validator

from twin.channel.world import World
from twin.errors import InputError, within
from twin.mac.settings import LINK_COLUMNS, Link, Traffic
from twin.nr.report import Feedback
from twin.scenario.memory import check_memory
from twin.scenario.policy import CellPolicy, Policy, check_has_a_start
from twin.scenario.presets import PRESETS
from twin.world.pilots import pilot_matrix

MOST_UNITS = 10_000


class Scenario(World):
    """The top level of a scenario file."""

    seed: int = Field(1, ge=0, lt=2**31)
    """The first seed."""
    seeds: int = Field(1, ge=1, le=MOST_UNITS)
    """How many consecutive seeds to run."""
    feedback: Feedback = Field(default_factory=Feedback)
    link: Link | None = None
    traffic: Traffic | None = None
    policies: dict[str, Policy] = Field({}, max_length=1000)

    @field_validator("policies", mode="before")
    @classmethod
    def _name_presets(cls, policies: Any) -> Any:
        if not isinstance(policies, dict):
            return policies
        if odd := [n for n in policies if not (n.strip() and n.isprintable() and len(n) <= 100)]:
            raise ValueError(f"a name must be 1 to 100 printable characters, not {odd[0]!r}")
        tables = {name: table for name, table in policies.items() if isinstance(table, dict)}
        for name, table in tables.items():
            if name.lower() in PRESETS:
                tables[name] = {"preset": name} | table
            check_has_a_start(name, tables[name])
        return policies | tables

    def fitted(self) -> Self:
        scenario = super().fitted()
        if scenario.traffic:
            _check_traffic(scenario.traffic)
            scenario.traffic.fit(scenario)
            scenario.link = scenario.link or Link()
        if scenario.link:
            _check_numerology(scenario)
        if not scenario.policies:
            raise InputError("policies: is empty; add a table such as [policies.online-cvae]")
        for name, policy in scenario.policies.items():
            if policy.others and not (scenario.network and scenario.network.upgraded):
                raise InputError(f"policies.{name}.others: needs a list in network.upgraded")
            for prefix, own in policy.each().items():
                pilots = pilot_matrix(own.own_cell(scenario.cell))
                with within(f"policies.{name}.{prefix}".rstrip(".")):
                    _fit_policy(own, scenario, pilots)
            with within(f"policies.{name}", ": "):
                check_memory(policy, scenario, scenario.feedback)
        return scenario

    def own_columns(self) -> dict[str, str]:
        """The columns of `slots` that only some scenarios have, with their units."""
        columns = (LINK_COLUMNS if self.link else {}) | (
            {"interference_db": "dB"} if self.neighbours or self.network else {}
        )
        parts = [part for policy in self.policies.values() for part in policy.every_part().values()]
        return columns | {
            name: unit for part in [*parts, self.channel] for name, unit in part.columns.items()
        }

    def world(self) -> World:
        """The scenario without its feedback and policies."""
        return World.model_construct(**{key: getattr(self, key) for key in World.model_fields})


def _check_traffic(traffic: Traffic) -> None:
    given = traffic.model_fields_set
    if "model" not in given and (sized := given & {"packet_bytes", "packets_per_s"}):
        raise InputError(
            f'traffic.model: missing; {min(sized)} needs "ftp1", "ftp3" or "periodic", since '
            "a full buffer has no packets"
        )


def _check_numerology(scenario: Scenario) -> None:
    cell = scenario.cell
    nr_slot_ms = 15 / (cell.subcarrier_khz or 15)
    nr_slots = scenario.slot_ms / nr_slot_ms
    if cell.prbs and not math.isclose(nr_slots, round(nr_slots)):
        raise InputError(
            f"slot_ms: with a [link] it must be a multiple of NR's {nr_slot_ms:g} ms; found "
            f"{scenario.slot_ms:g}"
        )


def _fit_policy(policy: CellPolicy, scenario: Scenario, pilots: Any) -> None:
    policy.plan.suit(policy.belief, policy.estimator, scenario.feedback)
    for key, part in policy.all_parts().items():
        with within(key):
            part.fit(scenario.world())
            part.check_pilots(pilots)
        if part.needs_cell_pilots and policy.plan.changes_pilots():
            raise InputError(
                f"{key}: is trained for the cell's own pilots, but the plan changes them; turn "
                "off its probing, aiming and turn_polarisation"
            )
    belief, sent = policy.belief, policy.plan.codebooks()
    if sent is not None and (lacking := belief.needs() - sent):
        raise InputError(
            f"plan: asks for no {min(lacking)} reports, but the belief needs them; a periodic "
            f"plan has {min(lacking)}_period_slots"
        )
    if sent == set() and not belief.is_oracle:
        raise InputError("plan.type1_period_slots: is 0, and no other report is asked for")
