"""The report in a real browser, on screen and on paper."""

import io
import re
import shutil
import unicodedata

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import twin
from tests.conftest import HOSTILE, SMALL, TINY_ONLINE, simulate_into, trace
from tests.synthetic import write_sweep


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report with no network, and fails on any error of its scripts."""
    page, faults = browser.new_page(offline=True, viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent))

    def load(path):
        page.goto(path.absolute().as_uri())
        return page

    yield load
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    settings = {"seeds": 2, "policies": {"type1-wmmse": {}, "oracle": {}, HOSTILE: TINY_ONLINE}}
    settings |= {"events": [{"kind": "block", "slot": 30, "ue": 1}]}
    run = simulate_into(tmp_path_factory.mktemp("r"), settings | {"sweep.cell.snr_db": [10, 0]})
    twin.report(run, window_s=0.005)
    return run


def printed(page):
    return [each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def squeezed(text):
    return re.sub(r"\s", "", unicodedata.normalize("NFKC", text))


def test_the_answer_comes_first_and_the_terms_and_events_are_explained(sweep, opened):
    page = opened(sweep.folder.report)
    sections = page.eval_on_selector_all("section", "all => all.map(each => each.id)")
    assert sections[:3] == ["verdict", "figures", "replay"]
    assert page.title() == "scenario: twin report"
    assert "at 0.15 s: UE 1 blocked by 20 dB" in page.inner_text("#rate-over-time figcaption")
    assert {"Overtakes", "Recovery"} <= set(page.locator("#terms dt").all_inner_texts())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]


def test_pointing_reads_the_logged_value_at_the_chosen_point(sweep, opened):
    page = opened(sweep.folder.report)
    page.select_option("#point", "cell.snr_db = 0")
    page.hover("#rate-over-time > svg", position={"x": 300, "y": 100})
    time_s, value = re.search(
        r"Time \(s\): ([\d.]+).*type1-wmmse: ([\d.]+)",
        page.inner_text("#rate-over-time .readout"),
        re.S,
    ).groups()
    slot = round(float(time_s) / 0.005)
    rows = sweep.slots.query(f"policy == 'type1-wmmse' and slot == {slot} and `cell.snr_db` == 0")
    assert float(value) == pytest.approx(rows["rate"].sum() / 2, rel=1e-3)


def test_a_hidden_policy_leaves_every_figure_and_the_replay_and_comes_back(sweep, opened):
    page = opened(sweep.folder.report)
    curves, maps = page.locator("[data-policy='type1-wmmse']"), page.locator("canvas:visible")
    before = curves.count(), maps.count()
    assert before[0] > 4 and before[1] == 3
    for expected in (0, 2), before:
        page.locator("#rate-cdf button", has_text="type1-wmmse").click()
        assert (curves.count(), maps.count()) == expected


def test_the_replay_follows_its_slider_and_a_map_can_be_enlarged(sweep, opened):
    page = opened(sweep.folder.report)
    last = page.locator("#maps figure").last
    before, small = last.locator("canvas").screenshot(), last.locator("canvas").bounding_box()
    page.fill("#time", "7")
    rows = sweep.slots.query("policy == @HOSTILE and seed == 1 and slot == 7 and `cell.snr_db` > 0")
    assert last.locator("span").inner_text() == f"{HOSTILE}: {rows['rate'].sum():.1f} bit/s/Hz"
    assert last.locator("canvas").screenshot() != before
    last.get_by_text("Enlarge").click()
    assert 340 <= small["width"] < 0.6 * last.locator("canvas").bounding_box()["width"]


def test_every_policy_is_replayed_and_printed_with_its_name(simulate, opened):
    names = [f"policy-{letter}" for letter in "abcdefghijklmnopq"]
    page = opened(twin.report(simulate({"slots": 4, "policies": dict.fromkeys(names, "oracle")})))
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    found = [(re.findall(r"(policy-\w): [\d.]+ bit", s.extract_text()), s) for s in sheets]
    assert [name for own, _ in found for name in own] == names
    for own, sheet in found:
        assert len(own) == sum(each.image.size == (900, 900) for each in sheet.images)


def test_the_replay_of_a_trace_needs_no_positions(simulate, opened):
    twin.export_channel(SMALL, "h.npy")
    page = opened(twin.report(simulate(trace("h.npy"))))
    assert "has no positions" in page.inner_text("#replay") and page.locator("canvas").count() == 1


@pytest.mark.slow
def test_every_cell_of_a_wide_sweep_is_on_the_screen_and_reaches_the_paper(opened):
    rng, long = np.random.default_rng(0), "a_policy_with_a_name_that_goes_on_and_on_and_on"
    fixed = {f"policies.{long}.belief.key_{k}": f"a_value_of_some_length_{k}" for k in range(4)}
    points = [
        (fixed | {"k": k}, {name: rng.uniform(0, 99, (2, 8, 1)) for name in ("a", "b", long)})
        for k in range(30)
    ]
    page = opened(twin.report(write_sweep("r", points, [(4, "block")])))
    assert "no frames" in page.inner_text("#replay")
    right = (
        "Math.max(...[...document.querySelectorAll('td')].map(c => c.getClientRects()[0].right))"
    )
    assert page.evaluate(right) <= 1280
    rows = page.eval_on_selector_all("tr", "all => all.map(row => row.textContent)")
    paper, place = squeezed("".join(printed(page))), 0
    assert len(rows) > 400
    for row in map(squeezed, rows):
        place = paper.index(row, place) + len(row)
