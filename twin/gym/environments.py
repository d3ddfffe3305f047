"""A simulation as an environment: a step is a slot, and the agent stands in for one part."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

from twin.api.stepping import Simulation
from twin.arrays import Complex, Real
from twin.errors import InputError
from twin.exchange import Estimate, Request
from twin.gym import translation
from twin.scenario.loading import Source

_DRAWN_SEEDS = range(10**6, 2**31)  # the seeds that people score on are never drawn


class PartEnv(gymnasium.Env[Real, np.ndarray], EzPickle):
    """The reward is the slot's sum rate in bit/s/Hz or, with a [link], its goodput in Mbit/s.

    `policy` gives the other parts, as for `twin.Simulation`. Left out, they are Type I reports and
    RZF, which serves all who are scheduled. An episode is the scenario's first `episode_slots`.
    """

    part: ClassVar[str]
    fixed_keys: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        scenario: Source,
        policy: str | Mapping[str, Any] | None = None,
        overrides: Mapping[str, Any] | None = None,
        episode_slots: int | None = None,
    ) -> None:
        EzPickle.__init__(self, scenario, policy, overrides, episode_slots)
        policy = {"precoder": "rzf"} if policy is None else policy
        overrides = {**(overrides or {}), **self.fixed_keys}
        self._simulation = Simulation(scenario, policy, _DRAWN_SEEDS.start, overrides)
        self.context, slots = self._simulation.context, self._simulation.slots
        self.episode_slots = slots if episode_slots is None else episode_slots
        if self.episode_slots not in range(1, slots + 1):
            raise InputError(
                f"episode_slots: must be from 1 to the scenario's {slots} slots; found "
                f"{episode_slots!r}. For longer episodes, set slots in overrides"
            )
        self.action_space = self._actions()
        size = self.context.ues * translation.FACTS + self._observed_values()
        self.observation_space = spaces.Box(-translation.BOUND, translation.BOUND, (size,))
        self._inputs: tuple[Any, ...] = ()
        """The estimate and the request that wait for an action."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Real, dict[str, Any]]:
        """Start the drop that `twin.run` has for this seed or, without one, a new drop."""
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(_DRAWN_SEEDS.start, _DRAWN_SEEDS.stop))
        self._simulation.reset(seed % _DRAWN_SEEDS.stop)
        self._inputs = self._part_inputs()
        return self._observation(*self._inputs), {"seed": self._simulation.seed}

    def step(self, action: np.ndarray) -> tuple[Real, float, bool, bool, dict[str, Any]]:
        if not self._inputs:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset()")
        simulation, inputs = self._simulation, self._inputs
        outcome = simulation.step(**{self.part: self._decision(action, inputs[1])})
        reward = outcome.link["goodput_mbps"] if self.context.coded else outcome.rates
        if not simulation.done:  # the last slot has no next one, so its observation is repeated
            inputs = self._part_inputs()
        truncated = bool(simulation.slot == self.episode_slots)
        self._inputs = () if truncated else inputs
        return self._observation(*inputs), float(reward.sum()), False, truncated, {}

    def _part_inputs(self) -> tuple[Estimate, Request]:
        estimate, request = self._simulation.inputs(self.part)
        return translation.first_layers(estimate, request, self.context.ues)

    @abstractmethod
    def _actions(self) -> spaces.Space[Any]: ...

    @abstractmethod
    def _observed_values(self) -> int:
        """How many an observation has beside the UEs' facts."""

    @abstractmethod
    def _observation(self, estimate: Estimate, request: Request) -> Real: ...

    @abstractmethod
    def _decision(self, action: np.ndarray, request: Request) -> Any: ...


class SchedulingEnv(PartEnv):
    """The agent says which UEs are served."""

    part = "scheduler"

    def _actions(self) -> spaces.MultiBinary:
        return spaces.MultiBinary(self.context.ues)

    def _observed_values(self) -> int:
        return self.context.ues**2

    def _observation(self, estimate: Estimate, request: Request) -> Real:
        return translation.scheduling_observation(estimate, request)

    def _decision(self, action: np.ndarray, request: Request) -> Request:
        return translation.scheduling_decision(action, request)


class PrecodingEnv(PartEnv):
    """The agent gives the beams of the UEs that the policy's scheduler chose, one for each."""

    part = "precoder"
    fixed_keys: ClassVar[dict[str, Any]] = {"feedback.max_rank": 1}

    def _actions(self) -> spaces.Box:
        return spaces.Box(-1, 1, (self._observed_values(),))

    def _observed_values(self) -> int:
        return 2 * int(np.prod(translation.beam_shape(self.context)))

    def _observation(self, estimate: Estimate, request: Request) -> Real:
        return translation.precoding_observation(estimate, request, self.context)

    def _decision(self, action: np.ndarray, request: Request) -> Complex:
        return translation.precoding_decision(action, request, self.context)
