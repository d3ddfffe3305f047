"""Pilot ports: their standard layouts, and the matrix Q that maps them to antennas."""

import numpy as np

from twin.arrays import Complex, Real, power
from twin.errors import InputError
from twin.streams import complex_normal, stream
from twin.world.cell import Cell

PORT_LAYOUTS = {
    2: [(1, 1)],
    4: [(2, 1)],
    8: [(4, 1), (2, 2)],
    12: [(6, 1), (3, 2)],
    16: [(8, 1), (4, 2)],
    24: [(12, 1), (6, 2), (4, 3)],
    32: [(16, 1), (8, 2), (4, 4)],
}
"""(N1, N2) for each number of ports, widest first (TS 38.214 Table 5.2.2.2.1-2)."""
_PROBE_TURNS = 0.4  # of phase, across a port's rows


def port_layout(cell: Cell) -> tuple[int, int]:
    """The cell's (N1, N2). On a single polarisation, the panel's halves stand in for the two."""
    standard = PORT_LAYOUTS[cell.ports]
    if cell.port_layout and tuple(cell.port_layout) not in standard:
        raise InputError(
            f"cell.port_layout: {cell.ports} ports allow {[list(each) for each in standard]}, "
            f"not {cell.port_layout}"
        )
    for n1, n2 in standard:
        tiles = cell.columns * cell.polarisations % (2 * n1) == 0 and cell.rows % n2 == 0
        fits = cell.ports <= cell.antennas if cell.pilots == "random" else tiles
        if fits and cell.port_layout in (None, [n1, n2]):
            return n1, n2
    raise InputError(
        f"cell.ports: {cell.ports} ports as (N1, N2) = {cell.port_layout or standard} do not "
        "divide "
        f"{cell.columns} columns x {cell.rows} rows x {cell.polarisations} polarisations; "
        "2 N1 must divide columns x polarisations, and N2 the rows"
    )


def pilot_matrix(cell: Cell) -> Complex:
    """Q as (antenna, port), with Q^H Q = I. A UE measures Q^H h."""
    n1, n2 = port_layout(cell)
    if cell.pilots == "random":  # part of the base station's design, so the same for every seed
        draws = complex_normal(stream("pilots"), cell.antennas, cell.ports)
        return np.linalg.qr(draws)[0]
    columns, heights = (
        cell.columns * cell.polarisations // 2,
        np.arange(cell.rows) * cell.row_spacing,
    )
    tilt = np.exp(2j * np.pi * heights * np.sin(np.radians(cell.tilt_deg or 0)))
    weights = _subarrays if cell.pilots == "subarray" else _beams
    half = np.kron(weights(columns, n1), tilt[:, None] * weights(cell.rows, n2))
    half /= np.sqrt(power(half).sum(axis=0))
    return np.kron(np.eye(2), half).astype(np.complex64)


def row_offsets(cell: Cell) -> Real:
    """(antenna,): how far each lies above the middle of its port's rows, over their number.

    These are zero unless the ports are subarrays of several rows.
    """
    rows = cell.rows // port_layout(cell)[1] if cell.pilots == "subarray" else 1
    return (np.arange(cell.antennas) % rows - (rows - 1) / 2) / rows


def probes(cell: Cell) -> list[Complex]:
    """The cell's pilots tilted up and down, so far that they lose about 2 dB at its own tilt."""
    turns = _PROBE_TURNS * row_offsets(cell)[:, None]
    return [
        pilot_matrix(cell) * np.exp(2j * np.pi * sign * turns, dtype=np.complex64)
        for sign in (-1, 1)
    ]


def same_pilots(a: Complex, b: Complex) -> bool:
    return a is b or np.array_equal(a, b)


def _subarrays(elements: int, ports: int) -> Complex:
    return np.repeat(np.eye(ports, dtype=complex), elements // ports, axis=0)


def _beams(elements: int, ports: int) -> Complex:
    """The orthogonal beams nearest to boresight."""
    return np.exp(
        2j * np.pi * np.outer(np.arange(elements), np.arange(ports) - (ports - 1) / 2) / elements
    )
