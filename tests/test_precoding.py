import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import textbook
from twin import Request
from twin.exchange import Estimate
from twin.kernels import simd
from twin.kernels.principal import principal_components
from twin.precoding import ezf, rzf, sinr, start_point, stochastic_wmmse, wmmse
from twin.precoding.selection import expected_rates, worth_serving


def on_copies(channel, noise_power, **settings):
    return stochastic_wmmse(np.repeat(channel[None], 30, axis=0), noise_power, **settings)


PRECODERS = [ezf, rzf, wmmse, on_copies]


def rate(channel, precoder, noise):
    return np.log2(1 + sinr(channel, precoder, noise)).sum()


@pytest.mark.parametrize(
    ("ues", "antennas", "snr_db", "spread"),
    [
        (10, 32, 10, 0.7),
        (10, 32, 20, 1.5),
        (10, 8, 10, 0.7),
        (4, 32, 30, 0.7),
        (20, 48, 10, 1.5),
        (3, 5, 20, 1),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_stochastic_wmmse_is_within_one_percent_of_the_textbook(
    ues, antennas, snr_db, spread, seed
):
    draws = textbook.uncertain_channels(np.random.default_rng(seed), 2100, ues, antennas, spread)
    samples, held_out, noise = draws[:100], draws[100:], 10 ** (-snr_db / 10)
    start = rzf(samples[0], noise)
    slow = textbook.sum_rate(held_out, textbook.stochastic_wmmse(samples, noise, start), noise)
    fast = textbook.sum_rate(held_out, stochastic_wmmse(samples, noise, start=start), noise)
    assert slow > 1.1 * textbook.sum_rate(held_out, start, noise)
    assert fast == pytest.approx(slow, rel=0.01)


@pytest.mark.parametrize(("ues", "antennas"), [(4, 16), (10, 8), (17, 33)])
def test_weighted_wmmse_matches_the_textbook(ues, antennas):
    rng = np.random.default_rng(ues)
    channel, weights = textbook.gaussian(rng, ues, antennas), rng.uniform(0.2, 3, ues)
    start = start_point(channel, 0.1, weights)
    slow = textbook.wmmse(channel, 0.1, start, 30, weights)
    np.testing.assert_allclose(wmmse(channel, 0.1, weights=weights), slow, atol=3e-3)


@pytest.mark.parametrize("precode", PRECODERS)
def test_one_ue_gets_the_matched_filter(precode):
    channel = textbook.gaussian(np.random.default_rng(0), 1, 32)
    assert sinr(channel, precode(channel, 0.1), 0.1)[0] == pytest.approx(
        np.sum(abs(channel) ** 2) / 0.1, rel=1e-4
    )


@pytest.mark.parametrize("precode", [ezf, wmmse])
def test_orthogonal_channels_are_water_filled(precode):
    channel = np.diag([2, 1, 0.1]).astype(complex)
    powers = np.sum(abs(precode(channel, 0.4)) ** 2, axis=0)
    np.testing.assert_allclose(powers, [0.65, 0.35, 0], atol=2e-3)


@pytest.mark.parametrize("precode", [ezf, wmmse])
def test_of_two_equal_channels_one_is_served(precode):
    channel = np.ones((2, 8), complex)
    assert rate(channel, precode(channel, 1), 1) == pytest.approx(np.log2(9), rel=0.01)


@given(
    seed=st.integers(0, 999),
    ues=st.integers(1, 60),
    antennas=st.sampled_from([2, 8, 37]),
    rank=st.sampled_from([2, 40]),
    snr_db=st.sampled_from([-10, 10, 40]),
)
def test_zero_forcing_drops_the_ues_that_a_plain_search_drops(seed, ues, antennas, rank, snr_db):
    rng, noise = np.random.default_rng(seed), 10 ** (-snr_db / 10)
    channel = textbook.gaussian(rng, ues, rank) @ textbook.gaussian(rng, rank, antennas) / rank
    weights = 10 ** rng.uniform(-2, 2, ues)
    plain = textbook.ezf(channel, noise, weights)
    np.testing.assert_allclose(ezf(channel, noise, weights=weights), plain, atol=1e-4)


@pytest.mark.parametrize("precode", PRECODERS)
@pytest.mark.parametrize("ues", [3, 13])
def test_subbands_are_solved_as_each_would_be_alone(precode, ues):
    channel = textbook.gaussian(np.random.default_rng(ues), 4, ues, 8)
    channel[1], channel[2, 0] = 0, 0
    alone = [precode(each, 0.1) for each in channel]
    np.testing.assert_allclose(precode(channel.swapaxes(0, 1), 0.1), alone, atol=1e-4)


@pytest.mark.parametrize("with_moments", [False, True])
def test_expected_powers_are_the_means_over_a_belief(with_moments):
    rng = np.random.default_rng(0)
    draws, v = (
        textbook.gaussian(rng, 1 + 9 * with_moments, 5, 3, 4),
        textbook.gaussian(rng, 3, 8, 5),
    )
    basis = np.linalg.qr(textbook.gaussian(rng, 8, 4))[0]
    moment = np.einsum("duta,dutb->utab", draws, draws.conj()) / 10 if with_moments else None
    signal, rest = Estimate(
        np.ones(len(draws[0]), bool), draws[0], basis=basis, moment=moment
    ).expected_powers(v)
    powers = np.mean(abs(np.einsum("duta,taj->dutj", (draws @ basis.T).conj(), v)) ** 2, axis=0)
    np.testing.assert_allclose(signal, np.einsum("utu->ut", powers))
    np.testing.assert_allclose(signal + rest, powers.sum(axis=2))


def test_zero_forcing_leaves_no_interference():
    channel = textbook.gaussian(np.random.default_rng(1), 6, 8)
    received = abs(channel.conj() @ ezf(channel, 1e-4))
    assert received.diagonal().min() > 0.1
    np.testing.assert_allclose(received - np.diag(received.diagonal()), 0, atol=1e-5)


def test_wmmse_at_60_db_does_no_worse_than_zero_forcing():
    channel = textbook.gaussian(np.random.default_rng(2), 10, 32)
    assert rate(channel, wmmse(channel, 1e-6), 1e-6) > 0.999 * rate(
        channel, ezf(channel, 1e-6), 1e-6
    )


@pytest.mark.parametrize("precode", PRECODERS)
@given(
    seed=st.integers(0, 99),
    ues=st.integers(1, 20),
    antennas=st.sampled_from([1, 2, 8, 32, 37]),
    snr_db=st.sampled_from([-30, 0, 10, 60, 80]),
    gain_db=st.sampled_from([0, -140]),
    equal=st.booleans(),
    silent=st.booleans(),
)
def test_precoders_are_finite_and_use_all_the_power(
    precode, seed, ues, antennas, snr_db, gain_db, equal, silent
):
    channel = textbook.gaussian(np.random.default_rng(seed), ues, antennas) * 10 ** (gain_db / 20)
    channel[: ues // 2 + 1 if equal else 0] = channel[0]
    channel[-1] *= not silent
    precoder = precode(channel, 10 ** ((gain_db - snr_db) / 10))
    assert np.sum(abs(precoder) ** 2) == pytest.approx(float(channel.any()), abs=1e-4)
    assert not (silent and abs(precoder[:, -1]).max() > 1e-6)


def test_each_ues_noise_acts_as_a_weaker_channel():
    samples, noise = (
        textbook.uncertain_channels(np.random.default_rng(3), 50, 3, 8),
        np.array([0.1, 1, 3]),
    )
    scaled = stochastic_wmmse(samples / np.sqrt(noise)[:, None], 1)
    np.testing.assert_allclose(stochastic_wmmse(samples, noise), scaled, atol=1e-3)


@pytest.mark.parametrize(
    ("samples", "noise", "cause"),
    [
        (np.ones((3, 8)), 1, "axes"),
        (np.full((2, 3, 8), np.nan), 1, "NaN"),
        (np.ones((2, 3, 8)), 0, "positive"),
    ],
)
def test_bad_arrays_are_refused(samples, noise, cause):
    with pytest.raises(ValueError, match=cause):
        stochastic_wmmse(samples, noise)


@given(place=st.integers(0, 479), value=st.sampled_from([np.nan, np.inf]), weight=st.booleans())
def test_one_bad_value_in_any_sample_is_refused_whatever_the_start(place, value, weight):
    samples = textbook.gaussian(np.random.default_rng(0), 20, 3, 8)
    start = rzf(samples[0], 1)
    samples.flat[place] = value
    with pytest.raises(ValueError, match="NaN"):
        stochastic_wmmse(samples, 1, start=start, weights=np.array([1.0, weight, 1]))


@pytest.mark.parametrize(("count", "antennas"), [(200, 12), (20, 100)])
def test_principal_component_ignores_common_phases(count, antennas):
    rng = np.random.default_rng(4)
    samples = textbook.uncertain_channels(rng, count, 5, antennas)
    samples *= np.exp(6j * rng.random((count, 5, 1)))
    values, vectors = np.linalg.eigh(np.einsum("sua,sub->uab", samples, samples.conj()) / count)
    overlap = abs(np.sum(principal_components(samples).conj() * vectors[..., -1], axis=1))
    np.testing.assert_allclose(overlap, np.sqrt(values[:, -1]), rtol=1e-4)


@given(rows=st.integers(1, 20), depth=st.integers(0, 40), tiles=st.integers(1, 3))
def test_compiled_product_equals_numpys(rows, depth, tiles):
    rng, width = np.random.default_rng(rows), tiles * simd.TILE
    a, b, out = (
        rng.standard_normal(shape, np.float32) for shape in [(20, 40), (40, width), (20, width)]
    )
    expected = out.copy()
    expected[:rows] = np.maximum(out[:rows] + a[:rows, :depth] @ b[:depth], 0)
    simd.multiply_add(a, b, out, rows, np.arange(depth), 0.0)
    np.testing.assert_allclose(out, expected, atol=1e-4)


@given(seed=st.integers(0, 999), leakage=st.sampled_from([0, 0.05]), subbands=st.integers(1, 2))
def test_greedy_selection_equals_a_plain_search(seed, leakage, subbands):
    rng = np.random.default_rng(seed)
    channel, weights = 3 * textbook.gaussian(rng, 9, subbands, 6), rng.uniform(0.5, 2, 9)

    def worth(ues):
        h = channel[ues].swapaxes(0, 1)
        gains = 1 / np.einsum("tii->ti", np.linalg.inv(h.conj() @ h.swapaxes(1, 2))).real
        leaked = leakage * np.sum(abs(h) ** 2, axis=2) * (len(ues) - 1)
        return np.sum(weights[ues] * np.log1p(gains / (len(ues) + leaked))) if ues else 0

    sets = [[]]
    while len(sets) <= 6 and (len(sets) < 4 or worth(sets[-1]) > worth(sets[-2])):
        sets.append(max(([*sets[-1], ue] for ue in range(9) if ue not in sets[-1]), key=worth))
    everyone = np.ones(9, bool)
    estimate = Estimate(everyone, channel, error=0)
    chosen, rate = worth_serving(estimate, Request(0, everyone, np.ones(9), weights, leakage))
    assert np.flatnonzero(chosen).tolist() == sorted(max(sets, key=worth))
    assert rate == pytest.approx(max(map(worth, sets)) / subbands / np.log(2))


@given(seed=st.integers(0, 999), error=st.sampled_from([0, 0.4]), coded=st.booleans())
def test_expected_rates_follow_their_equation(seed, error, coded):
    rng, everyone = np.random.default_rng(seed), np.ones(3, bool)
    h, v = 30 * textbook.gaussian(rng, 3, 6), textbook.gaussian(rng, 6, 3)
    v, leakage = v / np.linalg.norm(v), rng.uniform(0, 0.1, 3)
    leaked = leakage * np.sum(abs(h) ** 2, axis=1) * (1 - np.sum(abs(v) ** 2, axis=0))
    each = sinr(h * (1 - error) ** 0.5, v, 0.5 + leaked)
    rates = np.minimum(np.log2(1 + each / 3), 8 * 948 / 1024) if coded else np.log2(1 + each)
    request = Request(0, everyone, np.full(3, 0.5), np.ones(3), leakage, coded)
    found = expected_rates(Estimate(everyone, h[:, None], error=error), request, v[None])
    np.testing.assert_allclose(found, rates, rtol=1e-4)
