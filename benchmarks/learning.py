"""python -m benchmarks.learning [STUDY]... makes the tables and figures of docs/learning.md."""

from pathlib import Path

from matplotlib.figure import Figure

import twin
from benchmarks.studies import cells, main, quadriga, ratio, run
from twin import figures
from twin.analysis import tables
from twin.analysis.intervals import over_seeds
from twin.reproduce import markdown

OUT = Path("results/learning")
LEARNERS = "tracked", "offline-cvae", "finetuned-cvae"


def paper():
    comparison = twin.compare(run("paper", {"seeds": 5}, "paper"))
    (group,), rows = comparison.groups, []
    for row, (rate, times, bits) in cells(comparison):
        rival = "tracked" if 12 < row["feedback_bits"] < 20 else "tracked-type1"
        over_rival = ratio(group, row["policy"], rival, "sum_rate")
        served = tables.number(100 - 100 * row["second_half_fallback_share"], 0)
        rows.append(
            [row["policy"], rate, times, over_rival, f"{row['p5_ue_rate']:.2f}", bits, served]
        )
    headings = ["policy", "bit/s/Hz", "over Type I", "over tracking", "5th pct", "bits", "served"]
    same_pilots = [
        ratio(group, f"{kind}-cvae", "tracked-elevation", "sum_rate")
        for kind in ("online", "finetuned")
    ]
    kl = comparison.runs[0].training.query("policy == 'offline-cvae'")["kl"].mean()
    return (
        markdown.table("paper", headings, rows) + f"\nOver tracked-elevation {same_pilots}; KL {kl}"
    )


def stories():
    texts = []
    for name in "quickstart", "mismatch", "drift":
        comparison = twin.compare(run(name, {"seeds": 5}, name), baseline="tracked", window_s=2)
        top, bottom = Figure(figsize=(9, 8), layout="constrained").subplots(2)
        figures.rate_over_time(comparison, ax=top)
        figures.paired_gain(comparison, ax=bottom)
        figures.save(top, OUT / f"{name}.png")
        (group,), rows = comparison.groups, []
        change = group.point.events[0][0]
        for policy, series in group.series.items():
            spans = slice(change), slice(change + 1000, change + 2000), slice(-1000, None)
            rows.append([policy, *(f"{series.sum_rates()[:, span].mean():.2f}" for span in spans)])
        headings = ["policy", "before", "5 to 10 s after", "last 5 s"]
        late = [
            s.sum_rates()[:, change + 1000 : change + 2000].mean(axis=1)
            for s in (group.series["finetuned-cvae"], group.series["offline-cvae"])
        ]
        gain = late[0] / late[1]
        times = tables.number(gain.mean(), 2, over_seeds(gain))
        texts += [markdown.table(name, headings, rows), comparison.to_text()]
        texts.append(f"fine-tuned over offline, 5 to 10 s after: {times}")
    return "\n\n".join(texts)


def worlds():
    fair = {"policies.*.scheduler": "proportional-fair"}
    short = {"slots": 3000, "seeds": 3}
    changes = {
        "3 km/h": short | {"ues.speed_kmh": 3},
        "120 km/h": short | {"ues.speed_kmh": 120},
        "a link budget": short | {"cell.snr_db": None},
        "QuaDRiGa": quadriga(),
        "proportional fair": short | {"seeds": 5} | fair,
    }
    rows = []
    for name, change in changes.items():
        policies = {"policies": {preset: {} for preset in ("type1-wmmse", *LEARNERS)}}
        comparison = twin.compare(run(name.replace("/", ""), policies | change, "paper"))
        metric = "geomean_ue_rate" if name == "proportional fair" else "sum_rate"
        ratios = [ratio(comparison.groups[0], LEARNERS[2], other, metric) for other in LEARNERS[:2]]
        rows.append([name, *(f"{value:.2f}" for value in comparison.summary[metric]), *ratios])
    headings = ["world", "type1-wmmse", *LEARNERS, "over tracked", "over offline"]
    return markdown.table("Other worlds", headings, rows)


def operator():
    return twin.compare(run("operator", {"seeds": 3}, "operator"), baseline="type1").to_text()


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    main(paper, stories, worlds, operator)
