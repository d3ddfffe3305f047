import numpy as np
import pyarrow.parquet as pq
import pytest
import tomli_w

import twin
from tests import plug_ins
from tests.conftest import SMALL, TINY_ONLINE, cli
from tests.plug_ins import MatchedFilter
from twin import InputError, PartError, RunError
from twin.scenario.policy import PARTS

PRECODER = "policies.type1-wmmse.precoder"
MODULE = """
import twin

class First(twin.Scheduler):
    Count: int = 1

    def select(self, estimate, request):
        return request.only(request.active.cumsum() <= self.Count)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "plug_in",
    [
        MatchedFilter(backoff=0.5),
        plug_ins.Strongest,
        plug_ins.Averaging,
        plug_ins.Hopping,
        plug_ins.Rayleigh,
    ],
)
def test_a_sound_plug_in_passes_the_check(plug_in):
    assert twin.testing.check(plug_in) is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scheduler", "precoder", "estimator"])
def test_the_built_in_parts_pass_the_check(kind):
    for cls in PARTS[kind].built_in.values():
        brief = {"points": 500, "drops": 2, "steps": 20}
        assert (
            twin.testing.check(cls(**{k: brief[k] for k in brief if k in cls.model_fields})) is None
        )


@pytest.mark.parametrize(
    ("plug_in", "cause"),
    [
        (MatchedFilter(backoff=2), "power 2"),
        (plug_ins.NotANumber, "power nan"),
        (plug_ins.Unweighable, "NaN or infinite weights in slot 1"),
        (plug_ins.Transposed, r"shape \(1, 4, 32\)"),
        (plug_ins.Unseeded, "two runs with one seed differ"),
        (plug_ins.Restless, "cut into blocks"),
        (dict, "neither"),
    ],
)
def test_a_faulty_plug_in_fails_the_check(plug_in, cause):
    with pytest.raises(PartError, match=cause):
        twin.testing.check(plug_in)


def test_a_name_a_class_and_an_object_give_the_same_rows(simulate):
    ways = [
        {PRECODER: {"kind": "tests.plug_ins:MatchedFilter", "backoff": 0.5}},
        {PRECODER: MatchedFilter, f"{PRECODER}.backoff": 0.5},
        {PRECODER: MatchedFilter(backoff=0.5), "seeds": 2},
    ]
    named, by_class, by_object = (simulate(way, jobs=2).slots.query("seed == 1") for way in ways)
    assert named.equals(by_class) and named.equals(by_object)
    assert named.query("slot > 0").groupby("slot")["power"].sum().to_numpy() == pytest.approx(0.5)


def test_a_plug_ins_settings_are_validated():
    for key, cause in ("backoff", "greater than 0"), ("back_off", "did you mean 'backoff'"):
        with pytest.raises(InputError, match=cause):
            twin.check(SMALL, {PRECODER: MatchedFilter, f"{PRECODER}.{key}": -1})


def test_own_columns_are_logged_and_null_for_other_policies(simulate):
    run = simulate(
        {
            "policies": {"oracle": {}, "type1-wmmse": {"precoder": MatchedFilter}},
            "channel": plug_ins.Rayleigh,
        }
    )
    assert run.slots.query("policy == 'oracle'")["served"].isna().all()
    assert run.slots.query("policy != 'oracle' and ue == 0")["served"].tolist() == [0] + [4] * 59
    np.testing.assert_array_equal(run.slots["twice_slot"], 2 * run.slots["slot"])
    assert pq.read_table(run.path / "slots").schema.field("served").metadata[b"unit"] == b"UE"


def test_reports_are_read_with_the_pilots_that_they_were_made_on(simulate):
    standing = {
        "ues.speed_kmh": 0,
        "feedback": {"delay_slots": 3, "loss": 0.3},
        "channel.los": "los",
    }
    slots = simulate(
        standing | {"policies": {"type2-wmmse": {"plan": plug_ins.Hopping(type2_period_slots=1)}}}
    ).slots
    assert slots["angle_deg"].quantile(0.95) < 35
    with pytest.raises(RunError, match="the plan changed them"):
        simulate(
            {"policies": {"p": TINY_ONLINE | {"plan": plug_ins.Hopping(type2_period_slots=1)}}}
        )


@pytest.mark.slow
def test_a_module_beside_the_scenario_runs_in_workers_and_an_edit_is_noticed(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/mine.py").write_text(MODULE)
    policy = {"preset": "type1-wmmse", "scheduler": {"kind": "mine:First", "Count": 2}}
    (tmp_path / "study/s.toml").write_text(
        tomli_w.dumps(SMALL | {"seeds": 2, "policies": {"p": policy}})
    )
    assert cli("run", "study/s.toml", "--jobs", 2).returncode == 0
    assert set(twin.load("results/s").slots.query("scheduled")["ue"]) == {0, 1}
    (tmp_path / "study/mine.py").write_text(MODULE.replace("<=", ">"))
    again = cli("run", "study/s.toml")
    assert again.returncode == 2 and "plug-in has changed" in again.stderr
