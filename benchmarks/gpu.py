"""Each model's training on a GPU against one core, with the rate that it then gives."""

import os
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch

import twin
from benchmarks.measure import Row
from twin import estimation, learning

SLOTS = 1500
LARGE = {"width": 512, "residual_blocks": 4, "batch": 2048}


def belief(preset, **keys):
    return lambda device: {"preset": preset, "belief": keys | {"device": device}}


MODELS = {
    "`offline-cvae`": belief("offline-cvae"),
    "`offline-cvae` at a width of 512, in batches of 2,048": belief("offline-cvae", **LARGE),
    "`online-cvae`": belief("online-cvae"),
    "`mixture`": belief("mixture"),
    "a user's model (`examples/model.py`)": belief(
        "offline-cvae", network="examples.model:Weighing", points=10_000
    ),
    "`paper-offline`": belief("paper-offline", points=30_000),
    "`paper-offline` at a width of 512, in batches of 2,048": belief(
        "paper-offline", points=30_000, **LARGE
    ),
    "`paper-online`": belief("paper-online"),
    "the autoencoder": lambda device: {
        "preset": "type2-wmmse",
        "plan": {"scheme": {"kind": "autoencoder", "device": device}},
    },
    "the k-MMVAE estimator": lambda device: {
        "preset": "type1-wmmse",
        "estimator": {"kind": "kmmvae", "steps": 500, "device": device},
    },
}


@contextmanager
def timing_the_training(times_s):
    def timed(train):
        def call(*given, **named):
            start = time.perf_counter()
            result = train(*given, **named)
            times_s.append(time.perf_counter() - start)
            return result

        return call

    loops = (learning.fitting, "train"), (learning, "train"), (estimation.MarkovVae, "fit")
    with ExitStack() as stack:
        for owner, name in loops:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        yield


def trained(policy, slots=SLOTS):
    """The seconds of training, and the sum rate."""
    with timing_the_training(times_s := []):
        simulation = twin.Simulation({"cell": {"snr_db": 10}, "slots": slots}, policy)
        rate = np.mean([simulation.step().rates.sum() for _ in range(slots)])
    return sum(times_s), rate


def rows(scratch):
    if not torch.cuda.is_available():
        return
    os.environ["TWIN_CACHE_DIR"] = str(scratch)
    for device in "cpu", "cuda":  # compiles the kernels, and starts the GPU
        trained(belief("offline-cvae", points=1000, drops=2)(device), slots=2)
    for name, policy in MODELS.items():
        (cpu_s, cpu_rate), (gpu_s, gpu_rate) = trained(policy("cpu")), trained(policy("cuda"))
        yield Row(
            f"training {name} on {torch.cuda.get_device_name()}",
            f"{gpu_s:.1f} s, for {gpu_rate:.2f} bit/s/Hz",
            f"one core, {cpu_s:.1f} s, for {cpu_rate:.2f}",
            cpu_s / gpu_s,
            "",
        )
