"""SGCS against the prediction's horizon, for UEs outdoors at 30 km/h with pilots every 5 ms."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from twin.arrays import Complex, Real, power
from twin.exchange import Context
from twin.learning import fitting
from twin.nr.report import Feedback
from twin.reproduce.csi import predictors
from twin.reproduce.csi.channels import LAYOUT, SUBBANDS, Scale, channels, precoders, world
from twin.reproduce.csi.compression import Row
from twin.streams import stream

_HORIZONS, _FIRST_SLOT, _TRAINING_DROPS = 4, 60, 6
_ROWS = 4 * 32 * SUBBANDS  # values in one UE's pilots


def prediction(scale: Scale) -> list[Row]:
    outdoors = {"ues.groups": [{"count": scale.ues_with_tracks, "in_car": True, "speed_kmh": 30}]}
    slots = range(_FIRST_SLOT, scale.slots - _HORIZONS, 6)

    def drop(seed: int) -> tuple[Complex, Complex]:
        return predictors.noisy(channels(seed, scale.slots, 5, outdoors), stream(seed, "pilots"))

    def scores(predict: Callable[..., Complex], y: Complex, h: Complex) -> Real:
        true = precoders(h[np.arange(1, _HORIZONS + 1)[:, None] + slots], 1)
        return power(np.vecdot(precoders(predict(y, slots), 1), true)).mean(axis=(0, 2, 3, 4))

    rng, tuning = stream("csi prediction"), drop(scale.training_seeds[0])
    network = fitting.build(predictors.Network, rng, LAYOUT, SUBBANDS, _HORIZONS).fitted(
        map(drop, scale.training_seeds[:_TRAINING_DROPS]), 3 * scale.epochs, scale.device, rng
    )
    filters = [
        partial(predictors.autoregressive, horizons=_HORIZONS, order=order, memory=memory)
        for order, memory in product([6, 12, 24, 40], [3, 10, 30])
    ]
    best = max(filters, key=lambda each: scores(each, *tuning).mean())
    context = Context.of(world(1, 5, outdoors), Feedback(), partial(stream, 0))
    methods: dict[str, tuple[Callable[..., Complex], int, float]] = {
        "latest measurement": (lambda y, slots: np.stack([y[slots]] * _HORIZONS), 0, 0),
        "autoregressive": (best, 0, 8.0 * _ROWS * best.keywords["order"] * (_HORIZONS + 1)),
        "network": (network.predict, *network.parameters_and_flops(rows=8)),
        "Wiener": (
            partial(predictors.wiener, horizons=_HORIZONS, context=context),
            0,
            predictors.wiener_flops(context, _HORIZONS),
        ),
    }
    return [
        {"study": "prediction", "method": name, "x": 5 * step, "seed": seed, "value": value}
        | {"parameters": parameters, "ue_flops": flops}
        for seed in scale.test_seeds
        for own in [drop(seed)]
        for name, (predict, parameters, flops) in methods.items()
        for step, value in enumerate(scores(predict, *own), 1)
    ]
