"""python -m benchmarks.faults [FAULT or WORLD]... disturbs runs, resumes them and checks them.

`disk` needs TWIN_SMALL_DISK: an empty folder on a file system of its own, of about 30 MB.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import tomli_w

from tests.conftest import TINY, TINY_OFFLINE, TINY_ONLINE, command
from tests.survival import check_damaged, check_resumed, tables

SCENARIO = {
    "slots": 1100,
    "seeds": 2,
    "cell": {"snr_db": 10},
    "ues": {"count": 20},
    "traffic": {"model": "periodic", "packets_per_s": 5},
    "events": [{"kind": "block", "slot": 600, "ue": 1}],
    "policies": {
        "offline": TINY_OFFLINE,
        "online": TINY_ONLINE
        | {"plan": {}, "belief": TINY_ONLINE["belief"] | {"retrain_slots": 300}},
        "type1-wmmse": {},
    },
}
LEARNED = {"kind": "autoencoder", "points": 200, "drops": 1, "epochs": 1, "finetuned": True}
LEARNED |= {"least_labels": 8, "validation_labels": 8, "retrain_slots": 60}
NETWORK = {
    "slots": 200,
    "network": {"sites": 1, "site_distance_m": 200},
    "cell": {"subbands": 4},
    "ues": {"per_cell": 3, "antennas": 2, "speed_kmh": 120, "min_distance_m": 10},
    "traffic": {"model": "ftp3", "packets_per_s": 3},
    "policies": {
        "finetuned": TINY["finetuned-cvae"],
        "autoencoder": {"preset": "type2-wmmse", "plan": {"scheme": LEARNED}},
        "adaptive-learned": {},
    },
}
TRACED = {
    "channel": {"model": "ray-traced", "scene": "simple_street_canyon", "samples": 20_000},
    "site": {"position_m": [-32, 5]},
    "ues": {"count": 4, "max_distance_m": 70},
    "slots": 600,
    "cell": {"snr_db": 10},
    "policies": {"tracked": {}, "offline": TINY["offline-cvae"]},
}
WORLDS = {"cell": SCENARIO, "network": NETWORK, "traced": TRACED}
TRIALS = float(os.environ.get("TWIN_TRIALS", 1))
"""Scales the number of kills and Ctrl-Cs."""


class Bench:
    """Each trial has an empty run folder and an empty model cache."""

    def __init__(self, scratch, scenario):
        self.scenario, self.out, self.cache = scratch / "s.toml", scratch / "out", scratch / "cache"
        self.scenario.write_text(tomli_w.dumps(scenario))
        self.rng = random.Random(0)
        for _ in range(2):
            self.clear()
            start = time.monotonic()
            self.finish(self.start())
            self.run_s = time.monotonic() - start
        self.clean = tables(self.out)

    def clear(self):
        for folder in self.out, self.cache:
            shutil.rmtree(folder, ignore_errors=True)

    def start(self, jobs=2, out=None):
        return subprocess.Popen(
            command("run", self.scenario, "--out", out or self.out, "--jobs", jobs),
            env=os.environ | {"TWIN_CACHE_DIR": str(self.cache)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    @staticmethod
    def finish(process):
        errors = process.communicate(timeout=300)[1]
        assert process.returncode == 0, errors

    def disturb(self, send):
        """Returns the exit code, what was printed, and the seconds until no process was left."""
        while True:
            self.clear()
            process = self.start(self.rng.choice([1, 2, 2]))
            time.sleep(self.rng.uniform(0, self.run_s))
            if process.poll() is None:
                break
            process.communicate()
        start = time.monotonic()
        with suppress(ProcessLookupError):
            send(process.pid)
        errors = process.communicate(timeout=60)[1]
        return process.returncode, errors, time.monotonic() - start

    def resume(self):
        kept = check_damaged(self.out, self.clean)
        self.finish(self.start())
        check_resumed(self.out, self.clean, kept)


def kill(bench):
    """SIGKILL for the command alone, or with its workers."""
    for trial in range(round(30 * TRIALS)):
        send = (os.kill, os.killpg)[trial % 2]
        yield bench.disturb(lambda pid, send=send: send(pid, signal.SIGKILL))
        bench.resume()


def interrupt(bench):
    """Ctrl-C, which a terminal sends to the workers too."""
    for _ in range(round(10 * TRIALS)):
        yield bench.disturb(lambda pid: os.killpg(pid, signal.SIGINT))
        bench.resume()


def disk(bench):
    """The disk has room for a random part of the run."""
    small, usual = Path(os.environ["TWIN_SMALL_DISK"]), bench.out
    bench.out, filler = small / "out", small / "filler"
    size = sum(file.stat().st_size for file in usual.rglob("*"))
    for trial in range(10):
        bench.clear()
        filler.write_bytes(bytes(shutil.disk_usage(small).free - size * trial // 10))
        process = bench.start(1 + trial % 2)
        errors = process.communicate(timeout=300)[1]
        yield process.returncode, errors, 0
        filler.unlink()
        bench.resume()
    bench.clear()
    bench.out = usual


def rivals(bench):
    """Three runs at once with one model cache, two of them into one folder."""
    for _ in range(3):
        bench.clear()
        other = bench.out.with_name("other")
        shutil.rmtree(other, ignore_errors=True)
        for process in [bench.start(), bench.start(), bench.start(out=other)]:
            errors = process.communicate(timeout=300)[1]
            yield process.returncode, errors, 0
        check_resumed(bench.out, bench.clean, {})
        check_resumed(other, bench.clean, {})


def report(name, bench):
    codes, printed, delays_s = zip(*globals()[name](bench), strict=True)
    tracebacks = [text for text in printed if "Traceback" in text]
    print(
        f"{name}: {len(codes)} trials gave the undisturbed tables. Exit codes "
        f"{ {code: codes.count(code) for code in set(codes)} }, {len(tracebacks)} "
        f"tracebacks, all stopped within {max(delays_s):.1f} s.",
        *tracebacks,
        *sorted({line for text in printed for line in text.splitlines() if "error" in line}),
        sep="\n",
        flush=True,
    )


if __name__ == "__main__":
    faults = [name for name in sys.argv[1:] if name not in WORLDS]
    for world in [name for name in sys.argv[1:] if name in WORLDS] or WORLDS:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch), WORLDS[world])
            for fault in faults or ["kill", "interrupt", "rivals"]:
                print(world, end=", ")
                report(fault, bench)
