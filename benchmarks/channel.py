"""The moving UMa NLOS channel: 10 UEs, 10,000 slots, 32 antennas."""

from importlib.util import find_spec

import numpy as np

from benchmarks.measure import Row, seconds, twin
from tests.textbook import gaussian
from twin.channel import generate


def frozen_sum():
    """Vectors a second of 400 rays whose angles never change, at the best block size."""
    rng = np.random.default_rng(0)
    steering = gaussian(rng, 400, 32).astype(np.complex64)
    doppler, offset = rng.uniform(-2, 2, (2, 400)).astype(np.float32)
    slots = np.arange(10_000, dtype=np.float32)

    def one_ue(block):
        phasors = np.empty((block, 400), np.complex64)
        for part in slots.reshape(-1, block):
            phase = part[:, None] * doppler + offset
            phasors.real, phasors.imag = np.cos(phase), np.sin(phase)
            phasors @ steering

    return max(10_000 / seconds(lambda block=block: one_ue(block)) for block in (50, 200, 1000))


def sionna(antennas=1):
    """Vectors a second of Sionna's public call, at the best of several block sizes."""
    import torch
    from sionna.phy.channel.tr38901 import PanelArray, UMa

    torch.set_num_threads(1)
    panel, single = (
        PanelArray(4, 4, "dual", "cross", "38.901", 2.1e9),
        PanelArray(1, 1, "single", "V", "omni", 2.1e9)
        if antennas == 1
        else PanelArray(1, 2, "dual", "VH", "omni", 2.1e9),
    )
    model = UMa(2.1e9, "low", single, panel, "downlink", False, False)
    ues = torch.tensor([[[60.0 + 15 * k, 40 - 9 * k, 1.5] for k in range(10)]])
    site, velocity = torch.tensor([[[0, 0, 25.0]]]), torch.tensor([8.33, 0, 0]).repeat(1, 10, 1)
    model.set_topology(
        ues, site, 0 * ues, 0 * site, velocity, torch.zeros(1, 10, dtype=torch.bool), False
    )
    return max(
        10 * n / seconds(lambda n=n: model(n, 200.0)[0].sum(dim=-2), 2) for n in (10, 30, 100, 300)
    )


def channels_per_s(antennas=1, subbands=1):
    cell, ues = {"snr_db": 10, "subbands": subbands}, {"antennas": antennas}
    world = {"slots": 10_000 // subbands, "cell": cell, "ues": ues, "channel": {"los": "nlos"}}
    return 10 * world["slots"] / seconds(lambda: generate(**world))


def rows(scratch):
    ours = channels_per_s()
    work, rate = "moving UMa NLOS channel", f"{ours:,.0f} vectors/s"
    frozen = frozen_sum()
    yield Row(work, rate, f"a frozen 400-ray sum in NumPy, {frozen:,.0f}/s", ours / frozen, "≥ 1")
    if find_spec("sionna"):
        peer = sionna()
        yield Row(work, rate, f"Sionna 2.2.0, frozen, {peer:,.0f}/s", ours / peer, "≥ 50")
    four, work = channels_per_s(4), "the same with 4 UE antennas"
    yield Row(work, f"{four:,.0f}/s", f"one antenna, {ours:,.0f}/s", four / ours, "≥ 0.4")
    if find_spec("sionna"):
        peer = sionna(4)
        yield Row(
            work, f"{four:,.0f}/s", f"Sionna 2.2.0, frozen, {peer:,.0f}/s", four / peer, "≥ 50"
        )
    export = "channel", "paper", "--out", scratch / "h.npy", "--overwrite", "--set"
    short, long = (twin(*export, f"slots={slots}")[1] for slots in (10_000, 100_000))
    yield Row(
        "memory of `twin channel`, 100,000 slots",
        f"{long:.0f} MB",
        f"10,000 slots, {short:.0f} MB",
        short / long,
        "about 1",
    )
