"""A run's scenario.toml, edited, is the original scenario with the same edit."""

import copy
import shutil
import tomllib

import numpy as np
import pytest
import tomli_w

import twin
from tests.conftest import ROOT, SMALL, TINY_OFFLINE, trace
from tests.textbook import gaussian
from twin import InputError
from twin.belief.paper.offline import PaperOffline

RELEASED = ROOT / "tests/data/format1"
OFFLINE = SMALL | {"policies": {"p": TINY_OFFLINE}}
WIDE = {
    "slot_ms": 1,
    "cell": {"subband_prbs": 4},
    "ues": {"groups": [{"count": 2}, {"count": 1, "speed_kmh": 3}]},
    "feedback": {"delay_ms": 4},
    "traffic": {"model": "ftp3"},
    "neighbours": {},
    "policies": {"p": TINY_OFFLINE | {"plan": {"type1_period_ms": 2}}},
}
ON_A_TRACE = {"cell": {"snr_db": 10}, "policies": {"oracle": {}}} | trace("a.npy")


@pytest.fixture(autouse=True)
def _traces():
    rng = np.random.default_rng(0)
    np.save("a.npy", gaussian(rng, 60, 4, 32))
    np.save("b.npy", 1e-3 * gaussian(rng, 80, 5, 2, 32))


def written(scenario):
    return tomllib.loads(tomli_w.dumps(twin.check(scenario).resolved()))


def edited(tables, edits):
    tables = copy.deepcopy(tables)
    for key, value in edits.items():
        table, (*steps, last) = tables, key.split(".")
        for step in steps:
            table = table[int(step)] if step.isdigit() else table.setdefault(step, {})
        table[last] = value
    return tables


def meaning(*args):
    return [point.scenario.document() for point in twin.check(*args).points]


@pytest.mark.parametrize(
    ("scenario", "edits"),
    [
        (ON_A_TRACE, {"channel.path": "b.npy"}),
        (OFFLINE, {"channel.model": "umi", "ues.max_distance_m": 100, "cell.snr_db": 0}),
        (OFFLINE, {"channel.model": "trace", "channel.path": "b.npy"}),
        (OFFLINE, {"cell.ports": 4, "policies.p.belief.points": 999}),
        (OFFLINE, {"cell.tilt_deg": 1, "policies.p.belief.simulator.ues.speed_kmh": 1}),
        (OFFLINE, {"policies.p.precoder.kind": "ezf"}),
        (SMALL, {"policies.type1-wmmse.preset": "adaptive"}),
        (WIDE, {"slot_ms": 0.5}),
        (WIDE, {"cell.subband_prbs": 8, "traffic.model": "periodic", "channel.model": "rma"}),
        (WIDE, {"ues.speed_kmh": 60, "ues.groups.0.count": 5}),
        (OFFLINE | {"sweep": {"cell.snr_db": [0, 20]}}, {"sweep": {"channel": ["umi", "rma"]}}),
    ],
)
def test_an_edit_of_the_written_scenario_acts_as_on_the_original(scenario, edits):
    assert meaning(edited(written(scenario), edits)) == meaning(edited(scenario, edits))
    assert meaning(written(scenario), edits) == meaning(scenario, edits)
    assert written(written(scenario)) == written(scenario)


def test_derived_values_are_shown_and_a_copied_policy_follows_the_world_too():
    template = written(OFFLINE | {"policies": {"p": {"belief": PaperOffline(width=8)}}})
    assert (template["cell"]["tilt_deg"], template["cell"]["height_m"]) == (7.5, 25)
    template["policies"]["q"] = template["policies"].pop("p")
    belief = meaning(template, {"channel.model": "umi"})[0]["policies"]["q"]["belief"]
    assert (belief["width"], belief["simulator"]["channel"]["model"]) == (8, "umi")


def test_a_released_scenario_keeps_its_chosen_values_in_its_own_folder(tmp_path):
    path = shutil.copytree(RELEASED, tmp_path / "old") / "scenario.toml"
    chosen = {"policies.offline.belief.simulator.ues.speed_kmh": 3}
    path.write_text(tomli_w.dumps(edited(tomllib.loads(path.read_text()), chosen)))
    simulator = meaning(path)[0]["policies"]["offline"]["belief"]["simulator"]
    assert simulator["ues"]["speed_kmh"] == 3


def test_a_released_scenario_follows_overrides():
    (scenario,) = meaning(RELEASED / "scenario.toml", {"channel.model": "umi"})
    simulator = scenario["policies"]["offline"]["belief"]["simulator"]
    assert (scenario["cell"]["height_m"], simulator["channel"]["model"]) == (10, "umi")


@pytest.mark.parametrize(
    ("edits", "stale"),
    [
        ({"channel.model": "umi"}, r"cell\.height_m, cell\.tilt_deg, .*belief\.simulator: "),
        (
            {"policies.offline.belief.points": 9000},
            r"toml: policies\.offline\..*simulator\.slots: ",
        ),
        ({"ues.speed_kmh": 3}, r"toml: policies\.offline\.belief\.simulator: "),
        (
            {"channel": {"model": "trace", "path": "../a.npy", "mean_power": [1e3, 1e3]}},
            r"channel\.mean_power",
        ),
    ],
)
def test_a_released_scenario_is_refused_once_an_edit_leaves_values_behind(tmp_path, edits, stale):
    path = shutil.copytree(RELEASED, tmp_path / "old") / "scenario.toml"
    path.write_text(tomli_w.dumps(edited(tomllib.loads(path.read_text()), edits)))
    with pytest.raises(InputError, match=stale):
        twin.check(path)
    path.write_text('filled_in = ""\n' + path.read_text())
    assert meaning(path)[0]["cell"]["tilt_deg"] == 7.5
