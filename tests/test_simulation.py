import os

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tomli_w

import twin
from tests import plug_ins
from tests.conftest import SMALL, TINY, TINY_ONLINE, cli, ordered, trace
from tests.textbook import gaussian
from twin.channel import generate
from twin.nr import Type1
from twin.scenario.presets import PRESETS
from twin.world.cell import Cell
from twin.world.pilots import pilot_matrix

EVERY_PRESET = (
    {name: {} for name in PRESETS}
    | TINY
    | {
        "adaptive": {"plan": {"aim_period_slots": 0, "bits_per_ue_slot": 30}},
    }
)
WORLD = {key: SMALL[key] for key in ("slots", "cell", "ues")}


@pytest.fixture
def seen():
    plug_ins.SEEN.clear()
    return plug_ins.SEEN


def by_ue(table, column):
    return table.pivot(index="slot", columns="ue", values=column).to_numpy()


@pytest.mark.slow
def test_tables_are_equal_whatever_the_jobs_and_other_policies(simulate):
    together = {"policies": EVERY_PRESET, "seeds": 2, "feedback.loss": 0.1}
    one, two = simulate(together), simulate(together, jobs=2)
    alone = simulate(
        together | {"policies": {"online-cvae": TINY["online-cvae"]}, "seed": 2, "seeds": 1}
    )
    for dataset in "slots", "training", "events":
        table = ordered(getattr(one, dataset))
        pd.testing.assert_frame_equal(table, ordered(getattr(two, dataset)), check_exact=True)
        own = ordered(table.query("policy == 'online-cvae' and seed == 2"))
        pd.testing.assert_frame_equal(
            own, ordered(getattr(alone, dataset)), check_exact=True, check_dtype=False
        )
        assert len(own)


@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "oracle"])
def test_changing_the_channel_after_a_slot_changes_no_decision_up_to_it(
    simulate, seen, preset, delay
):
    H = generate(**WORLD)[:, :, 0]
    np.save("a.npy", H)
    H[31:] = gaussian(np.random.default_rng(0), 29, 4, 32)
    np.save("b.npy", H)
    watched = (
        {"preset": preset}
        | EVERY_PRESET[preset]
        | {"precoder": plug_ins.WatchedPrecoder, "scheduler": "proportional-fair"}
    )
    decisions = []
    for path in "a.npy", "b.npy":
        simulate(
            trace(path, mean_power=[1] * 4)
            | {"policies": {"p": watched}, "feedback.delay_slots": delay}
        )
        decisions.append(dict(seen))
        seen.clear()
    changed = [
        slot for slot, v in decisions[0].items() if not np.array_equal(v, decisions[1].get(slot))
    ]
    asked_every_slot = preset != "adaptive"
    assert changed[0] == 31 + delay if asked_every_slot else 31 + delay <= changed[0] < 36 + delay


def test_one_ues_rate_equals_its_closed_form(simulate):
    settings = {"ues.count": 1, "cell.tilt_deg": 8, "feedback.pilot_gain_db": np.inf}
    slots = simulate(
        settings | {"policies": {"oracle": {}, "type1-wmmse": {}, "type1-ezf": {}}}
    ).slots
    h = generate(**WORLD)[:, 0, 0].astype(complex)
    beams = Type1(4, 1).codewords()[1][..., 0] @ pilot_matrix(Cell(tilt_deg=8)).T
    gains, norms = abs(h.conj() @ beams.T) ** 2, np.sum(abs(h) ** 2, axis=1)
    stale = gains[np.arange(1, 60), gains[:-1].argmax(axis=1)]
    np.testing.assert_allclose(
        slots.query("policy == 'oracle'")["rate"], np.log2(1 + 10 * norms), rtol=1e-5
    )
    for _, rows in slots.query("policy != 'oracle'").groupby("policy"):
        np.testing.assert_allclose(rows["rate"], np.log2(1 + 10 * np.append(0, stale)), rtol=1e-4)
        np.testing.assert_allclose(rows["sinr_db"][1:], 10 * np.log10(10 * stale), atol=1e-3)
        np.testing.assert_allclose(
            np.cos(np.radians(rows["angle_deg"][1:])) ** 2, stale / norms[1:], atol=1e-4
        )


@pytest.mark.parametrize("subbands", [1, 3])
def test_logged_rates_are_those_of_the_precoder_on_the_true_channel(simulate, seen, subbands):
    policy = {"preset": "type2-wmmse", "precoder": plug_ins.WatchedPrecoder}
    rates = by_ue(simulate({"policies": {"p": policy}, "cell.subbands": subbands}).slots, "rate")
    h = generate(**WORLD | {"cell": {"snr_db": 10, "subbands": subbands}})
    assert len(seen) == 59
    for slot, precoder in seen:
        each = [
            np.log2(1 + twin.precoding.sinr(h[slot, :, t], precoder[t], 0.1))
            for t in range(subbands)
        ]
        np.testing.assert_allclose(rates[slot], np.mean(each, axis=0), atol=1e-5)


def test_a_slot_runs_in_the_documented_order(simulate, seen):
    policy = {
        "plan": plug_ins.WatchedPlan,
        "belief": plug_ins.WatchedBelief,
        "scheduler": plug_ins.WatchedScheduler,
    }
    simulate({"slots": 4, "feedback.delay_slots": 2, "policies": {"p": policy}})
    assert seen == [
        *[("plan", 0, None), ("plan", 1, None)],
        *[("estimate", 0), ("plan", 2, 0)],
        *[("estimate", 1), ("plan", 3, 1)],
        *[("report", 0), ("rates", 0), ("estimate", 2)],
        *[("report", 1), ("rates", 1), ("estimate", 3)],
    ]


def test_periods_and_delay_set_the_age_and_the_bits(simulate):
    plan = {"type1_period_slots": 4, "type1_mode": 2}
    slots = simulate(
        {
            "slots": 10,
            "feedback": {"delay_slots": 2, "cqi": "continuous"},
            "policies.type1-wmmse.plan": plan,
        }
    ).slots
    first = slots.query("ue == 0")
    np.testing.assert_array_equal(first["csi_age_slots"], [np.nan, np.nan, 2, 3, 4, 5, 2, 3, 4, 5])
    assert first["feedback_bits"].tolist() == [7 + 32, 0, 0, 0] * 2 + [39, 0]
    assert first["scheduled"].tolist() == [False] * 2 + [True] * 8
    assert first[["sinr_db", "angle_deg"]][:2].isna().all(axis=None)
    assert (first["rate"][:2] == 0).all()


def test_lost_reports_are_charged_and_age_the_belief(simulate):
    slots = simulate({"slots": 1000, "feedback": {"loss": 0.3, "level_period_slots": 0}}).slots
    assert (slots["feedback_bits"] == 10).all()
    assert (slots["csi_age_slots"] > 1).mean() == pytest.approx(0.3, abs=0.03)


def test_pilot_noise_has_the_stated_power(simulate, seen):
    simulate(
        {
            "slots": 500,
            "cell.tilt_deg": 8,
            "policies.type1-wmmse.estimator": plug_ins.WatchedEstimator,
        }
    )
    clean = generate(**WORLD | {"slots": 500}) @ pilot_matrix(Cell(tilt_deg=8)).conj()
    assert np.mean(abs(np.array(seen) - clean) ** 2) == pytest.approx(10**-1.5, rel=0.03)


def test_the_base_station_learns_of_a_leaver_only_from_its_silence(simulate):
    events = [{"kind": "leave", "slot": 20, "ue": 1}, {"kind": "join", "slot": 40, "ue": 1}]
    run = simulate({"events": events, "feedback.missed_reports": 3})
    own = run.slots.query("ue == 1").set_index("slot")
    assert own.index[~own["scheduled"]].tolist() == [0, *range(23, 41)]
    assert own.index[~own["present"]].tolist() == list(range(20, 40))
    assert (own.loc[20:39, ["rate", "feedback_bits"]] == 0).all(axis=None)
    assert run.events[["slot", "kind", "ue"]].to_numpy().tolist() == [
        [20, "leave", 1],
        [40, "join", 1],
    ]


@pytest.mark.parametrize(
    "hard",
    [
        {"ues.count": 20, "cell.snr_db": 60},
        {
            "ues": {"count": 3, "position_m": [100, 0], "speed_kmh": 0},
            "feedback.pilot_gain_db": np.inf,
        },
        {"cell.snr_db": None, "ues.indoor_fraction": 0.5, "feedback.loss": 0.8},
        {
            "cell": {
                "snr_db": 0,
                "columns": 16,
                "rows": 1,
                "polarisations": 1,
                "ports": 4,
                "subbands": 2,
            },
            "feedback.window_slots": 4,
        },
        {
            "cell": {"snr_db": 10, "columns": 4, "rows": 1, "pilots": "random"},
            "channel.model": "cdl-c",
        },
    ],
)
def test_every_preset_survives_hard_cases(simulate, hard):
    slots = simulate({"policies": EVERY_PRESET} | hard).slots
    assert np.isfinite(slots["rate"]).all()
    assert slots.groupby("policy")["rate"].mean().min() > 0
    assert slots.groupby(["policy", "slot"])["power"].sum().max() < 1.0001


def test_round_robin_serves_the_ues_in_turn(simulate):
    run = simulate(
        {"ues.count": 5, "policies.type1-wmmse.scheduler": {"kind": "round-robin", "max_ues": 2}}
    )
    served = [np.flatnonzero(row).tolist() for row in by_ue(run.slots, "scheduled")[:5]]
    assert served == [[], [0, 1], [2, 3], [0, 4], [1, 2]]


def test_proportional_fair_serves_the_weak_ues_that_max_rate_starves(simulate):
    policies = {
        kind: {"preset": "type1-wmmse", "scheduler": kind}
        for kind in ("max-rate", "proportional-fair")
    }
    weak = [{"kind": "block", "slot": 0, "ue": [0, 1, 2], "loss_db": 15}]
    run = simulate({"slots": 1000, "ues.count": 8, "events": weak, "policies": policies})
    greedy, fair = run.summary().to_dict("records")
    assert fair["geomean_ue_rate"] > 1.5 * greedy["geomean_ue_rate"]
    assert fair["sum_rate"] < greedy["sum_rate"]
    assert (
        by_ue(run.slots.query("policy == 'proportional-fair'"), "scheduled").sum(axis=1).mean()
        > 1.5
    )


def test_a_model_serves_only_once_its_training_time_has_passed(simulate):
    run = simulate(
        {"slots": 64, "policies": {"p": TINY_ONLINE}, "policies.p.belief.buffer_labels": 30}
    )
    assert by_ue(run.slots, "model_version")[:, 0].tolist() == [0] * 25 + [1] * 20 + [2] * 19
    jobs = run.training.query("ue == 0")
    expected = [[20, 25, 20, True], [40, 45, 30, True], [60, 65, 30, False]]
    assert jobs[["slot", "ready_slot", "labels", "deployed"]].to_numpy().tolist() == expected
    assert all(
        len(losses) == 2 and losses[-1] == loss
        for losses, loss in zip(jobs["losses"], jobs["loss"], strict=True)
    )
    assert run.events.query("ue == 0 and kind == 'swap'")["slot"].tolist() == [25, 45]


def test_type2_in_the_first_rounds_only_gives_one_job(simulate):
    plan = {"type2_period_slots": 0, "type2_first_slots": 15}
    run = simulate({"policies": {"p": TINY_ONLINE | {"plan": plan}}, "cell.snr_db": 0})
    assert run.training[["slot", "labels"]].to_numpy().tolist() == [[20, 15]] * 4
    bits = by_ue(run.slots, "feedback_bits")
    assert bits[:15].min() > 40 and (bits[15:] == 10).all()


@pytest.mark.parametrize(("epochs", "learning_rate"), [(2, 1e6), (1, 10), (2, 3)])
def test_a_diverged_model_is_logged_and_not_deployed(simulate, epochs, learning_rate):
    """Its losses show NaN, or only its last step went wrong, or it got worse and stayed finite."""
    belief = TINY_ONLINE["belief"] | {"epochs": epochs, "learning_rate": learning_rate}
    run = simulate({"policies": {"p": TINY_ONLINE | {"belief": belief}}})
    assert len(run.training) == 8 and not run.training["deployed"].any()
    assert set(run.events["kind"]) == {"training", "diverged"}
    assert (run.slots["model_version"] == 0).all()


def test_online_learning_finds_what_type1_cannot_say(simulate):
    learner = {"epochs": 100, "learning_rate": 0.02, "width": 32, "retrain_slots": 40}
    policies = {"type1-wmmse": {}, "p": TINY_ONLINE | {"belief": TINY_ONLINE["belief"] | learner}}
    standing = {"ues.speed_kmh": 0, "channel.los": "nlos", "cell.rows": 1, "cell.snr_db": 20}
    angles = (
        simulate(standing | {"policies": policies})
        .slots.query("slot > 50")
        .groupby("policy")["angle_deg"]
        .mean()
    )
    assert angles["p"] < 0.6 * angles["type1-wmmse"]


def test_the_log_has_the_contracts_columns_with_units(simulate):
    run = simulate()
    contract = "policy seed slot time_s ue scheduled sinr_db rate angle_deg feedback_bits"
    contract += " csi_age_slots model_version"
    assert set(contract.split()) <= set(pd.read_parquet(run.path / "slots"))
    assert pq.read_table(run.path / "slots").schema.field("rate").metadata[b"unit"] == b"bit/s/Hz"
    assert len(run.slots) == 240 and run.training.empty and run.events.empty


def test_exported_training_data_holds_the_reports_of_a_run(simulate):
    settings = {"feedback.window_slots": 3, "events": [{"kind": "join", "slot": 9, "ue": 2}]}
    twin.dataset(SMALL, "data.npz", settings)
    with np.load("data.npz", allow_pickle=False) as data:
        sent = simulate(settings).slots.query("present")
        np.testing.assert_array_equal(data["type1_cqi"], sent["cqi"])
        np.testing.assert_array_equal(data["channel"], generate(**WORLD)[data["slot"], data["ue"]])
        np.testing.assert_allclose(data["type1"], Type1(4, 1).vectors(data["type1_pmi"]))
        assert data["type2"].shape == (231, 1, 8)


@pytest.mark.exhaustive
def test_freshly_compiled_kernels_give_the_rows_of_cached_ones(tmp_path):
    (tmp_path / "s.toml").write_text(tomli_w.dumps(SMALL | {"policies": EVERY_PRESET}))
    own_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    for name in "fresh", "cached":
        assert cli("run", "s.toml", "--out", name, "--jobs", 1, env=own_cache).returncode == 0
    fresh, cached = (twin.load(name).slots for name in ("fresh", "cached"))
    pd.testing.assert_frame_equal(fresh, cached, check_exact=True)
