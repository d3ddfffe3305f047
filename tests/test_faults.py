"""Full disks, Ctrl-C, damaged files and input past the limits."""

import errno
import io
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tomli_w
from scipy.io import savemat

import twin
from tests import plug_ins
from tests.conftest import ROOT, SMALL, TINY_OFFLINE, TINY_ONLINE, cli, command, simulate_into
from tests.survival import check_damaged, check_resumed, tables
from tests.test_folders import stamps, wait_for
from twin import InputError, RunError
from twin.errors import WriteError
from twin.execution.runner import execute
from twin.logs import writer
from twin.logs.folder import RunFolder

LEARNERS = {"slots": 30, "policies": {"offline": TINY_OFFLINE, "online": TINY_ONLINE}}


@pytest.mark.slow
def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "part_slots", lambda ues: 15)
    clean, fsync = tables(simulate_into("clean", LEARNERS).path), os.fsync
    for allowed in count():
        out, writes = tmp_path / f"out{allowed}", count()
        monkeypatch.setattr(os, "fsync", partial(fill_up, writes, allowed))
        try:
            simulate_into(out, LEARNERS)
            break
        except WriteError as error:
            assert f"cannot write {out}" in str(error) and "No space left" in str(error)
        monkeypatch.setattr(os, "fsync", fsync)
        kept = check_damaged(out, clean)
        # A unit whose last part is written is whole, even if the manifest could not say so.
        kept |= {last: last.stat().st_mtime_ns for last in out.glob("slots/*-000001.parquet")}
        check_resumed(simulate_into(out, LEARNERS).path, clean, kept)
    assert allowed > 20


@pytest.mark.slow
def test_a_write_that_fails_in_a_worker_stops_the_run_with_its_cause():
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    run = "run", "paper", "--policy", "oracle", "--seeds", 2, "--set", "slots=1000", "--jobs", 2
    twin.run("paper", "warm", {"slots": 2}, policies=["oracle"])
    result = cli(*run, preexec_fn=small_files)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert ".parquet: File too large. Finished units are kept" in result.stderr


def test_a_model_cache_that_cannot_be_written_is_named(simulate, tmp_path):
    (tmp_path / "cache").write_text("a file in its place")
    with pytest.raises(WriteError, match=r"cannot write .*cache/models/offline-"):
        simulate(LEARNERS)


@pytest.mark.slow
def test_ctrl_c_stops_the_run_and_its_workers_without_a_traceback(tmp_path):
    Path("long.toml").write_text(tomli_w.dumps(SMALL | {"slots": 10**6, "seeds": 2}))
    with subprocess.Popen(
        command("run", "long.toml", "--out", "out", "--jobs", 2),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for(lambda: stamps(tmp_path / "out"))
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate(timeout=60)[1]  # the pipe closes with the last worker
    assert process.returncode == 130 and "resumes" in printed and "Traceback" not in printed
    with pytest.warns(UserWarning, match="0 of 2 units finished.* is partial"):
        assert len(twin.load("out").slots) > 0


def test_a_terminated_export_leaves_no_file(tmp_path):
    export = command("channel", "paper", "--out", "h.npy", "--set", "slots=300000")
    with subprocess.Popen(export) as process:
        wait_for(lambda: list(tmp_path.glob(".draft-*")))
        process.terminate()
    assert process.returncode == 143 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 1000)])
def test_running_again_redoes_only_the_unit_with_a_damaged_part(damage):
    run = simulate_into("out", {"seeds": 2})
    clean = tables(run.path)
    _, first, second = sorted(run.path.glob("slots/*"))
    damage(first)
    with pytest.raises(InputError, match="run it again"):
        twin.compare(run)
    kept = {second: second.stat().st_mtime_ns}
    check_resumed(simulate_into("out", {"seeds": 2}).path, clean, kept)


def test_an_interrupted_overwrite_keeps_the_old_rows_until_it_is_resumed(monkeypatch):
    before = stamps(simulate_into("out").path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer.UnitLog, "close", lambda log, slots: interrupt())
        twin.run(SMALL, "out", overwrite=True)
    assert stamps(Path("out")) == before and not twin.load("out").finished
    assert not before.items() & stamps(simulate_into("out").path).items()


def test_a_disk_that_fills_at_any_write_of_an_update_never_mixes_old_and_new(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "part_slots", lambda ues: 30)
    change, fsync = {"policies.type1-wmmse.precoder": "rzf"}, os.fsync
    old, new = simulate_into("old").slots, tables(simulate_into("new", change).path)
    study = twin.check(SMALL, change)
    for allowed in count():
        out, writes = shutil.copytree("old", tmp_path / f"out{allowed}"), count()
        monkeypatch.setattr(os, "fsync", partial(fill_up, writes, allowed))
        with suppress(WriteError):
            execute(study, RunFolder(out), update=True)
            break
        monkeypatch.setattr(os, "fsync", fsync)
        if twin.load(out).manifest.units[0].finished:
            slots = pd.read_parquet(out / "slots")
            assert slots.equals(old) or slots.equals(new[0]["slots"])
        execute(study, RunFolder(out), update=True)
        check_resumed(out, new, {})
    assert allowed > 5


def fill_up(writes, allowed, file):
    if next(writes) >= allowed:
        raise OSError(errno.ENOSPC, "full")


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.slow
def test_two_runs_with_one_model_cache_train_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    belief = TINY_OFFLINE["belief"] | {"kind": "tests.plug_ins:CountingCvae"}
    scenario = SMALL | {"policies": {"p": TINY_OFFLINE | {"belief": belief}}}
    Path("s.toml").write_text(tomli_w.dumps(scenario))
    runs = [subprocess.Popen(command("run", "s.toml", "--out", out)) for out in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert Path("trainings").read_text() == "x"
    check_resumed(tmp_path / "a", tables(tmp_path / "b"), {})


def test_a_diverged_estimator_fails_its_unit_and_is_not_cached(simulate, tmp_path):
    estimator = {"kind": "kmmvae", "points": 500, "drops": 2, "steps": 40, "learning_rate": 1}
    with pytest.raises(RunError, match="diverged at learning_rate = 1"):
        simulate({"policies.type1-wmmse.estimator": estimator})
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_unit_that_runs_out_of_memory_says_so(simulate):
    with pytest.raises(RunError, match=r"^it ran out of memory"):
        simulate({"policies.type1-wmmse.scheduler": plug_ins.Fragile(fault="allocate")})


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<c8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def compressed_npz(path, shape):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("h.npy", npy_header(shape))


def hdf5(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("h", shape, "c8", chunks=(1, 10, 32))[0, :10] = 1


def mat(path, honest, claimed):
    savemat(path, {"h": np.ones((20, 10, 32), "c8")})
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<2I", *honest), struct.pack("<2I", *claimed))
    )


BOASTS = {
    "a.npy": (lambda path: path.write_bytes(npy_header((10**9, 10, 32))), "cut short"),
    "a.npz": (lambda path: compressed_npz(path, (800_000, 10, 32)), "cut short"),
    "long.h5": (lambda path: hdf5(path, (10**9, 10, 32)), "past the limit"),
    "wide.h5": (lambda path: hdf5(path, (10**8, 10**8, 32)), "values in one slot"),
    "unfinished.h5": (lambda path: hdf5(path, (10**8, 10, 32)), "only part of h was ever written"),
    "shape.mat": (lambda path: mat(path, (20, 10), (10**9, 10)), "past the limit"),
    "bytes.mat": (lambda path: mat(path, (7, 25_600), (7, 4 * 10**9)), "more than fits in memory"),
}
THOUSAND = str(list(range(1, 1001)))
TOO_MUCH = {
    "less than or equal to 1024": ["cell.columns=1000000000"],
    "1,000,000,000 points": [
        f"sweep.{key}={THOUSAND}" for key in ("slots", "ues.count", "cell.rows")
    ],
    "belief.width": ["ues.count=1000", "policies.paper-online.belief.width=2048"],
    "belief.samples": ["cell.subbands=100", "feedback.delay_slots=5000"],
    "at most 66 subbands": ["cell.subbands=67", "policies.oracle.plan.etype2_combination=6"],
}


def refusal(*settings, scenario="paper"):
    """What `twin sweep` prints, given 2 GB of memory and 30 s of processor time."""

    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    options = [word for setting in settings for word in ("--set", setting)]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    result = cli("sweep", scenario, *options, preexec_fn=capped, env=one_thread)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert not Path("results").exists()
    return result.stderr


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_a_scenario_past_the_limits_is_refused_in_little_memory(cause):
    assert cause in refusal(*TOO_MUCH[cause])


@pytest.mark.parametrize("name", BOASTS)
def test_a_trace_that_claims_too_much_is_refused_in_little_memory(name):
    write, cause = BOASTS[name]
    write(Path(name))
    Path("s.toml").write_text(f"cell.snr_db = 10\nchannel = {{model = 'trace', path = '{name}'}}")
    assert cause in refusal(scenario="s.toml")


def test_a_billion_values_from_python_are_refused_before_they_are_listed():
    for values in range(10**9), np.broadcast_to(1, (10**5, 10**4)):
        with pytest.raises(InputError, match=r"sweep\.slots: has 1000000000 values"):
            twin.check(SMALL, {"sweep": {"slots": values}})


def test_kernels_are_cached_outside_the_install_until_a_file_that_they_use_changes(tmp_path):
    shutil.copytree(ROOT / "twin", "twin", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import numpy; from twin.kernels import wmmse as k\n"
        "k._weigh(k.zeros(8, 16), k.zeros(1, 32), numpy.ones(1), k.zeros(8, 32))\n"
        "print(len(k._weigh.stats.cache_hits))"
    )
    own = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}

    def hits():
        return int(subprocess.check_output([sys.executable, "-B", "-c", code], env=own))

    assert (hits(), hits()) == (0, 1) and not list(Path("twin").rglob("__pycache__"))
    with Path("twin/kernels/triangular.py").open("a") as file:
        file.write("# edited\n")
    assert hits() == 0
