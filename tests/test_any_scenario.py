"""Scenarios that mix all the features, take each key to its limits, or garble it."""

import io
import os
import re
import sys
from contextlib import redirect_stderr
from unittest.mock import patch as patched

import numpy as np
import pytest
import tomli_w
from hypothesis import assume, example, given, reject, settings
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL, TINY, simulate_into
from tests.every_key import NETWORK, TRACED, every_key, extremes
from twin.cli.main import main
from twin.scenario.loading import bundled
from twin.scenario.policy import PARTS
from twin.scenario.presets import PRESETS
from twin.settings import merged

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


@pytest.mark.slow
@settings(max_examples=60)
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
    policy = TINY.get(preset, {"preset": preset}) | parts
    if preset in ("mixture", "offline-cvae", "finetuned-cvae"):  # which need reports to train
        assume(feedback["loss"] < 1 and feedback["delay_slots"] < 100)
    if preset.startswith("adaptive") and isinstance(parts.get("estimator"), dict):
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
    check_rates(run)


LAYOUTS = [
    {},
    NETWORK,
    NETWORK | {"network": {"sites": 7, "faded_links": 0}, "ues.speed_kmh": 500, "slot_ms": 20},
    NETWORK | {"network.site_distance_m": 100, "ues.speed_kmh": 300, "ues.min_distance_m": 10},
    NETWORK | {"network": {"sites": [{"position_m": [0, 0]}, {"position_m": [90, 9]}]}},
    TRACED,
    TRACED | NETWORK | {"network": {"sites": [{"position_m": [0, 0], "bearings_deg": [0, 180]}]}},
]
SCHEMES = [
    {"kind": "etype2", "combination": 1},
    {"kind": "doppler", "periods": 2},
    {"kind": "memory", "bits": 6},
    {"kind": "memory"},
    {"kind": "autoencoder", "bits": 20, "points": 60, "drops": 1, "epochs": 1},
]


@pytest.mark.slow
@settings(max_examples=int(os.environ.get("TWIN_EXAMPLES", 25)))
@given(
    layout=one_of(LAYOUTS),
    ues=st.fixed_dictionaries({"count": one_of([1, 2, 7]), "antennas": one_of([1, 2, 4])}),
    feedback=st.fixed_dictionaries(
        {"delay_slots": one_of([0, 1, 5]), "loss": one_of([0, 0.4])},
        optional={"max_rank": one_of([1, 3]), "cqi": st.just("continuous")},
    ),
    events=st.lists(one_of(EVENTS), max_size=2),
    traffic=one_of([None, {}, {"model": "ftp3", "packets_per_s": 9, "inactivity_ms": 20}]),
    preset=one_of(list(PRESETS)),
    scheme=st.none() | one_of(SCHEMES),
    others=st.fixed_dictionaries(
        {}, optional={"estimator": st.just("predictor"), "scheduler": st.just("proportional-fair")}
    ),
)
@example(
    layout=LAYOUTS[2],
    ues={"count": 1, "antennas": 1},
    feedback={},
    events=[],
    traffic=None,
    preset="mixture",
    scheme=None,
    others={},
)
def test_any_mix_of_cells_ranks_learners_and_schemes_runs_or_is_refused_before_it_starts(
    tmp_path_factory, layout, ues, feedback, events, traffic, preset, scheme, others
):
    policy = merged(TINY.get(preset, {"preset": preset}), others)
    policy = merged(policy, {"plan": {"scheme": scheme}} if scheme else {})
    world = {"cell.subbands": 4, "ues": ues, "feedback": feedback, "events": events}
    world |= layout | {"traffic": traffic, "policies": {"p": policy}}
    try:
        twin.check(SMALL, world)
    except twin.InputError as error:
        assert re.match(r"scenario: [\w.-]+: .{10}", str(error))
        reject()
    run = simulate_into(tmp_path_factory.mktemp("mix"), world)
    check_rates(run)
    assert run.slots["rank"].max() <= min(ues["antennas"], feedback.get("max_rank", 4))


def check_rates(run):
    assert np.isfinite(run.slots["rate"]).all() and np.isfinite(run.summary()["sum_rate"]).all()
    assert run.slots.groupby(["slot", "cell"])["power"].sum().max() < 1.0001


KEYS = every_key()
# At their greatest, these only make a run long or its training diverge.
COSTLY = re.compile(
    r"^(slots|seeds)$|count|estimator$|belief$|points|drops|steps|epochs|batch|width|_rate$|per_cell|scheme.bits|samples|depth"
)
EXTREMES = [
    overrides | {key: value}
    for key, alternatives, overrides in KEYS
    for value in extremes(alternatives)
    if not (COSTLY.search(key) and value not in (1, 2))
]


@pytest.mark.slow
@settings(max_examples=100)
@given(overrides=one_of(EXTREMES))
@example(overrides=next(o for o in EXTREMES if o.get("policies.p.plan.scheme.points") == 2))
@example(overrides=TRACED | {"site.bearing_deg": 1e300})
def test_a_key_at_its_limit_runs_or_is_refused_for_a_cause(tmp_path_factory, overrides):
    try:
        run = simulate_into(tmp_path_factory.mktemp("limit"), overrides)
    except twin.InputError as error:
        assert re.match(r"scenario: [\w.-]+: .{10}", str(error))
    else:
        check_rates(run)


ATOMS = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.text(max_size=5),
    st.dates(),
    one_of([0, -1, 1, 0.5, "", "uma", "a:b", "cuda", "~$a.csv", "\0"]),
)
NAMES = one_of(["kind", "model", "preset", "count", "slots", "path", "cell", "channel", "x"])
JUNK = st.recursive(
    ATOMS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=1000)
@given(key=one_of(KEYS), value=JUNK, swept=st.booleans())
@example(key=("ues.track_path", [], {}), value="~$a.csv", swept=False)
@example(key=("ues.track_path", [], {}), value="\0", swept=False)
def test_any_value_for_any_key_is_accepted_or_is_bad_input(key, value, swept):
    name, _, overrides = key
    try:
        study = twin.check(
            SMALL, overrides | ({"sweep": {name: value}} if swept else {name: value})
        )
    except twin.InputError as error:
        assert len(str(error)) > 20
    else:
        assert tomli_w.dumps(study.resolved()) and study.units()[0].key


@settings(max_examples=200)
@given(
    name=one_of(sorted(bundled())),
    place=st.floats(0, 1),
    patch=st.binary(max_size=3),
    cut=st.booleans(),
)
def test_a_garbled_file_exits_0_or_2_with_a_cause(tmp_path_factory, name, place, patch, cut):
    text, path = bundled()[name].read_bytes(), tmp_path_factory.getbasetemp() / "garbled.toml"
    at = int(place * len(text))
    path.write_bytes(text[:at] + patch + (b"" if cut else text[at + 1 :]))
    with (
        patched.object(sys, "argv", ["twin", "check", str(path)]),
        patched("signal.signal"),
        redirect_stderr(io.StringIO()) as printed,
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert stop.value.code == (2 if printed.getvalue().startswith(f"error: {path}") else 0)
