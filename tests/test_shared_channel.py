"""The policies of one seed pay for a costly channel once, and get what they would have alone."""

import os
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import ordered
from twin.channel import shared

PLUG_IN = """
import os, pathlib, time
import numpy as np
import twin

class Slow(twin.ChannelModel):
    pause_s: float = 0.3

    def start(self, world, streams):
        self._rng, self._shape = streams("h"), world.shape
        self._gain = float(pathlib.Path(os.environ["GAIN"]).read_text())

    def respond(self, slots):
        time.sleep(self.pause_s)
        with open("calls.log", "a") as log:
            print(len(slots), file=log)
        return self._gain * np.exp(7j * self._rng.random((len(slots), *self._shape)))

    def positions(self, slots):
        return slots[:, None, None] * np.ones((self._shape[0], 2))
"""
POLICIES = {"type1-wmmse": {}, "tracked": {}, "oracle": {}}


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_slow_channel_is_computed_once_for_each_seed(simulate, monkeypatch, jobs):
    Path("slow.py").write_text(PLUG_IN)
    Path("gain.txt").write_text("2")
    monkeypatch.setenv("GAIN", "gain.txt")
    world = {
        "channel": {"model": "slow:Slow"},
        "seeds": 2,
        "events": [{"kind": "block", "slot": 9}],
    }
    together = simulate(world | {"policies": POLICIES}, jobs=jobs)
    assert sum(map(int, Path("calls.log").read_text().split())) == 2 * 60
    assert all("gain.txt" in map(os.path.basename, u.reads) for u in together.manifest.units)
    assert not list(together.path.rglob("*.npy"))
    alone = simulate(world | {"policies": {"oracle": {}}, "channel.pause_s": 0})
    for table in "slots", "beams":
        own = [("policy", "==", "oracle")]
        both = (pd.read_parquet(run.path / table, filters=own) for run in (together, alone))
        pd.testing.assert_frame_equal(*map(ordered, both))


def test_a_built_in_channel_with_neighbours_is_the_same_shared_or_not(simulate, monkeypatch):
    world, runs = {"cell": {}, "neighbours": {"load": 0.5}, "policies": POLICIES}, []
    for least_s in -1e9, 1e9:
        monkeypatch.setattr(shared, "_LEAST_S", least_s)
        runs.append(ordered(simulate(world, {"slots": 40, "ues": {"count": 3}}).slots))
    pd.testing.assert_frame_equal(*runs)
