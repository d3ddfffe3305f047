"""The codebook searches, on UMa channels, for one slot's UEs and for a data set."""

import numpy as np

from benchmarks.measure import Row, seconds
from tests import plain_codebooks
from twin import nr
from twin.channel import generate
from twin.phy.modes import eigenmodes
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
        if subbands > 1:
            h = generate(slots=20, slot_ms=1000, cell=cell, ues={"antennas": 4})
            modes = eigenmodes(h @ pilot_matrix(Cell(**cell)).conj())
            books = [nr.Type1(*layout, per_subband=True, rank=rank) for rank in (2, 4)]
            books += [nr.EnhancedType2(*layout, 4, subbands, rank=rank) for rank in (2, 4)]
            for book in [*books, nr.Type2(*layout, rank=2)]:
                yield layers_compared(book, modes[:, :, :, : book.rank])


def layers_compared(book, modes):
    """`modes` is (call, ue, subband, layer, port)."""
    name = type(book).__name__
    plain = getattr(plain_codebooks, name + "Layers" * (name == "Type1"))(book)
    own, flat = (
        np.moveaxis(modes, 3, 1).copy(),
        modes.swapaxes(2, 3).reshape(*modes.shape[:2], -1, book.ports),
    )
    found = book.vectors(book.search(own[0]))
    theirs = plain.search(flat[0])[1]().reshape(10, book.rank, -1, book.ports).swapaxes(1, 2)
    ratio = np.divide(*((abs(x.conj() @ modes[0].mT) ** 2).sum() for x in (found, theirs)))
    ours = seconds(lambda: [book.search(each) for each in own]) * 1e6 / 200
    slow = seconds(lambda: [plain.search(each) for each in flat]) * 1e6 / 200
    work = f"{NAMES[type(book)]} search, rank {book.rank}, {book.ports} ports"
    work += f"; catches {ratio:.3f} of NumPy's power"
    return Row(work, f"{ours:.1f} µs a UE", f"plain NumPy, {slow:.1f} µs", slow / ours, "≥ 3")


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
