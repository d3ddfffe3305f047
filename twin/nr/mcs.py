"""MCS table 2 of TS 38.214 (5.1.3.1-2)."""

import numpy as np

MODULATION_BITS = np.repeat([2, 4, 6, 8], [5, 6, 9, 8])
_CODE_RATES = [
    *(120, 193, 308, 449, 602),
    *(378, 434, 490, 553, 616, 658),
    *(466, 517, 567, 616, 666, 719, 772, 822, 873),
    *(682.5, 711, 754, 797, 841, 885, 916.5, 948),
]
EFFICIENCY = MODULATION_BITS * np.array(_CODE_RATES) / 1024
"""Bits per resource element."""
