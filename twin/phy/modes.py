"""Eigenmodes: the directions in which a UE's antennas together receive the most."""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.modes import combiners, first_modes, squared_cosines

_MOST_FOR_JACOBI = 4


def eigenmodes(rows: Complex) -> Complex:
    """The eigenvectors of sum_r h_r h_r^H, strongest first, each times the root of its eigenvalue.

    `rows` is (..., r, antenna), and so is the result, with at most as many modes as antennas.
    """
    count, antennas = rows.shape[-2:]
    if count == 1:
        return rows
    if count > antennas:
        rows = np.linalg.qr(rows).R
    grams = rows @ rows.conj().mT
    if count > _MOST_FOR_JACOBI:
        return np.linalg.eigh(grams)[1][..., ::-1].conj().mT @ rows
    return combiners(grams.reshape(-1, *grams.shape[-2:])).reshape(grams.shape) @ rows


def whitened(channel: Complex, covariance: Complex) -> Complex:
    """The (..., rx, antenna) channel that has white noise in the place of this covariance."""
    return np.linalg.inv(np.linalg.cholesky(covariance.conj())).astype(np.complex64) @ channel


def sgcs(layers: Complex, channel: Complex) -> Real:
    """(layer, ue): each layer's squared cosine with the eigenvector of its place, as the mean over
    subbands (TS 38.214 clause 5.2.1.4.6). It is NaN if either is zero.

    `layers` is (ue, subband or 1, layer, port), and `channel` is (ue, subband, rx, port).
    """
    needs_one = layers.shape[2] == 1 < channel.shape[2]
    modes = first_modes(np.ascontiguousarray(channel)) if needs_one else eigenmodes(channel)
    return squared_cosines(np.ascontiguousarray(layers, np.complex64), modes)
