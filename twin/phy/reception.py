"""The MMSE-IRC receiver: the SINRs that a cell's beams deliver, and their interference elsewhere.

Antenna r of a UE receives h_r^H v of each beam v. With those as the vector g of each stream,

    SINR_k = g_k^H (R + sum over j != k of g_j g_j^H)^-1 g_k

where R is the covariance of the noise and of other cells' beams. With one antenna, that is the
signal over the interference and noise.
"""

from collections.abc import Sequence

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels import reception
from twin.kernels.simd import zeros


class Beams:
    """A (subband or 1, antenna, stream) precoder on the air."""

    def __init__(self, precoder: Complex) -> None:
        self.vectors, self.sent, self.shares, self.most_power = reception.as_vectors(precoder)
        """The streams that are not zero, each stream's share of the power, and the most power in
        a subband."""

    def sinrs(self, channel: Complex, owners: Index, noise: Complex) -> Real:
        """(stream, subband) on a (ue, subband, rx, antenna) channel.

        `owners` gives each stream's UE, and `noise` is R as (ue, subband or 1, rx, rx).
        """
        sinr = np.zeros((len(self.shares), channel.shape[1]))
        reception.stream_sinrs(channel, self.vectors, self.sent, owners, noise, sinr)
        return sinr


class AllBeams:
    """Those of every cell in one slot. `loads` holds the share of its power that each cell uses."""

    def __init__(self, cells: Sequence[Beams], subbands: int) -> None:
        self.loads = np.array([beams.shares.sum() for beams in cells])
        antennas, width = cells[0].vectors.shape[1], max(beams.vectors.shape[2] for beams in cells)
        vectors = zeros(len(cells) * subbands * antennas, width)
        self._vectors = vectors.reshape(len(cells), subbands, antennas, width)
        for own, beams in zip(self._vectors, cells, strict=True):
            parts = beams.vectors.reshape(-1, antennas, 2, beams.vectors.shape[2] // 2)
            own.reshape(subbands, antennas, 2, -1)[..., : parts.shape[3]] = parts

    def interfere(self, channels: Complex, cells: Index, covariance: Complex) -> None:
        """Add some cells' beams to one UE's (subband, rx, rx) R, through their (link, subband, rx,
        antenna) channels. A link whose cell is -1 is left out."""
        reception.add_arrivals(channels, cells, self._vectors, covariance)


def single_user_sinrs(layers: Complex, snapshots: Complex) -> Real:
    """(ue, subband, layer) for (ue, subband or 1, layer, port) unit vectors that share the power.

    It is the mean over (snapshot, ue, subband, rx, port) channels, in white noise of power 1.
    """
    return reception.layer_sinrs(np.ascontiguousarray(layers), np.ascontiguousarray(snapshots))
