"""Learned beliefs: what their models are told, and how they are trained, tried and watched."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import twin
from tests.conftest import ROOT, SMALL, TINY, cli, trace
from tests.textbook import gaussian
from twin import InputError, RunError, Simulation
from twin.belief.tracking import Tracking
from twin.exchange import Context
from twin.learning import Sizes, fitting
from twin.learning.frame import Frame
from twin.learning.model import gaussian_loss, outer
from twin.learning.models.cvae import Cvae
from twin.mac.schedulers import Everyone
from twin.provenance.installed import is_library
from twin.world.pilots import probes

PHASES = {"kind": "phase-drift", "rate_deg_per_s": 36_000, "duration_s": 0.005, "group": 4}
MODEST = {"points": 5000, "drops": 20, "epochs": 5}
EAGER = {"least_labels": 5, "validation_labels": 40, "retrain_slots": 100, "training_slots": 10}


class Fixed(twin.Model):
    """The running mean of the reports, with white noise whose share it learns."""

    def __init__(self, sizes, start=0.0):
        super().__init__(sizes)
        self.log_white = torch.nn.Parameter(torch.tensor(start))

    def forward(self, history):
        means = (history.means[:, 3] + history.means[:, 6]) / 2
        return means + self.log_white.exp() * torch.eye(self.sizes.ports)


class Blind(Fixed):
    def forward(self, history):
        return 0 * history.means[:, 1] + self.log_white.exp() * torch.eye(self.sizes.ports)


class Misshapen(Fixed):
    def forward(self, history):
        return super().forward(history)[:, :, :3]

    def loss(self, history, labels):
        return self.log_white.square().expand(len(labels))


class Busy(Everyone):
    def next_job(self, slot):
        return twin.Job(50, lambda: None, [twin.Fit(None, 1, 1, [0.0])]) if slot == 80 else None


def policy(preset, **belief):
    return {"policies": {"p": {"preset": preset, "belief": belief}}}


def kinds(run):
    return run.events.query("kind != 'phase-drift'")[["slot", "kind"]].to_numpy().tolist()


def versions(run):
    return run.slots.query("ue == 0")["model_version"].to_numpy()


def stepped(simulation, slots):
    return [simulation.step() for _ in range(slots)]


@pytest.fixture(scope="module")
def history():
    simulation = Simulation(SMALL, "online-cvae")
    stepped(simulation, 40)
    return simulation.policy.belief._histories.at(40, np.arange(4))[0]


@given(seed=st.integers(0, 999), measured=st.sampled_from([2, 4]))
def test_the_loss_is_the_gaussian_likelihood_with_its_gradient(seed, measured):
    rng = np.random.default_rng(seed)
    root = torch.tensor(gaussian(rng, 1, 4, 4), requires_grad=True)
    measure = gaussian(rng, 1, 2, 4) if measured == 2 else np.eye(4)[None] + 0j
    y = gaussian(rng, 1, measured)
    labels = twin.Labels(y, measure, y[:, :2], np.array([0.1])).map(torch.from_numpy)
    total = labels.measure @ root @ root.mH @ labels.measure.mH + 0.1 * torch.eye(measured)
    loss, c = gaussian_loss(root @ root.mH, labels), total[0].detach().numpy()
    real = np.block([[c.real, -c.imag], [c.imag, c.real]]) / 2
    density = multivariate_normal.logpdf(np.append(y.real, y.imag), cov=real)
    assert loss.item() == pytest.approx(-density - measured * np.log(np.pi))
    plain = total.slogdet()[1] + (labels.values.conj() @ total[0].inverse() @ labels.values.T).real
    found, wanted = (torch.autograd.grad(each.sum(), root)[0] for each in (loss, plain))
    np.testing.assert_allclose(found.resolve_conj(), wanted.resolve_conj(), atol=1e-7)


@pytest.mark.parametrize("power", [1e4, 1e6, 1e9])
def test_a_single_strong_path_has_a_finite_loss_and_gradient(power):
    paths = gaussian(np.random.default_rng(0), 50, 16).astype(np.complex64)
    measure, noise = np.tile(np.eye(16, dtype=np.complex64), (50, 1, 1)), np.full(50, 1e-3, "f4")
    labels = twin.Labels(paths, measure, paths[:, :8], noise).map(torch.from_numpy)
    covariance = (power * outer(labels.values)).requires_grad_()
    loss = gaussian_loss(covariance, labels)
    assert loss.isfinite().all()
    assert torch.autograd.grad(loss.sum(), covariance)[0].isfinite().all()


def test_the_cvaes_moments_are_those_of_its_samples(history):
    rng = np.random.default_rng(0)
    model = fitting.build(Cvae, rng, Sizes(4, 8, 16))
    moments, draws = (
        fitting.covariances(model, history),
        fitting.samples(model, history, 20_000, rng),
    )
    found = np.einsum("sea,seb->eab", draws, draws.conj()) / len(draws)
    assert np.linalg.norm(found - moments) < 0.04 * np.linalg.norm(moments)
    assert np.linalg.eigvalsh(moments).min() > 0


def test_a_history_holds_the_reports_that_had_arrived(history):
    simulation, sent = Simulation(SMALL, "online-cvae", 1, {"feedback.level_period_slots": 0}), []
    belief = simulation.policy.belief
    observe, belief.observe = (
        belief.observe,
        lambda reports: (sent.extend(reports), observe(reports)),
    )
    stepped(simulation, 40)
    history, scale = belief._histories.at(39, np.arange(4))
    coarse, fine = ([r for r in sent if (r.pmi_bits[0] == 6) == is_type1] for is_type1 in (1, 0))
    rows = np.array([r.vectors[:, 0] * np.sqrt(r.snr / scale)[:, None] for r in coarse + fine])
    np.testing.assert_allclose(history.reports, rows[[38, 37, 36, -1]].swapaxes(0, 1), atol=1e-5)
    assert history.ages[0].tolist() == [1, 2, 3, 9] and history.tilts[0].tolist() == [0, -1, 0, -1]
    for place, span, chosen in (0, 8, slice(None)), (4, 128, slice(5, None, 7)):
        weights, own = ((1 - 1 / span) ** np.arange(39)[::-1])[chosen], rows[:39][chosen]
        mean = np.einsum("t,tua,tub->uab", weights / weights.sum(), own, own.conj())
        np.testing.assert_allclose(history.means[:, place], mean, atol=1e-4)


@pytest.mark.parametrize("cell", [{}, {"ports": 16}, {"columns": 3, "rows": 8, "ports": 12}])
def test_the_frame_is_orthonormal_and_holds_the_tilted_pilots(cell):
    world = twin.channel.World.parse({"cell": cell}).fitted()
    frame = Frame(Context.of(world, twin.nr.Feedback(), None))
    np.testing.assert_allclose(frame.basis.conj().T @ frame.basis, np.eye(frame.size), atol=1e-6)
    for tilt, pilots in zip((-1, 1), probes(world.cell), strict=True):
        sighting = frame.sighting(pilots)
        assert (sighting.tilt, sighting.to_ports) == (tilt, None)
        assert np.linalg.norm(sighting.measure) ** 2 > 0.95 * world.cell.ports


def test_the_tracker_conditions_as_its_equation_says():
    simulation, sent = Simulation(SMALL, {"preset": "type2-wmmse", "plan": {"type2_beams": 2}}), []
    simulation.policy.belief.observe = sent.extend
    stepped(simulation, 12)
    tracker = Tracking().started(simulation.context)
    tracker.observe(sent[:-1])
    report, before = sent[-1], tracker._covariance[0].copy()
    tracker.observe([report])
    b, snr = report.scheme.span(report.payload)[0].T, report.snr[0]
    inside, noise = b @ b.conj().T, 0.03 * snr / 4
    c = before + 0.03 * snr * (np.eye(8) / 8 + (np.eye(8) - inside) / 4)
    gain = c @ b @ np.linalg.inv(b.conj().T @ c @ b + noise * np.eye(4))
    mean = gain @ b.conj().T @ report.vectors[0, 0] * snr**0.5
    np.testing.assert_allclose(tracker._mean[0, 0, 0], mean, atol=1e-3)
    rest = c - gain @ b.conj().T @ c + noise * inside
    np.testing.assert_allclose(tracker._error_covariance[0], rest, atol=1e-3)


@pytest.mark.slow
def test_history_and_learning_each_pay_on_seeds_that_nothing_was_tuned_on(simulate):
    policies = {"type1-wmmse": {}, "tracked-type1": {}}
    policies["offline-cvae"] = {"belief": MODEST}
    world = {"slots": 400, "seed": 11, "seeds": 4, "ues.count": 10, "policies": policies}
    run = simulate(world)
    codeword, tracked, learned = run.summary()["sum_rate"]
    assert 1.04 * codeword < tracked < learned / 1.03
    assert run.summary()["feedback_bits"].max() < 10.4 and set(run.slots["pilot_ports"]) == {8}


@pytest.mark.slow
def test_the_spread_is_calibrated_in_the_directions_that_hold_the_power():
    world = {"slots": 300, "ues.count": 30, "seed": 11}
    h = np.load(twin.export_channel(SMALL, "h.npy", world)).conj()
    simulation = Simulation(SMALL, policy("offline-cvae", **MODEST)["policies"]["p"], 11, world)
    promised, found = np.zeros((2, 16))
    for outcome in stepped(simulation, 300)[100:]:
        estimate = outcome.decision.estimate
        powers, directions = np.linalg.eigh(estimate.moment[:, 0])
        along = np.einsum("uab,ua->ub", directions.conj(), h[outcome.slot] @ estimate.basis.conj())
        promised, found = promised + powers.sum(axis=0), found + (abs(along) ** 2).sum(axis=0)
    assert found[-6:].sum() > 0.9 * found.sum()
    np.testing.assert_allclose(found[-6:], promised[-6:], rtol=0.25)


@pytest.mark.slow
def test_a_learner_notices_a_change_falls_back_retrains_and_wins_again(simulate):
    belief = MODEST | {"retrain_slots": 10_000}
    policies = {"tracked": {}, "finetuned-cvae": {"belief": belief}}
    world = {"slots": 1500, "seed": 11, "ues.count": 10, "events": [PHASES | {"slot": 400}]}
    run = simulate(world | {"policies": policies})
    events = kinds(run)
    assert 400 < events[0][0] < 700 and events[0][1] in ("fallback", "drift")
    assert "swap" in [kind for _, kind in events]
    late = run.slots.query("slot >= 1100")
    rates = late.groupby("policy")["rate"].sum()
    assert rates["finetuned-cvae"] > 1.05 * rates["tracked"]
    assert late.query("policy != 'tracked'")["model_version"].min() > 1


@pytest.mark.slow
def test_the_pretrained_model_returns_when_the_world_does(simulate):
    world = {"slots": 990, "seed": 11, "ues.count": 10}
    h = np.load(twin.export_channel(SMALL, "h.npy", world))
    h[:600] *= np.exp(2j * np.pi * np.random.default_rng(0).random(8)).repeat(4)
    np.save("miscalibrated.npy", h)
    belief = MODEST | {"retrain_slots": 250, "validation_labels": 100, "retrain_on_drift": False}
    world |= trace("miscalibrated.npy") | {"cell.tilt_deg": 10}
    run = simulate(world | policy("finetuned-cvae", **belief))
    assert versions(run)[599] > 1 and versions(run)[-1] == 1, kinds(run)


def test_a_model_serves_only_after_its_job_and_a_trial_on_later_labels(simulate):
    run = simulate({"slots": 720, "ues.count": 10} | policy("online-cvae", training_slots=10))
    # Ten labels come in every tenth slot, from slot 501 on, so the 200th comes in slot 691.
    assert kinds(run) == [[500, "training"], [691, "swap"]]
    assert versions(run)[690:692].tolist() == [0, 1]
    first = run.training.iloc[0]
    assert (first["ready_slot"], first["labels"], first["part"]) == (510, 490, "belief")
    assert run.training["deployed"].sum() == sum(kind == "swap" for _, kind in kinds(run))


def test_a_model_that_is_no_better_is_rejected_and_the_fallback_is_tracked(simulate):
    plain = {"slots": 300, "policies.p.plan.probing": False}
    run = simulate(policy("online-cvae", network=Blind, **EAGER) | plain)
    assert {kind for _, kind in kinds(run)} == {"training", "rejected"}
    assert not run.training["deployed"].any() and not versions(run).any()
    tracked = simulate({"slots": 300} | policy("tracked"))
    np.testing.assert_array_equal(run.slots["rate"], tracked.slots["rate"])
    assert "never deployed" in " ".join(twin.compare(run).notes)


def test_a_serving_model_that_is_worse_gives_way(simulate):
    belief = EAGER | TINY["offline-cvae"]["belief"] | {"network": Blind, "retrain_on_drift": False}
    belief = {key: value for key, value in belief.items() if key != "width"}
    run = simulate({"slots": 150} | policy("finetuned-cvae", **belief | {"retrain_slots": 500}))
    assert kinds(run) == [[101, "fallback"]]
    assert json.loads(run.events["detail"][0])["nats_behind"] > 0
    assert versions(run)[[100, 101]].tolist() == [1, 0]


def test_a_jobs_duration_follows_its_work_and_jobs_queue(simulate):
    belief = EAGER | {"training_slots": None, "least_steps": 0, "compute_gflops": 0.2}
    short, long = (
        simulate({"slots": 200} | policy("online-cvae", **belief, epochs=epochs)).training.iloc[0]
        for epochs in (2, 6)
    )
    assert long["ready_slot"] - 100 == pytest.approx(3 * (short["ready_slot"] - 100), abs=3)
    assert short["ready_slot"] > 110
    shared = {"slots": 200} | policy("online-cvae", **EAGER) | {"policies.p.scheduler": Busy}
    jobs = simulate(shared).training.set_index("part")[["slot", "ready_slot"]]
    assert jobs.loc[["scheduler", "belief"]].to_numpy().tolist() == [[80, 130], [130, 140]]


def test_a_saved_model_serves_other_ues_and_is_refused_on_its_own_slots(simulate):
    first = simulate({"slots": 300} | policy("finetuned-cvae", **TINY["finetuned-cvae"]["belief"]))
    (path,) = first.path.glob("models/*-online-*")
    for preset in "offline-cvae", "online-cvae", "finetuned-cvae":
        run = simulate({"seed": 2, "ues.count": 7} | policy(preset, model_path=path))
        assert versions(run)[1:].min() == 1
    with pytest.raises(InputError, match="learned from the channel that seed 1"):
        twin.check(SMALL, policy("offline-cvae", model_path=path))
    with pytest.raises(InputError, match="network: is mixture, but"):
        twin.check(SMALL, {"seed": 2} | policy("mixture", model_path=path))


def test_a_stochastic_precoder_gets_samples_from_a_model_and_from_its_fallback():
    for preset in "offline-cvae", "online-cvae":
        simulation = Simulation(SMALL, TINY[preset] | {"precoder": "stochastic-wmmse"})
        estimate = stepped(simulation, 5)[-1].decision.estimate
        power = np.mean(abs(estimate.samples) ** 2, axis=0).sum()
        assert power == pytest.approx(np.einsum("usaa->", estimate.moment).real, rel=0.25)


@pytest.mark.parametrize(
    ("belief", "error", "cause"),
    [
        ({"network": "cvea"}, InputError, "did you mean 'cvae'"),
        ({"network": dict}, InputError, "not a subclass of twin.Model"),
        ({"network": twin.Model}, InputError, "must define forward"),
        ({"network": Fixed, "width": 8}, InputError, "width: is the CVAE's"),
        ({"network": Fixed, "arguments": {"depth": 2}}, InputError, "arguments: .*'depth'"),
        ({"network": Misshapen}, RunError, r"Misshapen gave .* shape \(4, 8, 3\)"),
    ],
)
def test_a_wrong_model_is_named(simulate, belief, error, cause):
    with pytest.raises(error, match=cause):
        simulate(policy("offline-cvae", points=100, drops=1, **belief))


def test_a_simulator_whose_reports_are_all_lost_says_so(simulate):
    with pytest.raises(RunError, match="the simulator gave no examples"):
        simulate({"feedback.loss": 1, "policies": {"p": TINY["offline-cvae"]}})


def test_naming_a_class_of_twins_own_leaves_twin_a_library():
    twin.check(SMALL, policy("offline-cvae", network=Cvae))
    assert is_library("twin.learning")


def test_a_key_that_only_the_papers_network_has_selects_it():
    study = twin.check(SMALL, policy("online-cvae", spread=0.2))
    found = study.points[0].scenario.policies["p"]
    assert (found.belief_kind, found.precoder.uses_samples) == ("paper-online", True)


@pytest.mark.slow
def test_the_worked_model_is_short_learns_and_is_retrained_after_an_edit():
    for name in "model.py", "model.toml":
        shutil.copy(ROOT / "examples" / name, name)
    assert len(Path("model.py").read_text().splitlines()) < 50
    small = "slots=300", "policies.weighing.belief.points=3000", "policies.weighing.belief.drops=12"
    command = "run", "model.toml", "--seeds", 1, "--jobs", 1, *(f"--set={key}" for key in small)
    assert (result := cli(*command)).returncode == 0, result.stderr
    rates = twin.load("results/model").summary().set_index("policy")
    assert rates["sum_rate"]["weighing"] > 1.04 * rates["sum_rate"]["type1-wmmse"]
    assert rates["fallback_share"]["weighing"] < 0.1
    Path("model.py").write_text(Path("model.py").read_text().replace("SiLU", "ReLU"))
    assert cli(*command).returncode == 2


@pytest.mark.slow
def test_among_neighbours_an_online_model_points_its_beams_no_worse_than_its_fallback(simulate):
    plan = {"type2_period_slots": 8}
    policies = {"tracked": {"plan": plan}, "online-cvae": {"plan": plan, "belief": EAGER}}
    world = {
        "slots": 900,
        "ues.count": 20,
        "cell.snr_db": None,
        "neighbours": {"load": 0.5, "burst_slots": 10},
    }
    slots = simulate(world | {"policies": policies}).slots.query("slot > 450")
    assert (slots.query("policy == 'online-cvae'")["model_version"] > 0).mean() > 0.7
    caught = (np.cos(np.radians(slots["angle_deg"])) ** 2).groupby(slots["policy"]).mean()
    assert caught["online-cvae"] > caught["tracked"]


def test_training_on_reports_leaves_what_the_trunk_knows_of_elevation():
    simulation = Simulation(SMALL, TINY["offline-cvae"])
    for _ in range(30):
        simulation.step()
    belief, rng = simulation.policy.belief, np.random.default_rng(0)
    history, start = belief._histories.at(30, np.arange(4))[0], belief._model
    values = gaussian(rng, 4, 8).astype(np.complex64)
    measure = np.tile(np.eye(8, 16, dtype=np.complex64), (4, 1, 1))
    labels = twin.Labels(values, measure, values, np.full(4, 0.01, np.float32))
    for bypass in start.bias, start.leaning:
        bypass.requires_grad_(False)
    recipe = {"epochs": 30, "batch": 4, "learning_rate": 0.05, "device": "cpu", "rng": rng}
    tuned, _ = fitting.train(start, history, labels, **recipe)
    with torch.no_grad():
        before, after = (m._read(history.map(torch.from_numpy))[2] for m in (start, tuned))
    assert (before[0] - after[0]).abs().max() > 0.5
    torch.testing.assert_close(before[1:], after[1:])
