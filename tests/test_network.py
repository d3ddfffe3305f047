"""Networks: their layout, their interference, handovers and mixed policies."""

import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests import network_calibration, plug_ins
from tests.conftest import TINY, exhaustive, ordered
from twin import InputError
from twin.channel import Playback, World
from twin.channel.coverage import Coverage
from twin.scenario.presets import PRESETS
from twin.streams import stream
from twin.world.network import Deployment, folded, hexagonal

THREE = {
    "slots": 60,
    "network": {"sites": 1, "site_distance_m": 200},
    "ues": {"per_cell": 2},
    "policies": {"type1-wmmse": {}},
}
FACING = [
    {"position_m": [0, 0], "bearings_deg": [0]},
    {"position_m": [300, 0], "bearings_deg": [180]},
]


def outcomes(policy, overrides=None, scenario=THREE, seed=1):
    simulation = twin.Simulation(scenario, policy, seed, overrides)
    return [simulation.step() for _ in range(simulation.slots)]


def driving(tmp_path, *corners, **more):
    """One UE on a road past two sectors of one mast, through these (time_s, y_m)."""
    rows = "".join(f"{time_s},80,{y_m}\n" for time_s, y_m in corners)
    (path := tmp_path / "track.csv").write_text("time_s,x_m,y_m\n" + rows)
    return {
        "slots": round(corners[-1][0] / 0.01),
        "slot_ms": 10,
        "network": {"sites": [{"position_m": [0, 0], "bearings_deg": [-60, 60]}]},
        "ues": {"track_path": str(path)},
        "channel": {"los": "los"},
        "policies": {"type1-wmmse": {}},
    } | more


@pytest.mark.parametrize("sites", [7, 19])
def test_every_site_of_a_grid_sees_the_same_distances(sites):
    places, network = hexagonal(sites, 500), Deployment(sites=sites, site_distance_m=500)
    distances = np.sort(abs(folded(places[:, None] - places, network.repeat_m)), axis=1)
    np.testing.assert_allclose(distances, np.tile(np.sort(abs(places)), (sites, 1)), atol=1e-6)


@given(x=st.floats(-1e4, 1e4), y=st.floats(-1e4, 1e4))
def test_folding_finds_the_nearest_copy(x, y):
    step, (a, b) = 900 + 400j, np.mgrid[-25:25, -25:25]
    nearest = abs(complex(x, y) - step * (a + b * np.exp(1j * np.pi / 3))).min()
    assert abs(folded(complex(x, y), step)) == pytest.approx(nearest, abs=1e-6)


@pytest.mark.parametrize("mobility", ["straight", "waypoint", "street-grid"])
def test_ues_start_in_their_cells_and_keep_away_from_the_masts(mobility):
    settings = {"network": {}, "ues": {"per_cell": 3, "mobility": mobility, "speed_kmh": 120}}
    world = World.parse(settings | {"slots": 3000}).fitted()
    places = Playback(world, partial(stream, 1)).model.positions(np.arange(0, 3000, 10)) @ [1, 1j]
    assert places.shape[1] == 63
    assert abs(world.network.from_nearest_site(places)).min() >= 35 - 1e-6
    middles = [c.position_m + 500 / 3 * 1j ** (c.bearing_deg / 90) for c in world.network.cells()]
    assert abs(places[0] - middles * 3).max() < 500 / 3 + 85 * (mobility == "street-grid")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["UMa-mMTC", exhaustive("UMa"), exhaustive("UMi")])
def test_coupling_gain_and_geometry_lie_among_the_companies(reference, name):
    """docs/network.md has the larger sample. This one is allowed 2 percentiles of noise."""
    for metric, values in network_calibration.samples(name, drops=2).items():
        band = network_calibration.band(reference, name, metric)
        assert (np.percentile(values, band["percentile"] + 2) >= band["min"]).all(), metric
        assert (np.percentile(values, band["percentile"] - 2) <= band["max"]).all(), metric


@pytest.mark.slow
def test_centre_and_edge_sites_have_the_same_geometry():
    world = World.parse({"slots": 1, "network": {}, "ues": {"per_cell": 40}}).fitted()
    gains = np.vstack(
        [Coverage(world, Playback(world, partial(stream, k)).model).at(0) for k in range(8)]
    )
    geometry_db = -10 * np.log10(gains.sum(axis=1) / gains.max(axis=1) - 1)
    is_central = gains.argmax(axis=1) < 3
    assert is_central.mean() == pytest.approx(1 / 7, abs=0.02)
    central, outer = (
        np.percentile(geometry_db[m], [25, 50, 75]) for m in (is_central, ~is_central)
    )
    np.testing.assert_allclose(central, outer, atol=1)


def test_the_mean_gain_is_that_of_the_fading_channel_on_the_first_port():
    settings = {"network": {"sites": 1}, "ues": {"per_cell": 10, "antennas": 2, "speed_kmh": 3}}
    world = World.parse(settings | {"slots": 400, "cell": {"subbands": 8}}).fitted()
    playback = Playback(world, partial(stream, 1))
    h = np.concatenate([block.channel for block in playback.blocks()])
    port = twin.Context.of(world, None, None).pilots[:, 0]
    ratios = (abs(h @ port.conj()) ** 2).mean(axis=(0, 2, 3))
    ratios /= Coverage(world, playback.model).at(0).max(axis=1)
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("preset", ["oracle", "type1-wmmse", "tracked"])
def test_an_isolated_cell_gives_the_single_cells_rates(tmp_path, preset):
    rows = "".join(
        f"{t},{ue},{80 + 30 * ue},{9 * t - 20 * ue}\n" for ue in range(3) for t in (0, 1)
    )
    (tmp_path / "tracks.csv").write_text("time_s,ue,x_m,y_m\n" + rows)
    ues = {"track_path": str(tmp_path / "tracks.csv"), "antennas": 2}
    alone = {"slots": 150, "ues": ues, "channel": {"los": "nlos"}, "link": {}}
    alone |= {"cell": {"subbands": 2}, "policies": {preset: {}}}
    single = outcomes(preset, None, alone)
    isolated = outcomes(preset, {"network.sites": FACING[:1]}, alone)
    for one, other in zip(single, isolated, strict=True):
        np.testing.assert_allclose(other.rates, one.rates, atol=0.02)
        np.testing.assert_array_equal(other.link["delivered_bytes"], one.link["delivered_bytes"])


def test_sinrs_are_those_of_every_cells_precoder_on_every_link():
    simulation = twin.Simulation(THREE, "type1-wmmse", 1, {"ues.antennas": 2, "cell.subbands": 2})
    outcome = [simulation.step() for _ in range(5)][-1]
    air, checked = simulation._network._air, 0
    for own, view in zip(outcome.cells, air.cells, strict=True):
        for row in np.flatnonzero(own.decision.powered):
            place = own.decision.estimate.owners[row]
            links = air._interferers[view.ues[place]]
            channels = links.at(4, np.ones(2, bool))
            arrived = view.channel[place].conj() @ own.decision.precoder
            others = [
                h.conj() @ outcome.cells[k].decision.precoder
                for k, h in zip(links.cells, channels, strict=True)
            ]
            rest = np.concatenate([np.delete(arrived, row, 2), *others], axis=2).astype(complex)
            covariance = rest @ rest.conj().mT + air.noise_power * np.eye(2)
            wanted = arrived[..., row, None]
            sinr = (wanted.conj().mT @ np.linalg.solve(covariance, wanted)).real.ravel()
            np.testing.assert_allclose(own.sinr[row], sinr, rtol=1e-2)
            checked += 1
    assert checked >= 3


def test_a_busy_neighbour_lowers_the_cqi_and_the_rate(simulate):
    groups = [{"count": 1, "position_m": [x_m, 0], "speed_kmh": 0} for x_m in (120, 190)]
    world = {"network": {"sites": FACING}, "ues": {"groups": groups}, "channel": {"los": "los"}}
    events = [{"kind": "leave", "ue": 1, "slot": 20}]
    slots = simulate(world | {"events": events}, THREE).slots.query("ue == 0").set_index("slot")
    busy, quiet = slots.loc[5:19], slots.loc[40:]
    assert busy["interference_db"].min() > 10
    assert quiet["interference_db"].max() == pytest.approx(0, abs=1e-6)
    assert busy["cqi"].max() < quiet["cqi"].min()
    assert busy["rate"].max() < quiet["rate"].min() - 3


def test_no_decision_depends_on_the_slots_channel_in_any_cell():
    blocked = {"events": [{"kind": "antenna-failure", "slot": 30, "antennas": [*range(12)]}]}
    plain, changed = outcomes("tracked"), outcomes("tracked", blocked)

    def same_beams(slot):
        pairs = zip(plain[slot].cells, changed[slot].cells, strict=True)
        return all(np.array_equal(a.decision.precoder, b.decision.precoder) for a, b in pairs)

    assert [same_beams(slot) for slot in range(32)] == [True] * 31 + [False]
    assert (plain[30].rates != changed[30].rates).any()


def test_a_longer_run_starts_the_same():
    short, long = (outcomes("type1-wmmse", {"slots": slots}) for slots in (40, 200))
    np.testing.assert_allclose([o.rates for o in short], [o.rates for o in long[:40]], atol=1e-4)


def test_a_ue_that_slept_has_the_channel_of_one_that_did_not():
    traffic = {"model": "ftp3", "packet_bytes": 20_000, "packets_per_s": 1}
    settings = {"slots": 500, "ues.speed_kmh": 100, "traffic": traffic}
    sleeping, waking = (
        twin.Simulation(THREE, "type1-wmmse", 1, settings | {"traffic.inactivity_slots": slots})
        for slots in (0, 10_000)
    )
    asleep = 0
    while not sleeping.done:
        sleeping.step(), waking.step()
        for one, other in zip(sleeping._network.sectors, waking._network.sectors, strict=True):
            awake = one.context.listening
            np.testing.assert_array_equal(one.air.channel[awake], other.air.channel[awake])
            asleep += (other.context.listening & ~awake).sum()
    assert asleep > 1000


def test_a_ue_is_handed_over_once_and_its_queue_follows_it(simulate, tmp_path):
    traffic = {"model": "periodic", "packet_bytes": 20_000, "packets_per_s": 50}
    run = simulate(None, driving(tmp_path, (0, -80), (12, 80), traffic=traffic))
    (event,) = run.events.to_dict("records")
    assert (event["kind"], event["cell"], json.loads(event["detail"])) == (
        "handover",
        0,
        {"target": 1},
    )
    slots = run.slots.set_index("slot")
    assert slots.index[slots["cell"].isna()].tolist() == list(
        range(event["slot"], event["slot"] + 4)
    )
    assert (slots["cell"].iloc[0], slots["cell"].iloc[-1]) == (0, 1)
    assert slots.loc[slots["cell"].isna(), "delivered_bytes"].sum() == 0
    assert (run.packets.query("slot < 1190")["outcome"] == "delivered").all()
    assert slots["delivered_bytes"].sum() == run.packets["delivered_bytes"].sum()
    assert run.summary()["handovers_per_ue_min"].tolist() == [pytest.approx(5)]


@pytest.mark.slow
def test_hysteresis_and_the_time_to_trigger_delay_a_handover(simulate, tmp_path):
    def handover_slot(**rules):
        changes = {"network.handover": rules}
        return simulate(changes, driving(tmp_path, (0, -80), (12, 80))).events["slot"].item()

    usual = handover_slot()
    assert handover_slot(time_to_trigger_s=0.66) == usual + 50
    assert handover_slot(hysteresis_db=4) > usual + 10


def test_a_quick_return_is_a_ping_pong_and_a_late_command_a_failure(simulate, tmp_path):
    rules = {"time_to_trigger_s": 0, "preparation_s": 0, "filter_coefficient": 0}
    quick = simulate(
        {"network.handover": rules}, driving(tmp_path, (0, -20), (0.6, 20), (1.2, -20))
    )
    assert quick.events["kind"].tolist()[1:] == ["handover", "ping-pong"]
    fast = driving(tmp_path, (0, -80), (3, 80), (5, 80))
    late = simulate({"network.handover.time_to_trigger_s": 2}, fast)
    assert late.events["kind"].tolist() == ["handover-failure"]
    assert late.slots["cell"].isna().sum() == 50


@pytest.mark.parametrize("hand_on", [True, False])
def test_what_was_learned_of_a_ue_is_handed_on_by_a_setting(tmp_path, hand_on):
    policy = {"preset": "type1-wmmse", "scheduler": plug_ins.Counting, "hand_on": hand_on}
    simulation = twin.Simulation(driving(tmp_path, (0, -80), (12, 80)), policy)
    cells = [simulation.step().cell[0] for _ in range(simulation.slots)]
    counts = [sector.policy.scheduler._turns.sum() for sector in simulation._network.sectors]
    assert counts[1] == cells.count(1) - 1 + hand_on * (cells.count(0) - 1)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_runs_through_handovers_and_new_users(simulate, preset):
    settings = {
        "slots": 150,
        "network.handover": {"time_to_trigger_s": 0},
        "ues": {"per_cell": 5, "speed_kmh": 300, "antennas": 2},
        "traffic": {"model": "ftp1", "packet_bytes": 100_000, "packets_per_s": 15},
        "policies": {"p": TINY.get(preset, {"preset": preset})},
    }
    run = simulate(settings, THREE)
    assert run.events["kind"].str.startswith("handover").any()
    assert (run.packets["outcome"] == "delivered").mean() > 0.3


@pytest.mark.slow
def test_ftp1_gives_each_cell_its_rate_of_new_users_who_sleep_at_once(simulate):
    traffic = {"model": "ftp1", "packet_bytes": 1000, "packets_per_s": 20}
    run = simulate(
        {"slots": 2000, "ues.speed_kmh": 0, "ues.per_cell": 10, "traffic": traffic}, THREE
    )
    arrivals = run.packets.sort_values("slot")
    assert len(arrivals) == pytest.approx(3 * 20 * 10, rel=0.12)
    assert np.ptp(arrivals["ue"].value_counts()) <= 1
    assert np.diff(arrivals["slot"]).std() == pytest.approx(200 / 60, rel=0.2)
    assert (run.slots["feedback_bits"] > 0).mean() < 0.05


@pytest.mark.parametrize(("pooled", "cells"), [(True, {0}), (False, {0, 1, 2})])
def test_cells_train_one_model_together_or_each_its_own(simulate, pooled, cells):
    policy = TINY["online-cvae"] | {"pooled": pooled, "plan": {"type2_period_slots": 1}}
    run = simulate({"policies": {"p": policy}, "ues.speed_kmh": 0, "seed": 3}, THREE)
    first = run.training.query("slot == 20")
    assert set(first["cell"]) == cells
    assert first["labels"].sum() == 6 * 19


def test_only_the_upgraded_cells_run_a_policy_that_names_others(simulate):
    policies = {"mixed": {"preset": "type2-wmmse", "others": "type1-wmmse"}, "type1-wmmse": {}}
    run = simulate({"network.upgraded": [1], "policies": policies, "link": {}}, THREE)
    mixed = run.slots.query("policy == 'mixed'")
    assert (mixed.groupby("cell")["pmi_bits"].max() > 20).tolist() == [False, True, False]
    goodput = mixed.groupby("cell")["goodput_mbps"].sum() / 60 / 10
    row = run.summary().set_index("policy").loc["mixed"]
    assert row["upgraded_spectral_efficiency"] == pytest.approx(goodput[1])
    assert row["other_spectral_efficiency"] == pytest.approx(goodput[[0, 2]].mean())
    assert row["spectral_efficiency"] == pytest.approx(goodput.mean())
    page = twin.report(run).read_text()
    assert "Upgraded cells and the others" in page
    assert "cell-efficiency-cdf" in page and page.count("data:image/png;base64,i") == 2


@pytest.mark.slow
def test_policies_share_their_handovers_and_a_run_repeats_itself(simulate):
    settings = {"ues.speed_kmh": 300, "slots": 200, "policies.oracle": {}}
    first, second = simulate(settings, THREE), simulate(settings, THREE, jobs=2)
    assert ordered(first.slots).equals(ordered(second.slots))
    one, other = (
        rows["cell"].fillna(-1).tolist() for _, rows in ordered(first.slots).groupby("policy")
    )
    assert one == other != one[:6] * 200


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cell.snr_db": 10}, "needs a link budget"),
        ({"channel.model": "cdl-a"}, "needs the path loss"),
        ({"neighbours": {}}, "keep one of the two"),
        ({"network.sites": 3}, r"network\.sites"),
        ({"network.sites": [{"position_m": [0]}], "network.site_distance_m": None}, "position_m"),
        ({"network.sites": FACING}, "no effect beside a list"),
        ({"network": {"sites": [{"position_m": [k, 0]} for k in range(43)]}}, "limit is 128"),
        ({"network.sites": 19, "ues.per_cell": 20}, "limit is 1000"),
        ({"network.upgraded": [3]}, "cells are 0 to 2"),
        ({"ues.count": 7}, "per_cell gives 6"),
        ({"ues.min_distance_m": 200}, "no room"),
        ({"network": None}, r"per_cell: needs a \[network\]"),
        ({"policies.type1-wmmse.others": "oracle"}, "needs a list in network.upgraded"),
    ],
)
def test_a_network_that_cannot_be_is_refused_with_its_key(overrides, message):
    with pytest.raises(InputError, match=message):
        twin.check(THREE, overrides)


def test_cells_that_are_not_upgraded_do_not_count_as_a_learners_fallback(simulate):
    policy = TINY["offline-cvae"] | {"others": "type1-wmmse"}
    run = simulate({"network.upgraded": [1], "policies": {"p": policy}}, THREE)
    assert run.slots.groupby("cell")["model_version"].max().tolist() == [0, 1, 0]
    assert run.summary()["fallback_share"].item() == 0
