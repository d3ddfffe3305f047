from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests import plain_cvae
from tests.conftest import TINY
from tests.textbook import gaussian
from twin import InputError
from twin.arrays import unit
from twin.belief.paper.draws import Draws
from twin.kernels.principal import principal_components
from twin.learning import Architecture, Decoders, Examples, Recipe, train
from twin.learning.models.paper.architecture import conditions
from twin.learning.store import Saved, cached


def two_modes(rng, count, share):
    modes = np.linalg.qr(gaussian(rng, 8, 2))[0].T
    labels = modes[(rng.random(count) > share).astype(int)] * np.exp(7j * rng.random((count, 1)))
    coarse = np.tile(unit(modes.sum(axis=0)), (count, 1))
    return modes, Examples(labels + 0.02 * gaussian(rng, count, 8), coarse, np.full(count, 30.0))


def drawn(architecture, weights, examples, count):
    decoders = Decoders(architecture)
    decoders.load(0, weights)
    return decoders.sample(
        np.array([0]), examples.coarse[:1], examples.snr[:1], count, np.random.default_rng(0)
    )[:, 0]


@pytest.mark.parametrize(
    ("architecture", "share"),
    [
        (Architecture(8, 64), 0.5),
        (Architecture(8, 64, anchored=True), 0.3),
        (Architecture(8, 32, 6), 0.5),
    ],
)
def test_a_cvae_learns_two_modes_and_samples_both(architecture, share):
    rng = np.random.default_rng(0)
    modes, examples = two_modes(rng, 6000, share)
    (trained,) = train(architecture, Recipe(learning_rate=3e-3, kl_weight=0.05), [examples], [rng])
    cosines = abs(drawn(architecture, trained.weights, examples, 2000) @ modes.conj().T)
    assert np.mean(cosines.max(axis=1) > 0.9) > 0.85
    assert np.mean(cosines[:, 0] > cosines[:, 1]) == pytest.approx(share, abs=0.12)


@pytest.mark.parametrize(
    "architecture", [Architecture(8, 24), Architecture(8, 40, 2, 3, anchored=True)]
)
def test_the_compiled_decoder_equals_torchs_layers(architecture):
    rng = np.random.default_rng(1)
    _, examples = two_modes(rng, 300, 0.5)
    (trained,) = train(architecture, Recipe(epochs=2), [examples], [rng])
    plain = plain_cvae.Cvae(architecture, trained.weights).eval()
    latents = np.random.default_rng(0).standard_normal((50, architecture.latent), np.float32)
    given = conditions(examples.coarse[:50], examples.snr[:50])
    expected = plain.decode(torch.from_numpy(latents), torch.from_numpy(given)).detach().numpy()
    np.testing.assert_allclose(
        drawn(architecture, trained.weights, examples, 50), unit(expected), atol=1e-4
    )


def test_stacked_training_follows_a_plain_torch_loop():
    architecture, recipe = Architecture(8, 16, 1, anchored=True), Recipe(epochs=4)
    _, examples = two_modes(np.random.default_rng(2), 256, 0.5)
    (trained,) = train(architecture, recipe, [examples], [np.random.default_rng(3)])
    _, losses = plain_cvae.train(architecture, recipe, examples, np.random.default_rng(3))
    np.testing.assert_allclose(trained.losses, losses, rtol=1e-3)


def test_a_networks_weights_depend_on_its_own_examples_alone():
    sets = [
        two_modes(np.random.default_rng(k), count, 0.5)[1]
        for k, count in enumerate([100, 120, 300, 110])
    ]

    def first(examples):
        rngs = [np.random.default_rng(k) for k in range(len(examples))]
        return train(Architecture(8, 16), Recipe(epochs=3), examples, rngs)[0].weights

    alone, beside, other = (
        first(sets[:1]),
        first(sets[:3]),
        first([sets[0], replace(sets[3], snr=sets[3].snr * 9)]),
    )
    for name in alone:
        np.testing.assert_array_equal(beside[name], other[name])
        np.testing.assert_allclose(beside[name], alone[name], atol=1e-4)


def test_the_papers_networks_have_its_layers():
    offline, online = Architecture(32, 128, 6), Architecture(8, 64)
    assert len(offline.encoder()) == len(online.encoder()) == 4
    assert (len(offline.decoder()), len(online.decoder())) == (5 + 2 * 6 + 1, 5 + 1)
    assert sum(layer.closes_block for layer in offline.decoder()) == 6


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-3], lambda data: data[:-1] + b"\x01", lambda _: b""]
)
def test_a_damaged_cached_model_is_trained_again(tmp_path, damage):
    made = []

    def make():
        made.append(1)
        return Saved({"a": {"w": np.arange(4, dtype=np.float32)}}, {})

    cached("m", [tmp_path], make)
    cached("m", [tmp_path], make)
    path = tmp_path / "m.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError):
        Saved.load(path)
    assert cached("m", [tmp_path], make).networks["a"]["w"].tolist() == [0, 1, 2, 3]
    assert len(made) == 2


@pytest.mark.parametrize("name", TINY)
def test_a_model_trains_the_same_twice_on_the_best_device_here(name, simulate, monkeypatch):
    """That is a GPU, if there is one."""
    device, runs = "cuda" if torch.cuda.is_available() else "cpu", []
    policy = TINY[name] | {"belief": TINY[name]["belief"] | {"device": device}}
    before = torch.rand(1, generator=torch.manual_seed(5))
    torch.manual_seed(5)
    for cache in "first", "second":
        monkeypatch.setenv("TWIN_CACHE_DIR", cache)
        runs.append(simulate({"policies": {name: policy}}))
    assert len(runs[0].training) and torch.rand(1) == before
    np.testing.assert_allclose(*(run.training["loss"] for run in runs), rtol=1e-4)


def test_kept_draws_belong_to_their_report_vary_between_slots_and_end_with_their_decoder():
    rng, architecture = np.random.default_rng(0), Architecture(8, 16)
    draws = Draws(architecture, 1, 2000, SimpleNamespace(cells=1))
    coarse, snr = unit(gaussian(rng, 2, 8)).astype(np.complex64)[[0, 0, 1]], np.array([1.0, 99, 1])
    for _ in range(2):
        weights, fresh, which = architecture.initial(rng), Decoders(architecture), np.zeros(3, int)
        draws.load(0, weights)
        fresh.load(0, weights)
        taken = [draws.take(which, coarse, snr, rng) for _ in range(40)]
        assert len({samples[0, 0].tobytes() for samples, _ in taken}) == 4
        samples, principal = taken[-1]
        mean = fresh.sample(which, coarse, snr, 2000, rng).mean(axis=0)
        np.testing.assert_allclose(samples.mean(axis=0), mean, atol=0.03)
        np.testing.assert_allclose(principal, principal_components(samples), atol=1e-6)
