"""python -m benchmarks.ray_tracing [STUDY]... makes the tables and the figure of docs/sites.md."""

import os
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import twin
from benchmarks.studies import cells, main, ratio, run
from tests import sionna_rt
from twin import figures
from twin.channel import generate
from twin.reproduce import markdown

OUT = Path("results/city")
SITE = {"position_m": [8, 16], "bearing_deg": 65}
CELL = {"height_m": 30, "tx_power_dbm": 20, "tilt_deg": 10}
# In the open, into a side street, behind a block, and on a square without a line of sight.
STRETCHES = [
    (20 + 58j, 1),
    (-8 + 140j, 0.33 + 0.94j),
    (30 + 188j, 0.99 - 0.11j),
    (130 + 176j, 0.96 - 0.28j),
]
SLOTS, SPEED_M_PER_SLOT = 1800, 0.042
EVERY = 12  # of the slots, those that Sionna RT traces for the comparison


def timed(function, *given, **named):
    start = time.perf_counter()
    return function(*given, **named), time.perf_counter() - start


def sum_rate(h, preset):
    np.save("h.npy", h.conj())
    world = {"channel": {"model": "trace", "path": "h.npy"}, "feedback": {"delay_slots": 0}}
    simulation = twin.Simulation(world | {"cell": CELL}, preset)
    return np.mean([simulation.step().rates.sum() for _ in range(len(h))])


def accuracy():
    """Both sides use all cores, and the same settings of the solver."""
    paths = np.array(
        [start + way * SPEED_M_PER_SLOT * np.arange(SLOTS) for start, way in STRETCHES]
    )
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["TWIN_CACHE_DIR"] = scratch
        rows = [
            f"{ue},{0.005 * k},{own[k].real},{own[k].imag}"
            for ue, own in enumerate(paths)
            for k in (0, SLOTS - 1)
        ]
        Path("cars.csv").write_text("\n".join(["ue,t,x,y", *rows]))
        world = {"slots": SLOTS, "site": SITE, "cell": CELL, "ues": {"track_path": "cars.csv"}}
        traced = world | {"channel": {"model": "ray-traced", "scene": "munich"}}
        generate(**traced | {"slots": 1})  # loads the scene, as the reference does beforehand
        ours, first_s = timed(generate, **traced)
        cached_s, built_in_s = (
            min(timed(generate, **own)[1] for _ in range(5)) for own in (traced, world)
        )

        scene = sionna_rt.scene("munich", [*SITE["position_m"], 30], SITE["bearing_deg"])
        sionna_rt.channel(scene, paths[:, 0])
        theirs, theirs_s = timed(
            lambda: np.stack([sionna_rt.channel(scene, own) for own in paths.T[::EVERY]])
        )
        ours = ours[::EVERY]
        rates = {
            preset: sum_rate(ours, preset) / sum_rate(theirs, preset)
            for preset in ("oracle", "type1-wmmse", "tracked")
        }
    a, b = (
        np.einsum("tusa,tusb->uab", h, h.conj(), dtype=complex).reshape(len(paths), -1)
        for h in (ours, theirs)
    )
    powers_db = 10 * np.log10(
        (abs(ours) ** 2).sum(axis=(0, 2, 3)) / (abs(theirs) ** 2).sum(axis=(0, 2, 3))
    )
    alike = np.vecdot(a, b).real / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    rows = [[ue, f"{powers_db[ue]:+.2f}", f"{alike[ue]:.3f}"] for ue in range(len(paths))]
    return (
        markdown.table("Against tracing each slot", ["stretch", "power (dB)", "covariance"], rows)
        + f"\nSum rates over the reference's: {rates}"
        + f"\nFaster than a call for each slot: {EVERY * theirs_s / first_s:.0f}x"
        + f"\nA cached channel over the built-in one, in speed: {built_in_s / cached_s:.2f}"
    )


def city():
    comparison = twin.compare(run("city", {}, "city"), baseline="tracked", window_s=8)
    shown = [
        name
        for name in comparison.policies
        if name not in ("type1-wmmse", "tracked-elevation", "online-cvae")
    ]
    top, bottom = Figure(figsize=(9, 8), layout="constrained").subplots(2)
    figures.rate_over_time(comparison, ax=top, policies=shown)
    figures.paired_gain(comparison, ax=bottom, policies=shown)
    figures.save(top, OUT / "city.png")
    (group,) = comparison.groups
    rows = [
        [row["policy"], *own, ratio(group, row["policy"], "perfect", "sum_rate")]
        for row, own in cells(comparison)
    ]
    headings = ["policy", "bit/s/Hz", "over `tracked`", "bits", "over `perfect`"]
    return markdown.table("city", headings, rows) + "\n" + comparison.to_text()


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    main(accuracy, city)
