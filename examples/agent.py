"""Train a scheduler with Stable-Baselines3, and use it as an ordinary policy.

python agent.py [STEPS]
twin run agent.toml
twin compare results/agent --baseline round-robin-4
"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import twin
import twin.gym


class Agent(twin.Scheduler):
    path: str

    def start(self, context):
        self.model = PPO.load(self.path, device="cpu")

    def select(self, estimate, request):
        observation = twin.gym.scheduling_observation(estimate, request)
        action, _ = self.model.predict(observation, deterministic=True)
        return twin.gym.scheduling_decision(action, request)


def environment():
    # Short episodes show the agent many drops.
    return gymnasium.make("twin/Scheduling-v0", scenario="agent.toml", episode_slots=15)


def train(steps=40_000):
    torch.set_num_threads(1)
    # A choice changes only its own slot's rates, so gamma is 0.
    envs = VecNormalize(DummyVecEnv([environment] * 16), norm_obs=False, gamma=0)
    settings = {"n_steps": 30, "batch_size": 120, "n_epochs": 8, "learning_rate": 2e-3}
    model = PPO("MlpPolicy", envs, gamma=0, seed=1000, device="cpu", **settings)
    model.learn(steps).save("agent.zip")


if __name__ == "__main__":
    train(*map(int, sys.argv[1:]))
