"""python -m benchmarks.tuning tunes the contest's rivals, a setting at a time."""

import tempfile
from pathlib import Path

import pandas as pd

import twin

OUT = Path("results/contest/tuning.csv")
BUDGET_BITS = 16
SHARED = {
    "precoder": [{}, *({"noise_factor": factor} for factor in (5, 15, 50))],
    "tilt_deg": [4.0, 7.5, 12.0, 16.0],
    "scheduler": ["all", *({"kind": "max-rate", "max_ues": count} for count in (2, 3, 4))],
    "plan.type1_period_slots": [1, 2],
}
OWN = {
    "type1-wmmse": {"precoder.iterations": [10, 30, 100]},
    "type1-stochastic": {"belief.spread": [0, 0.03, 0.1, 0.3, 1.0]},
    "offline-cvae": {"belief.kl_weight": [0.0003, 0.003, 0.03, 0.3]},
    "online-cvae": {
        "belief.kl_weight": [0.0003, 0.003, 0.03],
        "plan.type2_period_slots": [9, 10, 30],
        "belief.retrain_slots": [250, 1000],
        "belief.buffer_labels": [100, 1000],
        "belief.learning_rate": [0.001, 0.004],
    },
}
# The offline network is tuned at a smaller size, and the online one needs time to learn.
BASE = {"offline-cvae": {"belief.width": 64, "belief.points": 20_000, "belief.drops": 100}}
SLOTS = {"online-cvae": 3000}


def tune(preset):
    best = dict(BASE.get(preset, {}))
    for key, values in (SHARED | OWN[preset]).items():
        overrides = {
            "seed": 101,
            "seeds": 3,
            "slots": SLOTS.get(preset, 1500),
            "policies": {"p": preset},
        }
        overrides |= {f"policies.p.{name}": value for name, value in best.items()}
        with tempfile.TemporaryDirectory() as out:
            summary = twin.sweep(
                "challenge", out, overrides | {"sweep": {f"policies.p.{key}": values}}
            ).summary()
        winner = summary.query("feedback_bits <= @BUDGET_BITS")["sum_rate"].idxmax()
        best[key] = values[winner]
        for place, row in summary.iterrows():
            yield preset, key, values[place], row["sum_rate"], row["feedback_bits"], place == winner
    print(preset, best, flush=True)


if __name__ == "__main__":
    rows = [row for preset in OWN for row in tune(preset)]
    OUT.parent.mkdir(parents=True, exist_ok=True)
    columns = ["policy", "setting", "value", "sum_rate", "feedback_bits", "kept"]
    pd.DataFrame(rows, columns=columns).to_csv(OUT, index=False, float_format="%.3f")
