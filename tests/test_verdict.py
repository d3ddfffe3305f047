"""The report's words claim no more than the numbers show, and leave out no reversal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.synthetic import Learner, write_run, write_sweep
from tests.test_link import LINK
from twin import figures
from twin.analysis.metrics import METRICS
from twin.analysis.overview import verdict


def steady(*by_seed):
    return np.array(by_seed, float)[:, None, None] * np.ones((40, 1))


def said(rates, learners=None, **options):
    return verdict(twin.compare(write_run("r", rates, learners=learners), **options))


def test_a_winner_is_named_with_its_lead_over_the_second():
    lines = said({"a": steady(5, 9, 7), "b": steady(6, 10.1, 7.9), "c": steady(1, 1, 1)})
    assert lines[0] == (
        "b has the highest sum rate: 8.00 bit/s/Hz over 3 seeds. "
        "That is 1.00 bit/s/Hz above a (95% interval +0.75 to +1.25)."
    )


def test_policies_within_noise_of_each_other_share_the_lead():
    lines = said({"a": steady(5, 9, 7), "b": steady(6, 8.5, 7.1), "c": steady(0, 4, 2)})
    assert lines[0].startswith("b and a cannot be told apart over 3 seeds.")


def test_nobody_wins_with_nothing():
    lines = said({"a": steady(0, 0), "b": steady(1e-3, 1e-3)})
    assert lines == ["No policy wins: the highest sum rate is 0.00 bit/s/Hz."]


def test_equal_policies_get_a_winner_at_most_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    points = [
        ({"k": k}, {name: steady(*rng.normal(10, 1, 3))[:, :1] for name in "ab"}) for k in range(60)
    ]
    headline = verdict(twin.compare(write_sweep("r", points)))[0]
    assert int(headline.rpartition("At ")[2].partition(",")[0]) >= 54


def test_a_good_seed_that_only_one_policy_ran_does_not_make_it_win():
    lines = said({"lucky": steady(4, 5, 90), "better": steady(5, 6.02)})
    assert lines[0].startswith("better has the highest sum rate: 5.51 bit/s/Hz over 2 seeds.")
    assert "did not all run the same seeds" in twin.compare("r").to_text()


def test_policies_without_a_common_seed_are_not_ranked(simulate):
    runs = simulate(), simulate({"seed": 2, "policies": {"type1-ezf": {}}})
    assert verdict(twin.compare(*runs)) == [
        "The policies have no seed in common, so they are not ranked."
    ]


@pytest.mark.parametrize("baseline", ["plain", "off", "on"])
def test_online_against_offline_has_its_number_whatever_the_baseline(baseline):
    learners = {
        "off": Learner("offline-cvae", pretrained=True),
        "on": Learner("online-cvae", [[(1, "training"), (2, "swap")]] * 2),
    }
    rates = {"plain": steady(1, 2), "off": steady(5, 7), "on": steady(4, 6)}
    lines = said(rates, learners, baseline=baseline)
    assert "on is 1.00 bit/s/Hz below off (95% interval -1.00 to -1.00)" in next(
        line for line in lines if line.startswith("Online against offline")
    )


def test_a_sweep_names_its_only_reversal_and_says_what_the_key_does():
    points = [
        ({"speed": k}, {"base": steady(10, 11), "new": steady(18.5 - k, 19.5 - k)})
        for k in range(10)
    ]
    lines = verdict(twin.compare(write_sweep("r", points)))
    assert lines == [
        "new has clearly the highest sum rate at 9 of 10 points and base at 1.",
        "base wins at speed = 9.",
        "new is clearly above base at 9 of 10 points; the difference runs from -0.50 to +8.50 "
        "bit/s/Hz. The order reverses at 1 point: speed = 9.",
        "With speed, the sum rate of new in bit/s/Hz goes from 19.00 at 0 to 10.00 at 9.",
        "With speed, its gain over base goes from +8.50 at 0 to -0.50 at 9.",
    ]


@given(st.lists(st.lists(st.floats(0, 30), min_size=2, max_size=2), min_size=1, max_size=3))
def test_every_interval_lies_within_what_is_possible(tmp_path_factory, by_seed):
    rates = np.array(by_seed)[:, None] * (np.arange(16) == 3)[:, None]
    summary = write_run(tmp_path_factory.mktemp("r"), {"p": rates}).summary()
    for name, metric in METRICS.items():
        low, high = summary[f"{name}_low"].item(), summary[f"{name}_high"].item()
        assert not (low < metric.least or high > metric.most or low > high), name


def test_a_few_packets_are_counted_and_drawn_as_they_are_with_no_interval(simulate):
    traffic = {"model": "periodic", "packet_bytes": 2000, "packets_per_s": 5}
    run = simulate(LINK | {"slots": 200, "ues.count": 2, "traffic": traffic})
    (row,) = run.summary().to_dict("records")
    assert (row["packets"], row["users"]) == (len(run.packets), 2) == (2, 2)
    assert row["user_throughput_mbps"] > 0 and np.isnan(row["user_throughput_mbps_low"])
    ax = figures.packet_cdf(run)
    assert ax.lines[0].get_ydata().tolist() == [0, 0.5, 1] and not ax.collections
    assert ax.lines[0].get_drawstyle() == "steps-post" and ax.lines[0].get_marker() == "o"
    assert ax.get_legend().texts[0].get_text().endswith("(2 users, 2 packets)")
