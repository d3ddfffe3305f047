"""100 CVAE samples for each of 10 UEs."""

import numpy as np
import torch

from benchmarks.measure import Row, seconds
from tests import plain_cvae
from tests.textbook import gaussian
from twin.arrays import unit
from twin.learning import Architecture, Decoders
from twin.learning.architecture import conditions

NETWORKS = {"online": Architecture(8, 64, anchored=True), "offline": Architecture(32, 128, 6)}


def samplers(name):
    """Twin's way and the loop's. Online, each UE has its own network."""
    rng, architecture = np.random.default_rng(0), NETWORKS[name]
    which = np.arange(10) * (name == "online")
    decoders, modules = Decoders(architecture, 10), []
    for index in range(10):
        weights = architecture.initial(rng)
        decoders.load(index, weights)
        modules.append(plain_cvae.Cvae(architecture, weights).eval())
    coarse, snr = unit(gaussian(rng, 10, architecture.size)), np.full(10, 30.0)
    networks = [modules[k] for k in which]
    return (
        lambda: decoders.sample(which, coarse, snr, 100, rng),
        lambda: plain_cvae.sample(networks, torch.from_numpy(conditions(coarse, snr)), 100),
    )


def rows(scratch):
    for name in NETWORKS:
        ours, slow = (seconds(way, calls=20) for way in samplers(name))
        work, loop = f"CVAE samples for 10 UEs, {name}", f"a torch loop, {slow * 1e3:.2f} ms"
        yield Row(work, f"{ours * 1e3:.2f} ms", loop, slow / ours, "≥ 4")
