from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.calibration import covariance_similarity
from twin.channel import Playback, Site, Terminal, World, generate
from twin.channel.fields import GaussianFields
from twin.nr import Type1
from twin.streams import stream
from twin.world.cell import Cell, Panel
from twin.world.pilots import pilot_matrix

SNR = {"snr_db": 10}
MODELS = ["uma", "umi", "rma", *(f"cdl-{letter}" for letter in "abcde")]


def positions(seed=1, **settings):
    world = World.parse(settings).fitted()
    return Playback(world, partial(stream, seed)).model.positions(np.arange(world.slots))


def power_db(h, axis=None):
    return 10 * np.log10(np.mean(abs(h.astype(complex)) ** 2, axis=axis))


@given(block=st.integers(1, 400), model=st.sampled_from(MODELS), subbands=st.integers(1, 3))
def test_any_block_size_gives_the_same_channel(block, model, subbands):
    settings = {
        "slots": 400,
        "slot_ms": 20,
        "cell": SNR | {"subbands": subbands},
        "ues": {"count": 2},
        "channel": model,
    }
    np.testing.assert_array_equal(generate(block_slots=block, **settings), generate(**settings))


def test_more_ues_or_slots_change_nobodys_channel():
    small, large = generate(slots=500, ues={"count": 2}), generate(slots=3000, ues={"count": 5})
    np.testing.assert_array_equal(small, large[:500, :2])


@pytest.mark.parametrize("model", MODELS)
def test_mean_power_per_antenna_is_one_under_snr_db(model):
    h = generate(slots=4000, cell=SNR, channel=model)
    np.testing.assert_allclose(power_db(h, axis=(0, 2, 3)), 0, atol=1)
    assert power_db(h) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("model", ["uma", "umi"])
def test_the_channel_never_jumps(model):
    h = generate(
        slots=40_000, slot_ms=0.5, cell=SNR | {"subbands": 2}, ues={"count": 2}, channel=model
    )
    steps = np.sqrt(np.mean(abs(np.diff(h, axis=0)) ** 2, axis=3))
    doppler_turn = 2 * np.pi * (30 / 3.6 * 0.5e-3) / Cell().wavelength_m
    assert steps.max() < 3 * doppler_turn


@pytest.mark.parametrize(("columns", "rows", "pols"), [(3, 2, 2), (3, 3, 2), (5, 1, 1), (1, 1, 1)])
def test_the_kernel_equals_a_plain_sum_of_rays(columns, rows, pols):
    cell = {"columns": columns, "rows": rows, "polarisations": pols}
    cell |= {"subbands": 3, "column_spacing": 0.6, "downtilt_deg": 7}
    ues = {"count": 1, "position_m": [120, 30], "heading_deg": 50, "speed_kmh": 3.6}
    h = generate(slots=20, slot_ms=1, cell=cell, ues=ues)[:, 0]
    site, panel = Site(streams=partial(stream, 1, "environment", 0)), Cell(**cell)
    rays = site.rays(np.array([[120.0, 30]]))
    gains, direction = rays.through(panel)
    steering = np.exp(2j * np.pi * direction[:, 0].T @ panel.positions())
    xy = np.array([120, 30]) + np.outer(
        np.arange(20) * 1e-3, [np.cos(np.radians(50)), np.sin(np.radians(50))]
    )
    doppler = np.exp(2j * np.pi * xy @ (rays.arrival()[:, 0] / np.float32(panel.wavelength_m)))
    delay = np.exp(-2j * np.pi * np.outer([-10e6 / 3, 0, 10e6 / 3], rays.delay_s[0]))
    expected = (
        np.einsum("tr,fr,pr,re->tfpe", doppler, delay, gains[:, 0], steering)
        .reshape(h.shape)
        .conj()
    )
    assert np.linalg.norm(h[0] - expected[0]) < 1e-4 * np.linalg.norm(expected[0])
    assert np.linalg.norm(h - expected) < 0.02 * np.linalg.norm(expected)


def test_a_los_ue_driving_across_the_sector_sweeps_the_pmi_in_order():
    ues = {"count": 1, "position_m": [100, -120], "heading_deg": 90}
    h = generate(slots=5700, cell=SNR, ues=ues, channel={"los": "los"})
    snapshots = (h @ pilot_matrix(Cell(tilt_deg=10)).conj()).reshape(57, 100, 1, 8).swapaxes(0, 1)
    beams = (Type1(4, 1).search(snapshots)["i11"] + 8) % 16 - 8
    y = -120 + (np.arange(57) + 0.5) * 100 * 0.005 * 30 / 3.6
    assert (np.diff(beams) <= 0).all()
    np.testing.assert_allclose(beams, -8 * y / np.sqrt(y**2 + 100**2 + 23.5**2), atol=0.8)


def test_a_ue_that_approaches_has_a_positive_doppler():
    ues = {"count": 1, "position_m": [240, 0], "heading_deg": 180}
    row = generate(slots=4000, slot_ms=1, cell=SNR, ues=ues, channel={"los": "los"})[
        :, 0, 0, 0
    ].conj()
    peak_hz = np.fft.fftfreq(4000, 1e-3)[abs(np.fft.fft(row)).argmax()]
    assert peak_hz == pytest.approx(30 / 3.6 / Cell().wavelength_m, abs=1)


def test_covariance_decorrelates_over_tens_of_metres():
    h = generate(cell=SNR, channel={"los": "nlos"})[:, :, 0].swapaxes(0, 1)
    at_5, at_20, at_100 = covariance_similarity(h, 120, [1, 4, 20])
    assert at_5 > 0.85
    assert at_5 - 0.05 > at_20 > at_100 + 0.1


def test_two_ues_at_one_place_share_their_conditions():
    there = {"count": 1, "position_m": [150, 20], "speed_kmh": 0}
    h = generate(slots=5, ues={"groups": [there, {"count": 1}, there]})
    np.testing.assert_array_equal(h[:, 0], h[:, 2])
    np.testing.assert_array_equal(h[0, 0], h[4, 0])


def test_a_ue_that_comes_back_finds_the_same_conditions(tmp_path):
    (tmp_path / "track.csv").write_text("time_s,x_m,y_m\n0,100,-100\n20,100,100\n40,100,-100\n")
    h = generate(slots=8000, ues={"track_path": "track.csv"}, channel={"los": "nlos"})[:, 0, 0]
    out, back = h[:4000].reshape(10, 400, 32), h[:3999:-1].reshape(10, 400, 32)
    assert np.ptp(power_db(out, axis=(1, 2))) > 8
    np.testing.assert_allclose(power_db(out, axis=(1, 2)), power_db(back, axis=(1, 2)), atol=1.5)


def test_los_changes_smoothly_and_as_often_as_the_table_says():
    xy = 100 * np.stack([np.cos(turn := np.arange(0, 2 * np.pi, 0.002)), np.sin(turn)], axis=1)
    shares = np.array([Site(streams=partial(stream, seed)).los_share(xy) for seed in range(150)])
    assert shares.mean() == pytest.approx(0.3477, abs=0.03)
    assert abs(np.diff(shares)).max() < 0.35
    assert np.mean((shares > 0) & (shares < 1)) < 0.1


def test_fields_have_the_standards_correlation():
    xy = np.array([[0, 0], [25, 0], [0, 50], [60, 80]]) + 300.0
    values = GaussianFields([50] * 5000, stream(0)).at(xy)
    np.testing.assert_allclose(values.T @ values[:, 0] / 5000, np.exp([0, -0.5, -1, -2]), atol=0.06)


def test_large_scale_parameters_have_the_tables_moments():
    drawn = [
        Site(streams=partial(stream, seed)).large_scale(np.array([[100.0, 0]]), False)
        for seed in range(1500)
    ]
    shadowing, asd = np.array(
        [(each.shadowing_db[0], np.log10(each.spreads_deg[0, 0])) for each in drawn]
    ).T
    assert shadowing.std() == pytest.approx(6, abs=0.3)
    assert np.corrcoef(shadowing, asd)[0, 1] == pytest.approx(-0.6, abs=0.05)


def test_a_site_may_stand_anywhere_and_face_any_way():
    site = Site(los="los", position_m=(500, -200))
    rays = site.rays(np.array([[500.0, -100]]))
    assert np.degrees(rays.aod[0, 0]) == pytest.approx(90)
    assert site.path_loss_db(np.array([[500.0, -100]]), True)[0] == pytest.approx(78.70, abs=0.01)
    facing, away = (abs(rays.through(Panel(), bearing)[0][0, 0, 0]) for bearing in (90, 270))
    assert 20 * np.log10(facing / away) == pytest.approx(30 - 12 * (13.22 / 65) ** 2, abs=0.01)


def test_a_panel_tilted_at_the_ue_sees_it_on_boresight():
    rays = Site(los="los").rays(np.array([[23.5, 0]]))
    gains, direction = rays.through(Panel(downtilt_deg=45, polarisations=1))
    np.testing.assert_allclose(direction[:, 0, 0], 0, atol=1e-6)
    assert abs(gains[0, 0, 0]) ** 2 / rays.power[0, 0] == pytest.approx(10**0.8, rel=1e-4)


@pytest.mark.parametrize(("high_loss", "wall_db"), [(False, 11.88), (True, 22.85)])
def test_walls_cost_what_the_table_says(high_loss, wall_db):
    xy, indoors = np.array([[150.0, 0]]), Terminal(indoor=True, high_loss=high_loss)
    sites = [Site(streams=partial(stream, seed)) for seed in range(1000)]
    large = [site.large_scale(xy, False, indoors) for site in sites]
    extra = (
        np.mean([each.shadowing_db - each.gain_db for each in large])
        - sites[0].path_loss_db(xy, False)[0]
    )
    assert extra == pytest.approx(wall_db + 0.5 * 25 / 3, abs=0.7)


@pytest.mark.parametrize("model", ["uma", "umi"])
def test_below_6_ghz_a_wall_costs_20_db_and_each_link_has_its_own_uniform_depth(model):
    xy, indoors = stream(0).uniform(100, 9000, (5000, 2)), Terminal(indoor=True)
    sites = [Site(model, 5.9, number=number) for number in (0, 1)]
    large = [site.large_scale(xy, False, indoors) for site in sites]
    walls_db = [e.shadowing_db - e.gain_db - sites[0].path_loss_db(xy, False) for e in large]
    np.testing.assert_allclose(
        np.percentile(walls_db, [0, 25, 50, 75, 100]), np.linspace(20, 32.5, 5), atol=0.2
    )
    assert abs(np.corrcoef(walls_db)[0, 1]) < 0.05
    assert large[0].shadowing_db.std() == pytest.approx(7, abs=0.3)


@pytest.mark.parametrize(
    ("model", "ghz", "same"),
    [("uma", 2.1, False), ("umi", 5.9, False), ("uma", 6, True), ("rma", 2.1, True)],
)
def test_low_and_high_loss_is_the_default_except_in_towns_below_6_ghz(model, ghz, same):
    world = {"slots": 1, "cell": {"carrier_ghz": ghz}, "channel": model}
    default, chosen = (
        generate(ues={"indoor_fraction": 1} | choice, **world)
        for choice in ({}, {"high_loss_fraction": 0.5})
    )
    assert np.array_equal(default, chosen) == same


def test_a_high_loss_fraction_takes_effect_below_6_ghz():
    indoors = {"count": 100, "indoor_fraction": 1}
    low, high = (
        power_db(generate(slots=1, ues=indoors | {"high_loss_fraction": share}), (0, 2, 3))
        for share in (0, 1)
    )
    assert np.mean(low - high) == pytest.approx(22.85 - 11.88, abs=1)


def test_the_link_budget_gives_thermal_noise_and_path_loss():
    assert 10 * np.log10(Cell().noise_power) == pytest.approx(-174 + 70 + 9 - 46)
    ues = {"count": 1, "position_m": [200, 0]}
    settings = {
        "slots": 50,
        "cell": {"element": "isotropic", "polarisations": 1},
        "ues": ues,
        "channel": {"los": "nlos"},
    }
    assert np.mean([power_db(generate(seed, **settings)) for seed in range(200)]) == pytest.approx(
        -110.0, abs=1.2
    )


@given(
    seed=st.integers(0, 999),
    mobility=st.sampled_from(["straight", "waypoint", "street-grid"]),
    sector=st.sampled_from([60, 120, 360]),
)
def test_ues_keep_their_speed_and_stay_in_the_sector(seed, mobility, sector):
    xy = positions(
        seed, slots=3000, slot_ms=100, ues={"count": 2, "mobility": mobility, "sector_deg": sector}
    ) @ [1, 1j]
    assert 34.99 < abs(xy).min() <= abs(xy).max() < 250.01
    assert abs(np.angle(xy, deg=True)).max() < sector / 2 + 0.01
    steps = abs(np.diff(xy, axis=0))
    assert np.median(steps) == pytest.approx(3 / 3.6)
    assert steps.max() < 3 / 3.6 + 1e-6
    if mobility == "street-grid":
        assert (
            np.minimum(abs(np.sin(np.pi * xy.real / 50)), abs(np.sin(np.pi * xy.imag / 50))).max()
            < 1e-6
        )


def test_groups_and_speed_events_set_each_ues_speed():
    groups = [{"count": 1, "speed_kmh": 0}, {"count": 2}]
    events = [{"kind": "speed", "time_s": 0.5, "ue": 2, "speed_kmh": 72}]
    xy = positions(slots=200, ues={"speed_kmh": 36, "groups": groups}, events=events) @ [1, 1j]
    np.testing.assert_allclose(
        abs(np.diff(xy, axis=0))[[99, 100]] / 0.005, [[0, 10, 10], [0, 10, 20]], atol=1e-6
    )


def test_events_change_only_what_and_when_they_say():
    settings = {"slots": 100, "cell": SNR, "ues": {"count": 4}}
    events = [
        {"kind": "join", "slot": 10, "ue": 0},
        {"kind": "leave", "slot": 20, "ue": [1]},
        {"kind": "join", "slot": 25, "ue": 1},
        {"kind": "block", "slot": 30, "ue": 2, "loss_db": 20, "duration_s": 0.05},
        {"kind": "antenna-failure", "slot": 60, "antennas": [3, 4]},
    ]
    expected = generate(**settings)
    expected[:10, 0] = expected[20:25, 1] = expected[60:, :, :, 3:5] = 0
    expected[30:40, 2] *= 0.1
    np.testing.assert_allclose(
        generate(events=events, block_slots=7, **settings), expected, rtol=1e-6
    )


def test_phases_drift_steadily_and_alike_for_all_ues():
    settings = {"slots": 300, "cell": SNR, "ues": {"count": 2}}
    events = [{"kind": "phase-drift", "slot": 50, "rate_deg_per_s": 20, "duration_s": 1}]
    turn = np.angle(
        generate(events=events, block_slots=64, **settings) / generate(**settings), deg=True
    )[:, :, 0]
    share = np.clip(np.arange(300) - 50, 0, 200) / 200
    np.testing.assert_allclose(
        turn, np.broadcast_to(share[:, None, None] * turn[-1, 0], turn.shape), atol=1e-2
    )
    assert 12 < turn[-1].std() < 28


def test_a_new_environment_starts_at_its_slot():
    settings = {"slots": 400, "cell": SNR, "channel": {"los": "los"}}
    h = generate(
        events=[{"kind": "environment", "slot": 200, "los": "nlos"}], block_slots=77, **settings
    )
    np.testing.assert_array_equal(h[:200], generate(**settings)[:200])
    spectra = (
        np.linalg.svd(part[:, :, 0].swapaxes(0, 1), compute_uv=False) ** 2
        for part in (h[:200], h[200:])
    )
    before, after = (np.median(values[:, 0] / values.sum(axis=1)) for values in spectra)
    assert before > 0.85 > 0.65 > after
