"""Feedback schemes: what passes between their ends, and who counts it."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL, TINY_OFFLINE, TINY_ONLINE, cli
from tests.textbook import gaussian
from twin import InputError, PartError, RunError, Simulation, nr
from twin.feedback.standard import Type2
from twin.mac.plans import Periodic

SCHEME = "policies.type1-wmmse.plan.scheme"
LOSSY = {"loss": 0.3, "delay_slots": 3}
HEARD = []


class Rounded(twin.FeedbackScheme):
    """Each real number of the direction, to a few bits."""

    bits: int = 3
    remembers: ClassVar = False

    def start(self, context):
        self.shape, self.top = (context.cell.subbands, context.cell.ports), 2**self.bits - 1

    def field_bits(self):
        return [self.bits] * (2 * self.shape[0] * self.shape[1])

    def encode(self, channel, occasion):
        parts = channel.view(np.float32)
        parts = parts / (abs(parts).max(axis=2, keepdims=True) + 1e-30)
        return np.rint((parts + 1) / 2 * self.top).astype(int).reshape(len(channel), -1)

    def decode(self, payload, occasion):
        return (payload - self.top / 2).view(complex).reshape(-1, *self.shape)

    def error(self):
        return 1.5 / 4**self.bits


class Floating(Rounded):
    def encode(self, channel, occasion):
        return super().encode(channel, occasion) + 0.5


class Overflowing(Rounded):
    def encode(self, channel, occasion):
        return super().encode(channel, occasion) * 2


class Negative(Rounded):
    def encode(self, channel, occasion):
        return super().encode(channel, occasion) - 4


class Undeclared(Rounded):
    def encode(self, channel, occasion):
        return np.tile(super().encode(channel, occasion), 2)


class Unbounded(Undeclared):
    def more_field_bits(self, first):
        return np.full(first.shape, self.bits)


class Stashing(Rounded):
    def encode(self, channel, occasion):
        self.stash = channel
        return super().encode(channel, occasion)

    def decode(self, payload, occasion):
        return getattr(self, "stash", super().decode(payload, occasion))


class Gossiping(Rounded):
    def encode(self, channel, occasion):
        return super().encode(channel + channel.mean(axis=0), occasion)


class Boastful(Rounded):
    def decode(self, payload, occasion):
        return super().decode(payload, occasion).conj()


class Listening(Rounded):
    def encode(self, channel, occasion):
        HEARD.append((id(self), "encode", occasion.slot, occasion.ues.tolist()))
        return super().encode(channel, occasion)

    def decode(self, payload, occasion):
        HEARD.append((id(self), "decode", occasion.slot, occasion.ues.tolist()))
        return super().decode(payload, occasion)

    def lost(self, occasion):
        HEARD.append((id(self), "lost", occasion.slot, occasion.ues.tolist()))


class OwnCodebook(Periodic):
    def start(self, context):
        super().start(context)
        self.book = nr.Type1(*context.layout)

    def plan(self, slot, latest):
        plan = super().plan(slot, latest)
        return twin.Plan(plan.pilots, [(self.book, plan.reports[0][1])])

    def observe(self, reports):
        assert reports[0].codebook is self.book and reports[0].pmi["i11"].max() < 16


@given(
    seed=st.integers(0, 999),
    subbands=st.sampled_from([2, 13, 22]),
    make=st.sampled_from(
        [
            lambda _: nr.Type1(4, 2, 2, per_subband=True),
            lambda _: nr.Type2(4, 1),
            lambda _: nr.Type2(2, 2, 3, 4, subband_amplitude=True),
            lambda _: nr.Type2(4, 2, 4, 8, subband_amplitude=True),
            *(lambda n, k=k: nr.EnhancedType2(4, 4, k, n) for k in (1, 4, 6, 8)),
        ]
    ),
)
def test_a_standard_pmi_fits_its_fields_and_comes_back_whole(seed, subbands, make):
    rng, codebook = np.random.default_rng(seed), make(subbands)
    channels = gaussian(rng, 1, 5, subbands, codebook.ports) * rng.random(codebook.ports) ** 4
    channels[:, 0] = 0
    payload = codebook.pack(pmi := codebook.search(channels))
    fixed = np.tile(codebook.fixed_bits(subbands), (5, 1))
    varying = codebook.varying_bits(payload[:, : fixed.shape[1]], subbands)
    widths = fixed if varying is None else np.hstack([fixed, varying])
    assert not (payload >> widths).any() and widths.sum(axis=1).max() <= codebook.most_bits(
        subbands
    )
    np.testing.assert_array_equal(codebook.unpack(payload), pmi)


@pytest.mark.parametrize(
    ("scheme", "plan"),
    [
        ("type1", {}),
        ({"kind": "type2", "psk": 4}, {"type2_psk": 4}),
        ({"kind": "etype2", "combination": 2}, {"etype2_combination": 2}),
    ],
)
def test_a_standard_scheme_by_name_is_the_plans_own(simulate, scheme, plan):
    preset = "type2-wmmse" if plan else "type1-wmmse"
    by_name, own = (
        simulate({"cell.subbands": 5, "policies": {"p": {"preset": preset, "plan": table}}}).slots
        for table in ({"scheme": scheme}, plan)
    )
    assert by_name.equals(own)


def test_a_plan_may_still_name_a_codebook(simulate):
    assert simulate({"policies.type1-wmmse.plan": OwnCodebook}).slots.equals(simulate().slots)


@pytest.mark.parametrize("preset", ["type1-wmmse", "type2-wmmse", "adaptive", TINY_ONLINE])
def test_any_plan_and_belief_take_a_scheme_whose_bits_are_logged(simulate, preset):
    policy = {"policies": {"p": preset}, "ues.speed_kmh": 3, "cell.snr_db": 0}
    run = simulate(policy | {"policies.p.plan.scheme": Rounded(bits=4)})
    slots = run.slots
    assert slots["pmi_bits"].max() in (64, 70) and slots["cqi_bits"].max() in (4, 8)
    assert slots["feedback_bits"].equals(slots["pmi_bits"] + slots["cqi_bits"])
    assert preset != "adaptive" or 12 < slots["feedback_bits"].mean() <= 16
    assert preset != TINY_ONLINE or run.training["labels"].min() == 20
    assert slots.query("csi_age_slots == 1 and slot > 45")["angle_deg"].median() < 40


def test_more_bits_give_a_truer_belief_and_more_rate(simulate):
    sweep = {SCHEME: Rounded, "ues.speed_kmh": 0, "sweep": {f"{SCHEME}.bits": [1, 2, 5]}}
    summary = simulate(sweep | {"cell.snr_db": 20}).summary()
    assert summary["sum_rate"].is_monotonic_increasing
    assert summary["median_angle_deg"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        (Floating, "only whole numbers"),
        (Overflowing, r"put \d+ in field \d+, which has 3 bits"),
        (Negative, r"put -\d in field"),
        (Undeclared, r"shape \(4, 32\), not \(ue, field\) = \(4, 16\)"),
        (Unbounded, r"sent 96 bits, but its most_bits\(\) is 48"),
    ],
)
def test_nothing_passes_that_is_not_counted(simulate, scheme, cause):
    with pytest.raises(RunError, match=cause):
        simulate({SCHEME: scheme})


def test_what_an_encoder_keeps_never_reaches_the_base_station(simulate):
    stashing, honest = (simulate({SCHEME: each(bits=1)}).slots for each in (Stashing, Rounded))
    np.testing.assert_allclose(stashing["angle_deg"], honest["angle_deg"], atol=1e-3)


def test_both_ends_hear_of_each_lost_report_after_their_delay():
    HEARD.clear()
    simulation = Simulation(SMALL, "type1-wmmse", 1, {SCHEME: Listening, "feedback": LOSSY})
    told = {}
    while not simulation.done:
        first, slot = len(HEARD), simulation.step().slot
        told |= {(end, at): (slot, ues) for end, what, at, ues in HEARD[first:] if what == "lost"}
    (encoder,) = {end for end, what, *_ in HEARD if what == "encode"}
    (decoder,) = {end for end, *_ in HEARD} - {encoder}
    arrived = {at: ues for end, what, at, ues in HEARD if (end, what) == (decoder, "decode")}
    losses = {at: sorted({0, 1, 2, 3} - set(arrived.get(at, ()))) for at in range(54)}
    assert 40 < sum(map(len, losses.values())) < 90
    for at, ues in losses.items():
        assert told.get((decoder, at)) == ((at + 3, ues) if ues else None)
        assert told.get((encoder, at)) == ((at + 6, ues) if ues else None)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [Rounded, Type2])
def test_a_sound_scheme_passes_the_check(scheme):
    assert twin.testing.check(scheme) is None


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        (Floating, "whole numbers"),
        (Stashing, "decodes other vectors"),
        (Gossiping, "depends on the other UEs"),
        (Boastful, "states an error of 0.02"),
    ],
)
def test_a_faulty_scheme_fails_the_check(scheme, cause):
    with pytest.raises(PartError, match=cause):
        twin.testing.check(scheme)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"preset": "adaptive", "plan": {"scheme": "type2", "type2_psk": 4}}, "type2_psk: has no"),
        ({"preset": "adaptive", "plan": {"scheme": "etype2"}}, "plan.scheme.combination: 4 needs"),
        (TINY_OFFLINE | {"plan": {"scheme": "type2"}}, "no type1 reports"),
    ],
)
def test_a_scheme_that_cannot_be_used_is_refused(policy, cause):
    with pytest.raises(InputError, match=cause):
        twin.check(SMALL, {"policies": {"p": policy}})


def test_a_data_set_holds_what_a_runs_encoder_saw_and_sent():
    world = {"cell.subbands": 4, "feedback.window_slots": 2}
    data = twin.dataset(SMALL, None, world, schemes=["etype2", Listening])
    for name, scheme in ("etype2", "etype2"), ("listening", Listening):
        simulation = Simulation(SMALL, "type1-wmmse", 1, world | {SCHEME: scheme})
        for slot in range(simulation.slots):
            (measurement,), rows = simulation.inputs("estimator"), data["slot"] == slot
            (sent,) = simulation.step().reports
            np.testing.assert_allclose(data["estimate"][rows], measurement.received * 10**0.5, 1e-5)
            np.testing.assert_array_equal(data[f"{name}_pmi"][rows], sent.scheme.pmi(sent.payload))
            np.testing.assert_array_equal(data[f"{name}_bits"][rows], sent.pmi_bits)
            np.testing.assert_array_equal(data[f"{name}_cqi"][rows], sent.cqi)


def test_a_data_sets_order_gives_each_ues_unbroken_sequences():
    away = [{"kind": "leave", "ue": 1, "slot": 10}, {"kind": "join", "ue": 1, "slot": 50}]
    data = twin.dataset(SMALL, "data.npz", {"seeds": 2, "events": away})
    order = data["order"]
    assert np.bincount(data["sequence"]).tolist() == [60, 10, 10, 60, 60] * 2
    assert data["slot"][order][55:75].tolist() == [*range(55, 60), *range(10), *range(50, 55)]
    assert (np.diff(data["sequence"][order]) >= 0).all()
    with np.load("data.npz") as saved:
        assert all(np.array_equal(saved[key], data[key]) for key in data)


def test_the_command_takes_schemes_by_name_or_table():
    schemes = "--scheme", "etype2", "--scheme", 'small={kind="etype2", combination=1}'
    sets = "--set", "slots=5", "--set", "cell.subbands=13"
    result = cli("dataset", "paper", "--out", "d.npz", *schemes, *sets)
    assert result.returncode == 0, result.stderr
    with np.load("d.npz") as data:
        assert data["small_bits"].max() < 62 < data["etype2_bits"].min()
