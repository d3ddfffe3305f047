"""Where beams point, for the log."""

import numpy as np

from twin.arrays import Complex, Real, power
from twin.world.cell import Panel

AZIMUTHS_DEG = np.linspace(-90, 90, 61)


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
