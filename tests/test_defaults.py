"""The presets hold up in any world without tuning. benchmarks/defaults.py is the larger sweep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL, exhaustive
from tests.textbook import gaussian
from twin.nr import levels
from twin.world.cell import Cell

SNRS_DB = [-10, 10, 20, 30, 50]
ALONE = {"kind": "max-rate", "max_ues": 1}
QUICK = {
    "offline-cvae": {"belief": {"width": 16, "points": 500, "drops": 3, "epochs": 4}},
    "type1-stochastic": {"belief": {"samples": 8}},
}


def mean_rates(simulate, preset, key, values, world):
    """The preset's mean over seeds at each value, and that of its best UE served alone."""
    own = {"preset": preset} | QUICK.get(preset, {})
    scenario = {"slots": 200, "seeds": 3, "policies": {"p": own, "one": own | {"scheduler": ALONE}}}
    summary = simulate(world | {"sweep": {key: values}}, scenario).summary()
    measure = "goodput_mbps" if "link" in world else "sum_rate"
    rates = summary.pivot(index=key, columns="policy", values=measure).loc[values]
    return rates["p"].to_numpy(), rates["one"].to_numpy()


def assert_holds_up(rates, alone):
    assert (rates >= 0.98 * np.maximum.accumulate(rates)).all(), rates
    assert (rates >= 0.95 * alone).all(), rates / alone


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "speed_kmh", "link"),
    [
        ("type1-wmmse", 30, False),
        exhaustive("type1-wmmse", 30, True),
        exhaustive("type1-ezf", 3, False),
        exhaustive("type1-stochastic", 3, True),
        exhaustive("type2-wmmse", 3, False),
        ("offline-cvae", 30, False),
        ("tracked", 3, False),
        exhaustive("adaptive", 30, False),
        exhaustive("oracle", 3, True),
    ],
)
def test_more_signal_never_hurts_and_sharing_never_loses(simulate, preset, speed_kmh, link):
    # Goodput is flat from 30 dB on, so fewer seeds would find a fall in the noise.
    world = {"ues.speed_kmh": speed_kmh} | ({"link": {}, "seeds": 6} if link else {})
    world |= {"seeds": 8} if preset == "adaptive" else {}  # whose rate is flat there too
    assert_holds_up(*mean_rates(simulate, preset, "cell.snr_db", SNRS_DB, world))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "link"),
    [exhaustive("type1-wmmse", {}), ("type1-wmmse", {"link": {}}), ("tracked", {})],
)
def test_under_a_link_budget_quieter_neighbours_never_hurt(simulate, preset, link):
    assert_holds_up(*mean_rates(simulate, preset, "neighbours.load", [1, 0.3, 0], link))


@pytest.mark.parametrize(
    ("world", "preset"),
    [
        ({}, "type1-wmmse"),
        ({"channel.los": "los", "cell.snr_db": 20}, "type1-wmmse"),
        ({"ues.speed_kmh": 3, "cell.ports": 32}, "type2-wmmse"),
    ],
)
def test_no_fixed_noise_factor_beats_the_default(simulate, world, preset):
    policies = {
        f"x{factor}": {"preset": preset, "precoder": {"noise_factor": factor}}
        for factor in (1, 4, 15)
    }
    run = simulate({"slots": 200, "ues.count": 10, "policies": policies | {preset: {}}} | world)
    assert run.summary().set_index("policy")["sum_rate"].idxmax() == preset


def test_an_explicit_noise_factor_is_wmmse_for_all_at_that_noise(simulate):
    h = twin.channel.generate(slots=60, cell={"snr_db": 10}, ues={"count": 4})[:, :, 0]
    slots = simulate({"policies": {"oracle": {"precoder": {"noise_factor": 300}}}}).slots
    rates = [np.log2(1 + twin.precoding.sinr(x, twin.precoding.wmmse(x, 30), 0.1)) for x in h]
    np.testing.assert_allclose(slots["rate"], np.ravel(rates), atol=1e-3)


@pytest.mark.parametrize(
    "world",
    [
        {"channel.model": "cdl-d", "cell.snr_db": 0},
        {"channel.model": "cdl-e", "cell.snr_db": -10, "cell.subbands": 3},
        {"channel.los": "los", "ues.sector_deg": 10, "cell.snr_db": 5},
    ],
)
def test_the_oracle_reaches_the_best_ue_alone_in_every_slot(simulate, world):
    world = world | {"ues.count": 10}
    h = np.load(twin.export_channel(SMALL, "h.npy", world)).reshape(60, 10, -1, 32)
    snr = np.sum(abs(h) ** 2, axis=-1) * 10 ** (world["cell.snr_db"] / 10)
    rates = simulate(world | {"policies": {"oracle": {}}}).slots.groupby("slot")["rate"].sum()
    assert (rates >= np.log2(1 + snr).mean(axis=2).max(axis=1) - 1e-4).all()


@given(snr_db=st.floats(-20, 78), rise_db=st.floats(0, 20))
def test_levels_give_the_sinr_to_half_a_step_and_the_snr_past_40_db(snr_db, rise_db):
    cell = Cell()
    received = np.full((1, 2, 1, 8), (cell.noise_power * 10 ** ((snr_db + rise_db) / 10)) ** 0.5)
    rise, ue = np.array([10 ** (rise_db / 10)]), np.arange(1)
    sent = levels.LevelMeter(cell, 1, 0.005, None).measure(0, ue, ue == 0, received, rise)
    (found_db,) = 10 * np.log10(levels.port_snr(sent, cell))
    if snr_db < 39.99:
        assert found_db == pytest.approx(snr_db, abs=0.2501)
    elif 40.01 < snr_db < 78 - rise_db:
        assert found_db == pytest.approx(snr_db + rise_db, abs=0.501)


@pytest.mark.parametrize(("snr_db", "extra_bits"), [(-5, 0), (25, 7), (60, 14)])
def test_levels_are_charged_once_a_period_while_the_cqi_is_saturated(simulate, snr_db, extra_bits):
    still = {"ues.speed_kmh": 0, "channel.los": "los", "cell.snr_db": snr_db}
    slots = simulate(still).slots.query("ue == 0")
    assert slots["feedback_bits"].tolist() == 3 * [10 + extra_bits, *[10] * 19]
    assert set(simulate(still | {"feedback.level_period_slots": 0}).slots["feedback_bits"]) == {10}


def test_one_strong_ue_gets_a_beam_even_where_rounding_spoils_a_pivot():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        h = gaussian(rng, 1, 8).repeat(4, axis=1)
        samples = h + 0.3 * gaussian(rng, 20, 1, 32)
        v = twin.precoding.stochastic_wmmse(samples, 1e-6)
        assert abs(h.conj() @ v).item() > 0.7 * np.linalg.norm(h)
