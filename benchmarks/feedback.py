"""python -m benchmarks.feedback [STUDY]... makes the tables of docs/feedback.md."""

from functools import partial

import numpy as np

import twin
from benchmarks.studies import cells, main, ratio, run
from twin.analysis.intervals import over_seeds
from twin.analysis.tables import number
from twin.arrays import power
from twin.channel import Playback, World
from twin.learning import fitting
from twin.nr import Feedback
from twin.reproduce import markdown
from twin.reproduce.csi import predictors
from twin.reproduce.csi.channels import tracks
from twin.reproduce.csi.compression import with_etype2, with_memory
from twin.streams import complex_normal, stream

SEEDS, WANTED_SGCS, CQI_BITS = range(1, 9), 0.8, 30


def prediction():
    cell = {"snr_db": 10, "subband_prbs": 4}
    world = World.parse({"slots": 300, "cell": cell, "channel": {"los": "nlos"}}).fitted()
    context, slots, rng = twin.Context.of(world, Feedback(), None), range(100, 299, 3), stream(0)

    def drop(seed):
        h = np.concatenate(
            [each.channel for each in Playback(world, partial(stream, seed)).blocks()]
        )
        h = h[..., None, :] @ context.pilots.conj()
        return h + complex_normal(stream(seed), *h.shape) * 10**-0.75, h

    network = fitting.build(predictors.Network, rng, context.layout, 13, 1)
    wiener = partial(predictors.wiener, horizons=1, context=context)
    methods = {
        "the latest measurement": lambda y, slots: y[None, slots],
        "autoregressive": partial(predictors.autoregressive, horizons=1, order=32, memory=20),
        "a network": network.fitted(map(drop, range(101, 113)), 12, "cpu", rng).predict,
        "one subband": partial(wiener, subbands=1, taps=36),
        "the default": wiener,
        "`taps = 400`": partial(wiener, taps=400, refit_slots=2),
    }
    errors_db = {name: [] for name in methods}
    for y, h in map(drop, SEEDS):
        true = h[1:][slots]
        for name, predict in methods.items():
            missed, whole = (
                power(x).sum(axis=(0, 2, 3, 4)) for x in (predict(y, slots)[0] - true, true)
            )
            errors_db[name].append(10 * np.log10((missed / whole).mean()))
    narrow = np.array(errors_db["one subband"])
    rows = [
        [name, *(number(x.mean(), 1, over_seeds(x)) for x in (np.array(own), narrow - own))]
        for name, own in errors_db.items()
    ]
    return markdown.table("5 ms ahead", ["predictor", "NMSE (dB)", "gain (dB)"], rows)


def least_bits(x, scheme, sizes):
    """PMI bits and all bits a second for the wanted SGCS in use, at the best size and period.

    A report serves from 5 ms after it was measured. Sizes between those tried are interpolated.
    """
    found = []
    for period in 1, 2, 3, 4, 6:
        points = []
        for size in sizes:
            vectors, bits = scheme(size, x[:-1:period])
            in_use = vectors.repeat(period, axis=0)[: len(x) - 1]
            points.append((power(np.vecdot(in_use, x[1:])).mean(), bits))
        scores, bits = np.array(sorted(points)).T
        if scores[-1] >= WANTED_SGCS:
            bits = np.interp(WANTED_SGCS, scores, bits)
            found.append(np.array([bits, bits + CQI_BITS]) / (0.005 * period))
    return np.min(found, axis=0)


def bits():
    schemes = (with_etype2, [1, 2, 3, 4, 6, 8]), (with_memory, [20, 36, 60, 100, 164])
    found = np.array(
        [
            [least_bits(x, *scheme) for scheme in schemes]
            for x in (tracks(seed, 120, 40) for seed in range(1, 5))
        ]
    )
    columns = [*found.transpose(1, 2, 0) / 1000, 100 * (found[:, 1] / found[:, 0]).T]
    rows = [
        [name, *(number(x[k].mean(), 1, over_seeds(x[k])) for x in columns)]
        for k, name in enumerate(["the PMI", "the PMI and CQIs"])
    ]
    return markdown.table(
        "SGCS 0.8", ["counting", "eType II (kbit/s)", "memory", "share (%)"], rows
    )


def network():
    """Of eType II's combinations and two precoders, this one was best on seed 101."""
    standard = {"preset": "type2-wmmse", "scheduler": "proportional-fair"}
    etype2 = standard | {"plan": {"etype2_combination": 6}}
    memory = standard | {"plan": {"scheme": {"kind": "memory", "bits": 160}}}
    predictor = {"kind": "predictor", "taps": 24}
    both = {"estimator": predictor, "belief": "tracking", "precoder": "moment-wmmse"}
    policies = {
        "eType II": etype2,
        "`memory` alone": memory,
        "`autoencoder` alone": standard
        | {"plan": {"scheme": {"kind": "autoencoder", "bits": 135}}},
        "eType II, predicted and tracked": etype2 | both,
        "`memory`, predicted and tracked": memory | both,
    }
    world = {"seeds": 3, "sweep": None, "traffic.packets_per_s": 0.6, "policies": policies}
    comparison = twin.compare(run("feedback-network", world, "network"), baseline="eType II")
    rows = [
        [
            row["policy"],
            f"{100 * row['resource_use']:.0f}%",
            *own,
            ratio(comparison.groups[0], row["policy"], "eType II", "p5_user_throughput_mbps"),
        ]
        for row, own in cells(comparison, "user_throughput_mbps", 1)
    ]
    headings = ["policy", "busy", "Mbit/s", "over eType II", "bits", "5th percentile over it"]
    return markdown.table("21 cells", headings, rows)


if __name__ == "__main__":
    main(prediction, bits, network)
