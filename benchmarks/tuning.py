"""python -m benchmarks.tuning tunes the contest's rivals, a setting at a time."""

import tempfile
from pathlib import Path

import pandas as pd

import twin

OUT = Path("results/contest/tuning.csv")
BUDGET_BITS = 16
SHARED = {
    "precoder": [{}, *({"noise_factor": factor} for factor in (1, 5, 15, 50))],
    "tilt_deg": [0.0, 4.0, 7.5, 12.0, 16.0, 20.0, 25.0],
    "scheduler": ["all", *({"kind": "max-rate", "max_ues": count} for count in (2, 3, 4, 6))],
}
TRACKING = {
    "belief.memory_slots": [15, 30, 60, 120, 240],
    "belief.persistence": [0.0, 0.1, 0.25, 0.4, 0.6],
    "precoder.iterations": [6, 12, 25, 50, 100],
}
GRIDS = {
    "type1-wmmse": SHARED | {"precoder.iterations": [3, 10, 30, 100]},
    "type1-stochastic": {"belief.spread": [0, 0.03, 0.1, 0.3, 1.0]},
    "paper-offline": {"belief.kl_weight": [0.0003, 0.003, 0.03, 0.3]},
    "paper-online": {"belief.kl_weight": [0.00003, 0.0003, 0.003, 0.03]},
    "tracked-type1": SHARED | TRACKING,
    "tracked": {"plan.type2_period_slots": [9, 10, 30], **TRACKING},
}
# A preset starts from the shared settings that were found for the one that it is built on.
PARENTS = dict.fromkeys(["type1-stochastic", "paper-offline", "paper-online"], "type1-wmmse")
PARENTS["tracked"] = "tracked-type1"
# The offline network is tuned at a smaller size, and the online one needs time to learn.
BASE = {"paper-offline": {"belief.width": 64, "belief.points": 20_000, "belief.drops": 100}}
SIZES = {"paper-online": {"seeds": 2, "slots": 2000}}


def tune(preset, found):
    inherited = found.get(PARENTS.get(preset), {})
    best = {key: inherited[key] for key in SHARED if key in inherited} | BASE.get(preset, {})
    for key, values in GRIDS[preset].items():
        world = {"seed": 101, "seeds": 8, "slots": 400} | SIZES.get(preset, {})
        world |= {"policies": {"p": preset}} | {f"policies.p.{k}": v for k, v in best.items()}
        with tempfile.TemporaryDirectory() as out:
            sweep = {"sweep": {f"policies.p.{key}": values}}
            summary = twin.sweep("challenge", out, world | sweep).summary()
        winner = summary.query("feedback_bits <= @BUDGET_BITS")["sum_rate"].idxmax()
        best[key] = values[winner]
        for place, row in summary.iterrows():
            yield preset, key, values[place], row["sum_rate"], row["feedback_bits"], place == winner
    found[preset] = best
    print(preset, best, flush=True)


if __name__ == "__main__":
    found = {}
    rows = [row for preset in GRIDS for row in tune(preset, found)]
    OUT.parent.mkdir(parents=True, exist_ok=True)
    columns = ["policy", "setting", "value", "sum_rate", "feedback_bits", "kept"]
    pd.DataFrame(rows, columns=columns).to_csv(OUT, index=False, float_format="%.3f")
