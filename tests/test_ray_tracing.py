"""The ray-traced channel and Sionna RT's own files, against Sionna RT itself."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import twin
from tests import sionna_rt
from tests.conftest import cli, command
from tests.test_folders import wait_for
from twin import InputError
from twin.channel import generate
from twin.channel.traced import store

pytest.importorskip("sionna.rt")

CANYON = {"model": "ray-traced", "scene": "simple_street_canyon", "samples": 50_000}
MAST = {"site": {"position_m": [-32, 5], "bearing_deg": -20}, "cell": {"height_m": 20}}
OFFSETS_HZ = np.array([-1, 0, 1]) * 10e6 / 3


@pytest.fixture(scope="module")
def canyon():
    return lambda rx="V": sionna_rt.scene("simple_street_canyon", [-32, 5, 20], -20, rx)


def street(height_m=1.5, **more):
    """One UE that drives 8 m in 100 slots."""
    Path("car.csv").write_text(f"t,x,y,z\n0,20,-3,{height_m}\n0.5,28,-3,{height_m}\n")
    return {"slots": 100, "ues": {"track_path": "car.csv"}, "channel": CANYON} | MAST | more


def error(found, true):
    return (abs(found - true) ** 2).sum() / (abs(true) ** 2).sum()


@pytest.mark.slow
@pytest.mark.parametrize(("antennas", "height_m"), [(1, 1.5), (2, 6.0)])
def test_between_anchors_the_channel_is_that_of_tracing_there(canyon, antennas, height_m):
    world = street(height_m, cell=MAST["cell"] | {"subbands": 3})
    world["ues"]["antennas"], slots = antennas, np.array([0, 7, 38, 61, 99])
    true = sionna_rt.channel(canyon("VH"[:antennas]), 20 - 3j + 0.08 * slots, OFFSETS_HZ, height_m)
    assert error(generate(**world)[slots, 0], true) < 0.02


@pytest.mark.slow
def test_sionna_rts_own_arrays_are_read_as_they_are_saved(canyon):
    points = [20 - 3j, 40 + 2j]
    paths, true = sionna_rt.paths(canyon(), points), sionna_rt.channel(canyon(), points, OFFSETS_HZ)
    plain = {"normalize_delays": False, "out_type": "numpy"}
    np.save("cfr.npy", paths.cfr((np.arange(300) - 150) * 10e6 / 300, **plain))
    np.savez("cir.npz", **dict(zip(["a", "tau"], paths.cir(**plain), strict=True)))
    for path, layout in ("cfr.npy", "sionna-h_f"), ("cir.npz", "sionna-a"):
        channel = {"model": "trace", "path": path, "layout": layout}
        assert error(generate(slots=2, cell={"subbands": 3}, channel=channel)[1], true) < 1e-4


@pytest.mark.slow
def test_a_cached_run_traces_nothing_unless_a_mesh_has_changed(monkeypatch):
    shutil.copytree(store.scene_file("simple_street_canyon").parent, "own")
    world = street(channel=CANYON | {"scene": "own/simple_street_canyon.xml"})
    first = generate(**world)
    monkeypatch.setattr(store, "_in_its_own_process", lambda *_: pytest.fail("it traced"))
    np.testing.assert_array_equal(generate(2, **world), first)
    assert generate(**world | {"cell": {"height_m": 20, "columns": 8}}).shape[-1] == 64
    with next(Path("own/meshes").iterdir()).open("ab") as mesh:
        mesh.write(b" ")
    with pytest.raises(pytest.fail.Exception):
        generate(**world)


@pytest.mark.slow
def test_other_materials_and_fewer_bounces_make_another_channel():
    def power(**keys):
        return (abs(generate(**street(channel=CANYON | {"diffraction": False} | keys))) ** 2).mean()

    metal = dict.fromkeys(["brick", "marble", "glass", "wood"], "metal")
    assert power(materials=metal) > 1.1 * power() > 1.1 * power(depth=0)
    with pytest.raises(InputError, match="no material 'steel'"):
        power(materials={"steel": "wood"})


def test_ues_without_tracks_stay_out_of_the_buildings():
    world = twin.channel.World.parse(
        MAST | {"slots": 400, "slot_ms": 100, "channel": CANYON}
    ).fitted()
    model = twin.channel.Playback(world, lambda *keys: twin.streams.stream(1, *keys)).model
    buildings, places = model.buildings(world), model.positions(np.arange(400)) @ [1, 1j]
    assert buildings.heights_m.max() > 20 and np.ptp(places.real, axis=0).min() > 20
    assert (buildings.height_m(places) > 3).mean() < 0.01


@pytest.mark.slow
def test_a_network_in_a_scene_hands_a_car_over_and_the_replay_shows_the_buildings(simulate):
    Path("car.csv").write_text("t,x,y\n0,-40,0\n4,40,0\n")
    sites = [
        {"position_m": [x, 4], "height_m": 10, "bearings_deg": [b]}
        for x, b in ((-60, 0), (60, 180))
    ]
    world = {"slots": 200, "slot_ms": 20, "cell": {}, "cell.snr_db": None, "channel": CANYON}
    run = simulate(world | {"ues": {"track_path": "car.csv"}, "network": {"sites": sites}})
    assert run.slots["cell"].iloc[[0, -1]].tolist() == [0, 1]
    assert run.slots["interference_db"].max() < 3 < run.slots["sinr_db"].median()
    picture = json.loads((run.path / "manifest.json").read_text())["points"][0]["map"]["picture"]
    assert picture[:200] in twin.report(run).read_text()


def test_a_twin_with_other_routes_trains_a_model_and_the_scored_routes_are_refused(simulate):
    Path("others.csv").write_text("ue,t,x,y\n0,0,20,-3\n0,1,36,-3\n1,0,40,0\n1,1,30,0\n")

    def trained_on(path):
        simulator = {"slots": 100, "ues": {"track_path": path}, "channel": {"depth": 3}}
        belief = {"width": 8, "points": 100, "epochs": 1, "simulator": simulator}
        return simulate(street(policies={"offline-cvae": {"belief": belief}}))

    assert trained_on("others.csv").training["labels"].item() > 50
    with pytest.raises(InputError, match="from the tracks on which the run is scored"):
        trained_on("car.csv")


def test_an_llvm_that_cannot_be_used_gets_a_message(monkeypatch):
    Path("s.toml").write_text(
        '[channel]\nmodel = "ray-traced"\nscene = "floor_wall"\n[policies.type1-wmmse]\n'
    )
    monkeypatch.setenv("DRJIT_LIBLLVM_PATH", str(Path("s.toml").absolute()))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = cli("run", "s.toml")
    assert (
        done.returncode == 2 and "needs LLVM 19" in done.stderr and "Traceback" not in done.stderr
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"channel": CANYON | {"scene": "munchen"}}, "did you mean 'munich'"),
        ({"channel": CANYON | {"scene": "none.xml"}}, "cannot read .*none.xml"),
        ({"network": {"sites": 7}}, "a scene has no grid"),
        ({"ues": {"indoor_fraction": 0.5}}, "a scene's walls decide that"),
    ],
)
def test_what_a_scene_cannot_do_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        generate(**street(**changes))


@pytest.mark.slow
def test_the_tracer_does_not_outlive_a_run_that_is_killed(tmp_path):
    Path("s.toml").write_text(tomli_w.dumps(street(slots=10**6) | {"policies": {"oracle": {}}}))
    with subprocess.Popen(command("run", "s.toml", "--jobs", 1), stderr=subprocess.PIPE) as process:
        wait_for(lambda: list(tmp_path.glob("cache/rays/paths-*.npz")))
        process.kill()
        process.communicate(timeout=15)  # the pipe closes with the last process that holds it
    assert process.returncode == -9
