"""No measure, ranking or figure of packets rewards not finishing them."""

import numpy as np
import pytest

import twin
from tests.conftest import ROOT, trace
from tests.test_link import LINK, FixedMcs
from twin import figures
from twin.analysis.overview import verdict

FILES = {"model": "ftp3", "packet_bytes": 20_000, "packets_per_s": 20}


class Abandons(twin.Scheduler):
    """Never serves UE 0."""

    def select(self, estimate, request):
        return request.only(np.arange(len(request.active)) > 0)


class Quits(twin.Scheduler):
    """Serves nobody after a while."""

    def select(self, estimate, request):
        return request.only(request.active & (request.slot < 100))


def expected_measures(run, policy):
    """By TR 36.889 Annex A: a packet that lacks any byte takes until the run's end."""
    packets, slots = (table[table["policy"] == policy] for table in (run.packets, run.slots))
    end_ms, whole = (
        run.scenario["slots"] * run.scenario["slot_ms"],
        packets["outcome"] == "delivered",
    )
    delay_ms = packets["delay_ms"].where(whole, end_ms - 1000 * packets["time_s"])
    throughput = (8e-3 * packets["delivered_bytes"] / delay_ms).groupby(packets["ue"]).mean()
    delay_ms = delay_ms.groupby(packets["ue"]).mean()
    return {
        "user_throughput_mbps": throughput.mean(),
        "p5_user_throughput_mbps": throughput.quantile(0.05),
        "packet_delay_ms": delay_ms.mean(),
        "p95_packet_delay_ms": delay_ms.quantile(0.95),
        "unfinished_share": 1 - whole.mean(),
        "resource_use": slots.groupby("slot")["mcs"].count().gt(0).mean(),
    }


def check_measures(run):
    for row in run.summary().to_dict("records"):
        for name, value in expected_measures(run, row["policy"]).items():
            assert row[name] == pytest.approx(value, rel=1e-5), name


def test_packets_are_averaged_by_user_with_the_dropped_and_unfinished(simulate):
    traffic = FILES | {"packets_per_s": 60, "queue_bytes": 30_000}
    events = [{"kind": "leave", "slot": 0, "ue": 1}, {"kind": "leave", "slot": 150, "ue": 2}]
    run = simulate(LINK | {"slots": 500, "cell.snr_db": -5, "traffic": traffic, "events": events})
    assert set(run.packets["outcome"]) == {"delivered", "dropped", "unfinished"}
    check_measures(run)
    users = figures.packet_cdf(run, "delay_ms").lines[0].get_xdata()[1:]
    assert len(users) == 3 and users.mean() == pytest.approx(run.summary()["packet_delay_ms"][0])


def test_the_damaged_packets_of_a_released_folder_count_as_unfinished():
    run = twin.load(ROOT / "tests/data/format1")
    assert "damaged" in set(run.packets["outcome"])
    check_measures(run)


def test_policies_that_do_not_finish_lose_by_every_packet_measure(simulate):
    good = {"preset": "oracle", "scheduler": "proportional-fair"}
    policies = {
        "good": good,
        "quits": good | {"scheduler": Quits},
        "reckless": good | {"adaptation": FixedMcs(mcs=27)},
    }
    link = {"link": {"transmissions": 1}, "traffic": FILES | {"queue_bytes": 60_000}}
    run = simulate(LINK | link | {"slots": 500, "cell.snr_db": 0, "policies": policies})
    summary = run.summary().set_index("policy")
    higher = summary[["goodput_mbps", "user_throughput_mbps", "p5_user_throughput_mbps"]]
    lower = summary[["packet_delay_ms", "p95_packet_delay_ms", "unfinished_share"]]
    for bad in "quits", "reckless":
        assert (higher.loc[bad] < higher.loc["good"]).all()
        assert (lower.loc[bad] > lower.loc["good"]).all()
    assert verdict(twin.compare(run))[0].startswith("good has the highest user throughput:")


def test_abandoning_the_weakest_user_does_not_win_the_verdict(simulate):
    np.save("h.npy", np.ones((600, 2, 32), complex) * [[0.05], [1]])
    in_turn = {"preset": "oracle", "scheduler": {"kind": "round-robin", "max_ues": 1}}
    run = simulate(
        LINK
        | trace("h.npy", mean_power=[1.0, 1.0])
        | {
            "slots": 600,
            "ues.count": 2,
            "traffic": {"model": "periodic", "packet_bytes": 20_000, "packets_per_s": 20},
            "policies": {"fair": in_turn, "unfair": in_turn | {"scheduler": Abandons}},
        }
    )
    assert run.summary().set_index("policy")["user_throughput_mbps"].idxmax() == "unfair"
    lines = verdict(twin.compare(run))
    assert lines[0].startswith("fair has the highest user throughput of the policies that finish")
    assert "unfair leaves 50.0% of the packets unfinished" in " ".join(lines)
