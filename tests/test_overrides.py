"""No key of a file, an override or a sweep is accepted and then ignored."""

import pytest

import twin
from tests.conftest import SMALL, TINY_OFFLINE, trace
from twin import InputError
from twin.belief.tracking import Tracking
from twin.scenario.loading import Document
from twin.scenario.study import Study

SWEPT = SMALL | {"sweep": {"ues.speed_kmh": [3, 30], "feedback": {"delay_slots": [0, 1]}}}


def fitted(overrides, scenario=SMALL):
    return twin.check(scenario, overrides).points[0].scenario


@pytest.mark.parametrize(
    ("name", "table", "hint"),
    [
        ("adaptive-pf", {"scheduler": "proportional-fair"}, "preset = 'adaptive'"),
        ("Adaptiv", {"precoder": "rzf"}, "preset = 'adaptive'"),
        ("slow_online_cvae", {"belief": "tracking"}, "preset = 'online-cvae'"),
        ("mine", {"plan": {"type1_period_slots": 2}}, "choose from"),
        ("mine", {"precoder": {"noise_factor": 2}}, "choose from"),
    ],
)
def test_a_policy_without_a_preset_does_not_fall_back_on_type1(name, table, hint):
    with pytest.raises(InputError, match=rf"policies\.{name}\.preset: missing.*{hint}"):
        twin.check(SMALL | {"policies": {name: table}})


def test_a_policy_may_name_its_own_parts_instead_of_a_preset():
    policies = {"a": {"belief": "tracking"}, "adaptive-2": {"belief": Tracking, "precoder": "rzf"}}
    for policy in fitted({"policies": policies}).policies.values():
        assert isinstance(policy.belief, Tracking)


@pytest.mark.parametrize(
    "overrides",
    [
        {"policies.type1-wmse.precoder": "rzf"},
        {"policies.Type1-WMMSE.precoder": "rzf"},
        {"policies.type1-wmse.preset": "oracle"},
        {"policies.type1-wmse": None},
        {"sweep": {"policies.type1-wmse.precoder": ["rzf", "ezf"]}},
    ],
)
def test_a_misspelt_policy_is_not_added(overrides):
    with pytest.raises(InputError, match=r"there is no policy .* did you mean 'type1-wmmse'"):
        twin.check(SMALL, overrides)


def test_every_policy_includes_those_added_later():
    overrides = {
        "policies.*.scheduler": "round-robin",
        "policies.oracle": {},
        "policies.type1-ezf.tilt_deg": 3,
        "policies.own": {"preset": "oracle", "scheduler": "max-rate"},
    }
    study = Study.of(Document.read(SMALL, overrides), ["adaptive"])
    policies = study.points[0].scenario.document()["policies"]
    kinds = {name: policy["scheduler"]["kind"] for name, policy in policies.items()}
    assert kinds.pop("own") == "max-rate"
    assert kinds == dict.fromkeys(["type1-wmmse", "oracle", "type1-ezf", "adaptive"], "round-robin")


@pytest.mark.parametrize(
    ("overrides", "points"),
    [
        ({"ues.speed_kmh": 60}, [(60, 0), (60, 1)]),
        ({"ues": {"speed_kmh": 60}}, [(60, 0), (60, 1)]),
        ({"feedback.delay_ms": 10}, [(3, 2), (30, 2)]),
        ({"feedback": None}, [(3, 1), (30, 1)]),
        ({"sweep.ues.speed_kmh": None}, [(30, 0), (30, 1)]),
        ({"sweep.feedback.delay_ms": [15]}, [(3, 3), (30, 3)]),
        ({"ues.speed_kmh": 60, "sweep": {"ues.speed_kmh": [1, 2]}}, [(1, 1), (2, 1)]),
    ],
)
def test_an_override_wins_over_the_sweep_before_it(overrides, points):
    worlds = [point.scenario for point in twin.check(SWEPT, overrides).points]
    assert [(w.ues.speed_kmh, w.feedback.delay_slots) for w in worlds] == points


@pytest.mark.parametrize(
    ("sweep", "overrides", "seeds"),
    [
        ({"seeds": 3}, {"seeds": 2}, [1, 2]),
        ({"seeds": 3}, {"seed": 5}, [5, 6, 7]),
        ({"seeds": [7, 9]}, {"seed": 5}, [5]),
        ({"seed": [7, 9]}, {"seed": 5}, [5]),
        ({"seed": [7, 9]}, {"seeds": 3}, [1, 2, 3]),
    ],
)
def test_an_override_wins_over_swept_seeds(sweep, overrides, seeds):
    assert twin.check(SMALL | {"sweep": sweep}, overrides).seeds == seeds


def test_a_sweep_may_not_undo_part_of_an_override_or_of_itself():
    scenario = SMALL | {"sweep": {"channel": ["uma", "umi"]}}
    with pytest.raises(InputError, match=r"channel\.los: sweep\.channel would undo"):
        twin.check(scenario, {"channel.los": "nlos"})
    with pytest.raises(InputError, match="keep one"):
        twin.check(SWEPT | {"sweep": {"feedback": {"delay_slots": [0], "delay_ms": [5, 10]}}})


def test_slots_and_milliseconds_may_override_but_not_contradict_each_other():
    with pytest.raises(InputError, match=r"feedback\.delay_ms: is 10, but delay_slots = 1"):
        twin.check(SMALL | {"feedback": {"delay_slots": 1, "delay_ms": 10}})
    assert fitted({"feedback.delay_ms": 10}, "paper").feedback.delay_slots == 2
    assert fitted({"feedback.delay_slots": 7}, "operator").feedback.delay_slots == 7
    assert fitted({"events.0.slot": 500}, "drift").events[0].start_slot(0.005) == 500
    policy = {"preset": "online-cvae", "plan": {"type2_period_ms": 15}}
    assert fitted({"policies.p": policy}).policies["p"].plan.type2_period_slots == 3
    over_object = {"policies.*.belief": Tracking(), "policies.*.belief.memory_ms": 15}
    assert fitted(over_object).policies["type1-wmmse"].belief.memory_slots == 3


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"cell.tx_power_dbm": 30}, "snr_db replaces the link budget"),
        ({"sweep": {"cell.noise_figure_db": [5, 9]}}, "snr_db replaces the link budget"),
        ({"traffic": {"packets_per_s": 5}}, r"traffic\.model: missing"),
        ({"traffic.model": "full-buffer", "traffic.packet_bytes": 5}, "full-buffer"),
        ({"policies.*.adaptation.step_db": 1}, r"no \[link\]"),
        ({"channel": "cdl-a", "channel.los": "los"}, "only uma"),
        (trace("h.npy") | {"sweep": {"ues.speed_kmh": [3, 30]}}, "read from a file"),
        ({"ues.groups": [{"count": 4, "speed_kmh": 3}], "ues.speed_kmh": 9}, "every group"),
        ({"cell.snr": None}, "did you mean 'snr_db'"),
    ],
)
def test_a_setting_that_would_change_nothing_is_refused(overrides, cause):
    twin.export_channel(SMALL, "h.npy")
    with pytest.raises(InputError, match=cause):
        twin.check(SMALL, overrides)


def test_removing_a_key_does_not_add_its_table():
    assert fitted({"link.transmissions": None}).link is None


def test_a_simulators_keys_reach_its_groups():
    simulator = {"policies.p": TINY_OFFLINE, "policies.p.belief.simulator.ues.speed_kmh": 99}
    policy = fitted({"ues.groups": [{"count": 4}]} | simulator).policies["p"]
    assert policy.belief.simulator["ues"]["groups"][0]["speed_kmh"] == 99
