"""Where beliefs and beams point, for the log."""

from typing import Any

import numpy as np

from twin.arrays import Complex, Real, power
from twin.kernels.jit import kernel
from twin.world.cell import Panel

AZIMUTHS_DEG = np.linspace(-90, 90, 61)


@kernel
def principal_angles(channel: Complex, believed: Complex, out: Any) -> None:
    """Each UE's angle in degrees (Li et al., equation 34); NaN if either vector is zero.

    Over several subbands, it is the angle of the mean squared cosine.
    """
    ues, subbands, antennas = channel.shape
    for i in range(ues):
        total = 0.0
        for t in range(subbands):
            overlap, true_power, believed_power = 0j, 0.0, 0.0
            for a in range(antennas):
                h = np.complex128(channel[i, t, a])
                b = np.complex128(believed[i, min(t, believed.shape[1] - 1), a])
                overlap += h.conjugate() * b
                true_power += h.real**2 + h.imag**2
                believed_power += b.real**2 + b.imag**2
            total += (overlap.real**2 + overlap.imag**2) / (true_power * believed_power) / subbands
        out[i] = np.degrees(np.arccos(np.sqrt(1.0 if total > 1 else total)))


def azimuth_patterns(panel: Panel, vectors: Complex) -> Real:
    """(ue, azimuth) array factors of (ue, antenna) vectors, summed over rows and polarisations.

    A beam of power 1 that is steered to an azimuth has the value 1 there.
    """
    turns = np.outer(
        np.arange(panel.columns) * panel.column_spacing, np.sin(np.radians(AZIMUTHS_DEG))
    )
    by_column = vectors.reshape(
        len(vectors), panel.polarisations, panel.columns, panel.rows
    ).swapaxes(2, 3)
    return np.sqrt(power(by_column @ np.exp(2j * np.pi * turns)).sum(axis=(1, 2)) / panel.columns)
