"""python -m benchmarks.city_traffic drives the vehicles of the scenario `city` with SUMO.

It needs SUMO's programs on the PATH, as from `pip install eclipse-sumo`. The streets are centre
lines around the Marienhof, read off Sionna RT's Munich, whose data are © OpenStreetMap
contributors.
"""

import gzip
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

OUT = Path("scenarios/city-tracks")
PLACES = {
    "a": (-2, 58), "b": (-6, 136), "c": (10, 190), "d": (40, 280), "e": (95, 48), "f": (113, 100),
    "g": (118, 178), "h": (124, 280), "i": (215, 150), "j": (290, 131), "k": (-80, 183),
    "l": (-8, 156), "m": (200, 222),
}  # fmt: skip
STREETS = ["ablcd", "aefgh", "bf", "cgij", "lk", "gmi"]
FILES = {"run": (1, 10, 60), "other-routes": (2, 24, 20)}  # the seed, vehicles and seconds
WARM_UP_S = 10


def route(legs, rng):
    """A random walk, which turns back only at a dead end."""
    walk = [legs[rng.integers(len(legs))]]
    while len(walk) < 25:
        onward = [leg for leg in legs if leg[0] == walk[-1][1] and leg != walk[-1][::-1]]
        walk.append(onward[rng.integers(len(onward))] if onward else walk[-1][::-1])
    return " ".join(walk)


def main(folder):
    def write(name, root, elements):
        (folder / name).write_text(f"<{root}>{''.join(elements)}</{root}>")

    def call(command):
        subprocess.run(command.split(), cwd=folder, check=True)

    legs = [a + b for street in STREETS for way in (street, street[::-1]) for a, b in pairwise(way)]
    write("n.xml", "nodes", (f'<node id="{k}" x="{x}" y="{y}"/>' for k, (x, y) in PLACES.items()))
    edge = '<edge id="{0}{1}" from="{0}" to="{1}" speed="8.33" width="2.4"/>'
    write("e.xml", "edges", (edge.format(*leg) for leg in legs))
    call("netconvert -n n.xml -e e.xml -o net.xml --offset.disable-normalization")
    for name, (seed, count, seconds) in FILES.items():
        rng = np.random.default_rng(seed)
        car = '<vehicle id="{}" depart="0" departPos="random_free"><route edges="{}"/></vehicle>'
        write("r.xml", "routes", (car.format(k, route(legs, rng)) for k in range(count)))
        call(
            f"sumo -n net.xml -r r.xml --seed {seed} --step-length 0.25 --no-step-log --end "
            f"{WARM_UP_S + seconds + 1} --fcd-output fcd.xml --fcd-output.attributes x,y"
        )
        saved = re.sub(rb"(?s)<!--.*?-->\s*", b"", (folder / "fcd.xml").read_bytes())
        (OUT / f"{name}.xml.gz").write_bytes(gzip.compress(saved, mtime=0))


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
