"""Projecting both polarisations of channels onto a codebook's beams, inside a search kernel."""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.jit import inline
from twin.kernels.simd import LANES, multiply_add, round_up, zeros


def matched_filters(beams: Complex) -> Real:
    """The real matrix that takes a row of (real, imaginary) pairs h to b^H h for (beam, port) b.

    The product holds all the real parts, then all the imaginary parts, each in whole vectors.
    """
    count, ports = beams.shape
    matrix = zeros(2 * ports, 2 * round_up(count, LANES))
    parts = matrix.reshape(ports, 2, 2, -1)[..., :count]
    parts[:, 0, 0] = parts[:, 1, 1] = beams.real.T
    parts[:, 1, 0], parts[:, 0, 1] = beams.imag.T, -beams.imag.T
    return matrix


def by_polarisation(channels: Complex) -> Real:
    """(ue, subband, port) channels as (ue, subband * pol, real and imaginary pairs)."""
    ues, subbands, ports = channels.shape
    pairs = np.ascontiguousarray(channels, np.complex64).view(np.float32)
    return pairs.reshape(ues, 2 * subbands, ports)


@inline
def project(rows: Real, filters: Real, out: Real) -> None:
    out.fill(0)
    multiply_add(rows, filters, out, len(rows), range(len(filters)), -np.inf)
