"""python -m benchmarks [NAME]... measures the ratios of docs/performance.md.

It prints each row, and puts it in the place of the same benchmark's in results/performance.csv.
"""

import csv
import os
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.measure import ONE_THREAD, processor

OUT = Path("results/performance.csv")
NAMES = [
    "solver",
    "runs",
    "released",
    "stepping",
    "channel",
    "codebooks",
    "cells",
    "sampling",
    "training",
    "commands",
    "peak",
    "gpu",
]

if __name__ == "__main__":
    os.environ.update(ONE_THREAD)
    for name in sys.argv[1:] or NAMES:
        new = []
        with tempfile.TemporaryDirectory() as scratch:
            for row in import_module(f"benchmarks.{name}").rows(Path(scratch)):
                print(row, flush=True)
                own = asdict(row) | {"ratio": f"{row.ratio:.3g}"}
                new.append({"benchmark": name, **own, "processor": processor()})
        if new:
            old = csv.DictReader(OUT.read_text("utf-8").splitlines()) if OUT.exists() else ()
            kept = [row for row in old if row["benchmark"] != name]
            with OUT.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(new[0]), lineterminator="\n")
                writer.writeheader()
                writer.writerows(kept + new)
