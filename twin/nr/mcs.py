"""MCS table 2 of TS 38.214 (5.1.3.1-2), and a model of its block errors."""

from math import erfc, sqrt

import numpy as np

from twin.arrays import Index, Real

MODULATION_BITS = np.repeat([2, 4, 6, 8], [5, 6, 9, 8])
_CODE_RATES = [
    *(120, 193, 308, 449, 602),
    *(378, 434, 490, 553, 616, 658),
    *(466, 517, 567, 616, 666, 719, 772, 822, 873),
    *(682.5, 711, 754, 797, 841, 885, 916.5, 948),
]
EFFICIENCY = MODULATION_BITS * np.array(_CODE_RATES) / 1024
"""Bits per resource element."""

# Fitted to Sionna SYS 2.2.0's LDPC tables: half of all code blocks fail this far above Shannon's
# limit, and the curve's width falls with the root of the block's length.
_GAPS_DB = np.array([0.95, 1.35, 1.85, 2.05])
THRESHOLDS_DB = 10 * np.log10(2**EFFICIENCY - 1) + _GAPS_DB[MODULATION_BITS // 2 - 1]
_WIDTH_DB = 10.6
_LONGEST_FITTED = 2000
_LONGEST_BLOCK = 8424

CODED_GAP = 3.0
"""The factor by which adapted, coded blocks fall short of Shannon's SINR, fading included."""
HIGHEST_SINR = float(2 ** EFFICIENCY[-1] - 1)
"""That whose Shannon rate is the highest MCS's."""


def block_error_rate(mcs: int, sinr_db: float, bits: int) -> float:
    """The probability that any code block of a transport block fails, at an effective SINR."""
    blocks = -(-bits // _LONGEST_BLOCK)
    width_db = _WIDTH_DB / sqrt(min(bits / blocks, _LONGEST_FITTED))
    return 1 - (1 - erfc((sinr_db - THRESHOLDS_DB[mcs]) / width_db / sqrt(2)) / 2) ** blocks


def effective_sinr(sinr: Real, shares: Real, modulation_bits: Index | int) -> Real:
    """The flat SINR with the same mean mutual information as (..., subband) SINRs.

    `shares` are the subbands' widths. A subband counts for at most the modulation's bits, and a
    gap's worth more, so that a flat channel keeps its SINR near every threshold.
    """
    most = np.asarray(modulation_bits)[..., None] + 1
    return 2 ** (np.minimum(np.log2(1 + sinr), most) @ shares) - 1
