"""100 CVAE samples for each of 10 UEs, from the networks that `paper` trains."""

import numpy as np
import torch

import twin
from benchmarks.measure import Row, seconds
from tests import plain_cvae
from twin.learning import Architecture, Decoders
from twin.learning.models.paper.architecture import conditions
from twin.learning.store import Saved


def samplers(model, coarse, snr):
    """Twin's way and the loop's. Online, each UE has its own network."""
    rng, architecture = np.random.default_rng(0), Architecture(**model.facts["architecture"])
    which = np.arange(10) % len(model.networks)
    decoders, modules = Decoders(architecture, 10), []
    for index, name in enumerate(sorted(model.networks)):
        decoders.load(index, model.networks[name])
        modules.append(plain_cvae.Cvae(architecture, model.networks[name]).eval())
    networks = [modules[k] for k in which]
    return (
        lambda: decoders.sample(which, coarse, snr, 100, rng),
        lambda: plain_cvae.sample(networks, torch.from_numpy(conditions(coarse, snr)), 100),
    )


def rows(scratch):
    run = twin.run("paper", scratch, {"slots": 2200}, policies=["paper-online", "paper-offline"])
    data = twin.dataset("paper", overrides={"slots": 2200})
    words, snr = data["type1"][-10:, 0], data["type1_snr"][-10:, 0]
    for name, coarse in ("online", words), ("offline", words @ data["pilots"].T):
        model = Saved.load(next(run.folder.models.glob(f"*{name}-*.safetensors")))
        ours, slow = (seconds(way, calls=20) for way in samplers(model, coarse, snr))
        work, loop = f"CVAE samples for 10 UEs, {name}", f"a torch loop, {slow * 1e3:.2f} ms"
        yield Row(work, f"{ours * 1e3:.2f} ms", loop, slow / ours, "≥ 4")
