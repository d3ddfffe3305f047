"""NR's resource blocks and subbands (TS 38.101-1 Table 5.3.2-1, TS 38.214 Table 5.2.1.4-2)."""

PRBS = {
    15: {5: 25, 10: 52, 15: 79, 20: 106, 25: 133, 30: 160, 40: 216, 50: 270},
    30: {
        5: 11,
        10: 24,
        15: 38,
        20: 51,
        25: 65,
        30: 78,
        40: 106,
        50: 133,
        60: 162,
        70: 189,
        80: 217,
        90: 245,
        100: 273,
    },
}
"""Resource blocks, by subcarrier spacing in kHz and bandwidth in MHz."""


def subband_sizes(prbs: int) -> list[int]:
    """The subband sizes, in resource blocks, that a carrier of this many allows."""
    return [] if prbs < 24 else [4, 8] if prbs <= 72 else [8, 16] if prbs <= 144 else [16, 32]
