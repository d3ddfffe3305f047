"""The experiments of Li et al., *Online/Offline Learning to Enable Robust Beamforming*."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from twin import precoding
from twin.arrays import power, unit
from twin.channel.world import World
from twin.learning.models.paper.architecture import Examples
from twin.learning.simulated import fitted_simulator
from twin.reproduce.protocol import (
    SAMPLES,
    SNR_DB,
    Drawn,
    Learner,
    Reported,
    Scale,
    Trial,
    codeword,
    noisy_codeword,
    sum_rate,
)
from twin.streams import complex_normal, stream

Row = dict[str, Any]
SIMULATION_NOISES = (0.2, 0.5, 1.0)
CDF_ANGLES_DEG = np.arange(0, 91, 2)
_NOISE_POWER = 10 ** (-SNR_DB / 10)
_SPREAD = 0.3
_NOISE_FACTORS = (1, 3, 10, 30, 100)


def _row(study: str, method: str, x: Any, value: Any) -> Row:
    return {"study": study, "method": method, "x": str(x), "value": float(value)}


def run_world(settings: dict[str, Any], seed: int, scale: Scale, device: str) -> list[Row]:
    """Every experiment on one channel."""
    with threadpool_limits(1):
        world = World.parse(settings).fitted()
        data = Reported.of(world, seed)
        learner = Learner(data[-scale.test_slots :], scale, seed, device)
        return [
            *_figure_1(data, scale, seed),
            *_main(world, data, learner),
            *_pilots(world, learner),
        ]


def _figure_1(data: Reported, scale: Scale, seed: int) -> Iterator[Row]:
    """Four UEs' mean rate under Gaussian uncertainty about a true channel."""
    rng, counts = stream(seed, "figure 1"), sorted({*scale.sample_counts, 3, 7, 15, 30, 70})
    truths = data.channel[rng.integers(len(data.channel), size=scale.test_slots // 10), :4]
    rates: dict[tuple[str, int], list[float]] = {}
    for truth in truths:
        draws = truth + _NOISE_POWER**0.5 * complex_normal(rng, 3 * SAMPLES, *truth.shape)
        samples, held_out, mean = draws[:SAMPLES], draws[SAMPLES:], draws[:SAMPLES].mean(axis=0)
        starts = {
            "stochastic, random start": unit(complex_normal(rng, truth.size)).reshape(
                truth.T.shape
            ),
            "stochastic, WMMSE's start": precoding.start_point(mean, _NOISE_POWER),
        }
        precoders = dict.fromkeys(
            (("wmmse", count) for count in counts), precoding.wmmse(mean, _NOISE_POWER)
        )
        for name, start in starts.items():
            precoders |= {
                (name, n): precoding.stochastic_wmmse(samples[:n], _NOISE_POWER, start=start)
                for n in counts
            }
        for key, precoder in precoders.items():
            rates.setdefault(key, []).append(
                np.log2(1 + precoding.sinr(held_out, precoder, _NOISE_POWER)).mean(axis=0).sum()
            )
    for (method, count), values in rates.items():
        yield _row("figure 1", method, count, float(np.mean(values)))


def _main(world: World, data: Reported, learner: Learner) -> Iterator[Row]:
    scale, test, rng = learner.scale, learner.test, stream(learner.seed, "simulation noise")
    early = data[: scale.train_slots]
    noisy = [
        early.channel + v**0.5 * complex_normal(rng, *early.channel.shape)
        for v in SIMULATION_NOISES
    ]
    sets = [*map(early.examples, [early.channel, *noisy]), _separate_drops(world, early.snr.size)]
    names = [
        "offline",
        *(f"offline, noise {v}" for v in SIMULATION_NOISES),
        "offline, separate drops",
    ]
    beliefs = dict(zip(names, learner.offline(sets), strict=True))
    (beliefs["offline, Type II labels"],) = learner.offline([early.examples(early.type2)])
    beliefs |= {
        "online": learner.online(early),
        "stochastic codebook": noisy_codeword(test, _SPREAD, learner.seed),
    }
    beliefs["online, anchored"] = learner.online(early, anchored=True)

    for solver in "ezf", "wmmse":
        rate = sum_rate(codeword(test), Trial(solver))
        yield from (_row("samples", solver, count, rate) for count in scale.sample_counts)
        yield from (
            _row("table 1", solver, n, rate) for n in scale.table_points if solver == "wmmse"
        )
    for name, drawn in beliefs.items():
        yield from (
            _row("samples", name, n, sum_rate(drawn, Trial(samples=n))) for n in scale.sample_counts
        )
        yield _row("collapse", name, "", drawn.collapse())
    for name, drawn in ({"codebook": codeword(test)} | beliefs).items():
        angles = np.sort(drawn.angles_deg())
        yield from (
            _row("angle cdf", name, a, angles.searchsorted(a) / len(angles)) for a in CDF_ANGLES_DEG
        )
        yield _row("median angle", name, "samples", np.median(angles))
        yield _row("median angle", name, "principal", np.median(drawn.angles_deg(principal=True)))
    for points in scale.table_points:
        choices = {
            "online": early[-points:],
            "online, spread out": early[np.linspace(0, scale.train_slots - 1, points).astype(int)],
        }
        for name, chosen in choices.items():
            drawn = beliefs["online"] if points == scale.train_slots else learner.online(chosen)
            yield _row(
                "table 1",
                name,
                points,
                max(sum_rate(drawn, Trial(samples=n)) for n in (10, SAMPLES)),
            )
    yield from _open_questions(
        {"wmmse": codeword(test)} | {name: beliefs[name] for name in ("offline", "online")}
    )


def _open_questions(beliefs: dict[str, Drawn]) -> Iterator[Row]:
    for name, drawn in beliefs.items():
        usual = Trial("wmmse" if name == "wmmse" else "stochastic")
        trials = {
            "the protocol": usual,
            "0 dB": replace(usual, snr_db=0),
            "20 dB": replace(usual, snr_db=20),
            "4 UEs served": replace(usual, ues=4),
            "one slot of delay": replace(usual, delay_slots=1),
            "RZF start": replace(usual, start="rzf"),
        }
        trials |= {
            f"noise x {factor}": replace(usual, noise_factor=factor) for factor in _NOISE_FACTORS
        }
        yield from (
            _row("open questions", name, x, sum_rate(drawn, trial)) for x, trial in trials.items()
        )


def _separate_drops(world: World, points: int) -> Examples:
    drops = max(points // 300, 1)
    simulator = fitted_simulator({}, world, points, drops)
    each = [Reported.of(simulator, "simulator", 0, drop) for drop in range(drops)]
    parts = [vars(data.examples(data.channel)).values() for data in each]
    return Examples(*(np.concatenate(column)[:points] for column in zip(*parts, strict=True)))


def _pilots(world: World, learner: Learner) -> Iterator[Row]:
    """The same methods under each Q, on fewer examples."""
    scale = learner.scale
    for kind in "subarray", "dft", "random":
        cell = world.cell.model_copy(update={"pilots": kind})
        data = Reported.of(world.model_copy(update={"cell": cell}), learner.seed)
        own, early = replace(learner, test=data[-scale.test_slots :]), data[: scale.train_slots]
        thinned = early[:: max(early.snr.size // scale.side_points, 1)]
        (offline,) = own.offline([thinned.examples(thinned.channel)])
        yield _row("pilots", "wmmse", kind, sum_rate(codeword(own.test), Trial("wmmse")))
        yield _row("pilots", "offline", kind, sum_rate(offline, Trial()))
        yield _row("pilots", "online", kind, sum_rate(own.online(early), Trial()))
        yield _row(
            "captured",
            "energy",
            kind,
            power(data.channel @ data.pilots.conj()).sum() / power(data.channel).sum(),
        )
