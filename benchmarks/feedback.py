"""python -m benchmarks.feedback [STUDY]... makes the tables of docs/feedback.md."""

from functools import partial

import numpy as np

import twin
from benchmarks.studies import main
from twin.analysis.intervals import over_seeds
from twin.analysis.tables import number
from twin.arrays import power, unit
from twin.channel import Playback, World
from twin.estimation.predictor import Predictor
from twin.feedback.innovation import Coder
from twin.nr import EnhancedType2, Feedback
from twin.phy.modes import eigenmodes
from twin.reproduce import markdown
from twin.scenario.loading import Document
from twin.scenario.study import world_of
from twin.streams import complex_normal, stream

SEEDS, WANTED_SGCS, CQI_BITS = range(1, 9), 0.8, 30


def autoregressive(y, order, memory):
    """One scalar filter for each UE, by fading least squares on all its ports and subbands."""
    y = y.reshape(*y.shape[:2], -1)
    found, products = np.zeros_like(y), 0
    for t in range(order, len(y)):
        rows = np.moveaxis(y[t - order : t + 1], 0, 2).astype(complex)
        products = products * np.exp(-1 / memory) + rows[..., :-1].conj().mT @ rows
        taps = np.linalg.solve(products[..., :-1], products[..., -1:])
        found[t] = (rows[..., 1:] @ taps)[..., 0]
    return found


def wiener(y, context, **settings):
    predictor, everyone = Predictor(**settings).started(context), np.ones(y.shape[1], bool)
    measured = (twin.Measurement(t, context.pilots, x, everyone, None) for t, x in enumerate(y))
    return np.stack([predictor.estimate(measurement) for measurement in measured])


def prediction():
    cell = {"snr_db": 10, "subband_prbs": 4}
    world = World.parse({"slots": 300, "cell": cell, "channel": {"los": "nlos"}}).fitted()
    context = twin.Context.of(world, Feedback(), None)
    predictors = {
        "the latest measurement": lambda y: y,
        "autoregressive, order 32": partial(autoregressive, order=32, memory=20),
        "one subband": partial(wiener, context=context, subbands=1, taps=36),
        "the default": partial(wiener, context=context),
        "`taps = 400`": partial(wiener, context=context, taps=400, refit_slots=2),
    }
    errors_db = {name: [] for name in predictors}
    for seed in SEEDS:
        blocks = Playback(world, partial(stream, seed)).blocks()
        h = np.concatenate([block.channel for block in blocks]) @ context.pilots.conj()
        y = h + complex_normal(stream(seed), *h.shape) * 10**-0.75
        for name, predict in predictors.items():
            missed = power(predict(y).reshape(h.shape)[100:-1] - h[101:]).sum(axis=(0, 2, 3))
            errors_db[name].append(
                10 * np.log10((missed / power(h[101:]).sum(axis=(0, 2, 3))).mean())
            )
    narrow = np.array(errors_db["one subband"])
    rows = [
        [name, *(number(x.mean(), 1, over_seeds(x)) for x in (np.array(own), narrow - own))]
        for name, own in errors_db.items()
    ]
    return markdown.table("5 ms ahead", ["predictor", "NMSE (dB)", "gain (dB)"], rows)


def eigenvectors(seed):
    """(slot, ue, subband, port), 5 ms apart, in the baseline of TR 38.843."""
    groups = [{"count": 32, "indoor_fraction": 1, "speed_kmh": 3}, {"count": 8, "in_car": True}]
    changes = {"network.sites": 7, "cell.carrier_ghz": 2, "slots": 120, "slot_ms": 5}
    world, _ = world_of(
        Document.read(
            "imt2020", changes | {"ues.groups": groups, "feedback": None, "policies": None}
        )
    )
    blocks = Playback(world, partial(stream, seed)).blocks()
    return np.concatenate([unit(eigenmodes(block.channel)[:, :, :, 0]) for block in blocks])


def with_etype2(combination, x):
    book = EnhancedType2(8, 2, combination, 13)
    pmi = book.search(x.reshape(1, -1, 13, 32))
    return book.vectors(pmi).reshape(x.shape), book.bits(pmi).mean()


def with_memory(bits, x):
    coder, found, sent = Coder((8, 2), 13, bits, 20), [], []
    memory = coder.blank(x.shape[1])
    for each in x:
        memory = coder.decode(fields := coder.encode(each, memory), memory)
        found.append(unit(memory.last))
        sent.append(sum(coder.header) + coder.widths(fields[:, :2]).sum(axis=1).mean())
    return np.stack(found), np.mean(sent)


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
        [[least_bits(x, *scheme) for scheme in schemes] for x in map(eigenvectors, range(1, 5))]
    )
    columns = [*found.transpose(1, 2, 0) / 1000, 100 * (found[:, 1] / found[:, 0]).T]
    rows = [
        [name, *(number(x[k].mean(), 1, over_seeds(x[k])) for x in columns)]
        for k, name in enumerate(["the PMI", "the PMI and CQIs"])
    ]
    return markdown.table(
        "SGCS 0.8", ["counting", "eType II (kbit/s)", "memory", "share (%)"], rows
    )


if __name__ == "__main__":
    main(prediction, bits)
