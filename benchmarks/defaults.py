"""python -m benchmarks.defaults [PRESET]... checks that no preset needs tuning to hold up.

Each preset runs from -10 to 50 dB, under a link budget and among neighbours, at two speeds, with
and without a coded link. Its rivals serve one UE at a time from the same reports.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import twin
from twin.reproduce import markdown
from twin.scenario.presets import PRESETS

OUT = Path("results/defaults.csv")
SNRS_DB = [-10, 0, 10, 20, 30, 40, 50]
LOADS = [1.0, 0.5, 0.1, 0.0]
ALONE = {
    "best alone": {"kind": "max-rate", "max_ues": 1},
    "in turn": {"kind": "round-robin", "max_ues": 1},
}
# A smaller offline network, since each world trains its own, and a learner that starts in time.
SMALLER = {
    "offline-cvae": {"belief": {"width": 32, "points": 5000, "drops": 50, "samples": 30}},
    "online-cvae": {
        "belief": {"retrain_slots": 200, "training_slots": 20, "least_labels": 16, "samples": 30}
    },
}


def ladder(preset, key, values, world, rivals=ALONE):
    """A row for each value of a key, from the weakest signal on, with each policy's mean rate."""
    own = {"preset": preset} | SMALLER.get(preset, {})
    policies = {"preset": own} | {name: own | {"scheduler": rivals[name]} for name in rivals}
    with tempfile.TemporaryDirectory() as out:
        scenario = world | {"policies": policies, "sweep": {key: values}}
        summary = twin.sweep(scenario, out).summary()
    measure = "goodput_mbps" if "link" in world else "sum_rate"
    return summary.pivot(index=key, columns="policy", values=measure).loc[values]


def worst_fall(rates):
    """The least ratio of a rate to any that came with a weaker signal."""
    return (rates["preset"] / rates["preset"].cummax()).min()


def over_one_ue(rates):
    """The least ratio of a rate to the best rival's."""
    return (rates["preset"] / rates.drop(columns="preset").max(axis=1)).min()


def ladders(preset):
    for speed_kmh in 3, 30:
        for link in {}, {"link": {}}:
            world = {"slots": 600, "seeds": 5, "ues": {"speed_kmh": speed_kmh}} | link
            for key, values in ("cell.snr_db", SNRS_DB), ("neighbours.load", LOADS):
                labels = {"policy": preset, "speed_kmh": speed_kmh, "link": bool(link), "key": key}
                yield labels, ladder(preset, key, values, world)


if __name__ == "__main__":
    frames, rows = [], []
    for preset in sys.argv[1:] or PRESETS:
        found = list(ladders(preset))
        frames += [rates.rename_axis("value").reset_index().assign(**at) for at, rates in found]
        least = [min(of(rates) for _, rates in found) for of in (worst_fall, over_one_ue)]
        rows.append([preset, *(f"{ratio:.3f}" for ratio in least)])
        print(rows[-1], file=sys.stderr, flush=True)
        pd.concat(frames).to_csv(OUT, index=False, float_format="%.3f")
    print(markdown.table("Untuned presets", ["preset", "worst step", "over one UE"], rows))
