import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests import plain_codebooks
from tests.textbook import gaussian
from twin import InputError
from twin.nr import EnhancedType2, Type1, Type2
from twin.nr.cqi import EFFICIENCY, cqi_index, reported_snr
from twin.nr.report import Feedback, choose_cqi
from twin.phy.reception import single_user_sinrs
from twin.world.cell import Cell
from twin.world.pilots import PORT_LAYOUTS, pilot_matrix

LAYOUTS = [layout for layouts in PORT_LAYOUTS.values() for layout in layouts]


def configurations(path):
    with np.load(path) as arrays:
        for name in sorted({key.partition(".")[0] for key in arrays}):
            fields = {
                key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(name + ".")
            }
            yield [int(number) for number in re.findall(r"\d+", name)], fields


def sgcs(codebook, channels):
    vectors = codebook.vectors(codebook.search(channels[None]))
    return abs(np.sum(vectors.conj() * channels, axis=-1)) ** 2 / np.sum(
        abs(channels) ** 2, axis=-1
    )


def test_every_type1_codeword_matches_the_reference(reference):
    seen = 0
    for (n1, n2, mode, rank), expected in configurations(reference / "codebooks/type1.npz"):
        indices, precoders = Type1(n1, n2, mode).codewords(rank)
        np.testing.assert_array_equal(indices, expected["idx"])
        np.testing.assert_allclose(precoders, expected["W"], atol=1e-6)
        seen += len(indices)
    assert seen == 17_664


def test_type2_vectors_and_bits_match_the_reference(reference):
    seen = 0
    for (n1, n2, beams, psk, fine), expected in configurations(
        reference / "codebooks/type2_r15.npz"
    ):
        codebook = Type2(n1, n2, beams, psk, bool(fine))
        pmi = np.zeros(50, codebook.dtype(2))
        for field in pmi.dtype.names:
            pmi[field] = expected[field]
        np.testing.assert_allclose(codebook.vectors(pmi), expected["W"], atol=1e-6)
        part1_bits = 2 if beams == 2 else 3
        np.testing.assert_array_equal(codebook.bits(pmi), expected["pmi_bits"] + part1_bits)
        seen += len(pmi)
    assert seen == 350


@pytest.mark.parametrize(
    ("layout", "mode1", "mode2"),
    [
        ((2, 1), 5, 6),
        ((4, 1), 6, 7),
        ((2, 2), 8, 8),
        ((3, 2), 9, 9),
        ((4, 3), 10, 10),
        ((12, 1), 8, 9),
    ],
)
def test_type1_bits_follow_the_field_widths(layout, mode1, mode2):
    assert [Type1(*layout, mode).most_bits(1) for mode in (1, 2)] == [mode1, mode2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_type1_codeword_is_reported_as_itself(layout):
    for mode in (1, 2) if layout != (1, 1) else (1,):
        codebook = Type1(*layout, mode)
        words = codebook.codewords()[1].swapaxes(1, 2)
        np.testing.assert_allclose(sgcs(codebook, words * 3j), 1, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("fine", [False, True])
def test_type2_beats_type1_and_sends_only_valid_indices(layout, fine):
    codebook = Type2(*layout, subband_amplitude=fine)
    channels = gaussian(np.random.default_rng(0), 100, 1, codebook.ports)
    assert sgcs(codebook, channels).mean() > sgcs(Type1(*layout), channels).mean() + 0.15
    pmi, rows = codebook.search(channels[None]), np.arange(100)
    assert (pmi["k1"][rows, pmi["i13"]] == 7).all()
    assert (pmi["c"][rows, 0, pmi["i13"]] == 0).all()
    assert (pmi["c"][:, 0][pmi["k1"] == 0] == 0).all()
    assert 0 <= pmi["c"].min() <= pmi["c"].max() < 8


@given(
    seed=st.integers(0, 999),
    layout=st.sampled_from(LAYOUTS[2:]),
    subbands=st.sampled_from([1, 4, 13, 19, 20, 37]),
    gain=st.sampled_from([1, 1e-9]),
    choice=st.integers(1, 6),
)
@example(seed=0, layout=(4, 1), subbands=37, gain=1, choice=6)  # a window wider than the band
def test_the_searches_are_as_accurate_as_plain_numpy(seed, layout, subbands, gain, choice):
    books = [Type1(*layout, 1 + choice % 2, True), Type2(*layout, 2 + choice % 3, 4 << choice % 2)]
    books += [EnhancedType2(*layout, choice, subbands)] if subbands > 1 else []
    h = gaussian(np.random.default_rng(seed), 29, subbands, books[0].ports)
    for book in books:
        vectors = getattr(plain_codebooks, type(book).__name__)(book).search(h)[1]()
        plain = abs(np.vecdot(vectors, h)) ** 2 / np.vecdot(h, h).real
        # Rounding may tip one UE's choice between two near-equals.
        assert np.sort(abs(sgcs(book, gain * h) - plain).mean(axis=1))[-2] < 1e-4


def test_subband_amplitudes_buy_accuracy():
    channels = gaussian(np.random.default_rng(0), 100, 6, 8)
    off, on = (sgcs(Type2(4, 1, subband_amplitude=fine), channels).mean() for fine in (False, True))
    assert on > off + 0.02


@given(seed=st.integers(0, 999), layout=st.sampled_from(LAYOUTS[1:]), psk=st.sampled_from([4, 8]))
def test_a_type2_codeword_is_found_again(seed, layout, psk):
    codebook = Type2(*layout, psk=psk)
    words = codebook.vectors(
        codebook.search(gaussian(np.random.default_rng(seed), 1, 5, 3, codebook.ports))
    )
    np.testing.assert_allclose(sgcs(codebook, words * 1e-7j), 1, atol=1e-5)


def test_a_ray_at_30_degrees_gives_i11_12():
    cell = Cell(tilt_deg=0)
    row_channel = np.exp(1j * np.pi * np.indices((2, 4, 4))[1].ravel() * np.sin(np.radians(30)))
    on_ports = pilot_matrix(cell).conj().T @ row_channel.conj()
    assert Type1(4, 1).search(on_ports[None, None, None])["i11"][0] == 12


def test_continuous_cqi_is_the_codewords_mean_gain():
    snapshots, codebook = gaussian(np.random.default_rng(1), 5, 3, 1, 8), Type1(4, 1)
    covariance = np.einsum("wusa,wusb->uab", snapshots, snapshots.conj()) / 5
    words, vectors = codebook.codewords()[1][..., 0], codebook.vectors(codebook.search(snapshots))
    gains = np.einsum("ma,uab,mb->um", words.conj(), covariance, words).real
    sinrs = single_user_sinrs(vectors[:, :, None], 2**0.5 * snapshots[..., None, :])
    np.testing.assert_allclose(
        choose_cqi(sinrs, Feedback(cqi="continuous"))[0],
        gains.max(axis=1) / 0.5,
        rtol=1e-5,
    )


@given(snr_db=st.floats(-30, 50))
def test_cqi_is_the_highest_index_that_the_snr_supports(snr_db):
    supported = np.log2(1 + 10 ** ((snr_db - 3) / 10))
    assert cqi_index(np.array([10 ** (snr_db / 10)]))[0] == np.sum(supported >= EFFICIENCY)


def test_each_cqi_stands_for_an_snr_in_its_own_range():
    np.testing.assert_array_equal(cqi_index(reported_snr(np.arange(16))), np.arange(16))


@pytest.mark.parametrize("kind", ["subarray", "dft", "random"])
@pytest.mark.parametrize(("n1", "n2"), LAYOUTS)
def test_pilots_are_orthonormal(kind, n1, n2):
    cell = Cell(
        columns=2 * n1,
        rows=3 * n2,
        ports=2 * n1 * n2,
        port_layout=[n1, n2],
        pilots=kind,
        tilt_deg=9,
    )
    pilots = pilot_matrix(cell)
    np.testing.assert_allclose(pilots.conj().T @ pilots, np.eye(cell.ports), atol=1e-5)


def test_tilted_subarrays_catch_all_of_a_ray_from_below():
    rows = np.indices((2, 4, 4))[2].ravel()
    h = np.exp(1j * np.pi * rows * np.cos(np.radians(110))).conj()
    assert np.sum(abs(pilot_matrix(Cell(tilt_deg=20)).conj().T @ h) ** 2) == pytest.approx(32)


def test_ports_that_do_not_tile_the_panel_are_refused():
    with pytest.raises(InputError, match=r"cell\.ports.*3 columns"):
        pilot_matrix(Cell(columns=3))
