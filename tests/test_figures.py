"""The figures."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from scipy import stats

import twin
from tests.conftest import HOSTILE, TINY_ONLINE, simulate_into
from tests.synthetic import Learner, write_run
from twin import figures
from twin.analysis.learners import DECISIONS
from twin.analysis.style import colours
from twin.scenario.presets import PRESETS


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    settings = {"seeds": 3, "policies": {"type1-wmmse": {}, "oracle": {}, HOSTILE: TINY_ONLINE}}
    settings |= {"events": [{"kind": "block", "slot": 30}], "sweep": {"cell.snr_db": [10, 0]}}
    return twin.compare(simulate_into(tmp_path_factory.mktemp("figures"), settings), window_s=0.005)


def test_rate_over_time_draws_the_logged_rates_bands_swaps_and_events(comparison):
    ax = figures.rate_over_time(comparison, point={"cell.snr_db": 0})
    slots = comparison.runs[0].slots.query("policy == 'type1-wmmse' and `cell.snr_db` == 0")
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), slots.groupby("slot")["rate"].sum() / 3, rtol=1e-5
    )
    swaps = [line.get_xdata().tolist() for line in ax.lines if line.get_marker() == "v"]
    assert swaps == [[0.125, 0.225]] * 3
    assert len(ax.collections) == 2 and ax.texts[0].get_text() == "all UEs blocked by 20 dB"


@pytest.mark.parametrize("draw", [figures.rate_over_time, figures.paired_gain])
def test_a_smoothed_curve_states_its_window_and_never_falls_before_its_cause(draw):
    falls = np.where(np.arange(400) < 200, 9.0, 5.0)[None, :, None]
    run = write_run("r", {"base": 0 * falls, "falls": falls})
    ax = draw(twin.compare(run, window_s=0.5), policies=["falls"])
    time_s, rate = ax.lines[0].get_data()
    assert time_s[rate < 9][0] == pytest.approx(2) and time_s[rate == 5][0] == pytest.approx(2.49)
    assert "trailing mean over 0.5 s" in ax.get_xlabel()


def test_paired_gain_has_the_band_of_the_differences_however_the_drops_differ():
    drops, gains = np.array([5.0, 50, 20]), np.array([1.0, 1.2, 1.1])
    rates = {"base": drops, "other": drops + 7, "better": drops + 7 + gains}
    run = write_run("r", {k: np.tile(v[:, None, None], (1, 100, 1)) for k, v in rates.items()})
    ax = figures.paired_gain(run, baseline="other", policies=["better"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    expected = stats.t.interval(0.95, 2, 1.1, stats.sem(gains))
    assert (band.min(), band.max()) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(twin.InputError, match="did you mean 'other'"):
        figures.paired_gain(run, baseline="othre")


@pytest.mark.parametrize(("seeds", "rows"), [(1, 1), (5, 5), (16, 1)])
def test_each_kind_of_decision_has_its_own_mark_at_its_time(seeds, rows):
    decisions = [(10 * k, kind) for k, kind in enumerate(DECISIONS, 1)]
    learners = {"on": Learner("online-cvae", [decisions] * seeds)}
    ax = figures.rate_over_time(write_run("r", {"on": np.ones((seeds, 100, 1))}, learners=learners))
    marks = [line for line in ax.lines if line.get_marker() != "None"]
    looks = {(m.get_marker(), m.get_markerfacecolor(), *m.get_xdata()) for m in marks}
    assert len({look[:2] for look in looks}) == len(DECISIONS)
    assert sorted(time_s for *_, time_s in looks) == pytest.approx([s / 100 for s, _ in decisions])
    assert len({mark.get_ydata()[0] for mark in marks}) == rows
    assert len(ax.get_legend().texts) == 1 + (seeds > 1) + len(DECISIONS) + 1


def test_the_labels_of_close_events_overprint_neither_each_other_nor_the_curves():
    events = [(500, "phase-drift"), (505, "block"), (510, "environment"), (995, "antenna-failure")]
    ax = figures.rate_over_time(write_run("r", {"p": np.arange(1e3)[None, :, None]}, events))
    ax.figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in (*ax.texts, ax.lines[0])]
    assert len(ax.texts) == 4 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert max(box.x1 for box in boxes) <= ax.bbox.x1


def test_each_preset_has_a_colour_of_its_own_whatever_else_ran():
    together = colours([*PRESETS, "mine"])
    pairs = combinations(np.array([*map(to_rgb, together.values())]), 2)
    assert min(np.linalg.norm(a - b) for a, b in pairs) > 0.25
    assert all(colours(["mine", name])[name] == together[name] for name in PRESETS)


def test_cumulative_gain_ends_at_the_paired_difference(comparison):
    row = comparison.differences.query("metric == 'sum_rate' and policy == @HOSTILE").iloc[0]
    assert figures.cumulative_gain(comparison).lines[0].get_ydata()[-1] == pytest.approx(
        row["difference"] * 0.3, rel=1e-4
    )


@pytest.mark.parametrize(
    ("draw", "column"), [(figures.rate_cdf, "rate"), (figures.angle_cdf, "angle_deg")]
)
def test_a_cdf_is_that_of_the_logged_column(comparison, draw, column):
    values = (
        comparison.runs[0]
        .slots.query("policy == 'type1-wmmse' and `cell.snr_db` == 10")[column]
        .dropna()
    )
    x, y = draw(comparison).lines[0].get_data()
    np.testing.assert_allclose(y[1:], np.sort(values).searchsorted(x[1:]) / len(values), atol=2e-3)


def test_a_policy_has_one_colour_in_every_figure(comparison):
    drawn = [figures.rate_over_time, figures.cumulative_gain, figures.rate_cdf, figures.angle_cdf]
    drawn += [figures.rate_against_bits, figures.training_curves, figures.sweep_curves]
    drawn += [figures.paired_gain]
    used = {to_hex(draw(comparison, policies=[HOSTILE]).lines[0].get_color()) for draw in drawn}
    assert len(used) == 1
    assert used != {to_hex(figures.rate_cdf(comparison).lines[0].get_color())}


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_a_figure_in_the_users_axes_saves_in_each_format(comparison, ending, start):
    own = Figure().subplots()
    assert figures.ue_heat_map(comparison, HOSTILE, ax=own) is own
    assert figures.save(own, f"figure.{ending}").read_bytes().startswith(start)


def test_events_whose_words_do_not_fit_are_numbered_and_explained():
    events = [(500 + 30 * k, f"a-long-name-of-a-plug-in-{k}") for k in range(6)]
    ax = figures.rate_over_time(write_run("r", {"p": np.ones((1, 1000, 1))}, events))
    assert [text.get_text() for text in ax.texts] == list("123456")
    assert ax.get_legend().texts[-1].get_text() == "6: a-long-name-of-a-plug-in-5"


def test_no_two_lines_of_a_sweep_look_alike(simulate):
    sweep = {"cell.snr_db": [0, 10], "ues.speed_kmh": list(range(12))}
    ax = figures.sweep_curves(simulate({"slots": 2, "sweep": sweep}))
    assert len({line._unscaled_dash_pattern for line in ax.lines}) == len(ax.lines) == 12


def test_curves_are_drawn_on_the_seeds_that_all_policies_ran_and_bands_stop_at_zero():
    drops = np.array([0.1, 3, 50])[:, None, None] * np.ones((100, 1))
    ax = figures.rate_over_time(write_run("r", {"all": drops, "some": drops[:2]}))
    np.testing.assert_allclose([line.get_ydata()[0] for line in ax.lines], 1.55)
    assert ax.get_title("left") == "2 seeds"
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == 0
