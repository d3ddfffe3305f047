"""The experiments of Böck et al. on estimating time-varying channels with VAEs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from twin.analysis.intervals import over_seeds
from twin.arrays import Complex, Real, power
from twin.estimation import Design, MarkovVae, Schooling, linear
from twin.files import cache_folder, digest
from twin.learning.store import Saved, cached
from twin.reproduce import tracks
from twin.streams import complex_normal, stream

Row = dict[str, Any]
KINDS = ["vae", "tsvae", "kmmvae"]
SNRS_DB = [-10, -5, 0, 5, 10, 15, 20]
SPEEDS_M_PER_S = [0, 2, 5, 10, 20]
MEMORIES = [0, 1, 3, 7]
FOCUS_SNR_DB = 0
_SHAPES = [
    {"latent": 32, "width": 128, "kernel": 5},
    {"latent": 40, "width": 192, "kernel": 3},
    {"latent": 16, "width": 96, "kernel": 7},
]


@dataclass(frozen=True)
class Scale:
    """How much work to do. Every network gets the same tracks and steps."""

    training: int = 50_000
    validation: int = 2000
    test: int = 2000
    search_steps: int = 1500
    steps: int = 12_000
    device: str = "cpu"


QUICK = Scale(200, 25, 25, 3, 10)
FULL = Scale(100_000, 10_000, 10_000, 20_000, 200_000)


@cache
def _data(scale: Scale) -> tuple[Complex, Complex]:
    """The training and validation tracks, made once for all the workers."""

    def make() -> Saved:
        made = {
            name: tracks.tracks(name, getattr(scale, name)) for name in ("training", "validation")
        }
        return Saved({"tracks": {name: h.view(np.float32) for name, h in made.items()}}, {})

    stored = cached(f"tracks-{scale.training}-{scale.validation}", [cache_folder()], make).networks[
        "tracks"
    ]
    training, validation = (stored[name].view(np.complex64) for name in ("training", "validation"))
    return training, validation


def candidates() -> list[tuple[str, Design]]:
    """The search: three shapes of each estimator, and the first shape at each memory."""
    size = tracks.CELL.antennas, tracks.SNAPSHOTS
    shapes = [(kind, Design.of(kind, *size, **shape)) for kind in KINDS for shape in _SHAPES]
    memories = [("kmmvae", Design.of("kmmvae", *size, k, **_SHAPES[0])) for k in MEMORIES]
    return list(dict.fromkeys(memories[::-1] + shapes[::-1]))


def trained(design: Design, steps: int, scale: Scale) -> Saved:
    """A network with its validation ELBO, from the cache if it was trained before."""

    def train() -> Saved:
        (training, validation), schooling = (
            _data(scale),
            Schooling(steps=steps, device=scale.device),
        )
        network = MarkovVae.untrained(design, stream("start"), scale.device)
        network.fit(training, schooling, stream("training"))
        return Saved(
            {"shared": network.weights()},
            {"elbo": network.elbo(validation, schooling, stream("validation"))},
        )

    key = digest(
        [asdict(design), Schooling(steps=steps).document(), scale.training, scale.validation]
    )
    with threadpool_limits(1):
        return cached(f"paper-estimator-{key}", [cache_folder()], train)


def _nmse(estimate: Complex, h: Complex) -> Real:
    return power(estimate - h).sum(axis=-1) / power(h).sum(axis=-1)


def _row(study: str, method: str, x: float, ratios: Real) -> Row:
    return {
        "study": study,
        "method": method,
        "x": x,
        "value": ratios.mean(),
        "half": over_seeds(ratios),
    }


def evaluate(
    speed: float | None,
    best: Mapping[str, MarkovVae],
    by_memory: Mapping[int, MarkovVae],
    scale: Scale,
) -> list[Row]:
    """The studies at the paper's random speeds, or else the one of a fixed speed."""
    with threadpool_limits(1):
        return list(_evaluate(speed, best, by_memory, scale))


def _evaluate(
    speed: float | None,
    best: Mapping[str, MarkovVae],
    by_memory: Mapping[int, MarkovVae],
    scale: Scale,
) -> Iterator[Row]:
    training, _ = _data(scale)
    space, time = (
        linear.space_covariance(training[:, -1:]),
        linear.time_correlation(training[:5000]),
    )
    h = tracks.tracks("test", scale.test, speed)
    unit_noise = complex_normal(stream("test noise"), *h.shape)
    noises = {snr: 10 ** (-snr / 10) for snr in (SNRS_DB if speed is None else [FOCUS_SNR_DB])}
    observed = {snr: h + unit_noise * noise**0.5 for snr, noise in noises.items()}
    bounds = np.array(
        [
            [linear.causal_lmmse(observed[snr][k], own, noise) for snr, noise in noises.items()]
            for k, own in enumerate(tracks.covariances("test", scale.test, speed))
        ]
    )
    causal: dict[str, Callable[[Complex, float], Complex]] = {
        "ls": lambda y, noise: y[:, -1],
        "lmmse": lambda y, noise: linear.lmmse(y[:, -1], space, noise),
        "wiener": lambda y, noise: linear.wiener(y, time, noise),
        "vae": lambda y, noise: best["vae"].estimate(y, noise)[:, -1],
    }
    for place, (snr, y) in enumerate(observed.items()):
        noise = noises[snr]
        chains = {"kmmvae": best["kmmvae"].estimate(y, noise), "known covariance": bounds[:, place]}
        last = {name: method(y, noise) for name, method in causal.items()}
        last |= {"tsvae": best["tsvae"].estimate(y, noise)[:, -1]} | {
            name: chain[:, -1] for name, chain in chains.items()
        }
        errors = {name: _nmse(estimate, h[:, -1]) for name, estimate in last.items()}
        study, x = ("snr", snr) if speed is None else ("speed", speed)
        yield from (_row(study, name, x, ratios) for name, ratios in errors.items())
        if speed is not None:
            continue
        for rival in "vae", "tsvae", "wiener":
            yield _row("kmmvae less", rival, snr, errors["kmmvae"] - errors[rival])
        if snr != FOCUS_SNR_DB:
            continue
        for k, network in by_memory.items():
            yield _row("memory", "kmmvae", k, _nmse(network.estimate(y, noise)[:, -1], h[:, -1]))
        yield _row("snapshot", "tsvae", tracks.SNAPSHOTS, errors["tsvae"])
        for i in range(tracks.SNAPSHOTS):
            now = {name: method(y[:, : i + 1], noise) for name, method in causal.items()}
            now |= {name: chain[:, i] for name, chain in chains.items()}
            yield from (
                _row("snapshot", name, i + 1, _nmse(estimate, h[:, i]))
                for name, estimate in now.items()
            )


def run_all(scale: Scale, parallel: Callable[..., Iterator[Any]]) -> tuple[list[Row], list[Row]]:
    """The search's table and the results. `parallel` is a `map` over worker processes."""
    tried = candidates()
    designs = [design for _, design in tried]
    searched = dict(
        zip(
            designs,
            parallel(lambda design: trained(design, scale.search_steps, scale), designs),
            strict=True,
        )
    )
    chosen = {
        kind: max((d for k, d in tried if k == kind), key=lambda d: searched[d].facts["elbo"])
        for kind in KINDS[::-1]
    }
    finished = parallel(lambda design: trained(design, scale.steps, scale), chosen.values())

    def network(design: Design, model: Saved) -> MarkovVae:
        return MarkovVae(design, model.networks["shared"], scale.device)

    best = {
        kind: network(design, model)
        for (kind, design), model in zip(chosen.items(), finished, strict=True)
    }
    by_memory = {k: network(d, searched[d]) for k, d in zip(MEMORIES[::-1], designs, strict=False)}
    results = parallel(
        lambda speed: evaluate(speed, best, by_memory, scale), [None, *SPEEDS_M_PER_S]
    )
    search = [
        {
            "estimator": kind,
            **asdict(d),
            "elbo": searched[d].facts["elbo"],
            "chosen": d == chosen[kind],
        }
        for kind, d in tried
    ]
    return search, [row for rows in results for row in rows]
