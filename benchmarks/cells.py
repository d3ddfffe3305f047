"""A network's whole slot, against Sionna SYS's, and its growth with the cells."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import twin
from benchmarks import measure
from benchmarks.measure import Row

WARM_SLOTS, SLOTS = 60, 300


def slot_s(folder, changes):
    """With logs, after the first slots, in which every link is laid out."""
    simulation = twin.Simulation("imt2020", "etype2", 1, changes, out=folder)
    for _ in range(WARM_SLOTS):
        simulation.step()
    start = time.process_time()
    for _ in range(SLOTS):
        simulation.step()
    simulation.close()
    return (time.process_time() - start) / SLOTS


def sionna_s():
    script = Path(os.environ["TWIN_REFERENCE_DATA"]) / "sionna_sys.py"
    command = sys.executable, script, "--tones", "13", "--ue-ant", "4", "--iid"
    return json.loads(subprocess.check_output(command))["cpu_s"]["slot"]


def rows(scratch):
    small, large = (slot_s(scratch / f"{sites}", {"network.sites": sites}) for sites in (7, 19))
    ours = f"{1e3 * small:.0f} ms a slot"
    if "TWIN_REFERENCE_DATA" in os.environ:
        peer = sionna_s()
        yield Row(
            "`imt2020` with 21 cells",
            ours,
            f"Sionna SYS, {1e3 * peer:.0f} ms",
            peer / small,
            "≥ 10",
        )
    yield Row(
        "a cell of 57",
        f"{large / 0.057:.1f} ms",
        f"of 21, {small / 0.021:.1f} ms",
        small / 21 * 57 / large,
        "about 1",
    )
    idle = slot_s(
        scratch / "idle", {"network.sites": 7, "traffic": {"model": "ftp3", "packets_per_s": 1e-6}}
    )
    yield Row(
        "21 cells whose UEs have no data", f"{1e3 * idle:.0f} ms a slot", ours, small / idle, ""
    )
    short, long = (
        measure.twin("run", "imt2020", "--set", f"slots={slots}", "--out", scratch / f"s{slots}")[1]
        for slots in (100, 500)
    )
    yield Row(
        "memory of `imt2020`, 500 slots",
        f"{long:.0f} MB",
        f"100 slots, {short:.0f} MB",
        short / long,
        "about 1",
    )
