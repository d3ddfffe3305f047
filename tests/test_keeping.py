"""Twin deletes or replaces only its own files, and finished units only when redone or named."""

import json
import os
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from typer.testing import CliRunner

import twin
from tests import plug_ins
from tests.conftest import ROOT, SMALL, TINY_ONLINE, cli, simulate_into
from tests.test_folders import SCHEDULER, assert_same_slots, stamps
from twin import InputError, RunError
from twin.cli.main import app
from twin.reproduce import commands

BOTH = {"policies.oracle": {}}
SPEEDS = {"sweep": {"ues.speed_kmh": [3, 30]}}


def invoke(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def assert_resumes_from_its_scenario(run):
    before = stamps(run.path)
    again = simulate_into(run.path, scenario=run.path / "scenario.toml")
    assert again.finished and stamps(run.path) == before
    assert len(twin.check(run.path / "scenario.toml").units()) == len(run.manifest.units)


def test_the_users_files_in_a_run_folder_are_never_read_replaced_or_deleted():
    online = {"policies": {"online": TINY_ONLINE}}
    run = twin.run(SMALL, "out", online)
    (model,), part = run.path.glob("models/*"), max(run.path.glob("slots/*"))
    shutil.copy(model, "out/models/best-online-model.safetensors")
    for name in "my-subset", "0-first", f"{part.stem}-copy", "mine-000001":
        shutil.copy(part, f"out/slots/{name}.parquet")
    for name in "rate.png", "report.html", ".draft-notes.txt":
        (run.path / name).write_text("mine")
    scenario = run.path / "scenario.toml"
    scenario.write_text("# my comment\n" + scenario.read_text())
    mine = {
        path: path.read_bytes()
        for path in run.path.rglob("*.*")
        if not path.name.startswith(("0000", "manifest", ".twin", ".lock")) or "copy" in path.name
    }
    assert len(twin.run(SMALL, "out", online).slots) == 240
    assert not list(run.path.glob("scenario-*"))
    redone = twin.run(SMALL, "out", online | {"slots": 50}, overwrite=True)
    assert twin.report("out").name == "report-2.html" and redone.folder.figure.name == "rate-2.png"
    assert len(redone.slots) == 200 and redone.scenario["slots"] == 50 and not model.exists()
    assert "slots = 50" in Path("out/scenario-2.toml").read_text()
    twin.remove("out", policies=["online"])
    assert len(mine) == 9 and {path: path.read_bytes() for path in mine} == mine


@pytest.mark.parametrize("command", ["compare", "report"])
def test_an_output_replaces_only_its_own_unedited_file(command):
    simulate_into("out", {"slots": 5})
    write, path = (command, "out", "--out", "t.tex"), Path("t.tex")
    assert invoke(*write).exit_code == invoke(*write).exit_code == 0
    path.write_text(edited := path.read_text("utf-8") + "% mine", "utf-8")
    for name, cause in (
        ("t.tex", "edited"),
        ("out/scenario.toml", "not written"),
        (".", "not a file"),
    ):
        with pytest.raises(InputError, match=cause):
            invoke(command, "out", "--out", name)
    assert path.read_text("utf-8") == edited
    invoke(*write, "--overwrite")
    assert "% mine" not in path.read_text("utf-8")


def test_figures_and_reproductions_are_refused_before_a_users_file_is_touched():
    simulate_into("out", {"slots": 5})
    for name in "rate-cdf.png", "results.csv":
        Path(name).write_text("mine")
    with pytest.raises(InputError, match=r"rate-cdf\.png was not written"):
        invoke("compare", "out", "--figures", ".")
    with pytest.raises(InputError, match=r"results\.csv was not written"):
        commands.estimation(".", quick=True)
    assert [path.read_text() for path in Path().glob("*.*")] == ["mine", "mine"]


def test_overwrite_redoes_only_the_chosen_policy():
    before = stamps(simulate_into("out", BOTH).path)
    run = twin.run(SMALL, "out", BOTH, policies=["oracle"], overwrite=True)
    assert len(run.summary()) == 2 and len(before.items() & stamps(run.path).items()) == 1


def test_an_update_keeps_every_seed_and_swept_value_and_brings_them_up_to_date(simulate):
    whole, change = SPEEDS | {"seeds": 2}, {SCHEDULER: "round-robin"}
    before, fewer = stamps(simulate_into("out", whole).path), {"sweep": {"ues.speed_kmh": [30]}}
    assert stamps(twin.sweep(SMALL, "out", fewer, update=True).path) == before
    run = twin.sweep(SMALL, "out", fewer | change, update=True, jobs=1)
    assert_same_slots(run, simulate(whole | change))
    assert_resumes_from_its_scenario(run)
    added = twin.sweep(SMALL, "out", SPEEDS | change | {"ues.speed_kmh": 7.5}, jobs=1)
    assert (
        added.scenario["sweep"] == {"ues.speed_kmh": [3, 30, 7.5]} and len(added.slots) == 5 * 240
    )


def test_a_policy_that_the_scenario_has_lost_stays_with_its_columns_and_its_table():
    simulate_into("out", {"policies": {"oracle": {}}})
    own = {"policies": {"type1-wmmse": {"precoder": "tests.plug_ins:MatchedFilter"}}}
    simulate_into("out", own)
    run = simulate_into("out", {"policies": {"type1-ezf": {}}})
    counts = duckdb.sql("SELECT policy, count(served) FROM 'out/slots/*.parquet' GROUP BY ALL")
    assert dict(counts.fetchall()) == {"oracle": 0, "type1-wmmse": 240, "type1-ezf": 0}
    assert_resumes_from_its_scenario(run)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (SPEEDS, {}, "a sweep over ues.speed_kmh, and this is a run with no sweep"),
        (BOTH, {"slots": 50}, "slots was 60.* oracle that this call would not redo"),
    ],
)
def test_a_call_that_would_leave_units_in_another_world_is_refused(first, second, cause):
    before = stamps(simulate_into("out", first).path)
    with pytest.raises(InputError, match=f"{cause}.*twin remove"):
        twin.run(SMALL, "out", second, overwrite=True)
    assert stamps(Path("out")) == before


def test_a_redo_that_fails_leaves_the_old_results():
    run = simulate_into("out")
    before, scenario = stamps(run.path), run.scenario
    with pytest.raises(RunError, match="a bug in the plug-in"):
        twin.run(SMALL, "out", {SCHEDULER: plug_ins.Fragile(fault="raise")}, update=True)
    assert "still to be redone" in twin.compare("out").notes[0]
    assert twin.load("out").scenario == scenario
    assert simulate_into("out").finished and stamps(run.path) == before


def test_remove_deletes_what_matches_all_that_is_named():
    simulate_into("out", BOTH | SPEEDS | {"seeds": 3, "slots": 5})
    for words, cause in (
        ([], "name what"),
        (["--policy", "orcale"], "oracle"),
        (["--seed", "9"], "no unit"),
    ):
        with pytest.raises(InputError, match=cause):
            invoke("remove", "out", *words)
    assert "Removed 6" in invoke("remove", "out", "--at", "ues.speed_kmh=3").output
    assert twin.remove("out", seeds=[2]) == twin.remove("out", policies=["oracle"]) == 2
    run = twin.load("out")
    left = run.slots[["policy", "seed", "ues.speed_kmh"]].drop_duplicates().to_numpy().tolist()
    assert left == [["type1-wmmse", 1, 30], ["type1-wmmse", 3, 30]] and len(stamps(run.path)) == 2
    assert_resumes_from_its_scenario(run)


def test_an_early_folder_pairs_with_new_ones_but_is_neither_reused_nor_merged():
    early, new = simulate_into("early"), simulate_into("new", BOTH | {"seeds": 2})
    table = json.loads(Path("early/manifest.json").read_text())
    fixture = json.loads((ROOT / "tests/data/format1/manifest.json").read_text())
    table["units"] = [{key: unit[key] for key in fixture["units"][0]} for unit in table["units"]]
    Path("early/manifest.json").write_text(json.dumps({key: table[key] for key in fixture}))
    Path("early/.twin-outputs").unlink()
    comparison = twin.compare("early", new)
    assert comparison.policies == ["type1-wmmse", "type1-wmmse (new)", "oracle"]
    assert "oracle" in set(comparison.differences["policy"])
    assert "different code" in comparison.notes[0]
    with pytest.raises(InputError, match="did not record its code"):
        simulate_into("early")
    assert twin.run(SMALL, "early", {"slots": 50}, update=True).finished
    assert "slots = 50" in (early.path / "scenario.toml").read_text()
    assert len(pd.read_parquet("early/slots")) == 200


def test_a_belief_saves_into_a_folder_that_exists():
    class Saving(type(twin.check(SMALL).units()[0].policy.belief)):
        def save(self, path, origin):
            path.write_text("learned")

    run = simulate_into("out", {"policies.type1-wmmse.belief": Saving})
    assert [path.read_text() for path in run.path.glob("models/*")] == ["learned"]


@pytest.mark.slow
def test_workers_run_and_end_without_psutil_or_pgrep_beside_a_random_py(tmp_path):
    for name in "random.py", "signal.py", "bare/psutil.py":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("raise ImportError('not the real one')")
    bare = os.environ | {"PATH": "", "PYTHONPATH": f"{tmp_path / 'bare'}{os.pathsep}{ROOT}"}
    run = "run", "quickstart", "--policy", "oracle", "--seeds", 2, "--set", "slots=5", "--jobs", 2
    result = cli(*run, env=bare)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr


def test_the_reference_is_printed_whatever_the_encoding():
    result = cli("schema", "--markdown", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0 and not result.stdout.isascii()
