"""python -m benchmarks [NAME]... prints the table of docs/performance.md."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.measure import ONE_THREAD

NAMES = [
    "solver",
    "runs",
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
    print("| work | twin | baseline | ratio | target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            for row in import_module(f"benchmarks.{name}").rows(Path(scratch)):
                print(row, flush=True)
