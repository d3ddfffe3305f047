"""A result is reused only if all the code and data behind it are known to be the same."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
import tomli_w

import twin
from tests.conftest import ROOT, SMALL, TINY_OFFLINE, simulate_into
from tests.test_folders import stamps
from twin import InputError
from twin.execution.runner import execute
from twin.logs.folder import RunFolder
from twin.scenario.loading import Document
from twin.scenario.study import Study

SCHEDULER = "policies.type1-wmmse.scheduler"
SOURCE = """
from __future__ import annotations
from pathlib import Path
import twin
{top}

class First(twin.Scheduler):
    where: Path | None = None

    def select(self, estimate, request):
        {inside}
        return request.only(request.active.cumsum() <= count)
"""
BESIDE = "Path(__file__).with_name('n.txt')"
# The top of the module, the line that finds how many UEs to serve, and the file that says so.
WAYS = {
    "its own file": ("", "count = @", "mine.py"),
    "a helper": ("from helper import N", "count = N", "helper.py"),
    "a package": ("import kit.helper", "count = kit.helper.N", "kit/helper.py"),
    "an import in a method": ("", "from helper import N as count", "helper.py"),
    "an import by name": (
        "import importlib",
        "count = importlib.import_module('helper').N",
        "helper.py",
    ),
    "data read on import": (f"N = int({BESIDE}.read_text())", "count = N", "n.txt"),
    "data read in a method": (
        "",
        "count = int(Path(__file__).with_name('n.' + 'txt'[:]).read_text())",
        "n.txt",
    ),
    "data read once": (
        f"import functools\nload = functools.cache(lambda: int({BESIDE}.read_text()))",
        "count = load()",
        "n.txt",
    ),
    "a global that cannot be hashed": (
        "import threading\nLOCK = threading.Lock()",
        "count = LOCK and @",
        "mine.py",
    ),
}


def write_plug_in(folder, way, count):
    """Every file keeps its size and its time, as after an edit within the same second."""
    top, inside, file = WAYS[way]
    files = {file: f"N = {count}" if file.endswith(".py") else str(count)}
    files["mine.py"] = SOURCE.format(top=top, inside=inside.replace("@", str(count)))
    files["s.toml"] = tomli_w.dumps(
        SMALL | {"slots": 5, "seeds": 2, "policies": {"type1-wmmse": {"scheduler": "mine:First"}}}
    )
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (10**9, 10**9))
    return Path(folder, "s.toml")


def served(scenario=SMALL, overrides=None, jobs=1):
    """How many UEs each seed serves, after an update of the folder `out`."""
    study = Study.of(Document.read(scenario, overrides))
    assert [
        u.error for u in execute(study, RunFolder("out"), jobs, update=True).units if u.error
    ] == []
    return set(twin.load("out").slots.query("slot == 4").groupby("seed")["scheduled"].sum())


def is_reused(*args, **more):
    before = stamps(Path("out"))
    served(*args, **more)
    return stamps(Path("out")) == before


def notebook(top, inside):
    cells = {"__name__": "__main__"}
    exec(SOURCE.format(top=top, inside=inside).replace("Path | None", "None"), cells)
    return cells


@pytest.fixture(autouse=True)
def _no_modules_left_behind():
    yield
    for name in "mine", "helper":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("way", WAYS)
def test_a_named_plug_in_is_todays_files_in_the_scenarios_folder(way):
    scenario = write_plug_in("a", way, 1)
    assert served(scenario) == {1} and is_reused(scenario)
    write_plug_in("a", way, 2)
    with pytest.raises(InputError, match=r"plug-in.* has changed"):
        simulate_into("out", scenario=scenario)
    assert served(scenario) == {2}
    assert served(write_plug_in("b", way, 3)) == {3}


def test_the_users_own_import_neither_runs_nor_is_disturbed():
    write_plug_in(".", "a helper", 1)
    sys.path.insert(0, str(Path.cwd()))
    mine = importlib.import_module("mine")
    assert served(write_plug_in("a", "a helper", 2), jobs=2) == {2}
    assert importlib.reload(mine).N == 1


@pytest.mark.slow
def test_a_class_imported_before_an_edit_runs_as_it_is_in_workers_too():
    scenario = write_plug_in(".", "an import by name", 1)
    top = "import functools, helper\n@functools.cache\ndef n(): return helper.N"
    Path("mine.py").write_text(SOURCE.format(top=top, inside="count = n()"))
    sys.path.insert(0, str(Path.cwd()))
    live = {SCHEDULER: importlib.import_module("mine").First}
    Path("helper.py").write_text("N = 2 ")
    assert served(scenario, live, jobs=2) == {1}
    assert served(scenario) == {2}


def test_an_unchanged_plug_in_resumes_in_another_process_and_folder(tmp_path):
    scenario = write_plug_in(tmp_path / "a", "data read in a method", 1)
    served(scenario)
    before = stamps(Path("out"))
    code = (
        "from tests.conftest import simulate_into\n"
        f"simulate_into({str(tmp_path / 'out')!r}, scenario={str(scenario)!r})"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    assert stamps(Path("out")) == before


@pytest.mark.parametrize(
    ("top", "inside", "change"),
    [
        ("N = 1", "count = N", "N = 2"),
        ("import numpy as np\nN = np.ones(2000)", "count = N[1000]", "N[1000] = 2"),
        ("def n(k=1): return k", "count = n()", "def n(k=2): return k"),
        ("def of(k): return lambda: k\nn = of(1)", "count = n()", "n = of(2)"),
        ("class Own: n = 1", "count = Own.n", "Own.n = 2"),
        ("class Own: pass\nown = Own()\nown.n = 1", "count = own.n", "own.n = 2"),
        ("import functools\nN = 1\nn = functools.cache(lambda: N)", "count = n()", "N = 2"),
        (
            "import os",
            "count = int(os.environ.get('TWIN_TEST_N', 1))",
            "os.environ['TWIN_TEST_N'] = '2'",
        ),
        (
            "import torch\nnet = torch.nn.PReLU(init=1)",
            "count = net.weight.item()",
            "net.weight.data[:] = 2",
        ),
    ],
)
def test_a_notebooks_class_is_known_by_all_that_it_reads(top, inside, change, monkeypatch):
    monkeypatch.setenv("TWIN_TEST_N", "1")
    cells = notebook(top, inside)
    assert served(SMALL, {SCHEDULER: cells["First"]}) == {1}
    cells["select"] = cells["unrelated"] = object()
    assert is_reused(SMALL, {SCHEDULER: cells["First"]})
    assert is_reused(SMALL, {SCHEDULER: notebook(top, inside)["First"]})
    exec(change, cells)
    assert served(SMALL, {SCHEDULER: cells["First"]}) == {2}


def test_a_file_that_compiled_code_opens_counts_too():
    live = {
        SCHEDULER: notebook("import h5py", "with h5py.File('n.h5') as f: count = f['n'][()]")[
            "First"
        ]
    }
    for count in 1, 2:
        with h5py.File("n.h5", "w") as file:
            file["n"] = count
        assert served(SMALL, live) == {count} and is_reused(SMALL, live)


def test_a_plug_ins_own_log_file_is_no_input():
    live = {
        SCHEDULER: notebook("", "with open('log.txt', 'a') as f: count = f.write('x')")["First"]
    }
    assert served(SMALL, live) == {1} and is_reused(SMALL, live)


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("import itertools\nones = (1 for _ in itertools.count())", "count = next(ones)"),
        ("N = 1", "count = globals()['N']"),
        ("import subprocess", "count = 1 + subprocess.call(['true'])"),
    ],
)
def test_what_cannot_be_known_is_never_reused(top, inside):
    live = {"slots": 5, SCHEDULER: notebook(top, inside)["First"]}
    served(SMALL, live)
    with pytest.raises(InputError, match="can be known"):
        simulate_into("out", live)
    assert not is_reused(SMALL, live)


def test_a_plug_in_in_an_offline_simulator_is_part_of_the_unit():
    policy = {"belief": {"simulator": {"channel": {"model": "mine:Own"}}}}
    hashes = set()
    for gain in 1, 2:
        Path("mine.py").write_text(
            f"from tests.plug_ins import Rayleigh\nclass Own(Rayleigh):\n    _gain = {gain}"
        )
        hashes.add(twin.check(SMALL, {"policies": {"offline-cvae": policy}}).units()[0].key)
    assert len(hashes) == 2


def test_compare_keeps_apart_the_seeds_that_read_other_data():
    way = "data read in a method"
    one = simulate_into("one", scenario=write_plug_in("a", way, 1))
    same = simulate_into("same", {"seed": 3}, scenario=write_plug_in("a", way, 1))
    other = simulate_into("other", {"seed": 5}, scenario=write_plug_in("a", way, 2))
    comparison = twin.compare(one, same, other)
    assert comparison.summary["seeds"].tolist() == [4, 2]
    assert "different code or data" in comparison.notes[0]


def test_an_edit_of_twin_outdates_results_unless_it_is_to_the_analysis():
    run = simulate_into("out")
    shutil.copytree(ROOT / "twin", "twin", ignore=shutil.ignore_patterns("__pycache__"))
    code = f"""
import twin, twin.choices
print(twin.choices.own_code_hash())
with open("twin/channel/tables/system.toml", "a") as file:
    file.write("# edited\\n")
twin.run({SMALL}, "out")
"""
    with Path("twin/analysis/tables.py").open("a") as file:
        file.write("# edited\n")
    first, second = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        for script in (code, f"import twin; twin.run({SMALL}, 'out')")
    )
    assert first.stdout.strip() == run.manifest.units[0].code and "restart Python" in first.stderr
    assert "the code of twin or the version of a library has changed" in second.stderr


def test_an_offline_model_is_trained_again_when_a_file_that_its_simulator_reads_changes():
    Path("mine.py").write_text(
        "from tests.plug_ins import Rayleigh\n"
        "class Own(Rayleigh):\n"
        "    def respond(self, slots):\n"
        "        with open('gain') as file:\n"
        "            return super().respond(slots) * float(file.read())\n"
    )
    belief = TINY_OFFLINE["belief"] | {"simulator": {"channel": {"model": "mine:Own"}}}
    own, losses = {"slots": 5, "policies": {"p": TINY_OFFLINE | {"belief": belief}}}, []
    for out, gain in enumerate(["1", "1", "2"]):
        Path("gain").write_text(gain)
        run = simulate_into(str(out), own)
        assert "gain" in run.manifest.units[0].reads
        losses.append(run.training["loss"].item())
    assert losses[0] == losses[1] != losses[2]
