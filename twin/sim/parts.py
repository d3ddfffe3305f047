"""Starting a policy's parts for one unit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from twin.parts import Context
from twin.scenario.policy import Policy
from twin.scenario.schema import Scenario
from twin.streams import stream


def start_parts(
    scenario: Scenario, policy: Policy, seed: int, model_folders: Sequence[Path] = ()
) -> tuple[Policy, Context]:
    """A fresh copy of a policy with its parts started, and the cell as it sees it."""
    policy, cell = policy.model_copy(deep=True), policy.own_cell(scenario.cell)
    others = {"coded": scenario.link is not None, "model_folders": model_folders}
    context = Context.of(scenario, scenario.feedback, partial(stream, seed), cell, **others)
    for key, part in policy.all_parts().items():
        context = replace(context, streams=partial(stream, seed, "policy", key))
        part.start(context)
    return policy, context
