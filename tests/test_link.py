import json
from importlib.metadata import distribution

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests import calibration
from tests.conftest import exhaustive, simulate_into, trace
from twin import figures
from twin.nr.cqi import EFFICIENCY as CQI_EFFICIENCY
from twin.nr.mcs import EFFICIENCY
from twin.phy.blocks import block_error_rate, effective_sinr

LINK = {"slot_ms": 1, "link": {}}


class FixedMcs(twin.Adapter):
    mcs: int = 10

    def choose(self, decision):
        return np.full(len(decision.waiting), self.mcs)


def steady_channel(slots, snr_db):
    """One UE, with this SINR under the oracle in every slot."""
    np.save("flat.npy", np.ones((slots, 1, 32), complex))
    return (
        LINK
        | trace("flat.npy")
        | {
            "slots": slots,
            "ues.count": 1,
            "cell.snr_db": snr_db - 10 * np.log10(32),
            "policies": {"oracle": {"adaptation": FixedMcs}},
        }
    )


def test_block_errors_are_within_half_a_decibel_of_sionnas_tables():
    path = distribution("sionna-no-rt").locate_file("sionna/sys/bler_tables/PDSCH_table2.json")
    tables, checked = json.loads(path.read_text())["category"]["1"]["index"]["2"]["MCS"], 0
    for mcs, table in tables.items():
        for bits in 500, 1000, 2000:
            for snr_db, theirs in zip(
                table["SNR_db"], table["CBS"][str(bits)]["BLER"], strict=True
            ):
                low, high = (
                    block_error_rate(int(mcs), snr_db + shift, bits) for shift in (0.5, -0.5)
                )
                assert low - 0.01 <= theirs <= high + 0.01, (mcs, bits, snr_db)
                checked += 0.01 < theirs < 0.99
    assert checked > 60


def test_the_mcs_table_holds_the_cqi_tables_efficiencies():
    assert len(EFFICIENCY) == 28
    assert max(abs(EFFICIENCY - each).min() for each in CQI_EFFICIENCY[1:]) < 1e-4


@given(seed=st.integers(0, 999), bits=st.sampled_from([2, 4, 6, 8]))
def test_effective_sinr_never_promises_more_than_shannon(seed, bits):
    sinr, shares = np.random.default_rng(seed).lognormal(1, 2, 13), np.full(13, 1 / 13)
    assert np.log2(1 + effective_sinr(sinr, shares, bits)) <= np.log2(1 + sinr).mean() + 1e-9
    assert effective_sinr(np.full(13, 3.0), shares, bits) == pytest.approx(3)


def test_goodput_on_a_clean_link_is_the_mcs_less_the_overheads(simulate):
    settings = steady_channel(20, 30) | {
        "policies.type1-wmmse.adaptation": FixedMcs,
        "policies.type1-wmmse.plan.type1_period_slots": 2,
    }
    slots = simulate(settings).slots.query("slot > 0").set_index("policy")["delivered_bytes"]
    # 52 blocks of 132 and of 124 elements at MCS 10, by TS 38.214 clause 5.1.3.2.
    without_pilots, with_pilots = 17_424 / 8, 16_392 / 8
    assert set(slots["oracle"]) == {without_pilots}
    assert slots["type1-wmmse"].tolist()[:2] == [without_pilots, with_pilots]


@pytest.mark.parametrize(("snr_db", "needed"), [(7, 2), (3, 4), (0, None)])
def test_harq_adds_up_the_sinrs(simulate, snr_db, needed):
    slots = simulate(steady_channel(40, snr_db)).slots  # MCS 10 needs 8.3 dB
    assert set(slots.query("block_error == 0")["transmission"]) == ({needed} if needed else set())
    assert slots["dropped_bytes"].sum() == 0


@pytest.mark.parametrize("preset", ["oracle", "type1-wmmse", "adaptive"])
def test_the_outer_loop_settles_at_ten_percent_below_the_shannon_rate(simulate, preset):
    policy = {"preset": preset, "scheduler": "proportional-fair"}
    slots = simulate(
        LINK
        | {
            "slots": 3000,
            "cell.snr_db": 0,
            "cell.subbands": 3,
            "feedback.delay_ms": 4,
            "policies": {"p": policy},
        }
    ).slots
    assert slots.query("slot >= 500 and transmission == 1")["block_error"].mean() == pytest.approx(
        0.1, abs=0.02
    )
    means = slots.groupby("ue")[["goodput_mbps", "rate"]].mean()
    shannon_mbps = 52 * 0.18 * means["rate"]
    assert (means["goodput_mbps"] < shannon_mbps).all()
    assert means["goodput_mbps"].sum() > 0.3 * shannon_mbps.sum()


@given(
    traffic=st.sampled_from(
        [
            {"model": "full-buffer"},
            {"model": "ftp3", "packet_bytes": 9000, "packets_per_s": 100},
            {"model": "periodic", "packet_bytes": 70, "packets_per_s": 2500},
        ]
    ),
    snr_db=st.sampled_from([-15, 10]),
    queue_bytes=st.sampled_from([10_000, 10**6]),
    link=st.sampled_from([{}, {"transmissions": 1}, {"harq_processes": 1}]),
    delay=st.sampled_from([0, 4]),
)
def test_bytes_offered_equal_bytes_delivered_dropped_and_queued(
    tmp_path_factory, traffic, snr_db, queue_bytes, link, delay
):
    settings = {
        "traffic": traffic | {"queue_bytes": queue_bytes},
        "link": link,
        "cell.snr_db": snr_db,
        "feedback.delay_slots": delay,
    }
    run = simulate_into(
        tmp_path_factory.mktemp("bytes"),
        LINK | settings | {"events": [{"kind": "leave", "slot": 30, "ue": 1}]},
    )
    totals = run.slots.groupby("ue")[["offered_bytes", "delivered_bytes", "dropped_bytes"]].cumsum()
    np.testing.assert_array_equal(
        totals["offered_bytes"],
        totals["delivered_bytes"] + totals["dropped_bytes"] + run.slots["queued_bytes"],
    )
    if traffic["model"] != "full-buffer":
        assert (
            run.packets[["bytes", "delivered_bytes"]].sum().tolist()
            == run.slots[["offered_bytes", "delivered_bytes"]].sum().tolist()
        )


def test_only_ues_with_data_are_served_and_every_policy_gets_the_same_packets(simulate):
    traffic = {"model": "ftp3", "packet_bytes": 5000, "packets_per_s": 50}
    run = simulate(LINK | {"slots": 2000, "traffic": traffic, "policies.oracle": {}})
    before = (
        run.slots.groupby(["policy", "ue"])["queued_bytes"].shift(fill_value=0)
        + run.slots["offered_bytes"]
    )
    assert (before[run.slots["scheduled"]] > 0).all() and run.slots["scheduled"].mean() < 0.5
    one, other = (
        rows.sort_values(["slot", "ue"])[["slot", "ue"]].to_numpy()
        for _, rows in run.packets.groupby("policy")
    )
    np.testing.assert_array_equal(one, other)
    assert len(one) == pytest.approx(400, abs=60)
    summary = run.summary().set_index("policy")
    np.testing.assert_allclose(
        summary["goodput_mbps"],
        4 * run.slots.groupby("policy")["goodput_mbps"].mean()[summary.index],
        rtol=1e-5,
    )
    assert figures.rate_over_time(run).get_ylabel() == "Goodput (Mbit/s)"
    assert (
        "oracle reaches" in (page := twin.report(run).read_text())
        and "type1-wmmse has a user throughput of" in page
    )


def test_a_packets_delay_is_the_slots_that_it_takes(simulate):
    run = simulate(
        steady_channel(300, 30)
        | {"traffic": {"model": "periodic", "packet_bytes": 6000, "packets_per_s": 100}}
    )
    done = run.packets.query("outcome == 'delivered'")
    assert (
        set(done["delay_ms"]) == {3}
        and set(done["throughput_mbps"].round(6)) == {16}
        and set(np.diff(done["slot"])) == {10}
    )


def test_bytes_that_harq_gives_up_on_go_first_once_the_nack_has_come(simulate):
    """Slots 0 to 2 fail. Each packet fits a block, and a NACK takes 4 slots."""
    settings = steady_channel(12, 30) | {
        "link": {"transmissions": 1},
        "feedback.delay_slots": 4,
        "traffic": {"model": "periodic", "packet_bytes": 2000, "packets_per_s": 1000},
        "events": [{"kind": "block", "slot": 0, "loss_db": 60, "duration_s": 0.003}],
    }
    packets = simulate(settings).packets.sort_values("slot")
    assert packets["delay_ms"].tolist()[:4] == [5, 5, 5, 1]
    assert set(packets["outcome"]) == {"delivered", "unfinished"}


def test_the_scheduler_hears_acked_efficiencies_and_never_shannon_rates(simulate):
    heard = set()

    class Listening(twin.mac.schedulers.Everyone):
        def acknowledge(self, decision, rates):
            heard.update(rates.tolist())

    simulate(LINK | {"policies.type1-wmmse.scheduler": Listening})
    assert len(heard) > 3 and heard <= {0, *EFFICIENCY.tolist()}


def test_interference_grows_with_the_load_and_varies_in_time(simulate):
    run = simulate(
        {
            "slots": 400,
            "cell.snr_db": None,
            "neighbours": {"burst_slots": 5},
            "sweep": {"neighbours.load": [0, 0.2, 1]},
        }
    )
    slots = run.slots.assign(ratio=lambda table: 10 ** (table["interference_db"] / 10) - 1)
    idle, light, full = slots.groupby("neighbours.load")["ratio"].mean()
    assert idle == 0 and light / full == pytest.approx(0.2, abs=0.06)
    assert slots.query("`neighbours.load` == 0.2").groupby("ue")["interference_db"].std().min() > 2
    assert run.summary()["sum_rate"].is_monotonic_decreasing


@pytest.mark.slow
@pytest.mark.parametrize("model", [exhaustive("uma"), "umi"])
def test_wideband_sinr_at_full_load_lies_among_the_companies_curves(reference, model):
    """docs/validation.md gives the points outside, and why UMa's lie high."""
    band = calibration.calibration_bands(reference / "calibration")[model, "sinr"].query(
        "10 <= percentile <= 90"
    )
    ours = np.percentile(calibration.full_load_sinr_db(model, 6), band["percentile"])
    assert np.maximum(ours - band["max"], band["min"] - ours).max() < {"uma": 1, "umi": 0}[model]
