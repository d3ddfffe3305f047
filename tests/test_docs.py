"""The manual's code runs, and what was released still opens and installs."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import twin
from tests.conftest import ROOT, SMALL, cli
from twin.logs.schema import DATASETS
from twin.mac.settings import LINK_COLUMNS

FORMAT_1, RELEASED = ROOT / "tests/data/format1", ROOT / "tests/data/released"


def blocks(page):
    return re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("tutorial.md", "speeds.svg"),
        ("plugins.md", "results/object"),
        ("logs.md", "results/small"),
        ("stepping.md", "results/stepped"),
        ("schemes.md", "results/schemes"),
        ("datasets.md", "data.npz"),
        (RELEASED / "tutorial.md", "speeds.svg"),
        (RELEASED / "plugins.md", "results/object"),
        (RELEASED / "logs.md", "results/small"),
    ],
)
def test_a_pages_commands_and_code_run(page, made, tmp_path):
    names = {}
    sys.path.append(str(tmp_path))
    for language, code in blocks(page):
        if file := re.match(r"# (\w+\.(?:toml|py))\n", code):
            Path(file[1]).write_text(code)
        elif language == "sh":
            for line in code.splitlines():
                result = cli(*shlex.split(line)[1:])
                assert result.returncode == 0, result.stderr
        elif language != "console":  # the examples' commands, which have their own tests
            exec(code, names)
    assert Path(made).exists()


def test_the_worked_belief_is_short():
    assert len(blocks("plugins.md")[0][1].splitlines()) < 40


def test_the_log_page_names_every_column():
    text = (ROOT / "docs/logs.md").read_text("utf-8")
    columns = [
        field.name for name, fields in DATASETS.items() if name != "beams" for field in fields
    ]
    assert [name for name in [*columns, *LINK_COLUMNS] if f"`{name}`" not in text] == []


def test_the_data_set_page_names_every_array_and_pmi_field():
    text = (ROOT / "docs/datasets.md").read_text("utf-8")
    data = twin.dataset(SMALL, None, {"slots": 1, "cell.subbands": 2}, schemes=["etype2"])
    names = [re.sub(r"e?type\d", "NAME", name) for name in data]
    names += [field for array in data.values() for field in array.dtype.names or ()]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    ("layout", "subbands", "kind", "settings"),
    [
        ([4, 1], 1, "type1", {}),
        ([4, 1], 3, "type1", {"mode": 2}),
        ([4, 2], 3, "type1", {"mode": 2}),
        ([2, 2], 3, "type1", {}),
        ([2, 1], 1, "type2", {}),
        ([4, 2], 3, "type2", {"psk": 4}),
        ([4, 2], 3, "type2", {"subband_amplitude": True}),
        ([2, 2], 3, "type2", {"subband_amplitude": True, "beams": 3}),
        ([4, 1], 2, "etype2", {"combination": 1}),
        ([4, 2], 13, "etype2", {"combination": 6}),
        ([4, 4], 26, "etype2", {"combination": 8}),
    ],
)
def test_the_data_set_pages_formulas_rebuild_the_vectors(layout, subbands, kind, settings):
    page = {}
    for _, code in blocks("datasets.md"):
        if re.search("^def ", code, re.M):
            assert "twin" not in code
            exec(code, page)
    cell = {"ports": 2 * layout[0] * layout[1], "port_layout": layout, "subbands": subbands}
    world = {"slots": 2, "ues.count": 20, "cell": cell | {"snr_db": 0}}
    data = twin.dataset(SMALL, None, world, schemes={"own": {"kind": kind} | settings})
    stated = {key: settings[key] for key in settings.keys() - {"beams", "combination"}}
    stated |= {"subbands": subbands} if kind == "etype2" else {}
    rebuilt = [page[kind](pmi, *data["layout"], **stated) for pmi in data["own_pmi"]]
    np.testing.assert_allclose(rebuilt, data["own"], atol=1e-5)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    links = [
        (page.parent / path if path else page, anchor)
        for page in pages
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 30
    assert [path for path, _ in links if not path.exists()] == []
    assert [
        (path, anchor) for path, anchor in links if anchor and anchor not in anchors(path)
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_api_page_is_up_to_date_and_has_every_public_name():
    page = subprocess.check_output([sys.executable, ROOT / "docs/make_api.py"], encoding="utf-8")
    assert page == (ROOT / "docs/api.md").read_text("utf-8")
    public = [name for name in twin.__all__ if not inspect.ismodule(getattr(twin, name))]
    assert [name for name in public if f"### `twin.{name}`" not in page] == []


def test_a_run_folder_and_models_of_format_1_open_whole(tmp_path, simulate):
    run = twin.load(FORMAT_1)
    assert run.finished and (len(run.slots), len(run.training), len(run.events)) == (120, 3, 6)
    assert run.summary()["sum_rate"].round(3).tolist() == [1.326, 1.549]
    assert len(run.packets) == 12 and twin.report(run, tmp_path / "report.html").exists()
    (offline,), (online,) = FORMAT_1.glob("models/offline-*"), FORMAT_1.glob("models/*-online-*")
    policies = {
        "offline-cvae": {"belief": {"model_path": offline}},
        "online-cvae": {"belief": {"model_path": online}},
    }
    served = simulate({"seed": 2, "ues.count": 2, "policies": policies}).slots.query("slot > 0")
    assert (served["model_version"] == 1).all()


@pytest.mark.slow
def test_the_wheel_runs_a_bundled_scenario_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", "dist", ROOT], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", "site", *tmp_path.glob("dist/*.whl")], check=True
    )
    installed = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = subprocess.check_output(
        [sys.executable, "-c", "import twin; print(twin.__file__)"], text=True, **installed
    )
    assert Path(where.strip()).is_relative_to(tmp_path)
    result = cli("run", "quickstart", "--policy", "type1-ezf", "--set", "slots=20", **installed)
    assert result.returncode == 0, result.stderr
    assert cli("report", "results/quickstart", **installed).returncode == 0


def test_a_new_policy_is_paired_with_those_of_a_format_1_folder():
    new = twin.run(FORMAT_1 / "scenario.toml", "new", policies=["tracked"])
    paired = twin.compare(FORMAT_1, new, baseline="offline").differences
    assert set(paired.query("metric == 'sum_rate'")["policy"]) == {"online", "tracked"}
