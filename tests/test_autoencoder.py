"""The two-sided autoencoder, and how its ends change model."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL, cli
from tests.test_memory import ends
from tests.test_network import driving
from tests.textbook import gaussian
from twin import InputError
from twin.arrays import unit
from twin.learning import Autoencoder, Precoders, fitting
from twin.learning.two_sided import TwoSided

BRIEF = {"kind": "autoencoder", "points": 300, "drops": 3, "epochs": 1}
EAGER = {"finetuned": True, "least_labels": 8, "validation_labels": 20, "retrain_slots": 60}
SCRAMBLED = {
    "kind": "phase-drift",
    "slot": 0,
    "rate_deg_per_s": 72_000,
    "duration_s": 0.005,
    "group": 4,
}


def policy(plan=(), **scheme):
    return {"preset": "type2-wmmse", "plan": {"scheme": BRIEF | scheme, **dict(plan)}}


def built(layout, subbands, bits, seed=0):
    rng = np.random.default_rng(seed)
    x = unit(gaussian(rng, 5, subbands, 2 * layout[0] * layout[1])).astype(np.complex64)
    return fitting.build(Autoencoder, rng, layout, subbands, bits), x


def sgcs(y, x):
    return (abs(np.vecdot(unit(y), x)) ** 2).mean(axis=-1)


@pytest.mark.slow
def test_it_keeps_the_contract():
    twin.testing.check(TwoSided(points=300, drops=3, epochs=1))


@given(
    seed=st.integers(0, 99),
    bits=st.integers(12, 200),
    subbands=st.sampled_from([1, 2, 13, 52]),
    layout=st.sampled_from([(1, 1), (2, 2), (4, 1), (8, 2)]),
)
def test_fields_fit_their_widths_which_add_up_to_the_bits(seed, bits, subbands, layout):
    model, x = built(layout, subbands, bits, seed)
    x[0] = 0
    fields = model.encode(x)
    assert model.widths.sum() == bits
    assert ((fields >= 0) & (fields >> model.widths == 0)).all()
    assert np.isfinite(model.decode(fields)).all()


def test_the_search_is_near_an_exhaustive_one_and_ignores_each_subbands_phase():
    model, x = built((2, 1), 4, 17)
    fields = model.encode(x)
    every = np.indices(2 ** model.widths[1:]).reshape(2, -1).T
    best = [
        sgcs(model.decode(np.insert(every, 0, beam, axis=1)), row).max()
        for beam, row in zip(fields[:, 0], x, strict=True)
    ]
    found = sgcs(model.decode(fields), x)
    assert (found <= np.array(best) + 1e-5).all() and found.mean() > 0.9 * np.mean(best)
    turned = x * np.exp(1j * np.arange(4), dtype=np.complex64)[:, None]
    np.testing.assert_array_equal(model.encode(turned), fields)


def test_the_loss_is_what_the_decoders_precoders_miss(monkeypatch):
    monkeypatch.setattr("twin.learning.models.autoencoder._CARRIED", 1)
    model, x = built((4, 1), 7, 47)
    fields = model.encode(x)
    missed = [1 - sgcs(model.decode(fields[:, :count]), x) for count in range(2, 6)]
    loss = model.loss(Precoders(torch.from_numpy(x))).detach()
    np.testing.assert_allclose(loss, missed[-1] + 0.1 * sum(missed[:-1]), atol=1e-4)


def test_it_beats_etype2_on_no_more_bits(simulate):
    standard = {"preset": "type2-wmmse", "plan": {"etype2_combination": 1}}
    policies = {"own": policy(bits=47, points=4000, drops=40, epochs=3), "standard": standard}
    world = {"slots": 30, "ues.count": 20, "cell.subbands": 13, "channel.los": "nlos"}
    means = simulate(world | {"policies": policies}).slots.groupby("policy").mean(numeric_only=True)
    assert means.loc["own", "pmi_bits"] == 47 <= means.loc["standard", "pmi_bits"]
    assert means.loc["own", "sgcs_1"] > means.loc["standard", "sgcs_1"] + 0.03


def test_layers_are_orthogonal_and_ranks_3_and_4_share_the_bits_of_two():
    settings = {"ues.antennas": 4, "cell.subbands": 3, "cell.snr_db": 30, "slots": 3}
    scheme, _ = ends(twin.Simulation(SMALL, policy(bits=107), 1, settings))
    occasion = twin.Occasion(np.arange(4), 0, 0, scheme._pilots)
    for rank, bits in (2, 214), (3, 213), (4, 188):
        own, x = scheme.at_rank(rank), gaussian(np.random.default_rng(0), 4, 3, rank, 8)
        layers = own.decode(own.encode(x.astype(np.complex64), occasion), occasion)
        np.testing.assert_allclose(layers @ layers.conj().mT - np.eye(rank), 0, atol=1e-5)
        assert own.most_bits() == bits


def test_pilots_that_a_plan_turns_cost_it_nothing(simulate):
    plan = {"aim_period_slots": 0, "bits_per_ue_slot": 1000, "scheme": BRIEF}
    policies = {
        str(turned): {
            "preset": "adaptive",
            "estimator": "ls",
            "plan": plan | {"turn_polarisation": turned},
        }
        for turned in (False, True)
    }
    plain, turned = simulate({"policies": policies}).slots.groupby("policy")["sgcs_1"].mean()
    assert turned == pytest.approx(plain, abs=0.02)


@pytest.mark.slow
def test_fine_tuning_recovers_from_a_scrambled_array_and_all_its_bits_are_counted(simulate):
    larger = {"points": 3000, "drops": 20, "bits": 35}
    tuned = policy({"label_period_slots": 2}, **larger, **EAGER, training_slots=5)
    world = {"slots": 400, "ues.count": 10, "cell.subbands": 7, "events": [SCRAMBLED]}
    run = simulate(world | {"policies": {"tuned": tuned, "fixed": policy(**larger)}})
    own, fixed = (run.slots.query("policy == @name") for name in ("tuned", "fixed"))
    late = "slot > 300 and slot % 2 == 1"
    assert own.query(late)["sgcs_1"].mean() > fixed.query(late)["sgcs_1"].mean() + 0.02
    assert set(own.query(late)["pmi_bits"]) == {37}
    assert own.query("slot % 2 == 0")["pmi_bits"].min() > 60

    size = 32 * built((4, 1), 7, 35)[0].parameters_and_flops()[0]
    swap, downloads = run.events.query("kind == 'swap'").iloc[0], own.query("model_bits > 0")
    assert set(downloads["model_bits"]) == {size} and not fixed["model_bits"].any()
    assert 0 < downloads["slot"].min() - swap["slot"] - size / 2e6 / 0.005 < 7
    assert json.loads(swap["detail"])["model_version"] > 1


@pytest.mark.parametrize("pooled", [False, True])
def test_both_ends_decode_alike_through_swaps_losses_and_a_handover(tmp_path, monkeypatch, pooled):
    monkeypatch.setattr("twin.learning.two_sided._HEAD_START_NATS", -9)
    monkeypatch.setattr("twin.learning.life_cycle.LifeCycle._watch_lead", lambda *_: None)
    decoded, decode = {}, TwoSided.decode

    def noted(self, payload, occasion):
        found = decode(self, payload, occasion)
        decoded.setdefault(occasion.slot, []).append((payload[0, 0], found))
        return found

    monkeypatch.setattr(TwoSided, "decode", noted)
    scenario = driving(tmp_path, (0, -80), (4, 80), feedback={"loss": 0.1, "delay_slots": 3})
    eager = EAGER | {"validation_labels": 4, "retrain_slots": 20, "transfer_mbps": 20}
    own = policy({"label_period_slots": 2}, **eager, simulator={"slots": 5}) | {"pooled": pooled}
    simulation = twin.Simulation(scenario, own)
    assert len({simulation.step().cell[0] for _ in range(simulation.slots)} - {-1}) > 1
    pairs = [each for each in decoded.values() if len(each) == 2]
    assert len({sent[0] for sent, _ in pairs}) > 2
    assert all(np.array_equal(sent[1], received[1]) for sent, received in pairs)


def test_a_saved_model_serves_again_but_not_on_its_own_slots_or_other_subbands(simulate):
    run = simulate({"policies": {"p": policy(**EAGER)}})
    (path,) = (run.path / "models").glob("*seed1*")
    again = {
        "policies": {
            "p": {
                "preset": "type2-wmmse",
                "plan": {"scheme": {"kind": "autoencoder", "model_path": str(path)}},
            }
        }
    }
    assert simulate(again | {"seed": 2}).slots["sgcs_1"].mean() > 0.6
    with pytest.raises(InputError, match="learned from the channel that seed 1"):
        simulate(again)
    with pytest.raises(InputError, match="has 1 subbands, and the cell 3"):
        simulate(again | {"seed": 2, "cell.subbands": 3})


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        (policy(retrain_slots=7), "retrain_slots: has no effect without finetuned"),
        (policy({"label_period_slots": 5}), "needs a scheme that learns"),
        ({"preset": "adaptive", "plan": {"scheme": BRIEF | EAGER}}, "only a periodic plan"),
    ],
)
def test_keys_that_could_do_nothing_are_refused(simulate, own, cause):
    with pytest.raises(InputError, match=cause):
        simulate({"policies": {"p": own}})


@pytest.mark.slow
def test_reproduce_csi_quick(tmp_path):
    import pandas as pd

    assert cli("reproduce", "csi", "--quick").returncode == 0
    rows = pd.read_csv(tmp_path / "results/csi-quick/results.csv", dtype={"x": str})
    sgcs = rows.groupby(["study", "method", "x"])["value"].mean()
    assert sgcs["layer 1", "eType II", "64"] == pytest.approx(0.725, abs=0.03)
    assert sgcs["prediction", "Wiener", "5"] > sgcs["prediction", "latest measurement", "5"]
    scrambled = sgcs["site"][:, "uncalibrated array"]
    assert scrambled["elsewhere"] < scrambled["fine-tuned"] < scrambled["trained here"]
