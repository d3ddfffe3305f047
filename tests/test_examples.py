"""The worked examples learn, with less training than they ask for."""

import runpy
import shutil

import pytest
import torch

import twin
from tests.conftest import ROOT


def example(name):
    for ending in ".py", ".toml":
        shutil.copy(ROOT / "examples" / (name + ending), ".")
    return runpy.run_path(f"{name}.py")


@pytest.mark.parametrize("name", ["agent", "autoencoder"])
def test_an_example_is_under_60_lines(name):
    assert len((ROOT / f"examples/{name}.py").read_text().splitlines()) < 60


@pytest.mark.slow
def test_the_agent_beats_every_round_robin_as_an_ordinary_policy(simulate):
    example("agent")["train"](4800)
    run = simulate({"seeds": 8, "slots": 20}, "agent.toml")
    rates = twin.compare(run).summary.set_index("policy")["sum_rate"]
    assert rates["agent"] > 1.04 * rates.filter(like="round-robin").max()


@pytest.mark.slow
def test_the_autoencoder_comes_near_etype2_at_equal_bits(simulate):
    torch.manual_seed(0)
    example("autoencoder")["train"](5, 400)
    run = simulate({"seeds": 3, "slots": 15}, "autoencoder.toml")
    summary = twin.compare(run).summary.set_index("policy")[["sum_rate", "sgcs", "feedback_bits"]]
    ratio = summary.loc["autoencoder"] / summary.loc["etype2"]
    assert ratio["feedback_bits"] == pytest.approx(1, abs=0.02)
    assert ratio["sum_rate"] > 0.75 and ratio["sgcs"] > 0.75
