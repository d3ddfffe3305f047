"""Start-up, two workers against one, and the analysis of 50 million rows."""

import numpy as np

from benchmarks.measure import Row, process, twin
from tests.synthetic import write_run
from twin.analysis.digest import COLUMNS

SCAN = """
import sys, pyarrow.dataset as ds
for batch in ds.dataset(sys.argv[1]).to_batches(columns=sys.argv[2:]): pass
"""


def rows(scratch):
    torch_s = min(process("-c", "import torch")[0] for _ in range(5))
    for command in "--help", "check paper":
        own_s = min(twin(*command.split())[0] for _ in range(5))
        baseline = f"`import torch`, {torch_s:.2f} s"
        yield Row(f"`twin {command}`", f"{own_s:.2f} s", baseline, torch_s / own_s, "≥ 2")

    sweep = (
        "sweep",
        "speeds",
        "--out",
        scratch / "sweep",
        "--overwrite",
        "--set",
        "slots=4000",
        "--jobs",
    )
    two, one = twin(*sweep, 2)[0], twin(*sweep, 1)[0]
    yield Row(
        "`twin sweep speeds`, 4,000 slots, two workers",
        f"{two:.1f} s",
        f"one, {one:.1f} s",
        one / two,
        "≥ 1.7",
    )

    rng, big = np.random.default_rng(0), scratch / "big"
    write_run(
        big, {f"p{k}": (rng.exponential(1, (100_000, 10)) for _ in range(10)) for k in range(5)}
    )
    scan_s = min(process("-c", SCAN, big / "slots", *COLUMNS)[0] for _ in range(2))
    for name in "compare", "report":
        wall_s, memory_mb = twin(name, big)
        work = f"`twin {name}` on 50 million rows, both cores; {memory_mb:.0f} MB"
        yield Row(
            work,
            f"{wall_s:.1f} s",
            f"pyarrow scanning its columns, {scan_s:.1f} s",
            scan_s / wall_s,
            "≥ 0.33",
        )
