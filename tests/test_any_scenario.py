"""Scenarios that mix all the features."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import TINY_OFFLINE, TINY_ONLINE, simulate_into
from twin.scenario.policy import PARTS
from twin.scenario.presets import PRESETS

one_of = st.sampled_from
PANELS = [
    {},
    {"columns": 2, "rows": 1, "ports": 4},
    {"columns": 8, "rows": 1, "polarisations": 1, "pilots": "dft"},
    {"columns": 3, "rows": 8, "ports": 12, "downtilt_deg": 10},
    {"columns": 4, "rows": 4, "ports": 32, "element": "isotropic"},
    {"columns": 5, "rows": 1, "pilots": "random"},
]
EVENTS = [
    {"kind": "leave", "slot": 0},
    {"kind": "leave", "slot": 25, "ue": 0},
    {"kind": "join", "slot": 30, "ue": 0},
    {"kind": "block", "slot": 10, "loss_db": 100},
    {"kind": "speed", "slot": 5, "speed_kmh": 0},
    {"kind": "antenna-failure", "slot": 20, "antennas": [0, 1, 2, 3]},
    {"kind": "phase-drift", "slot": 0},
]
CHANNELS = [
    {"channel": "cdl-e", "cell.snr_db": -50},
    {"channel": "umi", "cell.snr_db": 80},
    {"channel": "uma", "cell.snr_db": 10},
    {"channel": {"model": "rma", "release": 19}, "cell.carrier_ghz": 0.7},
    {"channel": "uma", "cell.carrier_ghz": 28, "ues.indoor_fraction": 1},
    {"channel": "umi", "neighbours": {"rings": 1}},
]


@settings(max_examples=120)
@given(
    panel=one_of(PANELS),
    channel=one_of(CHANNELS),
    subbands=one_of([1, 3]),
    ues=st.fixed_dictionaries(
        {
            "count": one_of([1, 3, 13]),
            "speed_kmh": one_of([0, 30, 500]),
            "mobility": one_of(["straight", "waypoint", "street-grid"]),
        }
    ),
    feedback=st.fixed_dictionaries(
        {
            "delay_slots": one_of([0, 1, 7, 100]),
            "pilot_gain_db": one_of([-20, 5, np.inf]),
            "cqi": one_of(["4bit", "continuous"]),
            "loss": one_of([0, 0.5, 1]),
            "window_slots": one_of([1, 3]),
        }
    ),
    events=st.lists(one_of(EVENTS), max_size=3),
    traffic=one_of([None, {}, {"model": "periodic"}]),
    preset=one_of(list(PRESETS)),
    parts=st.fixed_dictionaries(
        {"scheduler": one_of(list(PARTS["scheduler"].built_in))},
        optional={
            "precoder": one_of(list(PARTS["precoder"].built_in)),
            "estimator": one_of(["predictor", {"kind": "wiener", "points": 200, "drops": 1}]),
        },
    ),
)
def test_any_valid_scenario_runs_with_finite_rates_within_the_power_limit(
    tmp_path_factory, panel, channel, subbands, ues, feedback, events, traffic, preset, parts
):
    policy = {"offline-cvae": TINY_OFFLINE, "online-cvae": TINY_ONLINE}.get(
        preset, {"preset": preset}
    ) | parts
    if preset == "adaptive" and isinstance(parts.get("estimator"), dict):
        policy["plan"] = {"aim_period_slots": 0, "turn_polarisation": False}
    world = {
        "cell": panel | {"subbands": subbands},
        "ues": ues,
        "feedback": feedback,
        "events": events,
        "traffic": traffic,
    }
    run = simulate_into(
        tmp_path_factory.mktemp("any"), world | channel | {"policies": {"p": policy}}
    )
    assert np.isfinite(run.slots["rate"]).all() and np.isfinite(run.summary()["sum_rate"]).all()
    assert run.slots.groupby("slot")["power"].sum().max() < 1.0001
