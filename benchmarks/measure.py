"""Timing, and the row that each benchmark gives."""

import subprocess
import sys
import time
from dataclasses import dataclass

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass
class Row:
    work: str
    ours: str
    baseline: str
    ratio: float
    target: str

    def __str__(self):
        return f"| {self.work} | {self.ours} | {self.baseline} | {self.ratio:.3g} | {self.target} |"


def seconds(work, repeats=5, calls=1):
    """The least time of a call, after one call that warms the caches."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - start) / calls)
    return min(times)


# A child starts with its parent's peak memory, so a small process in between does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def process(*args):
    """The wall time in seconds and the peak memory in MB of a Python process."""
    printed = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *map(str, args)])
    wall_s, peak = map(float, printed.split())
    return wall_s, peak / (2**20 if sys.platform == "darwin" else 2**10)


def twin(*args):
    return process("-m", "twin", *args)


def processor():
    """Its kind, and the vectors that the kernels are compiled for."""
    from llvmlite.binding import get_host_cpu_name

    from twin.kernels.simd import LANES

    return f"{get_host_cpu_name()}, {32 * LANES}-bit vectors"
