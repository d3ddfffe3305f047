"""Starting a policy's parts for one cell."""

from dataclasses import replace
from functools import partial
from typing import Any

from twin.exchange import Context
from twin.parts import Estimator, PolicyPart
from twin.scenario.policy import CellPolicy
from twin.scenario.schema import Scenario
from twin.streams import Streams


def start_parts(
    scenario: Scenario,
    policy: CellPolicy,
    streams: Streams,
    pools: dict[str, dict[str, Any]] | None = None,
    **services: Any,
) -> tuple[CellPolicy, Context]:
    """A fresh copy of a policy with its parts started, and the cell as it sees it.

    `pools` holds what each part shares with other cells. `services` are fields of the context.
    """
    context = Context.of(
        scenario,
        scenario.feedback,
        streams,
        policy.own_cell(scenario.cell),
        max_rank=policy.rank_limit(scenario.ues.antennas, scenario.feedback),
        pilot_period_slots=policy.plan.pilot_period(),
        intervals=policy.plan.intervals(),
        coded=scenario.link is not None,
        has_neighbours=bool(scenario.neighbours) or services.get("cells", 1) > 1,
        wants_samples=policy.precoder.uses_samples,
        reporting=(policy.plan, policy.estimator),
        **services,
    )
    policy, pools = policy.model_copy(deep=True), {} if pools is None else pools
    for key, part in policy.all_parts().items():
        own: dict[str, Any] = {
            "streams": partial(streams, "policy", key),
            "pool": pools.setdefault(key, {}),
        }
        part.start(replace(context, ues=context.ues * rows_of_a_ue(part, context), **own))
    return policy, context


def rows_of_a_ue(part: PolicyPart, context: Context) -> int:
    """An estimator may take each of a UE's antennas for a UE."""
    return context.ue_antennas if isinstance(part, Estimator) and not part.sees_antennas else 1
