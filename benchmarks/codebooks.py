"""The codebook searches, on UMa channels, for one slot's UEs and for a data set."""

import numpy as np

from benchmarks.measure import Row, seconds
from tests import plain_codebooks
from twin import nr
from twin.channel import generate
from twin.world.cell import Cell
from twin.world.pilots import pilot_matrix

NAMES = {nr.Type1: "Type I", nr.Type2: "Type II", nr.EnhancedType2: "eType II"}


def sgcs(vectors, h):
    return np.mean(abs(np.vecdot(vectors, h)) ** 2 / np.vecdot(h, h).real)


def rows(scratch):
    for layout, subbands in ((4, 1), 1), ((4, 1), 13), ((4, 4), 13):
        cell = {"snr_db": 10, "subbands": subbands, "ports": 2 * layout[0] * layout[1]}
        cell |= {"tilt_deg": 8, "port_layout": list(layout)}
        h = generate(slots=100, slot_ms=200, cell=cell) @ pilot_matrix(Cell(**cell)).conj()
        books = [nr.Type1(*layout, per_subband=True), nr.Type2(*layout)]
        for book in books + ([nr.EnhancedType2(*layout, 4, subbands)] if subbands > 1 else []):
            yield from compared(book, h)


def compared(book, h):
    plain = getattr(plain_codebooks, type(book).__name__)(book)
    every = h.reshape(-1, *h.shape[2:])
    accuracy = sgcs(book.vectors(book.search(every[None])), every)
    ratio = accuracy / sgcs(plain.search(every)[1](), every)
    for calls in h, every[None]:
        ours = seconds(lambda calls=calls: [book.search(each[None]) for each in calls])
        slow = seconds(lambda calls=calls: [plain.search(each) for each in calls])
        yield Row(
            f"{NAMES[type(book)]} search, {book.ports} ports, {h.shape[2]} subbands, "
            f"{calls.shape[1]:,} UEs a call; SGCS {ratio:.4f} of NumPy's",
            f"{ours * 1e3:.2f} µs a UE",
            f"plain NumPy, {slow * 1e3:.2f} µs",
            slow / ours,
            "≥ 3",
        )
