"""The SINR that a precoder delivers to each UE."""

import numpy as np

from twin.arrays import Complex, Real
from twin.kernels.jit import kernel


@kernel
def deliver(channel: Complex, precoder: Complex, noise_power: Real) -> tuple[Real, Real, float]:
    """The (ue, subband) SINRs, each UE's share of the power, and the most power in a subband.

    SINR_i = |h_i^H v_i|^2 / (sum over j != i of |h_i^H v_j|^2 + noise_power_i), where

    channel is (ue, subband, antenna) and precoder (subband or 1, antenna, ue).
    """
    ues, subbands, antennas = channel.shape
    received, most = np.empty(ues, np.complex128), 0.0
    sinr, share = np.empty((ues, subbands)), np.zeros(ues)
    for t in range(subbands):
        v, total = precoder[min(t, len(precoder) - 1)], 0.0
        for i in range(ues):
            received[:], used = 0, 0.0
            for a in range(antennas):
                h = np.complex128(channel[i, t, a]).conjugate()
                used += v[a, i].real ** 2 + v[a, i].imag ** 2
                for j in range(ues):
                    received[j] += h * v[a, j]
            signal, rest = 0.0, noise_power[i]
            for j in range(ues):
                strength = received[j].real ** 2 + received[j].imag ** 2
                signal, rest = (strength, rest) if j == i else (signal, rest + strength)
            sinr[i, t] = signal / rest
            share[i] += used / subbands
            total += used
        most = most if total <= most or np.isnan(most) else total
    return sinr, share, most
