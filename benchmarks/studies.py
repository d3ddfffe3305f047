"""What the studies behind the manual's tables share.

Runs are kept in results/runs, so a second call only redraws. Studies on quadriga_uma.mat need
TWIN_REFERENCE_DATA.
"""

import os
import sys
from pathlib import Path

import numpy as np

import twin
from twin.analysis.digest import BINS
from twin.analysis.intervals import over_blocks, over_seeds, resampling_weights
from twin.analysis.metrics import METRICS
from twin.analysis.tables import number

RUNS = Path("results/runs")


def run(name, overrides, scenario="challenge"):
    return twin.sweep(scenario, RUNS / name, overrides, update=True)


def quadriga():
    path = Path(os.environ["TWIN_REFERENCE_DATA"]) / "traces/quadriga_uma.mat"
    layout = {"axes": ["ue", "antenna", "slot"], "antenna_order": ["column", "row", "pol"]}
    return {"channel": {"model": "trace", "path": path, **layout}}


def resampled(series, metric):
    """A measure as (seed, resample), where resample 0 is the run itself."""
    found = []
    for result in series.results.values():
        totals = result.digest.totals
        found.append(METRICS[metric].of(totals.weighted(resampling_weights(len(totals.slots)))))
    return np.array(found)


def ratio(group, policy, baseline, metric, decimals=2):
    """The mean of the seeds' own ratios, with its interval. One drop is resampled over time."""
    ratios = np.divide(*(resampled(group.series[name], metric) for name in (policy, baseline)))
    if group.point.one_drop:
        return number(ratios[0, 0], decimals, over_blocks(ratios[0], BINS))
    return number(ratios[:, 0].mean(), decimals, over_seeds(ratios[:, 0]))


def cells(comparison, metric="sum_rate", decimals=2):
    """For each summary row: the measure, its ratio to the baseline's, and the feedback bits."""
    places = [(group, name) for group in comparison.groups for name in group.series]
    for (group, name), row in zip(places, comparison.summary.to_dict("records"), strict=True):
        baseline = comparison.baseline
        times = "1" if name == baseline else ratio(group, name, baseline, metric)
        value = number(row[metric], decimals, row[f"{metric}_high"] - row[metric])
        yield row, [value, times, f"{row['feedback_bits']:.1f}"]


def main(*studies):
    """Print the tables of the studies that the command line names, or of all."""
    for study in studies:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(study(), end="\n\n", flush=True)
