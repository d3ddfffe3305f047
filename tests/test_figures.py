"""The figures, and the report in a real browser."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import twin
from tests.conftest import SMALL, TINY_ONLINE, simulate_into, trace
from twin import figures

HOSTILE = "_</script><script>document.title='run'</script><img src=x> $a^$"
# Runs after the page's own script: moves the slider, and leaves what it saw in the page.
PROBE = """<script>
const shot = () => document.querySelector("canvas").toDataURL();
const before = shot();
slider.value = 7;
slider.dispatchEvent(new Event("input"));
window.onload = () => {
  const broken = [...document.images].filter((image) => !image.naturalWidth).length;
  const moved = shot() !== before;
  document.body.dataset.probe = `moved ${moved} images ${document.images.length} broken ${broken}`;
};
</script>"""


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
    assert [line.get_xdata().tolist() for line in ax.lines if line.get_marker() == "v"] == [
        [0.125, 0.225]
    ]
    assert len(ax.collections) == 2 and [text.get_text() for text in ax.texts] == ["block"]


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
    colours = {to_hex(draw(comparison, policies=[HOSTILE]).lines[0].get_color()) for draw in drawn}
    assert len(colours) == 1
    assert colours != {to_hex(figures.rate_cdf(comparison).lines[0].get_color())}


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_a_figure_in_the_users_axes_saves_in_each_format(comparison, ending, start):
    own = Figure().subplots()
    assert figures.ue_heat_map(comparison, HOSTILE, ax=own) is own
    assert figures.save(own, f"figure.{ending}").read_bytes().startswith(start)


def rendered(page, tmp_path):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    return subprocess.run(
        [browser, *arguments, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout


def test_the_report_works_offline_in_a_browser(comparison, tmp_path):
    page = twin.report(comparison.runs[0], tmp_path / "report.html")
    assert not re.search(r"""(src|href)=["'](?!data:)|https?://|@import""", page.read_text())
    dom = rendered(page, tmp_path)
    assert 'data-probe="moved true images 8 broken 0"' in dom
    assert re.findall(r'<section id="(\w+)"', dom)[0] == "verdict"
    assert "<title>scenario: twin report</title>" in dom
    assert dom.count("<canvas") == 3 and ">0.04 s</output>" in dom
    slots = comparison.runs[0].slots.query(
        "policy == @HOSTILE and seed == 1 and slot == 7 and `cell.snr_db` == 10"
    )
    assert f"&lt;img src=x&gt; $a^$: {slots['rate'].sum():.1f} bit/s/Hz</figcaption>" in dom


def test_the_replay_of_a_trace_needs_no_positions(simulate, tmp_path):
    twin.export_channel(SMALL, "h.npy")
    dom = rendered(twin.report(simulate(trace("h.npy"))), tmp_path)
    assert "moved true" in dom and "has no positions" in dom


def test_a_folder_without_beams_gets_a_report_without_a_replay(simulate):
    run = simulate()
    shutil.rmtree(run.path / "beams")
    page = twin.report(run).read_text()
    assert 'id="verdict"' in page and 'id="replay"' not in page
