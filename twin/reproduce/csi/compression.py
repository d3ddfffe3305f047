"""SGCS against bits, and how the autoencoder carries over to other sites."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from twin.arrays import Complex, power, unit
from twin.feedback.innovation import Coder
from twin.learning import Autoencoder, Precoders, fitting
from twin.nr import EnhancedType2
from twin.reproduce.csi.channels import LAYOUT, SUBBANDS, Scale, channels, precoders, tracks
from twin.streams import stream

Row = dict[str, Any]
BASELINE, _UNCALIBRATED = "Dense Urban", "uncalibrated array"
_SITES: dict[str, dict[str, Any]] = {
    BASELINE: {},
    "UMi": {"channel.model": "umi"},
    _UNCALIBRATED: {},
}
_SNAPSHOTS, _APART_MS = 4, 300
_LABEL_COMBINATION, _LABELLED_DROPS = 6, 3


def _snapshots(site: str, seeds: Iterable[int]) -> Iterator[Complex]:
    """Each drop's (layer, example, subband, port) precoders."""
    phases = np.exp(2j * np.pi * stream("phases").random(32) * (site == _UNCALIBRATED))
    for seed in seeds:
        channel = channels(seed, _SNAPSHOTS, _APART_MS, _SITES[site]) * phases.astype(np.complex64)
        yield precoders(channel.reshape(-1, *channel.shape[2:]))


def _examples(site: str, seeds: Iterable[int]) -> Complex:
    return np.concatenate([layer for drop in _snapshots(site, seeds) for layer in drop])


def _trained(start: Autoencoder | int, examples: Complex, scale: Scale) -> Autoencoder:
    """From a model, or from nothing for a number of bits."""
    rng, rate = stream("csi"), 0.04 if isinstance(start, int) else 0.02
    if isinstance(start, int):
        start = fitting.build(Autoencoder, rng, LAYOUT, SUBBANDS, start)
    recipe: Any = {"epochs": scale.epochs, "batch": 128, "device": scale.device}
    return fitting.train(start, Precoders(examples), **recipe, learning_rate=rate, rng=rng)[0]


def with_etype2(combination: int, x: Complex) -> tuple[Complex, float]:
    """What rank 1 reports make of (..., subband, port) precoders, and their mean bits."""
    book = EnhancedType2(*LAYOUT, combination, SUBBANDS)
    pmi = book.search(x.reshape(1, -1, *x.shape[-2:]))
    return book.vectors(pmi).reshape(x.shape), float(book.bits(pmi).mean())


def with_memory(bits: int, x: Complex) -> tuple[Complex, float]:
    """The same for the scheme with memory, on (report, ue, subband, port)."""
    coder, found, sent = Coder(LAYOUT, SUBBANDS, bits, 20), [], []
    memory = coder.blank(x.shape[1])
    for each in x:
        memory = coder.decode(fields := coder.encode(each, memory), memory)
        found.append(unit(memory.last))
        sent.append(sum(coder.header) + coder.widths(fields[:, :2]).sum(axis=1).mean())
    return np.stack(found), float(np.mean(sent))


def _row(study: str, method: str, x: Any, seed: int, sgcs: Any) -> Row:
    return {"study": study, "method": method, "x": x, "seed": seed, "value": float(sgcs.mean())}


def untrained_schemes(scale: Scale) -> list[Row]:
    rows = []
    drops = list(_snapshots(BASELINE, scale.test_seeds))
    for combination in range(1, 9):
        for layer, x in enumerate(np.stack(drops, axis=1), 1):
            found, bits = with_etype2(combination, x)
            scores = zip(scale.test_seeds, power(np.vecdot(found, x)), strict=True)
            rows += [_row(f"layer {layer}", "eType II", round(bits), *each) for each in scores]
    for seed in scale.test_seeds:
        x = tracks(seed, scale.slots // 2, 2 * scale.ues_with_tracks)
        for bits in 20, 36, *scale.sizes[:3]:
            found, _ = with_memory(bits, x)
            rows.append(_row("layer 1", "memory", bits, seed, power(np.vecdot(found, x))))
    return rows


def autoencoder(bits: int, scale: Scale) -> list[Row]:
    model = _trained(bits, _examples(BASELINE, scale.training_seeds), scale)
    parameters, encoding, decoding = model.parameters_and_flops()
    cost = {"parameters": parameters, "ue_flops": encoding, "station_flops": decoding}
    return [
        _row(f"layer {layer}", "autoencoder", bits, seed, model.sgcs(x)) | cost
        for seed, drop in zip(scale.test_seeds, _snapshots(BASELINE, scale.test_seeds), strict=True)
        for layer, x in enumerate(drop, 1)
    ]


def generalisation(scale: Scale) -> list[Row]:
    """Fine-tuning starts from the model of elsewhere, and has only some eType II reports."""
    examples = {site: _examples(site, scale.training_seeds) for site in _SITES}
    own = {site: _trained(scale.sizes[0], examples[site], scale) for site in _SITES}
    mixed = np.concatenate([each[k::3] for k, each in enumerate(examples.values())])
    mixture, rows = _trained(scale.sizes[0], mixed, scale), []
    for site in _SITES:
        elsewhere = own["UMi" if site == BASELINE else BASELINE]
        reported = _examples(site, scale.training_seeds[:_LABELLED_DROPS])
        labels, _ = with_etype2(_LABEL_COMBINATION, reported)
        models = {
            "trained here": own[site],
            "elsewhere": elsewhere,
            "on a mixture": mixture,
            "fine-tuned": _trained(elsewhere, labels.astype(np.complex64), scale),
        }
        for seed, (x, _) in zip(scale.test_seeds, _snapshots(site, scale.test_seeds), strict=True):
            scores = {name: model.sgcs(x) for name, model in models.items()}
            scores["eType II"] = power(np.vecdot(with_etype2(1, x)[0], x))
            rows += [_row("site", name, site, seed, each) for name, each in scores.items()]
    return rows
