"""Starting a policy's parts for one unit."""

from dataclasses import replace
from functools import partial
from typing import Any

from twin.exchange import Context
from twin.scenario.policy import Policy
from twin.scenario.schema import Scenario
from twin.streams import Streams


def start_parts(
    scenario: Scenario, policy: Policy, streams: Streams, **services: Any
) -> tuple[Policy, Context]:
    """A fresh copy of a policy with its parts started, and the cell as it sees it.

    `services` are further fields of the context.
    """
    context = Context.of(
        scenario,
        scenario.feedback,
        streams,
        policy.own_cell(scenario.cell),
        max_rank=policy.rank_limit(scenario.ues.antennas, scenario.feedback),
        coded=scenario.link is not None,
        has_neighbours=scenario.neighbours is not None,
        wants_samples=policy.precoder.uses_samples,
        reporting=(policy.plan, policy.estimator),
        **services,
    )
    policy = policy.model_copy(deep=True)
    for key, part in policy.all_parts().items():
        rows = context.ues
        if part is policy.estimator and not policy.estimator.sees_antennas:
            rows *= context.ue_antennas
        part.start(replace(context, ues=rows, streams=partial(streams, "policy", key)))
    return policy, context
