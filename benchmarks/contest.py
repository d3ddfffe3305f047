"""python -m benchmarks.contest [STUDY]... makes the tables and figures of docs/policies.md.

Runs are kept in results/contest-runs, so a second call only redraws. The studies on
quadriga_uma.mat need TWIN_REFERENCE_DATA.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import twin
from twin import figures
from twin.analysis.digest import BINS
from twin.analysis.intervals import over_blocks, over_seeds, resampling_weights
from twin.analysis.metrics import METRICS
from twin.analysis.style import axes, colours, legend
from twin.analysis.tables import number
from twin.reproduce import markdown
from twin.scenario.loading import Document

OUT, RUNS = Path("results/contest"), Path("results/contest-runs")
TUNED = Document.read("challenge").tables["policies"]
RIVAL = "offline-cvae"
ADAPTIVE = {"preset": "adaptive"}
QUARTER = {
    "adaptive, quarter of the rival's bits": ADAPTIVE | {"plan": {"bits_per_ue_slot": 2.5}},
    "adaptive, 4 bits": ADAPTIVE | {"plan": {"bits_per_ue_slot": 4}},
}
SHORT = {"slots": 3000, "seeds": 3}


def run(name, overrides, scenario="challenge", **options):
    return twin.sweep(scenario, RUNS / name, overrides, update=True, **options)


def quadriga():
    path = Path(os.environ["TWIN_REFERENCE_DATA"]) / "traces/quadriga_uma.mat"
    layout = {"axes": ["ue", "antenna", "slot"], "antenna_order": ["column", "row", "pol"]}
    return {"channel": {"model": "trace", "path": path, **layout}}


def tuned(name, **changes):
    return {"preset": name} | TUNED[name] | changes


def resampled(series, metric):
    """A measure as (seed, resample), where resample 0 is the run itself."""
    found = []
    for result in series.results.values():
        totals = result.digest.totals
        found.append(METRICS[metric].of(totals.weighted(resampling_weights(len(totals.slots)))))
    return np.array(found)


def ratio(group, policy, baseline, metric):
    """The mean of the seeds' own ratios, with its interval. One drop is resampled over time."""
    ratios = np.divide(*(resampled(group.series[name], metric) for name in (policy, baseline)))
    if group.point.one_drop:
        return number(ratios[0, 0], 2, over_blocks(ratios[0], BINS))
    return number(ratios[:, 0].mean(), 2, over_seeds(ratios[:, 0]))


def cells(comparison, metric="sum_rate", decimals=2):
    """For each summary row: the measure, its ratio to the baseline's, and the feedback bits."""
    places = [(group, name) for group in comparison.groups for name in group.series]
    for (group, name), row in zip(places, comparison.summary.to_dict("records"), strict=True):
        baseline = comparison.baseline
        times = "1" if name == baseline else ratio(group, name, baseline, metric)
        value = number(row[metric], decimals, row[f"{metric}_high"] - row[metric])
        yield row, [value, times, f"{row['feedback_bits']:.1f}"]


def both_channels(name, policies):
    worlds = {"uma": {"seeds": 5}, "quadriga": quadriga()}
    return [
        twin.compare(run(f"{name}-{world}", keys | {"policies": policies}), baseline=RIVAL)
        for world, keys in worlds.items()
    ]


def side_by_side(title, comparisons, metric, decimals):
    rows = [
        [a[0]["policy"], *a[1], *b[1]]
        for a, b in zip(*(cells(c, metric, decimals) for c in comparisons), strict=True)
    ]
    headings = [
        f"{what}, {world}"
        for world in ("UMa", "QuaDRiGa")
        for what in ("bit/s/Hz", "over the rival", "bits")
    ]
    return markdown.table(title, ["policy", *headings], rows)


def contest():
    comparisons = both_channels("contest", TUNED | QUARTER)
    figures.save(figures.rate_over_time(comparisons[0], policies=list(TUNED)), OUT / "contest.png")
    return side_by_side("Sum rate", comparisons, "sum_rate", 2)


def rival_on_the_trace():
    """The rival was tuned on UMa; this is what the trace itself would pick."""
    grid = {"tilt_deg": [4, 8, 12], "scheduler.max_ues": [1, 2, 3, 4]}
    sweep = {f"policies.p.{key}": values for key, values in grid.items()}
    summary = run(
        "trace-tuning", quadriga() | {"policies": {"p": tuned("type1-wmmse")}, "sweep": sweep}
    ).summary()
    return markdown.table(
        "type1-wmmse on QuaDRiGa",
        [*grid, "bit/s/Hz"],
        summary[[*sweep, "sum_rate"]].round(2).to_numpy().tolist(),
    )


def fairness():
    fair = "proportional-fair"
    policies = {name: tuned(name, scheduler=fair) for name in ("type1-wmmse", RIVAL)}
    policies["adaptive"] = ADAPTIVE | {"scheduler": fair}
    comparisons = both_channels("fair", policies)
    return side_by_side(
        "Geometric mean of the UEs' rates, under proportional fair",
        comparisons,
        "geomean_ue_rate",
        3,
    )


def ablation():
    changes = {
        "without the predictor": {"estimator": "ls"},
        "a predictor that sees 2 slots": {"estimator": {"taps": 8}},
        "the k-MMVAE's prior as the predictor": {
            "estimator": {"kind": "kmmvae", "predict": True},
            "plan": {"aim_period_slots": 0, "turn_polarisation": False},
        },
        "the codeword as the belief": {"belief": "codeword", "precoder": "wmmse"},
        "WMMSE on the principal component": {"precoder": "wmmse"},
        "Type II from the UEs in turn": {"plan": {"patience_slots": 0}},
        "Type I from all and Type II in every ninth slot": {
            "plan": {"kind": "periodic", "type2_period_slots": 9}
        },
        "cheaper Type II, with 2 beams": {"plan": {"type2_beams": 2}},
        "without calibration by delivered rates": {"belief": {"calibration": 0}},
        "a fixed persistence": {"belief": {"persistence": 0.4}},
        "pilots at +-45 degrees": {"plan": {"turn_polarisation": False}},
        "without aiming": {"plan": {"aim_period_slots": 0}},
        "tilt 0, with aiming": {"tilt_deg": 0},
        "tilt 0, without aiming": {"tilt_deg": 0, "plan": {"aim_period_slots": 0}},
        "UE-specific pilots (80 ports)": {"plan": {"ue_specific": True, "aim_period_slots": 1000}},
    }
    policies = {"adaptive": ADAPTIVE} | {
        name: ADAPTIVE | change for name, change in changes.items()
    }
    for name in "type1-wmmse", "offline-cvae", "online-cvae":
        policies[f"{name} with the predictor"] = tuned(name, estimator="predictor")
    comparison = twin.compare(
        run("ablation", {"slots": 3000, "seeds": 5, "policies": policies}), baseline="adaptive"
    )
    tables = [
        markdown.table(
            "Ablation",
            ["policy", "bit/s/Hz", "over adaptive", "bits"],
            [[row["policy"], *own] for row, own in cells(comparison)],
        )
    ]
    few = {
        name: policies[name]
        for name in ("adaptive", "without calibration by delivered rates", "a fixed persistence")
    }
    comparison = twin.compare(
        run("ablation-speeds", SHORT | {"policies": few, "sweep": {"ues.speed_kmh": [3, 120]}}),
        baseline="adaptive",
    )
    rows = [[row["ues.speed_kmh"], row["policy"], *own[:2]] for row, own in cells(comparison)]
    return "\n\n".join(
        [
            *tables,
            markdown.table(
                "Ablation at other speeds", ["km/h", "policy", "bit/s/Hz", "over adaptive"], rows
            ),
        ]
    )


def bits():
    budgets = {
        "policies": {"adaptive": {}},
        "sweep": {"policies.adaptive.plan.bits_per_ue_slot": [2.5, 4, 8, 16, 32, 64]},
    }
    curve = run("bits", SHORT | budgets).summary()
    bounds = {"type1-wmmse": tuned("type1-wmmse"), "type2-wmmse": {}, "oracle": {}}
    bounds["Type II in every slot, predicted"] = ADAPTIVE | {
        "plan": {"kind": "periodic", "type1_period_slots": 0, "type2_period_slots": 1}
    }
    marks = run("bits-bounds", SHORT | {"policies": bounds}).summary()
    ax, palette = (
        axes(
            Figure(figsize=(8, 3.6), layout="constrained").subplots(),
            "Feedback (bit/UE/slot)",
            "Sum rate (bit/s/Hz)",
        ),
        colours(["adaptive", *bounds]),
    )
    entries, rows = [], []
    for name, own in [("adaptive", curve), *marks.groupby("policy", sort=False)]:
        half = own["sum_rate_high"] - own["sum_rate"]
        if name == "oracle":
            entries.append(
                (ax.axhline(own["sum_rate"].item(), color=palette[name], linestyle="--"), name)
            )
        else:
            entries.append(
                (
                    ax.errorbar(
                        own["feedback_bits"],
                        own["sum_rate"],
                        half,
                        marker="o",
                        color=palette[name],
                        capsize=2,
                    ),
                    name,
                )
            )
        rows += [
            [name, f"{b:.1f}", number(r, 2, h)]
            for b, r, h in zip(own["feedback_bits"], own["sum_rate"], half, strict=True)
        ]
    figures.save(legend(ax, entries), OUT / "bits.png")
    return markdown.table("Rate against feedback", ["policy", "bits", "bit/s/Hz"], rows)


def robustness():
    pair, rows = {"policies": {"type1-wmmse": tuned("type1-wmmse"), "adaptive": {}}}, []
    runs = {
        "{} km/h": run("speeds", SHORT | pair | {"sweep": {"ues.speed_kmh": [3, 30, 60, 120]}}),
        "{} dB": run("snrs", SHORT | pair | {"sweep": {"cell.snr_db": [0, 5, 15, 20]}}),
        "`drift`, 10,000 slots": run("drift", pair | {"seeds": 3}, "drift"),
        "`mismatch`": run("mismatch", SHORT | pair, "mismatch"),
    }
    for label, each in runs.items():
        for group in twin.compare(each).groups:
            base, ours = (group.series[name].sum_rates().mean(axis=1) for name in pair["policies"])
            rows.append(
                [
                    label.format(*group.keys.values()),
                    f"{base.mean():.2f}",
                    f"{ours.mean():.2f}",
                    ratio(group, "adaptive", "type1-wmmse", "sum_rate"),
                    f"{min(ours / base):.2f}",
                ]
            )
    return markdown.table(
        "Other conditions", ["world", "type1-wmmse", "adaptive", "ratio", "worst seed"], rows
    )


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    for study in sys.argv[1:] or [
        "contest",
        "rival_on_the_trace",
        "fairness",
        "ablation",
        "bits",
        "robustness",
    ]:
        print(globals()[study](), end="\n\n", flush=True)
