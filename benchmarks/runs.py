"""Whole runs, as processes: start-up, channel, training and logs included."""

from itertools import count

from benchmarks.measure import Row, twin
from benchmarks.solver import textbook_s


def rows(scratch):
    folders = (f"{scratch}/{number}" for number in count())

    def run(scenario, policy, *settings):
        sets = [f"--set={setting}" for setting in settings]
        return twin("run", scenario, "--policy", policy, "--out", next(folders), *sets)

    for policy in "paper-online", "finetuned-cvae":  # compile the kernels, and train the model
        run("paper", policy, "slots=1200")
    # A noise factor makes twin solve for all 10 UEs, as the textbook does, and not only for a few.
    wall_s, memory_mb = run(
        "paper", "paper-online", "policies.paper-online.precoder.noise_factor=15"
    )
    yield Row(
        f"`twin run paper --policy paper-online`, start-up included; {memory_mb:.0f} MB",
        f"{wall_s / 10:.2f} ms a slot",
        "the textbook solver alone, on the same 8 ports",
        textbook_s(antennas=8) / (wall_s / 10_000),
        "≥ 15",
    )
    yield Row("the same", f"{wall_s:.1f} s", "its 50 s of simulated time", 50 / wall_s, "≥ 3")

    online_s = run("paper", "paper-online")[0]
    for policy, target in ("finetuned-cvae", "≥ 1"), ("adaptive", "≥ 0.5"):
        own_s = run("paper", policy)[0]
        baseline = f"`paper-online`, {online_s:.1f} s"
        yield Row(f"`{policy}` in `paper`", f"{own_s:.1f} s", baseline, online_s / own_s, target)

    def with_scheme(scheme, slots=1500):
        plan = f"policies.type2-wmmse.plan.scheme={scheme}"
        return run("paper", "type2-wmmse", "cell.subbands=13", f"slots={slots}", plan)[0]

    schemes = "etype2", "memory", "autoencoder"
    standard_s, *learned_s = (with_scheme(name, 2) and with_scheme(name) for name in schemes)
    for name, own_s in zip(schemes[1:], learned_s, strict=True):
        work, baseline = f"the scheme `{name}` on 13 subbands", f"eType II, {standard_s:.1f} s"
        yield Row(work, f"{own_s:.1f} s", baseline, standard_s / own_s, "≥ 0.5")

    _, again_s = (twin("run", "quickstart", "--out", next(folders))[0] for _ in range(2))
    work = "`twin run quickstart` a second time, into a new folder, on all cores"
    yield Row(work, f"{again_s:.1f} s", "20 s", 20 / again_s, "≥ 1")

    few_s, many_s = (
        run("operator", "type1", "slots=1500", f"cell={{subbands={subbands}}}")[0]
        for subbands in (13, 52)
    )
    yield Row(
        "`operator`'s `type1`, 52 subbands",
        f"{many_s:.1f} s",
        f"13 subbands, {few_s:.1f} s",
        few_s / many_s,
        "≥ 0.25",
    )
