"""Gymnasium environments. Importing this registers twin/Scheduling-v0 and twin/Precoding-v0."""

import gymnasium

from twin.gym.environments import PrecodingEnv, SchedulingEnv
from twin.gym.translation import (
    precoding_decision,
    precoding_observation,
    scheduling_decision,
    scheduling_observation,
)

__all__ = [
    "PrecodingEnv",
    "SchedulingEnv",
    "precoding_decision",
    "precoding_observation",
    "scheduling_decision",
    "scheduling_observation",
]

# The environments check their own actions and order of calls, so `make` need not wrap them.
for _name in "Scheduling", "Precoding":
    gymnasium.register(
        f"twin/{_name}-v0", f"twin.gym:{_name}Env", order_enforce=False, disable_env_checker=True
    )
