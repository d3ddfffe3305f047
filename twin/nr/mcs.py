"""MCS table 2 of TS 38.214 (5.1.3.1-2), and the sizes of transport blocks."""

from functools import lru_cache
from math import ceil, floor, log2

import numpy as np

from twin.arrays import Index

MODULATION_BITS = np.repeat([2, 4, 6, 8], [5, 6, 9, 8])
_CODE_RATES = [
    *(120, 193, 308, 449, 602),
    *(378, 434, 490, 553, 616, 658),
    *(466, 517, 567, 616, 666, 719, 772, 822, 873),
    *(682.5, 711, 754, 797, 841, 885, 916.5, 948),
]
EFFICIENCY = MODULATION_BITS * np.array(_CODE_RATES) / 1024
"""Bits per resource element."""

CRC_BITS = 24
_MOST_ELEMENTS = 156  # that count in one resource block
_SMALL_SIZES = np.array(  # Table 5.1.3.2-1
    [
        *range(24, 193, 8),
        *range(208, 385, 16),
        *range(408, 577, 24),
        *range(608, 769, 32),
        *range(808, 929, 40),
        *(984, 1032, 1064, 1128, 1160, 1192, 1224, 1256, 1288, 1320, 1352, 1416, 1480, 1544),
        *(1608, 1672, 1736, 1800, 1864, 1928, 2024, 2088, 2152, 2216, 2280, 2408, 2472, 2536),
        *(2600, 2664, 2728, 2792, 2856, 2976, 3104, 3240, 3368, 3496, 3624, 3752, 3824),
    ]
)


@lru_cache(maxsize=1024)
def block_sizes(prbs: int, elements: float, layers: int) -> Index:
    """Each MCS's transport block in bits, with this many data elements in a resource block."""
    total = min(elements, _MOST_ELEMENTS) * prbs * layers
    return np.array(
        [
            _size(total * bits, rate / 1024)
            for bits, rate in zip(EFFICIENCY, _CODE_RATES, strict=True)
        ]
    )


def _size(bits: float, code_rate: float) -> int:
    """Steps 3 and 4 of clause 5.1.3.2, which round N_info so that its code blocks are equal."""
    if bits < 1:
        return 0
    if bits <= _SMALL_SIZES[-1]:
        step = 2 ** max(3, floor(log2(bits)) - 6)
        return int(_SMALL_SIZES[_SMALL_SIZES.searchsorted(bits // step * step)])
    step = 2 ** (floor(log2(bits - CRC_BITS)) - 5)
    with_crc = max(3840, step * floor((bits - CRC_BITS) / step + 0.5)) + CRC_BITS
    longest = 3816 if code_rate <= 1 / 4 else 8424
    blocks = ceil(with_crc / longest) if code_rate <= 1 / 4 or with_crc - CRC_BITS > longest else 1
    return 8 * blocks * ceil(with_crc / (8 * blocks)) - CRC_BITS
