"""NR's carriers (Table 5.3.2-1 of TS 38.101-1 and -2) and subbands (TS 38.214, 5.2.1.4)."""

from typing import Literal

Spacing = Literal[15, 30, 60, 120, 480, 960]
Carriers = dict[Spacing, dict[float, int]]
"""Resource blocks, by subcarrier spacing in kHz and bandwidth in MHz."""

# fmt: off
_FR1: Carriers = {
    15: {3: 15, 5: 25, 10: 52, 15: 79, 20: 106, 25: 133, 30: 160, 35: 188, 40: 216, 45: 242,
         50: 270},
    30: {5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 35: 92, 40: 106, 45: 119, 50: 133,
         60: 162, 70: 189, 80: 217, 90: 245, 100: 273},
    60: {10: 11, 15: 18, 20: 24, 25: 31, 30: 38, 35: 44, 40: 51, 45: 58, 50: 65, 60: 79,
         70: 93, 80: 107, 90: 121, 100: 135},
}
# fmt: on
_FR2: Carriers = {
    60: {50: 66, 100: 132, 200: 264},
    120: {50: 32, 100: 66, 200: 132, 400: 264},
    480: {400: 66, 800: 124, 1600: 248},
    960: {400: 33, 800: 62, 1600: 124, 2000: 148},
}
_FR2_FROM_GHZ = 24.25


def resource_blocks(carrier_ghz: float, bandwidth_mhz: float) -> dict[Spacing, int]:
    """A bandwidth's resource blocks at each spacing that has it.

    The carrier's own frequency range comes first, and counts where the two differ.
    """
    blocks: dict[Spacing, int] = {}
    for carriers in (_FR2, _FR1) if carrier_ghz >= _FR2_FROM_GHZ else (_FR1, _FR2):
        for spacing_khz, row in carriers.items():
            if bandwidth_mhz in row:
                blocks.setdefault(spacing_khz, row[bandwidth_mhz])
    return blocks


def bandwidths_mhz(spacing_khz: Spacing) -> list[float]:
    """The bandwidths that a spacing has, in either frequency range."""
    return sorted({*_FR1.get(spacing_khz, ()), *_FR2.get(spacing_khz, ())})


def usual_spacing_khz(slot_ms: float) -> Spacing:
    """The spacing of a cell whose bandwidth and slots match none of NR's carriers."""
    return 30 if slot_ms < 1 else 15


def fitting_spacing_khz(carrier_ghz: float, bandwidth_mhz: float, slot_ms: float) -> Spacing:
    """The narrowest spacing that has this bandwidth, and a whole number of its slots in ours."""
    spacings = resource_blocks(carrier_ghz, bandwidth_mhz)
    fitting = (khz for khz in spacings if slot_ms % (15 / khz) == 0)
    return next(fitting, usual_spacing_khz(slot_ms))


def subband_sizes(prbs: int) -> list[int]:
    """The subband sizes, in resource blocks, that a carrier of this many allows."""
    return [] if prbs < 24 else [4, 8] if prbs <= 72 else [8, 16] if prbs <= 144 else [16, 32]
