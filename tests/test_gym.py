"""The Gymnasium environments."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

import twin
import twin.gym
from tests.conftest import SMALL
from tests.plug_ins import MatchedFilter
from tests.test_stepping import CODED, logged, rates_of

IDS = SCHEDULING, PRECODING = "twin/Scheduling-v0", "twin/Precoding-v0"
COME_AND_GO = [{"kind": "join", "ue": 0, "slot": 20}, {"kind": "leave", "ue": 1, "slot": 30}]
CASES = [
    ("type1-wmmse", {"cell.subbands": 3, "events": COME_AND_GO}),
    ("adaptive", CODED),
    ("oracle", {"cell.subbands": 2, "cell.snr_db": 60}),
    ("type1-stochastic", {"ues.count": 1, "cell.snr_db": None, "feedback.delay_slots": 0}),
]


def strong(observation, ues):
    snr = observation.reshape(ues, -1)[:, 1]
    return snr >= np.median(snr)


def matched(observation, ues):
    return observation.reshape(ues, -1)[:, 4:].ravel()


class Strong(twin.Scheduler):
    def select(self, estimate, request):
        observation = twin.gym.scheduling_observation(estimate, request)
        return twin.gym.scheduling_decision(strong(observation, len(request.active)), request)


class Matched(twin.Precoder):
    def start(self, context):
        self.context = context

    def precode(self, estimate, request):
        observation = twin.gym.precoding_observation(estimate, request, self.context)
        action = matched(observation, self.context.ues)
        return twin.gym.precoding_decision(action, request, self.context)


def episode(env, act, seed=None):
    observation, _ = env.reset(seed=seed)
    observations, rewards, truncated = [], [], False
    while not truncated:
        observation, reward, terminated, truncated, info = env.step(
            act(observation, env.context.ues)
        )
        assert observation in env.observation_space and not terminated and not info
        observations.append(observation)
        rewards.append(reward)
    return np.array(observations), np.array(rewards)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize(("policy", "world"), [(None, None), *CASES])
def test_the_checkers_find_nothing_to_warn_of(name, policy, world):
    env = gymnasium.make(name, scenario=SMALL, policy=policy, overrides=world)
    check_env(env)
    env_checker.check_env(env)


@pytest.mark.parametrize(
    ("name", "act", "part"),
    [(SCHEDULING, strong, {"scheduler": Strong}), (PRECODING, matched, {"precoder": Matched})],
)
@pytest.mark.parametrize(("policy", "world"), CASES)
def test_an_agent_earns_in_a_run_what_it_was_rewarded(simulate, name, act, part, policy, world):
    env = gymnasium.make(name, scenario=SMALL, policy=policy, overrides=world)
    run = simulate(world | {"seed": 3, "policies": {"p": {"preset": policy} | part}})
    earned = logged(run, "goodput_mbps" if world is CODED else "rate")
    np.testing.assert_allclose(episode(env, act, 3)[1], np.nansum(earned, axis=1), rtol=1e-5)
    assert np.nansum(earned) > 0


def test_acting_out_the_observed_direction_is_the_matched_filter():
    world = {"ues.count": 1, "cell.subbands": 3, "feedback.subband_cqi": False}
    env = gymnasium.make(PRECODING, scenario=SMALL, overrides=world)
    expected = rates_of(twin.Simulation(SMALL, {"precoder": MatchedFilter}, 1, world))
    np.testing.assert_allclose(episode(env, matched, 1)[1], expected[:, 0], rtol=1e-4)


@pytest.mark.parametrize("name", IDS)
def test_observations_tell_nothing_of_the_rates(name):
    env = gymnasium.make(name, scenario=SMALL)
    one, other = (episode(env, lambda *_: env.action_space.sample(), 1) for _ in range(2))
    np.testing.assert_array_equal(one[0], other[0])
    assert not np.allclose(one[1], other[1])


def test_a_ue_is_observed_only_while_it_can_be_served():
    env = gymnasium.make(SCHEDULING, scenario=SMALL, overrides={"events": COME_AND_GO})
    rows = episode(env, strong, 1)[0].reshape(60, 4, -1)
    assert rows[[10, 25, 50]].any(axis=2).tolist() == [[0, 1, 1, 1], [1, 1, 1, 1], [1, 0, 1, 1]]
    np.testing.assert_allclose(rows[50, :, 4:].diagonal(), [1, 0, 1, 1], atol=1e-5)


def test_resets_without_a_seed_are_new_drops_that_the_first_seed_fixes():
    env = gymnasium.make(SCHEDULING, scenario=SMALL, episode_slots=5)
    first, again = (
        [episode(each, strong, seed)[1].sum() for seed in (2**32 - 1, None, None)]
        for each in (env, pickle.loads(pickle.dumps(env)))
    )
    assert first == again and len(set(first)) == 3
    assert env.reset()[1]["seed"] >= 10**6


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_of_environments_is_each_of_them_alone(name, mode):
    settings = {"scenario": SMALL, "overrides": CODED | {"cell.subbands": 2}, "episode_slots": 8}
    envs, act = (
        gymnasium.make_vec(name, 2, mode, **settings),
        {SCHEDULING: strong}.get(name, matched),
    )
    observations, rewards = envs.reset(seed=5)[0], []
    for _ in range(17):
        observations, reward, *_ = envs.step(np.array([act(each, 4) for each in observations]))
        rewards.append(reward[1])
    envs.close()
    alone = gymnasium.make(name, **settings)
    assert rewards == [*episode(alone, act, 6)[1], 0, *episode(alone, act)[1]] and any(rewards)


@pytest.mark.parametrize(
    ("name", "action", "cause"),
    [
        (SCHEDULING, [1, 0], "mask of 4"),
        (SCHEDULING, [0.5] * 4, "mask of 4"),
        (PRECODING, np.ones((4, 64)), "256 real numbers"),
        (PRECODING, np.ones(256, complex), "256 real numbers"),
        (PRECODING, np.full(256, np.nan), "NaN"),
    ],
)
def test_a_wrong_action_is_named_and_costs_no_slot(name, action, cause):
    env = gymnasium.make(name, scenario=SMALL, episode_slots=1)
    env.reset()
    with pytest.raises(twin.PartError, match=cause):
        env.step(action)
    assert env.step(np.zeros(env.action_space.shape))[3]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(action)


@pytest.mark.parametrize("slots", [0, 61, 2.5, "9"])
def test_an_episode_must_fit_the_scenario(slots):
    with pytest.raises(twin.InputError, match="from 1 to the scenario's 60"):
        gymnasium.make(SCHEDULING, scenario=SMALL, episode_slots=slots)
