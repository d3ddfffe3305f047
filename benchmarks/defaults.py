"""python -m benchmarks.defaults [PRESET]... checks that no preset needs tuning to hold up.

Each preset runs from -10 to 50 dB, under a link budget and among neighbours, at two speeds, with
and without a coded link. Its rival serves the best UE alone, from the same reports.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import twin
from twin.reproduce import markdown
from twin.scenario.presets import PRESETS

OUT = Path("results/defaults.csv")
SNRS_DB = [-10, 5, 20, 35, 50]
LOADS = [1.0, 0.3, 0.0]
ALONE = {"kind": "max-rate", "max_ues": 1}
# Smaller networks, since each world trains its own, and learners that start in time.
BRIEF = {"points": 3000, "drops": 12, "epochs": 4}
EARLY = {"retrain_slots": 200, "training_slots": 20, "least_labels": 16}
SMALLER = {
    "type1-stochastic": {"samples": 20},
    "paper-offline": {
        "width": 32,
        "residual_blocks": 1,
        "points": 5000,
        "drops": 10,
        "samples": 20,
    },
    "paper-online": EARLY | {"samples": 20},
    "mixture": BRIEF,
    "offline-cvae": BRIEF,
    "online-cvae": EARLY | {"validation_labels": 100, "retrain_slots": 250},
    "finetuned-cvae": BRIEF,
}


def ladder(preset, key, values, world):
    """A row for each value of a key, from the weakest signal on, with each policy's mean rate."""
    own = {"preset": preset, "belief": SMALLER.get(preset, {})}
    policies = {"preset": own, "alone": own | {"scheduler": ALONE}}
    with tempfile.TemporaryDirectory() as out:
        summary = twin.sweep(world | {"policies": policies, "sweep": {key: values}}, out).summary()
    measure = "goodput_mbps" if "link" in world else "sum_rate"
    return summary.pivot(index=key, columns="policy", values=measure).loc[values]


def worst_fall(rates):
    """The least ratio of a rate to any that came with a weaker signal."""
    return (rates["preset"] / rates["preset"].cummax()).min()


def over_one_ue(rates):
    """The least ratio of a rate to that of one UE at a time."""
    return (rates["preset"] / rates["alone"]).min()


def ladders(preset):
    for speed_kmh in 3, 30:
        for link in {}, {"link": {}}:
            world = {"slots": 500, "seeds": 3, "ues": {"speed_kmh": speed_kmh}} | link
            for key, values in ("cell.snr_db", SNRS_DB), ("neighbours.load", LOADS):
                labels = {"policy": preset, "speed_kmh": speed_kmh, "link": bool(link), "key": key}
                yield labels, ladder(preset, key, values, world)


def measured(preset):
    frames = [
        rates.rename_axis("value").reset_index().assign(**at) for at, rates in ladders(preset)
    ]
    return pd.concat(frames)


def verdict(points):
    each = [rates for _, rates in points.groupby(["speed_kmh", "link", "key"])]
    return [f"{min(map(least, each)):.3f}" for least in (worst_fall, over_one_ue)]


if __name__ == "__main__":
    for preset in sys.argv[1:] or PRESETS:
        new, old = measured(preset), pd.read_csv(OUT)
        kept = old[old["policy"] != preset]
        pd.concat([kept, new]).to_csv(OUT, index=False, float_format="%.3f")
        print(preset, *verdict(new), file=sys.stderr, flush=True)
    rows = [[preset, *verdict(points)] for preset, points in pd.read_csv(OUT).groupby("policy")]
    print(markdown.table("Untuned presets", ["preset", "worst step", "over one UE"], rows))
