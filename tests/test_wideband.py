import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL, TINY
from tests.test_feedback import configurations, sgcs
from tests.test_link import steady_channel
from tests.textbook import gaussian
from twin import InputError
from twin.channel import generate
from twin.nr import EnhancedType2, Feedback, Type1, Type2
from twin.nr.cqi import cqi_index, subband_snr
from twin.nr.report import choose_cqi
from twin.phy.reception import single_user_sinrs
from twin.world.cell import Cell
from twin.world.pilots import pilot_matrix

WIDE = {"slot_ms": 1, "cell.subband_prbs": 4}


def test_etype2_vectors_bits_and_indices_match_the_reference(reference):
    seen = 0
    for (n1, n2, combination, _, n3, r), expected in configurations(
        reference / "codebooks/etype2_r16.npz"
    ):
        codebook = EnhancedType2(n1, n2, combination, n3, r)
        pmi = np.zeros(50, codebook.dtype)
        for field in pmi.dtype.names:
            pmi[field] = expected[field]
        np.testing.assert_allclose(
            codebook.vectors(pmi)[:, expected["t"]], expected["W"], atol=1e-6
        )
        part1_bits = (codebook.most_coefficients - 1).bit_length()
        np.testing.assert_array_equal(codebook.bits(pmi), expected["pmi_bits"] + part1_bits)
        seen += len(pmi)
    assert seen == 350


def test_etype2_has_the_standards_largest_sizes():
    sizes = [EnhancedType2(4, 4, k, 13) for k in range(1, 9)]
    pmi_bits = [book.most_bits(13) - (book.most_coefficients - 1).bit_length() for book in sizes]
    assert pmi_bits == [62, 91, 111, 168, 225, 279, 243, 328]


@given(
    seed=st.integers(0, 999),
    combination=st.integers(1, 8),
    precoders=st.sampled_from([3, 13, 19, 20, 26]),
)
def test_etype2_finds_a_few_paths_and_sends_valid_indices(seed, combination, precoders):
    rng, codebook = np.random.default_rng(seed), EnhancedType2(4, 4, combination, precoders)
    beams = codebook.beam(np.array([1, 5]), np.array([2, 10]))
    delays = np.array([2, 2 + rng.choice([-1, 1]) * (codebook.taps > 1)])
    paths = np.exp(2j * np.pi * np.outer(np.arange(precoders), delays) / precoders) * [1, 0.6j]
    half = (paths @ beams) * np.exp(7j * rng.random((precoders, 1)))
    channels = np.stack([np.hstack([half, 0 * half]), gaussian(rng, precoders, 32)])
    assert sgcs(codebook, channels)[0].mean() > (0.98 if codebook.most_coefficients > 1 else 0.7)
    pmi = codebook.search(channels[None])
    assert (pmi["bitmap"].sum(axis=(1, 2)) <= codebook.most_coefficients).all()
    for report in pmi:
        strongest = np.flatnonzero(report["bitmap"][0])[report["i18"]]
        assert (
            report["k2"][0, strongest],
            report["c"][0, strongest],
            report["k1"][strongest // codebook.beams],
        ) == (7, 0, 15)


def test_sgcs_rises_from_type1_to_type2_and_etype2_reaches_it_with_fewer_bits():
    cell = {"snr_db": 10, "subband_prbs": 4, "tilt_deg": 8}
    h = generate(slots=20, slot_ms=1000, cell=cell, ues={"count": 20}).reshape(400, 13, 32)
    on_ports = h @ pilot_matrix(Cell(**cell)).conj()
    books = (
        Type1(4, 1, per_subband=True),
        Type2(4, 1, 2),
        Type2(4, 1, 4),
        EnhancedType2(4, 1, 4, 13),
        EnhancedType2(4, 1, 6, 13),
    )
    accuracy = [sgcs(book, on_ports).mean() for book in books]
    bits = [book.bits(book.search(on_ports[None])).mean() for book in books]
    assert accuracy[0] + 0.05 < accuracy[1] < accuracy[2]
    assert accuracy[4] > accuracy[2] and bits[4] < bits[2]


def test_subband_pmi_and_cqi_follow_each_subband():
    codebook = Type1(4, 1, per_subband=True)
    words = codebook.codewords()[1][[20, 23, 21, 22], :, 0]
    snr = np.array([30, 300, 3, 45.0])
    pmi = codebook.search(snapshots := (words * np.sqrt(snr)[:, None])[None, None])
    sinrs = single_user_sinrs(codebook.vectors(pmi)[:, :, None], snapshots[..., None, :])
    cqi, codes = choose_cqi(sinrs, Feedback())
    assert (pmi["i11"][0], pmi["i2"][0].tolist(), codebook.bits(pmi)[0]) == (
        5,
        [0, 3, 1, 2],
        4 + 4 * 2,
    )
    assert (cqi[0], codes[0].tolist()) == (9, [0, 2, 3, 1])
    assert cqi_index(subband_snr(cqi, codes))[0].tolist() == [9, 11, 8, 10]


@pytest.mark.parametrize(
    ("slot_ms", "mhz", "size", "prbs", "subbands"),
    [(1, 10, 4, 52, 13), (0.5, 100, 16, 273, 18), (5, 20, 8, 106, 14), (0.125, 50, 4, 32, 8)],
)
def test_the_numerology_gives_the_standards_subbands(slot_ms, mhz, size, prbs, subbands):
    changes = {"slot_ms": slot_ms, "cell.bandwidth_mhz": mhz, "cell.subband_prbs": size}
    cell = twin.check(SMALL, changes).points[0].scenario.cell
    assert (cell.prbs, cell.subbands) == (prbs, subbands)
    assert np.diff(cell.subband_offsets_mhz())[0] == pytest.approx(
        size * 12e-3 * cell.subcarrier_khz
    )


@pytest.mark.parametrize(
    ("ghz", "mhz", "slot_ms", "khz", "prbs"),
    [
        (0.9, 3, 1, 15, 15),
        (2.1, 35, 1, 15, 188),
        (2.1, 45, 5, 15, 242),
        (3.5, 35, 0.5, 30, 92),
        (3.5, 45, 0.5, 30, 119),
        (3.5, 100, 1, 30, 273),
        (3.5, 100, 0.25, 60, 135),
        (28, 100, 0.25, 60, 132),
        (28, 200, 1, 60, 264),
        (28, 100, 0.125, 120, 66),
        (28, 400, 1, 120, 264),
        (60, 800, 0.03125, 480, 124),
        (60, 2000, 0.125, 960, 148),
    ],
)
def test_a_clean_link_fills_each_of_nrs_carriers(simulate, ghz, mhz, slot_ms, khz, prbs):
    cell = {"slot_ms": slot_ms, "cell.carrier_ghz": ghz, "cell.bandwidth_mhz": mhz}
    run = simulate(steady_channel(3, 30) | cell)
    data_elements_per_us = prbs * 12 * 11 * khz / 15_000
    assert run.slots["goodput_mbps"].iloc[-1] == pytest.approx(
        4 * 658 / 1024 * data_elements_per_us,
        rel=0.017,  # a block's size has six significant bits
    )


def test_times_may_be_given_in_milliseconds():
    changes = {
        "slot_ms": 0.5,
        "feedback.delay_ms": 4,
        "policies.online-cvae": {"plan": {"type2_period_ms": 20}, "belief": {"training_ms": 100}},
    }
    scenario = twin.check(SMALL, changes).points[0].scenario
    policy = scenario.policies["online-cvae"]
    assert (
        scenario.feedback.delay_slots,
        policy.plan.type2_period_slots,
        policy.belief.training_slots,
    ) == (8, 40, 200)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"feedback.delay_ms": 4}, r"feedback\.delay_ms: must be a whole number of 5 ms"),
        ({"cell.subband_prbs": 16}, r"52 resource blocks allow \[4, 8\]"),
        ({"link": {}, "cell.bandwidth_mhz": 7}, r"cell\.bandwidth_mhz"),
        ({"cell.bandwidth_mhz": 3, "cell.subband_prbs": 4}, "15 resource blocks allow only wideb"),
        ({"link": {}, "cell.subcarrier_khz": 120}, r"needs a subcarrier_khz of \[15, 30, 60\]"),
        ({"link": {}, "slot_ms": 1.1}, "slot_ms: with a"),
        ({"neighbours": {}}, "need a link budget"),
        (WIDE | {"policies.type2-wmmse.plan.etype2_combination": 7}, "32 ports"),
    ],
)
def test_impossible_nr_settings_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        twin.check(SMALL, changes)


@pytest.mark.slow
def test_every_preset_runs_with_everything_on_32_ports_and_256_antennas(simulate):
    policies = {name: {} for name in twin.scenario.presets.PRESETS} | TINY
    cell = {"columns": 16, "rows": 8, "ports": 32, "port_layout": [8, 2], "subband_prbs": 8}
    everything = {
        "slots": 30,
        "slot_ms": 1,
        "cell": cell,
        "ues.count": 3,
        "neighbours": {"rings": 1},
        "traffic": {"model": "periodic", "packets_per_s": 500},
    }
    run = simulate(
        everything
        | {
            "policies": policies,
            "policies.*.plan.etype2_combination": 7,
            "policies.adaptive.plan": {
                "bits_per_ue_slot": 200,
                "aim_period_slots": 0,
                "etype2_combination": 8,
            },
            "policies.adaptive-learned.plan": {"bits_per_ue_slot": 200},
        }
    )
    assert (run.summary()["goodput_mbps"] > 0).all() and len(run.summary()) == len(policies)
    assert run.training.query("policy == 'paper-online'")["labels"].tolist() == [20 * 7] * 3
