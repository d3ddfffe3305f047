"""Runs whose UEs have several antennas."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
import twin.gym
from tests import calibration, plug_ins
from tests.conftest import SMALL, TINY, trace
from tests.textbook import gaussian
from twin import InputError
from twin.arrays import unit
from twin.channel import generate
from twin.phy.modes import sgcs
from twin.scenario.presets import PRESETS

FOUR = {"ues.antennas": 4}


def outcomes(policy, overrides, seed=1):
    simulation = twin.Simulation(SMALL, policy, seed, overrides)
    return [simulation.step() for _ in range(simulation.slots)]


def mean_rate(policy, overrides, seeds=(1, 2)):
    return np.mean([o.rates.sum() for seed in seeds for o in outcomes(policy, overrides, seed)])


def mean_reported_rank(overrides):
    sent = [report for o in outcomes("type1-wmmse", FOUR | overrides) for report in o.reports]
    return np.average([r.rank for r in sent], weights=[len(r.ues) for r in sent])


def water_filling(gains):
    for count in range(len(gains), 0, -1):
        level = (1 + (1 / gains[:count]).sum()) / count
        if level > 1 / gains[count - 1]:
            break
    return np.log2(level * gains[:count]).sum()


@pytest.mark.parametrize("antennas", [2, 4])
@pytest.mark.parametrize("snr_db", [-15, 0, 20])
def test_one_ues_oracle_reaches_the_water_filling_capacity(antennas, snr_db):
    world = {"cell": {"snr_db": snr_db, "subbands": 2}, "ues": {"count": 1, "antennas": antennas}}
    gains = np.linalg.svd(generate(slots=60, **world), compute_uv=False) ** 2 * 10 ** (snr_db / 10)
    capacity = np.apply_along_axis(water_filling, -1, gains.astype(float)).mean(axis=(1, 2))
    shares = [outcome.rates[0] for outcome in outcomes("oracle", world)] / capacity
    assert 0.98 < shares.min() <= shares.max() < 1 + 1e-5


def test_the_first_of_several_antennas_has_the_single_antennas_channel():
    one, four = (generate(slots=20, ues={"count": 3, "antennas": count}) for count in (1, 4))
    assert four.shape == (20, 3, 1, 4, 32)
    np.testing.assert_allclose(four[:, :, :, 0], one, atol=1e-4 * abs(one).max())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["uma", "cdl-a", "cdl-c", "cdl-d"])
def test_eigenmodes_and_receive_correlation_are_sionnas(model):
    ours, theirs = (calibration.mode_statistics(h) for h in calibration.mimo_channels(model, 400))
    assert ours == pytest.approx(theirs, abs=0.04)


def test_the_rank_rises_with_the_snr():
    exact = {"feedback.pilot_gain_db": 30}
    ranks = [mean_reported_rank(exact | {"cell.snr_db": snr_db}) for snr_db in (-25, 5, 30)]
    assert ranks[0] < 1.1 < 2 < ranks[1] < ranks[2] - 0.5


def test_a_keyhole_channel_gets_rank_1_where_a_rich_one_gets_more():
    rng = np.random.default_rng(0)
    np.save("rich.npy", gaussian(rng, 60, 4, 1, 4, 32))
    np.save("keyhole.npy", gaussian(rng, 60, 4, 1, 4, 1) * gaussian(rng, 60, 4, 1, 1, 32))
    assert mean_reported_rank(trace("keyhole.npy")) < 1.05
    assert mean_reported_rank(trace("rich.npy")) > 3


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_more_antennas_never_lower_a_presets_rate(preset):
    policy = TINY.get(preset, {"preset": preset})
    rates = [mean_rate(policy, {"ues.antennas": count, "cell.snr_db": 15}) for count in (1, 2, 4)]
    assert rates == sorted(rates)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_sends_several_layers_over_a_wideband_link(preset):
    settings = FOUR | {"cell.snr_db": 25, "cell.subbands": 3, "ues.count": 2, "link": {}}
    found = outcomes(TINY.get(preset, {"preset": preset}), settings | {"ues.speed_kmh": 3})
    assert max(outcome.decision.ranks.max() for outcome in found) >= 2
    assert sum(outcome.link["delivered_bytes"].sum() for outcome in found) > 0


@pytest.mark.parametrize("precoder", ["rzf", "wmmse"])
@pytest.mark.parametrize("ports", [4, 8])
def test_a_slot_has_no_more_layers_than_dm_rs_ports(precoder, ports):
    settings = FOUR | {"cell.max_layers": ports, "cell.snr_db": 30, "ues.count": 6}
    found = outcomes({"preset": "oracle", "precoder": precoder}, settings)
    assert max(outcome.decision.ranks.sum() for outcome in found) == ports


@pytest.mark.parametrize("kind", ["round-robin", "max-rate", "proportional-fair"])
def test_max_ues_counts_ues_and_not_layers(kind):
    policy = {"preset": "oracle", "scheduler": {"kind": kind, "max_ues": 2}}
    ranks = np.array([outcome.decision.ranks for outcome in outcomes(policy, FOUR)])
    assert (ranks > 0).sum(axis=1).max() == 2 < ranks.sum(axis=1).max()


def test_one_block_carries_all_of_a_ues_layers():
    settings = {"ues.count": 1, "cell.snr_db": 60, "link": {}, "ues.speed_kmh": 0, "slot_ms": 1}
    last = outcomes("oracle", FOUR | settings)[-1]
    # 4 layers of 52 blocks x 11 symbols at MCS 27, by TS 38.214 clause 5.1.3.2.
    assert (last.decision.ranks[0], last.link["delivered_bytes"][0]) == (4, 204_976 / 8)


def test_the_log_and_the_summary_hold_ranks_and_each_layers_sgcs(simulate):
    plan = {"type1_period_slots": 0, "type2_period_slots": 2, "etype2_combination": 6}
    policies = {"fine": {"preset": "type2-wmmse", "plan": plan}, "type1-wmmse": {"max_rank": 2}}
    run = simulate(FOUR | {"cell.snr_db": 30, "cell.subbands": 13, "policies": policies})
    summary = run.summary().set_index("policy")
    for name, rows in run.slots.groupby("policy"):
        served = rows["rank"][rows["rank"] > 0]
        assert summary.loc[name, "mean_rank"] == pytest.approx(served.mean())
        assert summary.loc[name, "rank_2_share"] == pytest.approx((served == 2).mean())
        assert summary.loc[name, "sgcs_2"] == pytest.approx(rows["sgcs_2"].mean())
        assert (rows["sgcs_2"].notna() == (rows["ri"] >= 2)).all()
    assert run.slots.groupby("policy")["ri"].max().to_dict() == {"fine": 4, "type1-wmmse": 2}
    assert summary.loc["fine", "sgcs_1"] > 0.85 > summary.loc["type1-wmmse", "sgcs_1"]
    assert len(twin.figures.rank_shares(run).patches) == 8


def test_an_export_reads_back_with_its_receive_axis(simulate):
    twin.export_channel(SMALL, "h.npy", FOUR)
    assert np.load("h.npy").shape == (60, 4, 1, 4, 32)
    built_in, read = simulate(FOUR).slots, simulate(trace("h.npy")).slots
    np.testing.assert_allclose(read["rate"], built_in["rate"], atol=1e-3)
    assert simulate(trace("h.npy", select={"rx": 1})).slots["ri"].max() == 1
    with pytest.raises(InputError, match=r"ues\.antennas: is 2; .*h\.npy has 4"):
        simulate(trace("h.npy") | {"ues.antennas": 2})


@pytest.mark.parametrize(
    ("layout", "axes"),
    [
        ("quadriga-fr", (3, 4, 2, 0, 1)),
        ("deepmimo", (1, 3, 4, 2, 0)),
        ("sionna-h_f", (5, 1, 3, 6, 4, 0, 2)),
    ],
)
def test_each_layout_keeps_its_receive_axis(layout, axes):
    h = gaussian(np.random.default_rng(0), 7, 3, 5, 2, 32)
    np.save("h.npy", h.reshape(h.shape + (1,) * (len(axes) - 5)).transpose(axes))
    order = {"antenna_order": ["pol", "column", "row"], "reverse": [], "mean_power": [1, 1, 1]}
    cell = {"snr_db": 0, "columns": 4, "rows": 4, "polarisations": 2}
    read = generate(cell=cell, **trace("h.npy", layout=layout, **order))
    np.testing.assert_allclose(read, h.conj(), atol=1e-6)


def test_a_mask_of_ues_schedules_all_their_layers():
    simulation = twin.Simulation(SMALL, "oracle", overrides=FOUR)
    ranks = simulation.step(scheduler=[0, 1, 0, 0]).decision.ranks
    assert ranks[1] == ranks.sum() > 1


@pytest.mark.parametrize("name", ["Scheduling", "Precoding"])
def test_agents_keep_their_spaces_with_four_antennas(name):
    one, four = (gymnasium.make(f"twin/{name}-v0", scenario=SMALL, overrides=o) for o in ({}, FOUR))
    assert (one.observation_space, one.action_space) == (four.observation_space, four.action_space)
    four.reset(seed=1)
    four.action_space.seed(1)
    assert sum(four.step(four.action_space.sample())[1] for _ in range(10)) > 0


@pytest.mark.parametrize(
    ("key", "part"),
    [
        ("precoder", plug_ins.MatchedFilter),
        ("scheduler", plug_ins.Strongest),
        ("estimator", plug_ins.Averaging),
    ],
)
def test_a_plug_in_that_knows_of_one_antenna_runs_with_four(key, part):
    policy = {"preset": "type1-wmmse", key: part}
    ranks = [outcome.decision.ranks.max() for outcome in outcomes(policy, FOUR)]
    assert (max(ranks) == 1) == (key != "estimator")
    assert mean_rate(policy, FOUR) > 1.2 * mean_rate(policy, {})


@given(seed=st.integers(0, 999), antennas=st.sampled_from([2, 4]), size=st.sampled_from([1e-9, 1]))
def test_the_sgcs_of_one_layer_is_that_with_the_first_singular_vector(seed, antennas, size):
    rng = np.random.default_rng(seed)
    h, w = (
        (size * gaussian(rng, 20, 3, antennas, 8)).astype(np.complex64),
        gaussian(rng, 20, 3, 1, 8),
    )
    first = np.linalg.svd(h.astype(complex))[2][:, :, :1]
    expected = (abs(np.vecdot(first, unit(w))) ** 2).mean(axis=1).T
    np.testing.assert_allclose(sgcs(w, h), expected, atol=1e-3)
