"""python -m benchmarks.contest [STUDY]... makes the tables and figures of docs/contest.md."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import twin
from benchmarks.studies import cells, main, quadriga, ratio, run
from twin import figures
from twin.analysis.style import axes, colours, legend
from twin.analysis.tables import number
from twin.reproduce import markdown
from twin.scenario.loading import Document
from twin.settings import merged

OUT = Path("results/contest")
TUNED = Document.read("challenge").tables["policies"]
RIVAL, PAPERS_BEST = "tracked", "paper-offline"
TRACKER = {"kind": "tracking"}
OURS = "adaptive", "adaptive-learned"
IDLE = {
    "pilots at ±45°": {"plan": {"turn_polarisation": False}},
    "trust not learned": {"belief": TRACKER | {"calibration": 0}},
    "ageing not learned": {"belief": TRACKER | {"persistence": 0.4}},
}
SHORT = {"slots": 2000, "seeds": 5}


def tuned(name, **changes):
    return merged({"preset": name} | TUNED[name], changes)


def on_both_channels(name, policies, metric, decimals):
    """Each policy's measure and its ratio to the rival's, on UMa and on the trace."""
    worlds = {"uma": {"seeds": 5}, "quadriga": quadriga()}
    uma, trace = (
        twin.compare(run(f"{name}-{world}", keys | {"policies": policies}), baseline=RIVAL)
        for world, keys in worlds.items()
    )
    rows = [
        [row["policy"], own[2], *own[:2], *other[:2]]
        for (row, own), (_, other) in zip(
            *(cells(each, metric, decimals) for each in (uma, trace)), strict=True
        )
    ]
    headings = ["policy", "bits", "UMa", "over `tracked`", "QuaDRiGa", "over `tracked`"]
    return markdown.table(metric, headings, rows), uma, trace


def contest():
    table, uma, trace = on_both_channels("contest", TUNED, "sum_rate", 2)
    shown = ["type1-wmmse", PAPERS_BEST, RIVAL, "finetuned-cvae", *OURS]
    figures.save(figures.paired_gain(uma, policies=shown), OUT / "contest.png")
    ratios = {
        name: [ratio(c.groups[0], name, PAPERS_BEST, "sum_rate") for c in (uma, trace)]
        for name in OURS
    }
    return f"{table}\n\nover {PAPERS_BEST}: {ratios}"


def fairness():
    names = RIVAL, *OURS
    policies = {name: tuned(name) | {"scheduler": "proportional-fair"} for name in names}
    return on_both_channels("fair", policies, "geomean_ue_rate", 3)[0]


def ablation():
    changes = {
        "no predictor": {"estimator": "ls"},
        "the cell's tilt, and no ports for elevation": {"plan": {"aim_period_slots": 0}},
        "the latest codeword as the belief": {"belief": "codeword", "precoder": "wmmse"},
        "Type II from the UEs in turn": {"plan": {"patience_slots": 0}},
        "the autoencoder in the place of Type II": {"plan": {"scheme": "autoencoder"}},
        "the scheme with memory in its place": {"plan": {"scheme": "memory"}},
        "triggers not charged": {"plan": {"trigger_bits": 0}},
        **IDLE,
    }
    policies = {"adaptive": tuned("adaptive")}
    policies |= {name: tuned("adaptive", **change) for name, change in changes.items()}
    policies["`tracked` given the predictor"] = tuned(RIVAL, estimator="predictor")
    comparison = twin.compare(run("ablation", SHORT | {"policies": policies}), baseline="adaptive")
    rows = [[row["policy"], *own[:2]] for row, own in cells(comparison)]
    return markdown.table("Ablation", ["change", "bit/s/Hz", "over `adaptive`"], rows)


def elsewhere():
    """The ingredients that give nothing in the contest's own world."""
    policies = {"adaptive": tuned("adaptive")}
    policies |= {name: tuned("adaptive", **change) for name, change in IDLE.items()}
    sweeps, columns = {"ues.speed_kmh": [3, 120], "cell.snr_db": [25]}, {}
    for key, values in sweeps.items():
        keys = SHORT | {"policies": policies, "sweep": {key: values}}
        for group in twin.compare(run(f"idle-{key}", keys)).groups:
            columns[group.label] = [ratio(group, name, "adaptive", "sum_rate") for name in IDLE]
    rows = [list(row) for row in zip(IDLE, *columns.values(), strict=True)]
    return markdown.table("Over `adaptive`", ["change", *columns], rows)


def bits():
    budgets = {"policies.adaptive.plan.bits_per_ue_slot": [4, 8, 16, 32, 64]}
    curve = run("bits", SHORT | {"policies": {"adaptive": tuned("adaptive")}, "sweep": budgets})
    others = {name: tuned(name) for name in ("type1-wmmse", RIVAL)} | {"type2-wmmse": {}}
    summary = pd.concat(
        [curve.summary(), run("bits-others", SHORT | {"policies": others}).summary()]
    )
    drawing = Figure(figsize=(8, 3.6), layout="constrained").subplots()
    ax = axes(drawing, "Feedback (bit/UE/slot)", "Sum rate (bit/s/Hz)")
    palette, entries, rows = colours(["adaptive", *others]), [], []
    for name, own in summary.groupby("policy", sort=False):
        points = own["feedback_bits"], own["sum_rate"], own["sum_rate_high"] - own["sum_rate"]
        entries.append((ax.errorbar(*points, marker="o", color=palette[name], capsize=2), name))
        rows += [[name, f"{b:.1f}", number(r, 2, h)] for b, r, h in zip(*points, strict=True)]
    figures.save(legend(ax, entries), OUT / "bits.png")
    return markdown.table("Rate against feedback", ["policy", "bits", "bit/s/Hz"], rows)


def conditions():
    pair, rows = SHORT | {"policies": {name: tuned(name) for name in (RIVAL, "adaptive")}}, []
    sweeps = {"ues.speed_kmh": [3, 60, 120], "cell.snr_db": [0, 20]}
    for key, values in sweeps.items():
        for group in twin.compare(run(key, pair | {"sweep": {key: values}})).groups:
            means = [f"{series.sum_rates().mean():.2f}" for series in group.series.values()]
            rows.append([group.label, *means, ratio(group, "adaptive", RIVAL, "sum_rate")])
    return markdown.table("Other conditions", ["world", RIVAL, "adaptive", "ratio"], rows)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    main(contest, fairness, ablation, elsewhere, bits, conditions)
