"""The main kernels' arithmetic, against the fastest float32 matrix product on this core.

Only the operations that the mathematics needs count, and not padding or repeated solves.
"""

import numpy as np
import torch

from benchmarks import sampling, solver
from benchmarks.measure import Row, seconds
from twin.channel import generate, link
from twin.kernels import simd
from twin.learning import Architecture
from twin.learning.store import Saved
from twin.precoding import stochastic_wmmse


def product_gflops():
    """The best of NumPy's, torch's and twin's own, the last on matrices that stay in the cache."""
    x = np.ones((1024, 1024), np.float32)
    a, b, out = simd.zeros(960, 256), simd.zeros(256, simd.TILE), simd.zeros(960, simd.TILE)
    inner, y = np.arange(256), torch.from_numpy(x)
    own_s = seconds(lambda: simd.multiply_add(a, b, out, 960, inner, 0.0), calls=100)
    library_s = min(seconds(lambda: x @ x), seconds(lambda: y @ y))
    return 2e-9 * max(a.size * simd.TILE / own_s, 1024**3 / library_s)


def solving():
    """A step: H^H V, half of A's update, Cholesky and two triangular solves."""
    samples, start, _ = solver.problem(0)
    steps, ues, n = samples.shape
    products = ues * ues * n + ues * n * n / 2 + n**3 / 6 + ues * n * n
    return 8 * steps * products, lambda: stochastic_wmmse(samples, solver.NOISE, start=start)


def summing_rays():
    """At two anchors, each live ray's complex gains times the panel's 16 cosines and sines."""
    calls, kernel = [], link.sum_rays
    link.sum_rays = lambda *args: (calls.append(args), kernel(*args))
    generate(slots=2000, cell={"snr_db": 10}, channel={"los": "nlos"})
    link.sum_rays = kernel
    rays = sum(np.count_nonzero(args[1][0, 0], axis=1)[args[4]].sum() for args in calls)
    return 2 * rays * 2 * 4 * 16, lambda: [kernel(*args) for args in calls]


def decoding():
    """The online decoder, untrained. The products that it skips for dark units count too."""
    architecture, rng = Architecture(8, 64), np.random.default_rng(0)
    networks = {str(ue): architecture.initial(rng) for ue in range(10)}
    model = Saved(networks, {"architecture": vars(architecture)})
    weights = sum(layer.inputs * layer.outputs for layer in architecture.decoder()[1:])
    return 2 * 1000 * weights, sampling.samplers(
        model, np.ones((10, 8), complex) / 8**0.5, np.ones(10)
    )[0]


def rows(scratch):
    peak = product_gflops()
    kernels = {"solver": solving, "ray sum": summing_rays, "CVAE decoder": decoding}
    for name, make in kernels.items():
        operations, work = make()
        gflops = 1e-9 * operations / seconds(work, calls=10)
        baseline = f"a matrix product, {peak:.0f} GFLOP/s"
        yield Row(f"the {name}'s arithmetic", f"{gflops:.0f} GFLOP/s", baseline, gflops / peak, "")
