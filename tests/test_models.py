"""Where offline models come from, and saving and loading models between runs."""

import numpy as np
import pytest
from scipy.io import savemat

import twin
from tests.conftest import SMALL, TINY_OFFLINE, TINY_ONLINE, cli, trace
from twin import InputError
from twin.channel import generate

OFFLINE = {"policies": {"p": TINY_OFFLINE}}
SIMULATOR = "policies.p.belief.simulator"


def cached_models(tmp_path):
    return {
        path.name: path.stat().st_mtime_ns for path in tmp_path.glob("cache/models/*.safetensors")
    }


@pytest.mark.parametrize(
    ("change", "retrained"),
    [
        (
            {
                "seed": 7,
                "slots": 30,
                "ues.count": 2,
                "feedback.delay_slots": 2,
                "policies.p.belief.samples": 3,
            },
            False,
        ),
        ({"policies.p.belief.kl_weight": 0.5}, True),
        ({"policies.p.tilt_deg": 3}, True),
        ({"feedback.pilot_gain_db": 0}, True),
        ({"cell.snr_db": 0}, True),
        ({f"{SIMULATOR}.channel.model": "umi"}, True),
        ({"policies.p.belief.labels": "type2"}, True),
        ({"policies.p.belief.label_noise": 0.2}, True),
    ],
)
def test_weights_are_cached_under_all_that_shaped_them(simulate, tmp_path, change, retrained):
    first, before = simulate(OFFLINE), cached_models(tmp_path)
    second, after = simulate(OFFLINE | change), cached_models(tmp_path)
    assert before.items() <= after.items()
    assert len(after) == 1 + retrained
    assert (first.training["loss"][0] != second.training["loss"][0]) == retrained


def test_the_simulator_is_the_world_with_its_changes_and_without_its_script():
    world = {
        "ues": {"count": 1, "speed_kmh": 5, "position_m": [100, 0]},
        "events": [{"kind": "block", "slot": 3}],
    }
    study = twin.check(
        SMALL, OFFLINE | world | {"channel.los": "los", f"{SIMULATOR}.channel.model": "umi"}
    )
    simulator = study.points[0].scenario.policies["p"].belief.simulator
    assert simulator["channel"] == {"model": "umi", "los": "los", "release": 16}
    assert simulator["ues"]["speed_kmh"] == 5 and "position_m" not in simulator["ues"]
    assert simulator["events"] == []


def test_a_trace_may_train_on_slots_that_it_is_not_scored_on(simulate):
    twin.export_channel(SMALL, "h.npy", {"slots": 160})
    earlier = {SIMULATOR: trace("h.npy") | {"slots": 100}}
    assert simulate(OFFLINE | trace("h.npy", first_slot=100) | earlier).training[
        "labels"
    ].tolist() == [128]
    with pytest.raises(InputError, match=r"policies\.p\.belief\.simulator: holds slots"):
        twin.check(SMALL, OFFLINE | trace("h.npy", first_slot=99) | earlier)


def test_a_copy_of_the_scored_channel_is_refused_as_training_data():
    savemat("copy.mat", {"H": 1e-3 * generate(slots=200, ues={"count": 6}).conj()[40:, 2:, 0]})
    with pytest.raises(InputError, match="holds slots on which the run is scored"):
        twin.check(SMALL, OFFLINE | {SIMULATOR: trace("copy.mat"), "cell.snr_db": None})
    assert twin.check(SMALL, OFFLINE | {SIMULATOR: trace("copy.mat"), "seed": 2})


def test_a_saved_offline_model_gives_the_same_rates(simulate):
    first = simulate(OFFLINE)
    (path,) = first.path.glob("models/offline-*")
    loading = {
        "policies": {"p": {"preset": "offline-cvae", "belief": {"model_path": path, "samples": 10}}}
    }
    np.testing.assert_array_equal(simulate(loading).slots["rate"], first.slots["rate"])
    with pytest.raises(InputError, match=r"model_path: .*other pilots"):
        twin.check(SMALL, loading | {"cell.tilt_deg": 0})
    with pytest.raises(InputError, match="holds a model of the kind paper-offline"):
        twin.check(SMALL, loading | {"policies.p.preset": "paper-online"})


def test_a_saved_online_model_serves_from_the_start_but_not_its_own_channel(simulate):
    (path,) = simulate({"policies": {"p": TINY_ONLINE}}).path.glob(
        "models/*-online-p-seed1.safetensors"
    )
    loading = {"policies": {"p": TINY_ONLINE}, "policies.p.belief.model_path": path}
    assert (simulate(loading | {"seed": 2}).slots.query("slot < 25")["model_version"] == 1).all()
    with pytest.raises(InputError, match="learned from the channel that seed 1 is scored on"):
        twin.check(SMALL, loading)


def test_the_exported_data_set_is_the_one_that_python_gets():
    settings = {"slots": 300, "seeds": 2, "cell.subbands": 13}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    assert "Wrote 6000 rows" in cli("dataset", "paper", "--out", "d.npz", *options).stdout
    arrays = twin.dataset("paper", overrides=settings)
    with np.load("d.npz") as saved:
        assert set(saved) == set(arrays)
        for key, array in arrays.items():
            np.testing.assert_array_equal(saved[key], array, strict=True)
