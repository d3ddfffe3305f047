"""A slot today against one of the first release, which git gives."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Row

RELEASE, FEW, MANY = "5d8c31c", 200, 5200
TIMER = """
import sys, tempfile, time, twin
for slots in map(int, sys.argv[2:]):
    with tempfile.TemporaryDirectory() as out:
        policy = {"preset": sys.argv[1]}
        start = time.process_time()
        twin.run("paper", out, {"slots": slots, "policies": {"p": policy}})
        print(time.process_time() - start)
"""


def slot_s(source, preset):
    """What one more slot costs. The first run compiles the kernels, and trains any model."""
    command = [sys.executable, "-c", TIMER, preset, *map(str, [FEW, FEW, MANY])]
    printed = subprocess.check_output(command, cwd=source, env=os.environ | {"PYTHONPATH": source})
    _, few_s, many_s = map(float, printed.split())
    return (many_s - few_s) / (MANY - FEW)


def rows(scratch):
    archive = subprocess.check_output(["git", "archive", RELEASE])
    subprocess.run(["tar", "x", "-C", scratch], input=archive, check=True)
    for preset, old_name, target in [
        ("paper-offline", "offline-cvae", "≥ 2"),
        ("type1-wmmse", "type1-wmmse", ""),
    ]:
        now_s, then_s = slot_s(str(Path.cwd()), preset), slot_s(str(scratch), old_name)
        baseline = f"the first release, {1e3 * then_s:.2f} ms"
        yield Row(
            f"a slot of `{preset}`", f"{1e3 * now_s:.2f} ms", baseline, then_s / now_s, target
        )
