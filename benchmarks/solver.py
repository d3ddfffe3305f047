"""Stochastic WMMSE, alone and in a whole run."""

import numpy as np

from benchmarks.measure import Row, seconds, twin
from tests import textbook
from twin.precoding import start_point, stochastic_wmmse
from twin.principal import principal_components


def rows(scratch):
    draws = textbook.uncertain_channels(np.random.default_rng(7), 2100, 10, 32).astype(np.complex64)
    samples, held_out = draws[:100], draws[100:]
    start = start_point(principal_components(samples), 0.1)
    solvers = (
        lambda: stochastic_wmmse(samples, 0.1, start=start),
        lambda: textbook.stochastic_wmmse(samples, 0.1, start),
    )
    ours, slow = seconds(solvers[0], calls=100), seconds(solvers[1], calls=5)
    rates = [textbook.sum_rate(held_out, v, 0.1) for v in (start, solvers[0](), solvers[1]())]
    yield Row(
        f"stochastic WMMSE, 32 antennas, 10 UEs, 100 samples; rate {rates[1] / rates[2]:.4f} of "
        "the "
        f"textbook's, which is {rates[2] / rates[0]:.2f} of the start's",
        f"{ours * 1e3:.2f} ms",
        f"textbook NumPy, {slow * 1e3:.1f} ms",
        slow / ours,
        "≥ 20",
    )
    run = "run", "paper", "--policy", "online-cvae", "--out", scratch, "--overwrite"
    twin(*run, "--set", "slots=1200")
    wall_s, memory_mb = twin(*run)
    yield Row(
        f"`twin run paper --policy online-cvae`, start-up included; {memory_mb:.0f} MB",
        f"{wall_s / 10:.2f} ms a slot",
        "the textbook solver alone",
        slow / (wall_s / 10_000),
        "≥ 5",
    )
    yield Row("the same", f"{wall_s:.1f} s", "its 50 s of simulated time", 50 / wall_s, "")

    contest = "run", "challenge", "--out", scratch, "--overwrite", "--policy"
    twin(*contest, "adaptive", "--set", "slots=100")
    adaptive_s, online_s = (twin(*contest, name)[0] for name in ("adaptive", "online-cvae"))
    yield Row(
        "`adaptive` in `challenge`",
        f"{adaptive_s:.1f} s",
        f"`online-cvae`, {online_s:.1f} s",
        online_s / adaptive_s,
        "≥ 0.5",
    )

    wide = (
        "run",
        "operator",
        "--policy",
        "type1",
        "--out",
        scratch,
        "--overwrite",
        "--set",
        "slots=1500",
        "--set",
    )
    few_s, many_s = (twin(*wide, f"cell={{subbands={count}}}")[0] for count in (13, 52))
    yield Row(
        "`operator`'s `type1`, 52 subbands",
        f"{many_s:.1f} s",
        f"13 subbands, {few_s:.1f} s",
        few_s / many_s,
        "≥ 0.25",
    )
