"""The predictor, Release 18's codebook of predicted precoders, R = 2, and the monitoring."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL
from tests.test_antennas import mean_rate, outcomes
from tests.test_feedback import configurations
from tests.textbook import gaussian
from twin import InputError
from twin.belief.codebook import Codeword
from twin.estimation.predictor import Predictor
from twin.feedback.monitoring import sgcs_code
from twin.nr import Doppler
from twin.reproduce.csi.predictors import wiener

WIDE = {"slot_ms": 1, "cell.subband_prbs": 4, "feedback.delay_ms": 4, "cell.snr_db": 15}


def predicting(scheme, period_ms, **more):
    plan = {"type2_period_ms": period_ms, "pilot_period_ms": 5, "scheme": scheme} | more
    return {"preset": "type2-wmmse", "estimator": "predictor", "plan": plan}


def part1_bits(book):
    return (min(book.rank, 2) * book.most_coefficients - 1).bit_length()


def test_doppler_vectors_and_bits_match_the_reference(reference):
    seen = 0
    path = reference / "codebooks/etype2_doppler_r18.npz"
    for (n1, n2, combination, _, n3, r, _, n4, rank), expected in configurations(path):
        book = Doppler(n1, n2, combination, n3, r, rank, intervals=n4)
        pmi = np.zeros((30, rank), book.dtype)
        for field in book.dtype.names:
            values = expected[field]
            values = values.swapaxes(2, 3).reshape(pmi[field].shape) if values.ndim == 5 else values
            pmi[field] = values[:, None] if values.ndim == 1 else values
        pmi = book.unpack(book.pack(pmi if rank > 1 else pmi[:, 0]))
        vectors = book.vectors(pmi).reshape(30, n4, n3, rank, -1)[:, :, expected["t"]]
        np.testing.assert_allclose(vectors.mT / rank**0.5, expected["W"], atol=1e-6)
        np.testing.assert_array_equal(book.bits(pmi), expected["pmi_bits"] + part1_bits(book))
        seen += len(pmi)
    assert seen == 330


@pytest.mark.parametrize(
    ("rank", "intervals", "sizes"),
    [
        (1, 4, [60, 166, 202, 202, 315, 428, 534, 462, 631]),
        (2, 4, [111, 319, 389, 389, 613, 837, 1049, 905, 1241]),
        (4, 4, [107, 323, 395, 539, 763, 987, 1099]),
        (1, 1, [35, 91, 111, 111, 168, 225, 279, 243, 328]),
    ],
)
def test_doppler_has_the_standards_largest_sizes(rank, intervals, sizes):
    books = [Doppler(4, 4, k + 1, 13, 1, rank, intervals=intervals) for k in range(len(sizes))]
    assert [book.most_bits(13) - part1_bits(book) for book in books] == sizes


@given(
    seed=st.integers(0, 999),
    precoders=st.sampled_from([9, 13, 26]),
    intervals=st.sampled_from([2, 4, 8]),
    rank=st.integers(1, 4),
)
def test_doppler_finds_two_paths_that_turn_apart(seed, precoders, intervals, rank):
    rng, book = np.random.default_rng(seed), Doppler(4, 4, 5, precoders, 1, rank, None, intervals)
    beams = np.kron(np.eye(2), book.beam(np.array([1, 5]), np.array([2, 10])))
    interval, subband = np.divmod(np.arange(intervals * precoders), precoders)
    turns = interval * rng.integers(1, intervals) / intervals + subband / precoders
    second = 0.7j * np.exp(2j * np.pi * turns)[:, None] * np.roll(beams, 1, axis=0)[:, None]
    exact = (beams[:, None] + second)[:rank] * np.exp(7j * rng.random((rank, len(turns), 1)))
    modes = np.stack([exact, gaussian(rng, *exact.shape)], axis=1).astype(np.complex64)
    pmi = book.unpack(book.pack(book.search(modes)))
    vectors = book.vectors(pmi)[0].reshape(len(turns), rank, -1).swapaxes(0, 1)
    assert (abs(np.vecdot(vectors, exact)) ** 2 / np.vecdot(exact, exact).real).min() > 0.97
    assert book.bits(pmi).max() <= book.most_bits(precoders)


class Listing(Codeword):
    def start(self, context):
        super().start(context)
        self._targets, self._target = [], None

    def observe(self, reports):
        super().observe(reports)
        self._target = reports[-1].slot, reports[-1].target_slot

    def estimate(self, request):
        self._targets.append(self._target)
        return super().estimate(request)


def test_each_slot_is_served_from_the_interval_that_holds_it():
    policy = predicting({"kind": "doppler", "periods": 4}, 15) | {"belief": Listing}
    simulation = twin.Simulation(SMALL, policy, 1, WIDE)
    ports = [simulation.step().pilot_ports for _ in range(40)]
    assert ports == [8, 0, 0, 0, 0] * 8
    firsts = [(0, 5), (0, 10), (0, 15), (15, 20), (15, 25), (15, 30), (30, 35)]
    assert simulation.policy.belief._targets[:39] == [None] * 4 + [
        x for x in firsts for _ in range(5)
    ]


def test_later_intervals_beat_holding_one_prediction_for_as_long():
    settings = WIDE | {"slots": 800, "ues.speed_kmh": 15, "ues.count": 6}
    held, followed = (
        mean_rate(
            predicting({"kind": "doppler", "combination": 7, "periods": n}, 20), settings, [1]
        )
        for n in (1, 4)
    )
    assert followed > 1.05 * held


@pytest.mark.parametrize("antennas", [1, 4])
def test_doppler_keeps_the_contract_and_reports_every_rank(antennas):
    settings = WIDE | {"ues.antennas": antennas, "cell.snr_db": 40, "slots": 20}
    found = outcomes(predicting({"kind": "doppler", "combination": 7}, 5), settings)
    assert max(report.rank for outcome in found for report in outcome.reports) == antennas


def test_two_precoders_in_a_subband_follow_a_long_delay_spread_better(simulate):
    plans = {
        f"r{r}": {"scheme": {"kind": "etype2", "combination": 6, "per_subband": r}} for r in (1, 2)
    }
    policies = {name: {"preset": "type2-wmmse", "plan": plan} for name, plan in plans.items()}
    world = {"cell.subband_prbs": 8, "cell.precoders_per_subband": 2, "cell.snr_db": 30}
    world |= {"channel": {"model": "cdl-c", "delay_spread_ns": 1000}, "slots": 20}
    run = simulate(world | {"policies": policies | {"type1-wmmse": {}}})
    assert run.scenario["cell"]["subbands"] == 13
    means = run.slots.groupby("policy")[["sgcs_1", "pmi_bits"]].mean()
    assert means.loc["r2", "sgcs_1"] > means.loc["r1", "sgcs_1"] + 0.02
    assert means.loc["type1-wmmse", "pmi_bits"] == 4 + 2 * 7
    assert run.slots["cqi_bits"].min() == 4 + 2 * 7


def test_sgcs_codes_have_the_standards_edges():
    values = np.array([0, 0.3, 0.31, 0.35, 0.36, 0.95, 0.951, 1])
    assert sgcs_code(values).tolist() == [0, 0, 1, 1, 2, 13, 14, 14]


class Useless(twin.Estimator):
    def start(self, context):
        self._rng = context.streams()

    def lead_slots(self):
        return 1

    def estimate(self, measurement):
        guess = measurement.received.copy()
        guess[:2] = gaussian(self._rng, *guess[:2].shape)
        return guess


def test_only_the_ues_whose_predictions_score_worse_fall_back():
    policy = {"preset": "type2-wmmse", "estimator": Useless, "plan": {"monitor_period_slots": 5}}
    found = outcomes(policy, {"ues.speed_kmh": 3})
    leads = {tuple(r.ues): r.target_slot - r.slot for r in found[-1].reports}
    assert leads == {(2, 3): 1, (0, 1): 0}
    monitored = [r for outcome in found for r in outcome.reports if r.monitoring is not None]
    assert sum(len(report.ues) for report in monitored) == 4 * 12
    assert min(report.cqi_bits.min() for report in monitored) == 4 + 8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policies.p": predicting("doppler", 7)}, "multiple of pilot_period_slots"),
        ({"policies.p": predicting({"kind": "doppler", "combination": 9}, 5)}, "32 ports"),
        (
            {"policies.p": predicting({"kind": "etype2", "per_subband": 2}, 5)},
            "precoders_per_subband",
        ),
        ({"cell.subband_prbs": None, "cell.precoders_per_subband": 2}, "needs cell.subband_prbs"),
    ],
)
def test_settings_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        twin.check(SMALL, WIDE | changes)


@pytest.mark.parametrize(("moved_ports", "goes_on"), [(4, True), (8, False)])
def test_the_predictor_starts_again_only_if_most_ports_change(moved_ports, goes_on):
    world = twin.channel.World.parse({"cell": {"snr_db": 10}, "ues": {"count": 1}}).fitted()
    context = twin.Context.of(world, twin.nr.Feedback(), None)
    predictor, present = Predictor().started(context), np.ones(1, bool)
    tone = np.exp(1j * np.arange(200), dtype=np.complex64)[:, None, None, None].repeat(8, axis=3)
    other = context.pilots.copy()
    other[1::2, :moved_ports] *= -1

    def error(slot, pilots):
        found = predictor.estimate(twin.Measurement(slot, pilots, tone[slot], present, None))
        return abs(found - tone[slot + 1]).max()

    assert [error(slot, context.pilots) for slot in range(100)][-1] < 0.02
    assert (error(100, other) < 0.02) == goes_on


def test_more_taps_keep_the_gain_from_neighbouring_subbands():
    world = {"cell": {"snr_db": 10, "subband_prbs": 4}, "ues": {"count": 3}}
    world |= {"slots": 120, "channel": {"los": "nlos"}}
    context = twin.Context.of(twin.channel.World.parse(world).fitted(), twin.nr.Feedback(), None)
    h = twin.channel.generate(**world)[..., None, :] @ context.pilots.conj()
    y = (h + 0.2 * gaussian(np.random.default_rng(0), *h.shape)).astype(np.complex64)
    narrow, wide = (
        np.linalg.norm(wiener(y, range(80, 119), 1, context, **keys)[0] - h[81:])
        for keys in ({"subbands": 1}, {"taps": 400})
    )
    assert wide < narrow
