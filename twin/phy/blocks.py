"""Block errors: which MCS a SINR supports, and how often a block then fails."""

from math import erfc, sqrt

import numpy as np

from twin.arrays import Index, Real
from twin.nr.mcs import EFFICIENCY, MODULATION_BITS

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


def information(sinr: Real, modulation_bits: Index | int) -> Real:
    """The bits that a resource element counts for: at most the modulation's and a gap's worth
    more, so that a flat channel keeps its SINR near every threshold."""
    return np.minimum(np.log2(1 + sinr), modulation_bits + 1)


def effective_sinr(sinr: Real, shares: Real, modulation_bits: Index | int) -> Real:
    """The flat SINR with the same mean information as (..., subband) SINRs of these widths."""
    return 2 ** (information(sinr, modulation_bits) @ shares) - 1
