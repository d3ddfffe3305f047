"""The coordinates in which channels are learned, and how any pilots look in them."""

from dataclasses import dataclass

import numpy as np

from twin.arrays import Complex
from twin.errors import PartError
from twin.exchange import Context
from twin.world.pilots import row_offsets


@dataclass
class Sighting:
    """How one Q sees the frame."""

    pilots: Complex
    measure: Complex
    """(port, size): Q^H B, which takes a channel's coordinates to what a UE measures."""
    to_ports: Complex | None
    """(port, port): turns a report's row onto the cell's ports; None if it is on them."""
    tilt: int
    """-1, 0 or 1: whether it points above the cell's pilots, as they do, or below."""


class Frame:
    """B = [Q, Q'], where Q is the cell's pilots and Q' how they change with their tilt.

    A port of Q sums several rows of antennas, and so cannot tell UEs apart by their elevation. The
    two together hold nearly all that arrives within a beamwidth of the tilt. Where a port has one
    row, or is no subarray, B = Q.
    """

    def __init__(self, context: Context) -> None:
        self.pilots, self.ports = context.pilots, context.cell.ports
        offsets = row_offsets(context.cell)
        self.basis = self.pilots
        if offsets.any():
            slope = 1j * offsets[:, None] * self.pilots / offsets.std()
            self.basis = np.hstack([self.pilots, slope]).astype(np.complex64)
        self.size = self.basis.shape[1]
        self._seen: list[Sighting] = []

    def sighting(self, pilots: Complex) -> Sighting:
        for known in self._seen:
            if known.pilots is pilots:  # a report's pilots never change
                return known
        if pilots.ndim == 3:
            raise PartError("a learned belief needs pilots that all UEs share")
        measure = pilots.conj().T @ self.basis
        left, _, right = np.linalg.svd(measure[:, : self.ports])
        rotation = left @ right
        slope = (rotation.conj().T @ measure)[:, self.ports :].trace().real / self.ports
        on_ports = np.allclose(rotation, np.eye(self.ports), atol=1e-3)
        tilt = int(np.sign(slope) * (abs(slope) > 0.2))
        self._seen = [
            Sighting(pilots, measure, None if on_ports else rotation.conj(), tilt),
            *self._seen[:7],
        ]
        return self._seen[0]
