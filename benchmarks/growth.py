"""python -m benchmarks.growth [STUDY]... times shapes that nothing was tuned for."""

import os
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
import tomli_w
from threadpoolctl import threadpool_limits

import twin
from benchmarks import measure
from benchmarks.measure import seconds
from tests.textbook import gaussian
from twin.channel import generate
from twin.reproduce import markdown

WORLD = {"cell": {"snr_db": 10}}
SHAPES = {
    "usual": {},
    "1 UE": {"ues": {"count": 1}},
    **{str(count): {"ues": {"count": count}} for count in (3, 37, 200)},
    "8 antennas": {"cell": {"snr_db": 10, "rows": 1}},
    "48": {"cell": {"snr_db": 10, "rows": 6}},
    "256": {"cell": {"snr_db": 10, "columns": 16, "rows": 8}},
    "13 subbands": {"cell": {"snr_db": 10, "subbands": 13}},
}


def cells(sites):
    return {"cell.snr_db": None, "network": {"sites": sites}, "ues.per_cell": 7}


FEATURE_SHAPES = {
    "1 UE": {"ues.count": 1},
    "10 UEs": {},
    **{f"{count} UEs": {"ues.count": count} for count in (100, 1000)},
    **{f"{count} antennas": {"ues.antennas": count} for count in (2, 4)},
    **{f"{count} subbands": {"cell.subbands": count} for count in (7, 52)},
    "52 subbands, 4 antennas": {"cell.subbands": 52, "ues.antennas": 4},
    **{f"{3 * sites} cells": cells(sites) for sites in (1, 7, 19)},
}
# The networks have their full size, but hardly any training before the run.
BRIEF = {"points": 300, "drops": 1, "epochs": 1}
FEATURES = {
    **{name: {"preset": name} for name in ("type1-wmmse", "tracked", "tracked-elevation")},
    "finetuned-cvae": {"preset": "finetuned-cvae", "belief": BRIEF},
    **{name: {"preset": name} for name in ("adaptive", "adaptive-learned")},
    "autoencoder": {"preset": "type2-wmmse", "plan": {"scheme": {"kind": "autoencoder"} | BRIEF}},
    "Doppler": {
        "preset": "type2-wmmse",
        "estimator": "predictor",
        "plan": {"scheme": "doppler", "type2_period_slots": 4},
    },
}
LENGTHS = 10_000, 100_000


def saved(scratch, scenario):
    (scratch / "s.toml").write_text(tomli_w.dumps(scenario))
    return scratch / "s.toml"


def tenfold(short, long):
    """The cells for (seconds, MB) at both lengths."""
    return [
        f"{long[0]:.1f} s",
        f"{long[0] / short[0]:.1f}",
        f"{long[1]:.0f} MB",
        f"{long[1] / short[1]:.2f}",
    ]


TENFOLD = ["100,000 slots", "over 10,000", "memory", "over 10,000"]


def features(scratch):
    """Milliseconds of CPU for a slot with its log, for every feature at every shape."""
    rows = []
    for (shape, keys), (name, policy) in product(FEATURE_SHAPES.items(), FEATURES.items()):
        if "Doppler" in name and "subbands" not in shape:
            continue
        world = {"slots": 10**4, "cell": {"snr_db": 10}, "policies": {"p": policy}}
        with twin.Simulation(world, "p", 1, keys, out=scratch / str(len(rows))) as simulation:
            cost_ms = 1e3 * slot_s(simulation)
        rows.append({"feature": name, "shape": shape, "ms_a_slot": round(cost_ms, 2)})
        print(rows[-1], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).pivot_table("ms_a_slot", "shape", "feature", sort=False)
    table.to_csv("results/growth.csv")
    return table.to_string()


def slot_s(simulation):
    """Over about a second, after the first slots, in which links and kernels are set up."""
    for _ in range(8):
        simulation.step()
    start = time.process_time()
    while simulation.slot < 12 or time.process_time() - start < 0.7:
        simulation.step()
    return (time.process_time() - start) / (simulation.slot - 8)


def long_runs(scratch):
    rows, runs = [], {}
    for name, policy in FEATURES.items():
        world = WORLD | {"cell": {"snr_db": 10, "subbands": 1 + 3 * (name == "Doppler")}}
        scenario = saved(scratch, world | {"policies": {name: policy}})
        twin.run(scenario, scratch / f"{name}-warm", {"slots": 2})
        runs[name] = [scratch / f"{name}-{slots}" for slots in LENGTHS]
        costs = [
            measure.twin("run", scenario, "--out", out, "--set", f"slots={slots}")
            for slots, out in zip(LENGTHS, runs[name], strict=True)
        ]
        rows.append([f"`twin run`, `{name}`", *tenfold(*costs)])
    code = "import sys, twin; twin.run('{}', sys.argv[1], {{'slots': {}}}, policies=['{}'])"
    for scenario, name in ("paper", "paper-online"), ("operator", "type1"):
        outs = runs[scenario] = [scratch / f"{scenario}-{slots}" for slots in LENGTHS]
        costs = [
            measure.process("-c", code.format(scenario, slots, name), out)
            for slots, out in zip(LENGTHS, outs, strict=True)
        ]
        rows.append([f"`twin.run`, `{scenario}`'s `{name}`", *tenfold(*costs)])
    for command in "compare", "report":
        for scenario in "paper", "operator":
            costs = [measure.twin(command, out) for out in runs[scenario]]
            rows.append([f"`twin {command}` on that `{scenario}`", *tenfold(*costs)])
    for command, file in ("channel", "h.npy"), ("dataset", "d.npz"):
        export = command, "paper", "--out", scratch / file, "--overwrite", "--set"
        costs = [measure.twin(*export, f"slots={slots}") for slots in LENGTHS]
        rows.append([f"`twin {command}`", *tenfold(*costs)])
    return markdown.table("Ten times the slots", ["command", *TENFOLD], rows)


def _hdf5(path, h, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("h", data=h, **options)


def _matlab_hdf5(path, h):
    pairs = np.ascontiguousarray(h.T).view([("real", "f4"), ("imag", "f4")])
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("h", data=pairs, compression="gzip", compression_opts=1)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


OWN_AXES, SLOT_LAST = ["slot", "ue", "subband", "antenna"], ["ue", "antenna", "subband", "slot"]
FORMATS = {
    ".npy": ("h.npy", OWN_AXES, np.save),
    ".npy, slot last": ("h.npy", SLOT_LAST, np.save),
    ".npz": ("h.npz", OWN_AXES, np.savez),
    ".npz, compressed": ("h.npz", OWN_AXES, np.savez_compressed),
    ".h5": ("h.h5", OWN_AXES, _hdf5),
    ".h5, slot last": ("h.h5", SLOT_LAST, _hdf5),
    ".mat": ("h.mat", SLOT_LAST, lambda path, h: scipy.io.savemat(path, {"h": h})),
    ".mat v7.3, compressed": ("h.mat", SLOT_LAST, _matlab_hdf5),
}


def importers(scratch):
    def written(name, world, slots):
        file, axes, write = FORMATS[name]
        h = gaussian(np.random.default_rng(0), slots, *generate(slots=1, **world).shape[1:])
        order = [OWN_AXES.index(axis) for axis in axes]
        write(scratch / file, np.ascontiguousarray(h.transpose(order), np.complex64))
        return world | {
            "channel": {"model": "trace", "path": str(scratch / file), "axes": axes}
        }, h.size

    def imported(world):
        Path(world["channel"]["path"]).touch()  # or what was read of it would be remembered
        generate(**world)

    rows, export = [], ["--out", scratch / "out.npy", "--overwrite"]
    for name in FORMATS:
        cells = []
        for shape in SHAPES.values():
            world, values = written(name, WORLD | shape, 5000)
            api_ns = seconds(partial(imported, world), 1) / values * 1e9
            command_s = measure.twin("channel", saved(scratch, world), *export)[0]
            cells.append(f"{api_ns:.0f} / {command_s:.1f}")
        costs = [
            measure.twin("channel", saved(scratch, written(name, WORLD, slots)[0]), *export)
            for slots in LENGTHS
        ]
        rows.append([name, *cells, *tenfold(*costs)])
    return markdown.table(
        "Nanoseconds a value, API / seconds, CLI", ["file", *SHAPES, *TENFOLD], rows
    )


def commands(scratch):
    out, pair = scratch / "run", {name: {} for name in ("type1-wmmse", "type1-ezf")}
    npy, npz, figures = scratch / "h.npy", scratch / "d.npz", scratch / "figures"
    scenario = scratch / "s.toml"
    ways = {
        "check": (["check", scenario], lambda: twin.check(scenario)),
        "channel": (
            ["channel", scenario, "--out", npy, "--overwrite"],
            lambda: twin.export_channel(scenario, npy, overwrite=True),
        ),
        "dataset": (
            ["dataset", scenario, "--out", npz, "--overwrite"],
            lambda: twin.dataset(scenario, npz, overwrite=True),
        ),
        "compare": (["compare", out], lambda: twin.compare(out).to_text()),
        "compare --figures": (
            ["compare", out, "--figures", figures],
            lambda: [
                twin.figures.save(draw(), figures / f"{name}.png")
                for name, draw in twin.figures.every_figure(twin.compare(out))
            ],
        ),
        "report": (["report", out], lambda: twin.report(out)),
    }
    rows = {name: [f"`{name}`"] for name in ways}
    for shape in SHAPES.values():
        saved(scratch, WORLD | shape | {"slots": 5000, "policies": pair})
        twin.run(scenario, out, overwrite=True)
        for name, (arguments, call) in ways.items():
            rows[name].append(f"{seconds(call, 1):.2f} / {measure.twin(*arguments)[0]:.1f}")
    return markdown.table("Seconds for 5,000 slots, API / CLI", ["command", *SHAPES], rows.values())


if __name__ == "__main__":
    os.environ.update(measure.ONE_THREAD)
    for study in sys.argv[1:] or ["features", "commands", "importers", "long_runs"]:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            os.environ["TWIN_CACHE_DIR"] = folder
            print(globals()[study](Path(folder)), flush=True)
