import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import twin
from twin.execution.runner import execute
from twin.logs.folder import RunFolder
from twin.scenario.loading import Document
from twin.scenario.study import Study

ROOT = Path(__file__).parents[1]
SMALL = {"slots": 60, "cell": {"snr_db": 10}, "ues": {"count": 4}, "policies": {"type1-wmmse": {}}}
HOSTILE = "_</script><script>document.title='run'</script><img src=x> $a^$"
TINY_OFFLINE = {
    "preset": "paper-offline",
    "belief": {
        "width": 8,
        "residual_blocks": 1,
        "points": 128,
        "drops": 2,
        "epochs": 2,
        "samples": 10,
    },
}
TINY_ONLINE = {
    "preset": "paper-online",
    "plan": {"type2_period_slots": 1},
    "belief": {
        "width": 8,
        "epochs": 2,
        "samples": 10,
        "least_labels": 8,
        "retrain_slots": 20,
        "training_slots": 5,
    },
}
_BEFORE = {"width": 8, "points": 100, "drops": 2, "epochs": 2}
_DURING = {
    "width": 8,
    "least_labels": 2,
    "validation_labels": 4,
    "retrain_slots": 20,
    "least_steps": 2,
}
TINY = {
    "paper-offline": TINY_OFFLINE,
    "paper-online": TINY_ONLINE,
    "mixture": {"preset": "mixture", "belief": {"points": 100, "drops": 2, "epochs": 2}},
    "offline-cvae": {"preset": "offline-cvae", "belief": _BEFORE},
    "online-cvae": {"preset": "online-cvae", "belief": _DURING},
    "finetuned-cvae": {"preset": "finetuned-cvae", "belief": _BEFORE | _DURING},
}
"""Each preset that learns, at a size that trains at once."""

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as a failure.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _own_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TWIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def reference():
    if "TWIN_REFERENCE_DATA" not in os.environ:
        pytest.skip("set TWIN_REFERENCE_DATA to the folder of reference data")
    return Path(os.environ["TWIN_REFERENCE_DATA"])


def simulate_into(folder, overrides=None, scenario=SMALL, jobs=1):
    """A run without the closing figure, which would take longer than these short runs."""
    study = Study.of(Document.read(scenario, overrides), swept=True)
    errors = [unit.error for unit in execute(study, RunFolder(folder), jobs).units if unit.error]
    if errors:
        raise twin.RunError(errors[0])
    return twin.load(folder)


@pytest.fixture
def simulate(tmp_path):
    numbers = count()
    return lambda *args, **more: simulate_into(tmp_path / f"run{next(numbers)}", *args, **more)


def exhaustive(*case):
    """A case that only `make test-all` runs, since others of its kind stand for it in CI."""
    return pytest.param(*case, marks=pytest.mark.exhaustive)


def trace(path, **settings):
    """The overrides that run on a file."""
    return {"channel": {"model": "trace", "path": str(path), **settings}}


def ordered(table):
    keys = [key for key in ("policy", "seed", "slot", "ue", "kind") if key in table]
    swept = [key for key in table if "." in key]
    return table.sort_values(swept + keys).reset_index(drop=True)


def command(*args):
    return [sys.executable, "-m", "twin", *map(str, args)]


def cli(*args, **options):
    return subprocess.run(command(*args), capture_output=True, text=True, timeout=300, **options)
