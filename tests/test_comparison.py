import csv
import io
import json

import numpy as np
import pytest
from scipy import stats

import twin
from tests.conftest import SMALL, TINY_OFFLINE, TINY_ONLINE, cli, simulate_into, trace
from tests.synthetic import correlated, write_run
from twin import InputError


def test_the_summary_equals_plain_pandas(simulate):
    events = [{"kind": "leave", "slot": 1500, "ue": 0}]
    run = simulate({"slots": 3000, "seeds": 3, "events": events, "cell.snr_db": 15})
    (row,), present = run.summary().to_dict("records"), run.slots.query("present")
    seeds, ue_rates = (
        present.groupby("seed"),
        present.groupby(["seed", "ue"])["rate"].mean().groupby("seed"),
    )
    expected = {
        "sum_rate": (seeds["rate"].sum() / 3000, 1e-6),
        "p5_ue_rate": (ue_rates.quantile(0.05), 1e-6),
        "geomean_ue_rate": (ue_rates.agg(stats.gmean), 1e-6),
        "fairness": (ue_rates.agg(lambda r: r.mean() ** 2 / (r**2).mean()), 1e-6),
        "median_angle_deg": (seeds["angle_deg"].median(), 0.1),
        "sgcs": (seeds["angle_deg"].agg(lambda a: (np.cos(np.radians(a)) ** 2).mean()), 2e-4),
        "feedback_bits": (seeds["feedback_bits"].mean(), 1e-6),
    }
    for name, (values, tolerance) in expected.items():
        half = stats.t.ppf(0.975, 2) * stats.sem(values)
        assert row[name] == pytest.approx(values.mean(), abs=tolerance), name
        high = min(values.mean() + half, 1 if name in ("fairness", "sgcs") else np.inf)
        ends = pytest.approx([max(values.mean() - half, 0), high], abs=4 * tolerance)
        assert [row[f"{name}_low"], row[f"{name}_high"]] == ends, name
    assert row["cqi_saturated"] == pytest.approx((present["cqi"] == 15).mean())


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "memory_slots"), [(1, 1), (1, 30), (3, 300)])
def test_intervals_cover_a_known_difference_95_times_in_100(tmp_path, seeds, memory_slots):
    rng, trials, covered = np.random.default_rng(seeds), 40, []
    for batch in range(10):
        shared = 20 + correlated(rng, 200, seeds, 2000, 1)
        rates = {
            f"p{k}": shared + 0.3 + correlated(rng, memory_slots, seeds, 2000, 1)
            for k in range(trials)
        }
        table = twin.compare(write_run(tmp_path / str(batch), {"base": shared} | rates)).differences
        rows = table.query("metric == 'sum_rate'")
        covered += ((rows["low"] < 0.3) & (rows["high"] > 0.3)).tolist()
    assert len(covered) == 400
    assert 0.92 <= np.mean(covered) <= 0.98


def test_online_is_set_against_offline_with_its_training_cost(simulate):
    comparison = twin.compare(simulate({"policies.off": TINY_OFFLINE, "policies.on": TINY_ONLINE}))
    assert ["on", "off"] in comparison.crossings[["policy", "against"]].to_numpy().tolist()
    costs = comparison.summary[["training_jobs", "training_s", "online_steps", "offline_steps"]]
    assert costs.to_numpy().tolist() == [[0, 0, 0, 0], [0, 0, 0, 4], [2, 0.05, 16, 0]]


def test_runs_of_one_world_are_paired_and_others_never(simulate):
    base, oracle = simulate({"seeds": 3}), {"policies": {"oracle": {}}, "seeds": 2}
    paired = twin.compare(base, simulate(oracle)).differences
    assert paired.equals(twin.compare(simulate({"policies.oracle": {}, "seeds": 2})).differences)
    assert set(paired["seeds"]) == {2}
    for elsewhere in {"ues.speed_kmh": 31}, {"feedback.delay_slots": 0}, {"seed": 9}:
        apart = twin.compare(base, simulate(oracle | elsewhere))
        assert apart.differences.empty and apart.crossings.empty and len(apart.summary) == 2


def test_one_name_with_other_settings_is_another_policy(simulate):
    runs = simulate(), simulate({"seed": 2}), simulate({"policies.type1-wmmse.precoder": "rzf"})
    summary = twin.compare(*runs).summary
    assert summary[["policy", "seeds"]].to_numpy().tolist() == [
        ["type1-wmmse", 2],
        ["type1-wmmse (run2)", 1],
    ]


def test_seeds_on_a_trace_are_said_to_cover_one_drop(simulate):
    twin.export_channel(SMALL, "h.npy")
    comparison = twin.compare(simulate(trace("h.npy") | {"seeds": 3}))
    assert comparison.summary["interval"].tolist() == ["blocks"]
    assert "covers one drop" in comparison.to_text()


def test_an_unknown_baseline_is_refused(simulate):
    with pytest.raises(InputError, match="did you mean 'type1-wmmse'"):
        twin.compare(simulate(), baseline="type1-wmse")


@pytest.mark.slow
def test_names_stay_text_in_every_output(tmp_path):
    names = [
        'say "hi", it\'s',
        "../../a/b\\c",
        r"$\frac$ 50% & _x",
        "<script>alert(1)</script>",
        "=1+1",
        "[red]x[/red]",
    ]
    run = simulate_into(
        tmp_path / "deep/er/out",
        {"policies": dict.fromkeys(names, "type1-wmmse") | {names[1]: TINY_ONLINE}},
    )
    assert set(run.slots["policy"]) == set(names)
    assert {path.parent for path in tmp_path.rglob("*.safetensors")} == {run.path / "models"}
    printed = cli("compare", run.path, "--figures", "figures", "--figure-format", "svg")
    assert all(name in printed.stdout for name in names)
    assert len(list(tmp_path.glob("figures/*.svg"))) == 8
    for ending in "csv", "json", "tex":
        assert cli("compare", run.path, "--out", f"out.{ending}").returncode == 0
    cells = [
        row["policy"] for row in csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    ]
    assert cells == [*names[:4], "'=1+1", names[5]]
    assert [
        row["policy"] for row in json.loads((tmp_path / "out.json").read_text())["summary"]
    ] == names
    assert r"\$\textbackslash{}frac\$ 50\% \& \_x &" in (tmp_path / "out.tex").read_text()


def test_compare_and_report_show_only_the_chosen_policies_and_the_baseline():
    run = write_run("r", dict.fromkeys(["first", "second", "third"], np.ones((2, 20, 1))))
    assert twin.compare(run, policies=["third"], baseline="first").policies == ["first", "third"]
    printed = cli("compare", "r", "--policy", "first", "--policy", "third", "--format", "json")
    assert [row["policy"] for row in json.loads(printed.stdout)["summary"]] == ["first", "third"]
    assert cli("report", "r", "--policy", "third").returncode == 0
    assert '"second"' not in (page := run.folder.report.read_text()) and '"third"' in page
    with pytest.raises(InputError, match="did you mean 'third'"):
        twin.compare(run, policies=["thrid"])
