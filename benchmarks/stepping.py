"""twin.Simulation and the Gymnasium environments, in CPU time."""

import time
from functools import partial
from itertools import count

import gymnasium

import twin
import twin.gym
from benchmarks.measure import Row

POLICY, FEW, MANY = "type1-wmmse", 100, 4100


def cpu_s(work, repeats=3):
    """The least CPU time of a call."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def slot_s(play):
    """What one more slot costs, so that neither side is charged for its start or its figure."""
    play(FEW)
    return (cpu_s(partial(play, MANY)) - cpu_s(partial(play, FEW))) / (MANY - FEW)


def step(slots):
    simulation = twin.Simulation("paper", POLICY, overrides={"slots": slots})
    while not simulation.done:
        _, request = simulation.inputs("scheduler")
        simulation.step(scheduler=request.active)


def reset_s(reset):
    """The mean over 20 new drops."""
    seeds = count()
    return cpu_s(lambda: [reset(seed=next(seeds)) for _ in range(20)]) / 20


def rows(scratch):
    def run(slots):
        twin.run("paper", scratch, {"slots": slots}, policies=[POLICY], jobs=1, overwrite=True)

    stepped_s, run_s = slot_s(step), slot_s(run)
    yield Row(
        f"Stepping `paper`'s `{POLICY}`, with the caller as its scheduler",
        f"{stepped_s * 1e3:.3f} ms a slot",
        f"`twin.run`, {run_s * 1e3:.3f} ms",
        run_s / stepped_s,
        "≥ 0.83",
    )

    simulation = twin.Simulation("paper", POLICY)
    resets = {"Simulation": lambda seed: (simulation.reset(seed), simulation.inputs("scheduler"))}
    for name in "twin/Scheduling-v0", "twin/Precoding-v0":
        resets[name] = gymnasium.make(name, scenario="paper").reset
    for name, reset in resets.items():
        ms = 1e3 * reset_s(reset)
        work = f"A reset of `{name}` in `paper`, first observation included"
        yield Row(work, f"{ms:.1f} ms", "20 ms", 20 / ms, "≥ 1")
