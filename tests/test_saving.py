"""Any part may train in simulated time, and save what it learned."""

from pathlib import Path

import numpy as np
import pytest

import twin
from tests.conftest import SMALL, simulate_into
from tests.plug_ins import MatchedFilter
from twin.estimation.least_squares import LeastSquares
from twin.feedback.standard import Type1
from twin.mac.schedulers import Everyone

POLICY = "policies.type1-wmmse"
BRIEF = SMALL | {"slots": 12}


def learner(base, write):
    class Learner(base):
        step: int = 1
        columns = {"learned": ""}

        def start(self, context):
            super().start(context)
            self.learned = 0

        def next_job(self, slot):
            def deploy():
                self.learned += self.step

            return twin.Job(3, deploy, [twin.Fit(None, 1, 1, [0.5])]) if slot == 2 else None

        def log(self, slot):
            return {"learned": self.learned}

        def save(self, path, origin):
            write(path, self.learned)

    return Learner


def as_text(path, value):
    path.write_text(str(value))


def as_array(path, value):
    np.save(path, value)


def as_folder(path, value):
    path.mkdir()
    as_text(path / "weights", value)


def under_own_name(path, value):
    as_text(path.with_name("weights.txt"), value)


PARTS = {
    "scheduler": learner(Everyone, as_text),
    "precoder": learner(MatchedFilter, as_array),
    "estimator": learner(LeastSquares, as_folder),
    "plan.scheme": learner(Type1, under_own_name),
}
ALL = {f"{POLICY}.{key}": part for key, part in PARTS.items()}


def saved(run):
    return {
        (unit.seed, key): int(np.load(path) if path.suffix == ".npy" else path.read_text())
        for unit in run.manifest.units
        for key, names in unit.saved.items()
        for path in (run.path / "models" / name for name in names)
    }


@pytest.mark.parametrize("key", PARTS)
def test_a_parts_job_takes_its_time_and_the_part_saves_the_result(simulate, key):
    run = simulate({f"{POLICY}.{key}": PARTS[key]}, BRIEF)
    assert run.slots.query("ue == 0")["learned"].tolist() == [0] * 5 + [1] * 7
    assert set(zip(run.training["slot"], run.training["ready_slot"], strict=True)) == {(2, 5)}
    assert saved(run) == {(1, key): 1}


@pytest.mark.slow
def test_saved_files_are_replaced_and_removed_with_their_unit():
    run = simulate_into("out", ALL | {"seeds": 2}, BRIEF, jobs=2)
    assert saved(run) == {(seed, key): 1 for seed in (1, 2) for key in PARTS}
    own = run.path / "models" / (run.manifest.units[0].saved["scheduler"][0] + ".mine")
    own.write_text("mine")
    steps = {f"{key}.step": 2 for key in ALL}
    run = twin.sweep(BRIEF, "out", ALL | steps | {"seeds": 2}, jobs=1, update=True)
    assert saved(run) == {(seed, key): 2 for seed in (1, 2) for key in PARTS}
    assert len(list(run.path.glob("models/*"))) == 9
    twin.remove("out", seeds=[1, 2])
    assert list(run.path.glob("models/*")) == [own]


def test_a_redo_that_fails_while_saving_leaves_the_old_files():
    before = saved(simulate_into("out", ALL, BRIEF))
    failing = {f"{POLICY}.precoder": learner(MatchedFilter, lambda path, value: 1 / 0)}
    with pytest.raises(twin.RunError, match="ZeroDivisionError"):
        twin.run(BRIEF, "out", ALL | failing | {f"{POLICY}.scheduler.step": 2}, update=True)
    assert len(list(Path("out/models").iterdir())) == 4
    assert saved(twin.Run("out")) == before


def test_a_simulation_with_a_folder_saves_too():
    simulation = twin.Simulation(BRIEF, "type1-wmmse", 1, ALL, out="out")
    while not simulation.done:
        simulation.step()
    assert saved(twin.load("out")) == {(1, key): 1 for key in PARTS}
