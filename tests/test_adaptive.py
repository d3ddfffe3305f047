from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twin
from tests import plug_ins, textbook
from tests.conftest import SMALL, simulate_into, trace
from twin.kernels.principal import principal_components
from twin.precoding import moment_wmmse, wmmse
from twin.sim.parts import start_parts
from twin.streams import stream

ADAPTIVE = {"policies": {"adaptive": {}}}
PLAN = "policies.adaptive.plan"


def moments(samples):
    moment = np.einsum("sua,sub->uab", samples, samples.conj()) / len(samples)
    return principal_components(samples)[:, None], moment[:, None]


def test_on_known_channels_the_moment_precoder_is_wmmse():
    channel = textbook.gaussian(np.random.default_rng(0), 1, 5, 8)
    ours = moment_wmmse(*moments(channel), 0.1, iterations=200)[0]
    theirs = wmmse(channel[0], 0.1, iterations=200)
    assert textbook.sum_rate(channel, ours, 0.1) == pytest.approx(
        textbook.sum_rate(channel, theirs, 0.1), rel=2e-3
    )


@given(
    seed=st.integers(0, 999),
    doubt=st.sampled_from([0, 0.5, 1]),
    noise=st.sampled_from([1e-3, 0.1, 10]),
)
def test_each_step_of_the_moment_precoder_raises_its_objective(seed, doubt, noise):
    rng = np.random.default_rng(seed)
    principal, moment = moments(textbook.uncertain_channels(rng, 50, 6, 8))
    weights = rng.uniform(0.5, 2, 6)

    def objective(iterations):
        v = moment_wmmse(
            principal, moment, noise, weights=weights, iterations=iterations, doubt=doubt
        )[0]
        assert np.sum(abs(v) ** 2) == pytest.approx(1, abs=1e-5)
        received = np.einsum("aj,iab,bj->ij", v.conj(), moment[:, 0], v).real
        signal = (1 - doubt) * received.diagonal() + doubt * abs(
            np.einsum("ia,ai->i", principal[:, 0].conj(), v)
        ) ** 2
        return weights @ np.log1p(signal / (received.sum(axis=1) - received.diagonal() + noise))

    assert (np.diff([objective(count) for count in (1, 2, 3, 6, 12)]) > -1e-4).all()


@pytest.mark.parametrize("delay", [1, 3])
def test_the_predictor_continues_a_few_rays(delay):
    scenario = (
        twin.check(SMALL, ADAPTIVE | {"ues.count": 1, "feedback.delay_slots": delay})
        .points[0]
        .scenario
    )
    policy, context = start_parts(scenario, scenario.policies["adaptive"], partial(stream, 1))
    rng = np.random.default_rng(0)
    h = np.exp(1j * np.outer(np.arange(303), rng.uniform(-1.8, 1.8, 6))) @ textbook.gaussian(
        rng, 6, 8
    )
    y = (h + 0.01 * textbook.gaussian(rng, *h.shape))[:, None, None]
    predicted = [
        policy.estimator.estimate(
            twin.Measurement(t, context.pilots, y[t], np.ones(1, bool), 1e-4)
        )[0, 0]
        for t in range(300)
    ]
    assert np.mean(abs(predicted[200:] - h[200 + delay : 300 + delay]) ** 2) < 1e-3 * np.mean(
        abs(h) ** 2
    )


@settings(max_examples=12)
@given(
    budget=st.sampled_from([0.5, 4, 16, 100]),
    loss=st.sampled_from([0, 0.4]),
    delay=st.integers(0, 3),
    cqi=st.sampled_from(["4bit", "continuous"]),
)
def test_the_budget_holds_up_to_every_slot(tmp_path_factory, budget, loss, delay, cqi):
    feedback = {"loss": loss, "delay_slots": delay, "cqi": cqi}
    run = simulate_into(
        tmp_path_factory.mktemp("budget"),
        ADAPTIVE | {"slots": 150, f"{PLAN}.bits_per_ue_slot": budget, "feedback": feedback},
    )
    spent = run.slots.groupby("slot")["feedback_bits"].sum().cumsum()
    assert (spent <= 4 * budget * np.arange(1, 151)).all()
    assert spent.iloc[-1] > 0.6 * 4 * min(budget, 50) * 150


@pytest.mark.slow
def test_adaptive_beats_type1_by_far_on_a_seed_that_it_was_not_tuned_on(simulate):
    summary = simulate(
        {"slots": 1500, "seed": 11, "ues.count": 10, "policies.adaptive": {}}
    ).summary()
    assert summary["sum_rate"][1] > 1.3 * summary["sum_rate"][0]


def rays_from_below(tilts_deg, slots):
    rows = np.indices((2, 4, 4))[2].ravel()
    np.save(
        "rays.npy",
        np.tile(np.exp(-1j * np.pi * np.outer(np.sin(np.radians(tilts_deg)), rows)), (slots, 1, 1)),
    )
    return trace("rays.npy") | {
        "slots": slots,
        "ues.count": len(tilts_deg),
        "cell.snr_db": 0,
        "feedback.pilot_gain_db": 30,
    }


@pytest.mark.parametrize(
    ("tilts_deg", "own_pilots", "ports"), [([17, 17], False, 8), ([-9, 20], True, 16)]
)
def test_aiming_finds_the_ues_and_its_pilots_are_logged(simulate, tilts_deg, own_pilots, ports):
    slots = simulate(
        rays_from_below(tilts_deg, 100) | ADAPTIVE | {f"{PLAN}.ue_specific": own_pilots}
    ).slots
    assert slots.query("slot > 80")["angle_deg"].max() < 12
    assert set(slots["pilot_ports"]) == {ports}
    unaimed = simulate(
        rays_from_below(tilts_deg, 100) | ADAPTIVE | {f"{PLAN}.aim_period_slots": 0}
    ).slots
    assert unaimed["angle_deg"].min() > 25


def test_ue_specific_pilots_work_with_the_codeword_belief(simulate):
    own = {
        f"{PLAN}.ue_specific": True,
        "policies.adaptive.belief": "noisy-codeword",
        "feedback.loss": 0.2,
    }
    slots = simulate(rays_from_below([-9, 20], 100) | ADAPTIVE | own).slots
    assert slots.query("slot > 80")["angle_deg"].max() < 12


def test_aiming_does_not_see_the_future_either(simulate):
    H, decisions = (
        twin.channel.generate(slots=120, cell={"snr_db": 10}, ues={"count": 4})[:, :, 0],
        [],
    )
    for path in "a.npy", "b.npy":
        np.save(path, H)
        plug_ins.SEEN.clear()
        simulate(
            trace(path, mean_power=[1] * 4)
            | ADAPTIVE
            | {
                "slots": 120,
                f"{PLAN}.bits_per_ue_slot": 100,
                "policies.adaptive.precoder": plug_ins.WatchedPrecoder,
            }
        )
        decisions.append(dict(plug_ins.SEEN))
        H[91:] = H[91:].conj()
    assert (
        min(slot for slot, v in decisions[0].items() if not np.array_equal(v, decisions[1][slot]))
        == 92
    )


def beam_towards(elevations_deg, slots):
    """(slot, ue, antenna) channels of one fading path each, on the default panel."""
    rng, sines = np.random.default_rng(0), np.sin(np.radians(elevations_deg))
    rows = np.exp(1j * np.pi * sines[:, None] * np.arange(4))
    return (textbook.gaussian(rng, slots, len(sines), 8, 1) * rows[:, None]).reshape(slots, -1, 32)


@pytest.mark.parametrize(("slant", "by_elevation"), [(0, True), (1, False)])
def test_half_the_ports_go_to_elevation_unless_the_other_polarisation_is_stronger(
    slant, by_elevation
):
    h = beam_towards([-10, 0, 10], 100).reshape(100, 3, 2, 16)
    vertical, horizontal = h[:, :, 0], slant * h[:, :, 1]
    np.save("h.npy", np.dstack([vertical + horizontal, vertical - horizontal]).conj())
    world = {"cell": {"snr_db": 10, "tilt_deg": 0}, "channel": {"model": "trace", "path": "h.npy"}}
    simulation = twin.Simulation(world, "adaptive")
    *_, last = (simulation.step() for _ in range(100))
    plus, minus = np.split(last.decision.estimate.basis, 2)
    assert np.allclose(plus, minus) == by_elevation


def test_a_ues_elevation_is_found_from_its_power_on_tilted_pilots():
    elevations_deg = np.array([-12, 0, 12])
    np.save("h.npy", beam_towards(elevations_deg, 600).conj())
    world = {"cell": {"snr_db": 0, "tilt_deg": 0}, "channel": {"model": "trace", "path": "h.npy"}}
    simulation = twin.Simulation(world, "tracked-elevation")
    *_, last = (simulation.step() for _ in range(600))
    rows = last.decision.estimate.on_antennas().principal.reshape(3, 8, 4)
    steps = np.angle(np.vecdot(rows[..., :-1], rows[..., 1:]).sum(axis=1))
    np.testing.assert_allclose(np.degrees(np.arcsin(steps / np.pi)), elevations_deg, atol=4)
