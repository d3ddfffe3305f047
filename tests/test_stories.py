"""Crossings, recoveries and what is said of learners: found where they are, and not invented."""

import numpy as np
import pytest

import twin
from tests.conftest import ROOT, TINY_OFFLINE, TINY_ONLINE
from tests.synthetic import Learner, correlated, write_run
from twin.analysis import timing
from twin.analysis.course import Course
from twin.analysis.overview import verdict

SLOTS, WINDOW, EVENT = 800, 40, 300
SLOT = np.arange(SLOTS)
NOISES = pytest.mark.parametrize(("seeds", "memory_slots"), [(1, 1), (1, 12), (3, 12), (5, 60)])


def trials(seeds, memory_slots, signal, count):
    """Courses in whose mean a window's noise has a standard deviation of 1."""
    noise = correlated(np.random.default_rng(seeds), memory_slots, count * seeds, SLOTS)
    noise = noise.reshape(count, seeds, SLOTS)
    noise /= noise.mean(axis=1).reshape(-1, WINDOW).mean(axis=1).std()
    return [Course(each + signal) for each in noise]


def covered(found, slot):
    return np.mean([each.low <= slot <= each.high for each in found])


@NOISES
def test_pure_noise_gets_a_story_at_most_about_one_time_in_twenty(seeds, memory_slots):
    leads, rates = (trials(seeds, memory_slots, level, 200) for level in (0, 20))
    assert np.mean([timing.overtaking(lead, WINDOW, []).slot >= 0 for lead in leads]) <= 0.06
    assert np.mean([timing.repayment(lead, WINDOW).slot >= 0 for lead in leads]) <= 0.06
    for events in [EVENT], [EVENT - 10, EVENT, EVENT + 10]:
        found = [timing.recovery(rate, events, EVENT, WINDOW) for rate in rates]
        assert np.mean([f not in (timing.NO_DROP, timing.WITHIN_NOISE) for f in found]) <= 0.06


@NOISES
@pytest.mark.parametrize("before", [-5, 0])
def test_a_real_crossing_is_found_and_covered_and_is_not_before_its_cause(
    seeds, memory_slots, before
):
    leads = trials(seeds, memory_slots, np.where(SLOT < EVENT, before, 6), 100)
    found = [timing.overtaking(lead, WINDOW, [EVENT]) for lead in leads]
    assert covered(found, EVENT) >= 0.9
    assert np.mean([EVENT <= each.slot <= EVENT + WINDOW for each in found]) >= 0.9


@NOISES
def test_a_real_repayment_is_found_and_covered(seeds, memory_slots):
    leads = trials(seeds, memory_slots, np.where(SLOT < 200, -10, 10), 100)
    assert covered([timing.repayment(lead, WINDOW) for lead in leads], 400) >= 0.88


@NOISES
def test_a_real_recovery_is_found_and_covered_and_a_lasting_drop_gets_none(seeds, memory_slots):
    def recoveries(loss):
        rates = trials(seeds, memory_slots, 60 - loss * (SLOT >= EVENT), 100)
        return [timing.recovery(rate, [EVENT], EVENT, WINDOW) for rate in rates]

    sudden = recoveries(15 * (SLOT < EVENT + 150))
    assert covered(sudden, 150) >= 0.9
    assert np.nanmedian([each.high - each.low for each in sudden]) < 2.5 * WINDOW
    assert covered(recoveries(24 * np.exp((EVENT - SLOT) / 80)), 80 * np.log(8)) >= 0.8
    assert np.mean([each.slot > 0 for each in recoveries(6)]) <= 0.06


def test_crossings_and_recoveries_are_found_where_they_were_put():
    slot = np.arange(2000)[None, :, None]
    flat = np.full(slot.shape, 10.0)
    rates = {
        "flat": flat,
        "learner": flat + np.where(slot < 400, -2, 1),
        "slow": flat + np.where(slot < 1500, -1, 0.5),
        "worse": flat - 1 - 5 * (slot >= 1000),
        "hurt": flat + 1 - 8 * ((slot >= 1000) & (slot < 1300)),
    }
    comparison = twin.compare(write_run("r", rates, [(1000, "block")]), window_s=0.1)
    crossings = comparison.crossings.set_index("policy")
    assert crossings.loc["learner", "overtakes"] == "4.06 s (3.96 to 4.09)"
    assert crossings.loc["learner", "repaid_s"] == pytest.approx(12, abs=0.011)
    assert crossings.loc["slow", "overtakes_s"] == pytest.approx(15.06)
    assert crossings.loc["slow", "repaid"] == "not repaid"
    assert crossings.loc["worse", "overtakes"] == "no crossing"
    assert crossings.loc["hurt", "overtakes_s"] == pytest.approx(13.08)
    recoveries = comparison.recoveries.set_index("policy")
    assert recoveries.loc[["flat", "worse"], "recovery"].tolist() == ["no drop", "not recovered"]
    assert recoveries.loc["hurt", "recovery"] == "3.09 s (2.99 to 3.09)"
    assert {*crossings["window_s"], *recoveries["window_s"]} == {0.1}
    assert comparison.to_text().count("Trailing window") == 2


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_blockage_of_0_db_and_a_copy_of_the_baseline_get_no_time(simulate, seeds):
    events = [{"kind": "block", "slot": slot, "loss_db": 0} for slot in (100, 200, 300)]
    settings = {"slots": 400, "seeds": seeds, "events": events, "policies.copy": "type1-wmmse"}
    comparison = twin.compare(simulate(settings))
    assert set(comparison.recoveries["recovery"]) <= {"no drop", "within noise"}
    assert comparison.crossings.loc[0, ["overtakes", "repaid"]].tolist() == ["within noise"] * 2


def test_a_learner_overtakes_no_sooner_than_its_first_model_serves():
    slot, job = np.arange(1000)[None, :, None], [[(450, "training"), (550, "swap")]]
    flat = np.full(slot.shape, 10.0)
    rates = {"base": flat - 5, "off": flat, "lucky": flat + 1, "idle": flat + 1}
    rates |= {"early": flat + np.sign(slot - 400), "earned": flat + np.where(slot < 550, -1, 9)}
    learners = dict.fromkeys(["lucky", "early", "earned"], Learner("online-cvae", job))
    learners |= {"off": Learner("offline-cvae", pretrained=True), "idle": Learner("online-cvae")}
    comparison = twin.compare(write_run("r", rates, learners=learners))
    rows = comparison.crossings.query("against == 'off'").set_index("policy")
    assert rows["overtakes"].to_dict() == {
        "lucky": "5.5 s (first model; ahead before it)",
        "idle": "no model served",
        "early": "5.5 s (first model; ahead before it)",
        "earned": "5.55 s (5.5 to 5.99)",
    }
    said = " ".join(verdict(comparison))
    assert "lucky leads off even before its first model serves at 5.5 s" in said
    assert "earned leads off from 5.55 s (5.5 to 5.99) in a trailing mean over 0.5 s" in said


def test_every_output_says_what_a_learner_never_did_and_how_often_its_fallback_served():
    trains, serves = [(10, "training"), (15, "rejected")], [(10, "training"), (20, "swap")]
    learners = {
        "idle": Learner("online-cvae"),
        "refused": Learner("online-cvae", [trains] * 2),
        "unlucky": Learner("paper-online", [trains, serves]),
        "stale": Learner("finetuned-cvae", [trains] * 2, pretrained=True),
        "shaky": Learner("mine:Belief", [[*serves, (60, "fallback"), (70, "restored")]] * 2),
        "offline": Learner("offline-cvae", pretrained=True),
        "plain": Learner("mine:Other"),
    }
    run = write_run("r", dict.fromkeys(learners, np.ones((2, 100, 2))), learners=learners)
    comparison = twin.compare(run)
    served = "was served by its fallback in {}% of the slots ({}% of the second half).".format
    expected = [
        f"idle never trained, and {served(100.0, 100.0)}",
        f"refused never deployed, and {served(100.0, 100.0)}",
        f"unlucky never deployed in 1 of 2 seeds, and {served(60.0, 50.0)}",
        "stale never deployed online.",
        f"shaky {served(30.0, 20.0)}",
    ]
    assert comparison.caveats == expected
    texts = [comparison.export(style) for style in ("table", "json", "latex")]
    for text in *texts, " ".join(verdict(comparison)), twin.report(run).read_text():
        assert all(text.count(sentence) == 1 for sentence in expected)
    shares = comparison.summary["fallback_share"]
    np.testing.assert_allclose(shares, [1, 1, 0.6, 0, 0.3, 0, np.nan], atol=1e-6)


def test_the_fallback_share_is_that_of_the_present_ues_in_the_log(simulate):
    events = [{"kind": "leave", "slot": 10, "ue": 0}]
    run = simulate({"policies": {"on": TINY_ONLINE, "off": TINY_OFFLINE}, "events": events})
    logged = run.slots.query("present").assign(none=lambda rows: rows["model_version"] == 0)
    by_slot = logged.groupby(["policy", "slot"])["none"].mean().groupby("policy").mean()
    shares = run.summary().set_index("policy")["fallback_share"]
    assert shares.to_dict() == pytest.approx(by_slot.to_dict()) and shares["on"] > 0


def test_a_released_folder_tells_of_its_fallback():
    run = twin.load(ROOT / "tests/data/format1")
    logged = (run.slots.query("policy == 'online'")["model_version"] == 0).mean()
    assert 0 < logged < 1
    assert run.summary()["fallback_share"].tolist() == pytest.approx([0, logged])


@pytest.mark.parametrize("slots", [1, 2, 9])
@pytest.mark.parametrize("window_s", [None, 100])
@pytest.mark.parametrize("seeds", [1, 2])
def test_the_shortest_runs_and_longest_windows_still_compare(slots, window_s, seeds):
    rates = dict(zip("ab", np.random.default_rng(0).random((2, seeds, slots, 1)), strict=True))
    events = [(slot, "block") for slot in range(slots + 1)]
    comparison = twin.compare(write_run("r", rates, events), window_s=window_s)
    assert len(comparison.recoveries) == 2 * (slots - 1) and len(comparison.crossings) == 1
    assert twin.figures.paired_gain(comparison).lines[0].get_xdata()[-1] == (slots - 1) / 100
