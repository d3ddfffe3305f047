"""Resuming, refusing and surviving: what happens to a run folder."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import tomli_w

import twin
from tests import plug_ins
from tests.conftest import ROOT, SMALL, TINY_OFFLINE, cli, command, ordered, simulate_into, trace
from twin import InputError, RunError
from twin.logs.folder import RunFolder

SWEEP = {"sweep": {"ues.speed_kmh": [3, 30.5], "seeds": 2}}
SCHEDULER = "policies.type1-wmmse.scheduler"


def stamps(path):
    return {file.name: file.stat().st_mtime_ns for file in path.glob("slots/*-*-*.parquet")}


def assert_same_slots(one, other):
    pd.testing.assert_frame_equal(ordered(one.slots), ordered(other.slots), check_exact=True)


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def test_a_different_scenario_is_refused_and_nothing_is_touched():
    run = twin.run(SMALL, "out")
    before = stamps(run.path)
    for change, cause in ({"slots": 50}, "slots was 60 and is now 50"), ({"seed": 2}, "seed was 1"):
        with pytest.raises(InputError, match=cause):
            twin.run(SMALL, "out", change)
    assert stamps(twin.run(SMALL, "out").path) == before
    (run.path / "notes.txt").write_text("mine")
    assert len(twin.run(SMALL, "out", {"slots": 50}, overwrite=True).slots) == 200
    assert (run.path / "notes.txt").exists() and (run.path / "rate.png").exists()


def test_a_folder_of_other_files_is_never_used(tmp_path):
    (tmp_path / "thesis/slots").mkdir(parents=True)
    with pytest.raises(InputError, match="holds other files"):
        twin.run(SMALL, "thesis", overwrite=True)


def test_two_runs_cannot_share_a_folder():
    with RunFolder("out").claimed(), pytest.raises(InputError, match="another run"):
        twin.run(SMALL, "out")


def test_a_sweep_is_one_dataset_whose_rows_equal_single_runs(simulate):
    swept = simulate(SWEEP).slots
    assert swept.groupby(["ues.speed_kmh", "seed"]).size().to_dict() == dict.fromkeys(
        [(3, 1), (3, 2), (30.5, 1), (30.5, 2)], 240
    )
    single = simulate({"ues.speed_kmh": 30.5, "seed": 2}).slots
    own = swept[(swept["ues.speed_kmh"] == 30.5) & (swept["seed"] == 2)]
    pd.testing.assert_frame_equal(ordered(own.drop(columns="ues.speed_kmh")), ordered(single))


def test_added_values_seeds_and_policies_keep_the_finished_units(simulate):
    before = stamps(simulate_into("out", SWEEP).path)
    larger = {"sweep": {"ues.speed_kmh": [60, 3, 30.5], "seeds": 3}, "policies.oracle": {}}
    grown = simulate_into("out", larger)
    assert before.items() < stamps(grown.path).items()
    assert_same_slots(grown, simulate(larger))


def test_update_redoes_only_the_units_that_changed(simulate):
    both, change = {"policies.oracle": {}}, {SCHEDULER: "round-robin"}
    before = stamps(simulate_into("out", both).path)
    updated = twin.run(SMALL, "out", both | change, update=True, jobs=1)
    assert len(before.items() & stamps(updated.path).items()) == 1
    assert_same_slots(updated, simulate(both | change))


def test_a_changed_input_file_is_never_reused():
    twin.export_channel(SMALL, "h.npy")
    run = simulate_into("out", trace("h.npy"))
    assert len(run.manifest.inputs[str(run.path.parent / "h.npy")]) == 64
    np.save("h.npy", np.load("h.npy").conj())
    with pytest.raises(InputError, match=r"h\.npy has changed"):
        simulate_into("out", trace("h.npy"))


def test_the_resolved_scenario_resumes_its_own_folder():
    run = simulate_into("out", SWEEP | {"policies.p": TINY_OFFLINE})
    before = stamps(run.path)
    assert stamps(simulate_into("out", scenario=run.path / "scenario.toml").path) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "jobs", "cause"),
    [("raise", 1, "plug_ins.py.*a bug in the plug-in"), ("kill", 2, "its worker died")],
)
def test_a_failed_unit_is_reported_and_the_others_finish(fault, jobs, cause):
    sweep = {SCHEDULER: plug_ins.Fragile, "sweep": {f"{SCHEDULER}.fault": [fault, "none"]}}
    with pytest.raises(RunError, match=f"(?s)1 of 2 units.*{cause}"):
        twin.sweep(SMALL, "out", sweep, jobs=jobs)
    run = twin.load("out")
    assert [unit.finished for unit in run.manifest.units] == [False, True]
    assert len(run.summary()) == 1 and "unfinished" in twin.compare(run).notes[0]


def killing_sweep(tmp_path):
    fragile = {
        "kind": "tests.plug_ins:Fragile",
        "fault": "kill",
        "marker": str(tmp_path / "killed"),
    }
    return SWEEP | {
        "ues.count": 100,
        "slots": 220,
        "feedback.delay_slots": 0,
        SCHEDULER: fragile,
        "policies.p": TINY_OFFLINE,
        "policies.p.scheduler": "round-robin",
    }


@pytest.mark.slow
def test_a_sweep_whose_worker_is_killed_ends_with_the_same_tables(simulate, tmp_path):
    disturbed = simulate(killing_sweep(tmp_path), jobs=2)
    assert (tmp_path / "killed").exists()
    assert_same_slots(disturbed, simulate(killing_sweep(tmp_path)))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    dask, contact = (
        [sys.executable, "-m", "dask"],
        ["--scheduler-file", str(tmp_path / "scheduler.json")],
    )
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        *contact,
    ]
    commands = [[*dask, "scheduler", "--port", "0", *local]] + [
        [*dask, "worker", "--nthreads", "1", "--no-nanny", *local]
    ] * 2
    processes = [subprocess.Popen(each, stderr=subprocess.DEVNULL) for each in commands]
    try:
        wait_for(
            lambda: (
                (tmp_path / "scheduler.json").exists()
                and (tmp_path / "scheduler.json").read_text().endswith("}")
            )
        )
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_tables(cluster, simulate, tmp_path):
    address, workers = cluster
    study = twin.check(SMALL, killing_sweep(tmp_path))
    (tmp_path / "sweep.toml").write_text(tomli_w.dumps(study.resolved()))
    result = cli("sweep", "sweep.toml", "--cluster", address, "--out", "out")
    assert result.returncode == 0, result.stderr
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
    assert len(list(tmp_path.glob("out/models/offline-*"))) == 2
    assert_same_slots(twin.load("out"), simulate(killing_sweep(tmp_path)))


@pytest.mark.slow
def test_two_workers_train_an_offline_model_once(simulate, tmp_path):
    belief = TINY_OFFLINE["belief"] | {"kind": plug_ins.CountingCvae}
    simulate({"seeds": 4, "policies": {"p": TINY_OFFLINE | {"belief": belief}}}, jobs=2)
    assert (tmp_path / "trainings").read_text() == "x"


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_after_a_kill_the_written_slots_load_and_the_run_resumes(tmp_path, simulate, jobs):
    scenario = SMALL | {"slots": 3000, "seeds": 2, "ues": {"count": 10}}
    (tmp_path / "long.toml").write_text(tomli_w.dumps(scenario))
    with subprocess.Popen(
        command("run", "long.toml", "--out", "out", "--jobs", jobs), stderr=subprocess.DEVNULL
    ) as process:
        wait_for(lambda: stamps(tmp_path / "out"))
        process.kill()
    time.sleep(1)
    killed = twin.load("out")
    assert (
        not killed.finished
        and not json.loads((tmp_path / "out/manifest.json").read_text())["finished"]
    )
    with pytest.warns(UserWarning, match="partial"):
        assert 0 < len(killed.slots) < 60_000
    result = cli("run", "long.toml", "--out", "out")
    assert "type1-wmmse" in result.stdout and "Median angle" in result.stdout
    assert twin.load("out").finished
    assert_same_slots(twin.load("out"), simulate(scenario=scenario))


def test_a_newer_format_and_missing_parts_are_named(simulate):
    run = simulate({"slots": 3000})
    max(run.path.glob("slots/*")).unlink()
    with pytest.raises(InputError, match="2500 of its 3000 slots"):
        twin.compare(run)
    (run.path / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="upgrade twin"):
        twin.load(run.path)
