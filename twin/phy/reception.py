"""The MMSE-IRC receiver: the SINRs that a cell's beams deliver, and their interference elsewhere.

Antenna r of a UE receives h_r^H v of each beam v. With those as the vector g of each stream,

    SINR_k = g_k^H (R + sum over j != k of g_j g_j^H)^-1 g_k

where R is the covariance of the noise and of other cells' beams. With one antenna, that is the
signal over the interference and noise.
"""

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.kernels import reception


class Beams:
    """A (subband or 1, antenna, stream) precoder on the air."""

    def __init__(self, precoder: Complex) -> None:
        self._filters, self.sent, self.shares, self.most_power = reception.as_filters(precoder)
        """The streams that are not zero, each stream's share of the power, and the most power in
        a subband."""

    def sinrs(self, channel: Complex, owners: Index, noise: Complex) -> Real:
        """(stream, subband) on a (ue, subband, rx, antenna) channel.

        `owners` gives each stream's UE, and `noise` is R as (ue, subband or 1, rx, rx).
        """
        sinr = np.zeros((len(self.shares), channel.shape[1]))
        reception.stream_sinrs(channel, self._filters, self.sent, owners, noise, sinr)
        return sinr

    def interfere(self, channel: Complex, covariance: Complex) -> None:
        """Add them to the (subband, rx, rx) R of a UE with this (subband, rx, antenna) channel."""
        reception.add_arrivals(channel, self._filters, len(self.sent), covariance)


def single_user_sinrs(layers: Complex, snapshots: Complex) -> Real:
    """(ue, subband, layer) for (ue, subband or 1, layer, port) unit vectors that share the power.

    It is the mean over (snapshot, ue, subband, rx, port) channels, in white noise of power 1.
    """
    return reception.layer_sinrs(np.ascontiguousarray(layers), np.ascontiguousarray(snapshots))
