"""Whole runs, as processes: start-up, channel, training and logs included."""

from benchmarks.measure import Row, twin
from benchmarks.solver import textbook_s


def rows(scratch):
    run = "run", "paper", "--policy", "online-cvae", "--out", scratch, "--overwrite"
    # A noise factor makes twin solve for all 10 UEs, as the textbook does, and not only for a few.
    run += "--set", "policies.online-cvae.precoder.noise_factor=15"
    twin(*run, "--set", "slots=1200")
    wall_s, memory_mb = twin(*run)
    yield Row(
        f"`twin run paper --policy online-cvae`, start-up included; {memory_mb:.0f} MB",
        f"{wall_s / 10:.2f} ms a slot",
        "the textbook solver alone, on the same 8 ports",
        textbook_s(antennas=8) / (wall_s / 10_000),
        "≥ 10",
    )
    yield Row("the same", f"{wall_s:.1f} s", "its 50 s of simulated time", 50 / wall_s, "≥ 3")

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
