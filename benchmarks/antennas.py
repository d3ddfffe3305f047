"""python -m benchmarks.antennas [STUDY]... makes the tables of docs/antennas.md."""

import numpy as np

import twin
from benchmarks.studies import cells, main, ratio, run
from tests import calibration, network_calibration
from twin.analysis.intervals import over_seeds
from twin.analysis.tables import number
from twin.reproduce import markdown


def modes():
    rows = [
        [model, name, *(f"{value:.3f}" for value in calibration.mode_statistics(h))]
        for model in ("uma", "cdl-a", "cdl-c", "cdl-d")
        for name, h in zip(["twin", "Sionna"], calibration.mimo_channels(model, 1000), strict=True)
    ]
    headings = ["channel", "", "mode 1", "2", "3", "4", "columns", "polarisations"]
    return markdown.table("Eigenmodes", headings, rows)


def sgcs():
    drops, rows = [network_calibration.dense_urban_channels(seed) for seed in range(1, 7)], []
    for (rank, combination), theirs in network_calibration.SGCS.items():
        ours = np.array([network_calibration.etype2_sgcs(h, combination, rank) for h in drops])
        own = ", ".join(number(layer.mean(), 3, over_seeds(layer)) for layer in ours.T)
        rows.append([str(rank), str(combination), own, ", ".join(map(str, theirs))])
    return markdown.table("SGCS", ["rank", "combination", "twin", "outside programs"], rows)


def learning():
    presets = ["type1-wmmse", "tracked", "offline-cvae", "online-cvae", "finetuned-cvae", "oracle"]
    world = {"seeds": 5, "slots": 3000, "ues.antennas": 4, "policies": {p: {} for p in presets}}
    comparison = twin.compare(run("four-antennas", world, "paper"))
    (group,), rows = comparison.groups, []
    for row, (rate, times, bits) in cells(comparison):
        over_offline = ratio(group, row["policy"], "offline-cvae", "sum_rate")
        served = number(100 - 100 * row["second_half_fallback_share"], 0)
        rows.append(
            [row["policy"], rate, times, over_offline, f"{row['mean_rank']:.2f}", bits, served]
        )
    headings = ["policy", "bit/s/Hz", "over Type I", "over offline", "mean rank", "bits", "served"]
    return markdown.table("paper with 4 antennas", headings, rows)


if __name__ == "__main__":
    main(modes, sgcs, learning)
