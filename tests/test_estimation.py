import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import j0

import twin
from tests.conftest import SMALL, cli
from tests.textbook import gaussian
from twin.estimation import Design, MarkovVae, Schooling, causal_lmmse, lmmse, wiener
from twin.reproduce import tracks

TINY = {"points": 400, "drops": 2}
TINY_VAE = TINY | {"steps": 150, "width": 16, "latent": 4, "batch": 16, "snapshots": 4}


def nmse(estimate, h):
    return np.mean(abs(estimate - h) ** 2) / np.mean(abs(h) ** 2)


def sparse_tracks(rng, count, snapshots=4, turn=0.0):
    """One of 8 bins holds all the power, and turns by the same angle in each snapshot."""
    h = np.zeros((count, snapshots, 8), np.complex64)
    h[np.arange(count), :, rng.integers(8, size=count)] = 8**0.5 * np.exp(
        1j * (7 * rng.random((count, 1)) + turn * np.arange(snapshots))
    )
    return h


def test_lmmse_has_its_closed_form_error():
    rng = np.random.default_rng(0)
    root = gaussian(rng, 6, 3)
    h, covariance = gaussian(rng, 20_000, 3) @ root.T, root @ root.conj().T
    values = np.linalg.eigvalsh(covariance)
    expected = np.sum(values * 2 / (values + 2)) / values.sum()
    assert nmse(lmmse(h + 2**0.5 * gaussian(rng, *h.shape), covariance, 2), h) == pytest.approx(
        expected, rel=0.03
    )


def test_the_bound_equals_a_solve_for_each_snapshot():
    rng = np.random.default_rng(1)
    root, y = gaussian(rng, 12, 5), gaussian(rng, 4, 3)
    covariance = root @ root.conj().T
    for i, ours in enumerate(causal_lmmse(y, covariance, 0.5), 1):
        seen = covariance[: 3 * i, : 3 * i]
        np.testing.assert_allclose(
            ours, (seen @ np.linalg.solve(seen + 0.5 * np.eye(3 * i), y[:i].ravel()))[-3:]
        )


def test_the_wiener_filter_nears_one_that_knows_each_bins_power():
    rng, lags = np.random.default_rng(2), np.subtract.outer(np.arange(8), np.arange(8))
    correlation = j0(0.3 * lags) * np.exp(0.5j * lags)
    h = np.linalg.cholesky(correlation + 1e-9 * np.eye(8)) @ gaussian(rng, 3000, 8, 16)
    y = h + 0.1**0.5 * gaussian(rng, *h.shape)
    least = 0.1 * (correlation @ np.linalg.inv(correlation + 0.1 * np.eye(8)))[-1, -1].real
    assert least < nmse(wiener(y, correlation, 0.1), h[:, -1]) < 1.2 * least


@pytest.mark.slow
def test_the_vaes_learn_sparsity_and_those_with_memory_do_better():
    rng, errors = np.random.default_rng(3), {}
    training, h = sparse_tracks(rng, 2000), sparse_tracks(rng, 1000)
    y = h + 2**0.5 * gaussian(rng, *h.shape)
    for kind in "vae", "tsvae", "kmmvae":
        network = MarkovVae.untrained(Design.of(kind, 8, 4, latent=6, width=32, kernel=3), rng)
        network.fit(training, Schooling(steps=1000, learning_rate=5e-3, snr_range_db=[-5, 0]), rng)
        errors[kind] = nmse(network.estimate(y, 2)[:, -1], h[:, -1])
    assert errors["vae"] < 0.9 * 2 / 3  # well under the best linear estimator's
    assert max(errors["tsvae"], errors["kmmvae"]) < 0.7 * errors["vae"]


def test_a_snapshots_estimate_and_its_prediction_use_no_later_one():
    rng = np.random.default_rng(4)
    network, y = (
        MarkovVae.untrained(Design.of("kmmvae", 8, 6, memory=2), rng),
        gaussian(rng, 5, 6, 8),
    )
    changed = y.copy()
    changed[:, 4] += 1
    differs = (network.estimate(y, 1) != network.estimate(changed, 1)).any(axis=(0, 2))
    assert differs.tolist() == [False] * 4 + [True] * 2
    assert all(len(array) == 6 for array in network.weights().values())


def test_the_genies_covariance_is_that_of_the_tracks():
    h = tracks.tracks("test", 100).reshape(100, -1)
    assert np.mean(abs(h) ** 2) == pytest.approx(1, abs=0.1)
    whitened = [
        np.vdot(x, np.linalg.solve(c + 1e-3 * np.eye(256), x)).real
        / np.trace(np.linalg.solve(c + 1e-3 * np.eye(256), c)).real
        for x, c in zip(h, tracks.covariances("test", 100), strict=True)
    ]
    assert np.mean(whitened) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "snr", [{"cell.snr_db": -5}, {"cell": {"tx_power_dbm": 0}}], ids=["snr", "link budget"]
)
def test_estimators_in_the_loop_sharpen_the_reports_on_noisy_pilots(simulate, snr):
    estimators = {
        "ls": {},
        "lmmse": TINY,
        "wiener": TINY,
        "vae": TINY_VAE,
        "tsvae": TINY_VAE,
        "kmmvae": TINY_VAE,
    }
    policies = {
        kind: {"preset": "type2-wmmse", "estimator": {"kind": kind} | keys}
        for kind, keys in estimators.items()
    }
    run = simulate(
        {"slots": 200, "ues.speed_kmh": 3, "feedback.pilot_gain_db": -3, "policies": policies} | snr
    )
    sgcs = run.summary().set_index("policy")["sgcs"]
    assert (
        sgcs[["lmmse", "vae"]].min() > sgcs["ls"] - 0.01
    )  # a direction gains little from one slot
    assert sgcs[["tsvae", "kmmvae"]].min() > sgcs["ls"]
    assert sgcs["wiener"] > sgcs["ls"] + 0.05
    assert sorted(run.training["policy"]) == ["kmmvae", "tsvae", "vae"]


def test_a_device_that_is_not_there_is_refused():
    missing = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(twin.InputError, match=r"estimator\.device: this machine has no"):
        twin.check(SMALL, {"policies.type1-wmmse.estimator": {"kind": "vae", "device": missing}})


@pytest.mark.slow
def test_reproduce_estimation_quick(tmp_path):
    assert cli("reproduce", "estimation", "--quick").returncode == 0
    folder = tmp_path / "results/estimation-quick"
    results = pd.read_csv(folder / "results.csv")
    at_0_db = results.query("study == 'snr' and x == 0").set_index("method")["value"]
    assert at_0_db["known covariance"] < at_0_db["wiener"] < at_0_db["lmmse"] < at_0_db["ls"]
    assert {"snr", "memory", "speed", "snapshot"} <= set(results["study"])
    search = pd.read_csv(folder / "search.csv")
    assert set(search.groupby("estimator")["elbo"].idxmax()) == set(search.index[search["chosen"]])
    assert (folder / "nmse.png").exists()


@pytest.mark.slow
def test_reproduce_beamforming_quick_agrees_with_a_run(tmp_path, simulate):
    twin.export_channel(SMALL, "h.npy", {"slots": 220})
    assert (
        cli("reproduce", "beamforming", "--quick", "--seeds", 2, "--trace", "h.npy").returncode == 0
    )
    folder = tmp_path / "results/beamforming-quick"
    results = pd.read_csv(folder / "results.csv").query(
        "study == 'samples' and method == 'wmmse' and seed == 1"
    )
    protocol = {"delay_slots": 0, "pilot_gain_db": np.inf, "cqi": "continuous"}
    run = simulate(
        {
            "slots": 220,
            "ues.count": 10,
            "feedback": protocol,
            "policies.type1-wmmse.precoder.noise_factor": 1,
        }
    )
    expected = run.slots.query("slot >= 200")["rate"].sum() / 20
    assert results.groupby("channel")["value"].first()["built-in"] == pytest.approx(
        expected, rel=0.01
    )
    assert len(list(folder.glob("figure*.png"))) == 4 and "trace" in set(results["channel"])
