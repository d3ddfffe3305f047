"""The codebooks, the receiver and the transport block above rank 1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import network_calibration, plain_codebooks
from tests.test_feedback import LAYOUTS, configurations
from tests.textbook import gaussian
from twin.nr import EnhancedType2, Type1, Type2
from twin.nr.mcs import EFFICIENCY, MODULATION_BITS, block_sizes
from twin.phy.modes import eigenmodes, sgcs, whitened
from twin.phy.reception import AllBeams, Beams, single_user_sinrs


def complex64(rng, *shape):
    return gaussian(rng, *shape).astype(np.complex64)


def as_pmi(expected, dtype, rank):
    pmi = np.zeros((len(expected["W"]), rank), dtype)
    for field in dtype.names:
        pmi[field] = expected[field][:, None] if expected[field].ndim == 1 else expected[field]
    return pmi


def test_every_type1_codeword_of_ranks_3_and_4_matches_the_reference(reference):
    seen = 0
    for (n1, n2, _, rank), expected in configurations(reference / "codebooks/type1_rank34.npz"):
        book = Type1(n1, n2, rank=rank)
        np.testing.assert_array_equal(book.codewords()[0], expected["idx"])
        vectors = book.vectors(book.unpack(expected["idx"]))[:, 0]
        np.testing.assert_allclose(vectors.mT / rank**0.5, expected["W"], atol=1e-6)
        seen += len(vectors)
    assert seen == 12_256


@pytest.mark.parametrize(
    ("layout", "bits"), [((2, 1), 4), ((4, 1), 7), ((2, 2), 9), ((4, 2), 9), ((8, 2), 10)]
)
def test_type1_of_rank_4_has_the_standards_bits(layout, bits):
    assert Type1(*layout, rank=4).most_bits(1) == bits


def test_type2_of_rank_2_matches_the_reference(reference):
    seen = 0
    path = reference / "codebooks/type2_r15_rank2.npz"
    for (n1, n2, beams, psk, fine, _), expected in configurations(path):
        book = Type2(n1, n2, beams, psk, bool(fine), rank=2)
        pmi = as_pmi(expected, book.dtype(2), 2)
        vectors = book.vectors(book.unpack(book.pack(pmi)))
        np.testing.assert_allclose(vectors.mT / 2**0.5, expected["W"], atol=1e-6)
        part1_bits = 2 * (2 if beams == 2 else 3)
        np.testing.assert_array_equal(book.bits(pmi), expected["pmi_bits"] + part1_bits)
        seen += len(pmi)
    assert seen == 400


def test_etype2_of_ranks_2_to_4_matches_the_reference(reference):
    seen = 0
    path = reference / "codebooks/etype2_r16_rank234.npz"
    for (n1, n2, combination, _, n3, r, rank), expected in configurations(path):
        book = EnhancedType2(n1, n2, combination, n3, r, rank)
        pmi = as_pmi(expected, book.dtype, rank)
        vectors = book.vectors(book.unpack(book.pack(pmi)))[:, expected["t"]]
        np.testing.assert_allclose(vectors.mT / rank**0.5, expected["W"], atol=1e-6)
        part1_bits = (2 * book.most_coefficients - 1).bit_length()
        np.testing.assert_array_equal(book.bits(pmi), expected["pmi_bits"] + part1_bits)
        seen += len(pmi)
    assert seen == 600


@pytest.mark.parametrize(
    ("rank", "sizes"),
    [
        (2, [113, 169, 207, 319, 431, 539, 467, 635]),
        (3, [100, 156, 187, 299, 471, 527]),
        (4, [111, 167, 207, 319, 511, 567]),
    ],
)
def test_etype2_has_the_standards_largest_sizes_at_each_rank(rank, sizes):
    books = [EnhancedType2(4, 4, k + 1, 13, rank=rank) for k in range(len(sizes))]
    assert [b.most_bits(13) - (2 * b.most_coefficients - 1).bit_length() for b in books] == sizes


@given(
    seed=st.integers(0, 999),
    layout=st.sampled_from(LAYOUTS[1:]),
    rank=st.integers(2, 4),
    mode=st.integers(1, 2),
)
def test_the_type1_search_finds_the_codeword_that_catches_most(seed, layout, rank, mode):
    book = Type1(*layout, mode, rank=rank)
    h = complex64(np.random.default_rng(seed), 4, 3, 2, book.ports)
    every = (abs(np.einsum("rutp,wpk->uwrtk", h.conj(), book.codewords()[1])) ** 2).sum((2, 3, 4))
    found = abs(np.einsum("rutp,ukp->urtk", h.conj(), book.vectors(book.search(h))[:, 0])) ** 2
    np.testing.assert_allclose(found.sum(axis=(1, 2, 3)) / rank, every.max(axis=1), rtol=1e-4)


@given(
    seed=st.integers(0, 999),
    combination=st.integers(2, 6),
    precoders=st.sampled_from([4, 13, 20, 37]),
    rank=st.integers(2, 4),
)
def test_etype2_keeps_to_its_limits_and_finds_layers_of_single_paths(
    seed, combination, precoders, rank
):
    rng, book = np.random.default_rng(seed), EnhancedType2(4, 4, combination, precoders, 1, rank)
    paths = np.kron(np.eye(2), book.beam(np.array([1, 5]), np.array([2, 10])))[:rank]
    exact = paths[:, None] * np.exp(7j * rng.random((rank, precoders, 1)))
    modes = np.stack([exact, gaussian(rng, rank, precoders, 32)], axis=1).astype(np.complex64)
    pmi = book.unpack(book.pack(book.search(modes)))
    counts = pmi["bitmap"].sum(axis=(2, 3))
    assert 1 <= counts.min() <= counts.max() <= book.most_coefficients
    assert counts.sum(axis=1).max() <= 2 * book.most_coefficients
    assert book.bits(pmi).max() <= book.most_bits(precoders)
    assert (abs(np.vecdot(book.vectors(pmi)[0], exact.swapaxes(0, 1))) ** 2 / 16).min() > 0.98


@given(seed=st.integers(0, 999), count=st.integers(1, 12), gain=st.sampled_from([1, 1e-8]))
def test_eigenmodes_are_the_singular_vectors_in_order(seed, count, gain):
    rows = gain * complex64(np.random.default_rng(seed), 5, count, 8)
    rows[0], rows[1, 1:] = 0, rows[1, :1]
    modes, values = eigenmodes(rows) / gain, np.linalg.svd(rows / gain, compute_uv=False)
    products = values[..., None] ** 2 * np.eye(values.shape[1])
    np.testing.assert_allclose(modes @ modes.conj().mT, products, atol=2e-4)
    np.testing.assert_allclose(modes.mT @ modes.conj(), rows.mT @ rows.conj() / gain**2, atol=2e-4)


def test_sgcs_squares_before_it_averages_and_pairs_layers_with_eigenvectors():
    channel = np.tile(np.array([[0, 1, 0], [3j, 0, 0]], np.complex64), (1, 2, 1, 1))
    layers = np.array([[[1, 0, 0], [0, 1, 1]], [[0, 0, 1], [0, 2j, 0]]])[None]
    np.testing.assert_allclose(sgcs(layers, channel), [[0.5], [0.75]])


@pytest.mark.parametrize("antennas", [1, 2, 4])
def test_irc_sinrs_are_those_of_sionnas_lmmse_equaliser(antennas):
    import torch
    from sionna.phy.mimo import lmmse_equalizer

    rng, owners = np.random.default_rng(antennas), np.array([0, 1, 2, 0, 1, 0])
    own, other = complex64(rng, 2, 3, 5, antennas, 32)
    v, w = complex64(rng, 5, 32, 6) / 8, complex64(rng, 5, 32, 3) / 20
    noise = np.tile(0.1 * np.eye(antennas, dtype=complex), (3, 5, 1, 1))
    for ue in range(3):
        AllBeams([Beams(v), Beams(w)], 5).interfere(other[[ue, 0]], np.array([1, -1]), noise[ue])
    ours = Beams(v).sinrs(own, owners, noise)
    for ue in range(3):
        arrived = own[ue].conj().astype(complex) @ v
        unwanted = np.concatenate([arrived[..., owners != ue], other[ue].conj() @ w], axis=2)
        covariance = unwanted @ unwanted.conj().mT + 0.1 * np.eye(antennas)
        inputs = np.zeros((5, antennas), complex), arrived[..., owners == ue], covariance
        _, variance = lmmse_equalizer(*map(torch.tensor, inputs), precision="double")
        np.testing.assert_allclose(ours[owners == ue].T, 1 / variance.numpy(), rtol=1e-4)


def test_a_whitened_channel_gives_the_sinrs_of_the_coloured_one():
    rng = np.random.default_rng(0)
    h, layers, roots = (
        complex64(rng, 1, 3, 4, 8),
        complex64(rng, 1, 3, 2, 8),
        gaussian(rng, 1, 3, 4, 4),
    )
    covariance = roots @ roots.conj().mT + 0.1 * np.eye(4)
    sent = Beams(layers[0].mT.copy() / np.float32(2**0.5)).sinrs(h, np.zeros(2, int), covariance)
    found = single_user_sinrs(layers, whitened(h, covariance)[None])
    np.testing.assert_allclose(found[0].T, sent, rtol=1e-4)


def test_transport_blocks_have_sionnas_sizes():
    from sionna.phy.nr.utils import calculate_tb_size

    for prbs, symbols, layers in (1, 3, 1), (11, 10, 1), (24, 9, 3), (52, 11, 2), (273, 10, 4):
        theirs = [
            calculate_tb_size(
                int(order),
                float(bits / order),
                num_prbs=prbs,
                num_ofdm_symbols=symbols,
                num_dmrs_per_prb=6,
                num_layers=layers,
                return_cw_length=False,
            )[0].item()
            for order, bits in zip(MODULATION_BITS, EFFICIENCY, strict=True)
        ]
        assert block_sizes(prbs, 12 * symbols - 6, layers).tolist() == theirs


@pytest.mark.slow
def test_etype2_scores_what_outside_programs_do_in_3gpps_set_up():
    channel = np.concatenate([network_calibration.dense_urban_channels(seed) for seed in (1, 2)])
    for (rank, combination), theirs in network_calibration.SGCS.items():
        assert (network_calibration.etype2_sgcs(channel, combination, rank) + 0.03 > theirs).all()


@pytest.mark.parametrize(
    "book",
    [Type2(4, 2, rank=2), EnhancedType2(4, 2, 4, 13, rank=2), EnhancedType2(4, 2, 6, 13, rank=4)],
)
def test_the_searches_of_several_layers_are_as_accurate_as_plain_numpy(book):
    modes = eigenmodes(complex64(np.random.default_rng(0), 40, 13, 4, 16))[:, :, : book.rank]
    flat = modes.swapaxes(1, 2).reshape(40, -1, 16)
    plain = getattr(plain_codebooks, type(book).__name__)(book).search(flat)[1]()
    ours = sgcs(book.vectors(book.search(np.moveaxis(modes, 2, 0))), modes).mean()
    assert ours > 0.99 * np.mean(abs(np.vecdot(plain, flat)) ** 2 / np.vecdot(flat, flat).real)
