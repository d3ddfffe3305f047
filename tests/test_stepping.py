"""twin.Simulation: one unit, a slot at a time."""

import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twin
from tests.conftest import SMALL, TINY_ONLINE, trace
from tests.plug_ins import MatchedFilter, Strongest
from twin import InputError, PartError, Simulation

CODED = {"traffic": {"model": "periodic", "packet_bytes": 30_000}, "feedback.loss": 0.2}


def rates_of(simulation, decide=lambda simulation: {}):
    return np.array([simulation.step(**decide(simulation)).rates for _ in range(simulation.slots)])


def logged(run, column="rate"):
    return run.slots.pivot(index="slot", columns="ue", values=column).to_numpy()


@pytest.mark.parametrize("policy", ["oracle", "adaptive", TINY_ONLINE])
@pytest.mark.parametrize("world", [{}, CODED])
def test_stepping_gives_the_rates_of_a_run_and_writes_nothing(simulate, policy, world):
    stepped = rates_of(Simulation(SMALL, policy, 3, world))
    assert not list(Path().iterdir())
    run = simulate(world | {"seed": 3, "policies": {"p": policy}})
    np.testing.assert_array_equal(stepped, logged(run))


@pytest.mark.parametrize(
    ("key", "method"),
    [
        ("plan", "plan"),
        ("estimator", "estimate"),
        ("belief", "estimate"),
        ("scheduler", "select"),
        ("precoder", "precode"),
        ("adaptation", "choose"),
    ],
)
def test_a_caller_that_does_what_the_part_would_changes_nothing(key, method):
    def as_the_part(simulation):
        return {key: getattr(getattr(simulation.policy, key), method)(*simulation.inputs(key))}

    own, steered = (Simulation(SMALL, "type2-wmmse", 1, {"link": {}}) for _ in range(2))
    for _ in range(own.slots):
        expected, found = own.step(), steered.step(**as_the_part(steered))
        np.testing.assert_array_equal(found.link["goodput_mbps"], expected.link["goodput_mbps"])


@pytest.mark.parametrize(
    ("key", "part", "method"),
    [("scheduler", Strongest(), "select"), ("precoder", MatchedFilter(), "precode")],
)
def test_a_callers_decisions_give_the_rates_of_the_same_plug_in(simulate, key, part, method):
    def decide(simulation):
        estimate, request = simulation.inputs(key)
        return {key: getattr(part, method)(estimate, request)} if request.active.any() else {}

    stepped = rates_of(Simulation(SMALL, "type1-wmmse"), decide)
    run = simulate({f"policies.type1-wmmse.{key}": type(part)})
    np.testing.assert_array_equal(stepped, logged(run))
    assert not np.allclose(stepped, logged(simulate()))


def test_a_mask_schedules_only_those_that_could_be():
    simulation, mask = Simulation(SMALL, {"precoder": "rzf"}), [1, 0, 1, 0]
    first, second = (simulation.step(scheduler=mask) for _ in range(2))
    assert not first.rates.any() and (second.rates > 0).tolist() == [True, False, True, False]


def test_what_a_scheduler_is_shown_leads_to_no_true_channel():
    h = np.load(twin.export_channel(SMALL, "h.npy"))
    np.save("other.npy", np.concatenate([h[:5], h[:4:-1]]))
    shown = []
    for path in "h.npy", "other.npy":
        scale = {"channel.mean_power": [1.0] * 4, "cell.tilt_deg": 5}
        simulation = Simulation(SMALL, "type1-wmmse", 1, trace(path) | scale)
        for _ in range(5):
            simulation.step()
        estimate, request = simulation.inputs("scheduler")
        shown.append([estimate.principal, estimate.error, request.leakage])
        held = gc.get_referents(vars(estimate), vars(request))
        assert all(isinstance(each, np.ndarray | int | str | None) for each in held)
    for one, other in zip(*shown, strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_reset_repeats_a_seed_or_starts_another():
    simulation = Simulation(SMALL, "adaptive")
    first = rates_of(simulation)
    with pytest.raises(InputError, match="all 60 slots have run"):
        simulation.step()
    simulation.reset()
    np.testing.assert_array_equal(rates_of(simulation), first)
    simulation.reset(seed=2)
    np.testing.assert_array_equal(rates_of(simulation), rates_of(Simulation(SMALL, "adaptive", 2)))


def test_a_wrong_call_is_named_and_costs_no_slot():
    simulation = Simulation(SMALL, "type1-wmmse")
    simulation.inputs("precoder")
    for decisions, cause in (
        ({"schedular": []}, "did you mean 'scheduler'"),
        ({"scheduler": [1] * 4}, "already decided slot 0"),
        ({"adaptation": [1] * 4}, r"without a \[link\]"),
    ):
        with pytest.raises(InputError, match=cause):
            simulation.step(**decisions)
    assert simulation.step().slot == 0
    with pytest.raises(PartError, match="mask of 4"):
        simulation.step(scheduler=[0.5, 1, 0, 0])
    with pytest.raises(PartError, match="power 128"):
        simulation.step(precoder=np.ones((1, 32, 4)))
    with pytest.raises(InputError, match="slot 1 failed"):
        simulation.step()


def test_a_logged_simulation_is_the_run_itself(simulate):
    rates_of(Simulation(SMALL, "type1-wmmse", out="out"))
    pd.testing.assert_frame_equal(twin.load("out").slots, simulate().slots)
    with pytest.raises(InputError, match="already holds type1-wmmse"):
        Simulation(SMALL, "type1-wmmse", out="out")


def test_steered_units_are_logged_and_never_pass_for_the_policys_own(simulate):
    simulation = Simulation(SMALL, "type1-wmmse", out="out")
    for seed in 1, 2:
        simulation.reset(seed)
        rates = rates_of(simulation, lambda _: {"scheduler": [1, 0, 0, 0]})
    assert twin.load("out").slots.query("seed == 2")["rate"].sum() == pytest.approx(rates.sum())
    assert twin.compare("out", simulate({"seeds": 3})).summary["seeds"].tolist() == [2, 3]
    with pytest.raises(InputError, match="different scenario"):
        twin.run(SMALL, "out")


def test_a_simulation_that_is_closed_early_stays_unfinished():
    with Simulation(SMALL, "type1-wmmse", out="out") as simulation:
        simulation.step()
    assert not twin.load("out").finished
    assert twin.run(SMALL, "out").finished


@pytest.mark.parametrize("ports", [8, 32])
def test_a_precoder_that_forgets_the_basis_is_told_so_or_is_right_anyway(ports):
    def forgetful(simulation):
        estimate, request = simulation.inputs("precoder")
        beams = estimate.principal.transpose(1, 2, 0) * request.active
        return {"precoder": beams / (np.linalg.norm(beams) or 1)}

    simulation = Simulation(SMALL, "type1-wmmse", 1, {"cell.ports": ports})
    if ports == 8:
        with pytest.raises(PartError, match=r"estimate\.on_antennas\(\)"):
            rates_of(simulation, forgetful)
    else:
        careful = Simulation(SMALL, {"precoder": MatchedFilter}, 1, {"cell.ports": ports})
        np.testing.assert_allclose(rates_of(simulation, forgetful), rates_of(careful), atol=1e-5)


@pytest.mark.parametrize("policy", ["type1-wmmse", "type2-wmmse", {"precoder": "rzf"}])
def test_another_policys_missing_model_does_not_stop_a_simulation(policy):
    untrained = {"policies.later": {"precoder": "rzf", "scheduler": "unwritten:Agent"}}
    expected = rates_of(Simulation(SMALL, policy))
    np.testing.assert_array_equal(rates_of(Simulation(SMALL, policy, 1, untrained)), expected)
    with pytest.raises(InputError, match="did you mean 'later'"):
        Simulation(SMALL, "latter", 1, untrained)
