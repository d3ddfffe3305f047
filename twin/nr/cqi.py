"""The 4-bit CQI: table 2 of TS 38.214 clause 5.2.2.1, against Shannon's rate with a 3 dB gap."""

import numpy as np

from twin.arrays import Index, Real, from_db

EFFICIENCY = np.array(
    [
        *(0.1523, 0.3770, 0.8770, 1.4766, 1.9141, 2.4063, 2.7305, 3.3223),
        *(3.9023, 4.5234, 5.1152, 5.5547, 6.2266, 6.9141, 7.4063),
    ]
)
"""Bits per resource element of indices 1 to 15."""
HIGHEST = len(EFFICIENCY)

_GAP = from_db(3)
_THRESHOLDS = _GAP * (2**EFFICIENCY - 1)
_EDGES = np.concatenate([_THRESHOLDS[:1] / 4, _THRESHOLDS, _THRESHOLDS[-1:] * 2])
_MIDDLES = np.sqrt(_EDGES[1:] * _EDGES[:-1])
_FADING = 2.0  # how far an SNR may stray from its mean by fading alone


def cqi_index(snr: Real) -> Index:
    """The highest index whose efficiency a linear SNR supports; 0 is out of range."""
    return _THRESHOLDS.searchsorted(snr, side="right")


def efficiency(snr: Real) -> Real:
    """The bits per resource element that a linear SNR supports, before they are rounded."""
    return np.minimum(np.log2(1 + snr / _GAP), EFFICIENCY[-1])


def reported_snr(cqi: np.ndarray) -> Real:
    """The linear SNR in the middle, in decibels, of each index's range; or a continuous CQI."""
    return _MIDDLES[cqi] if cqi.dtype.kind == "i" else cqi.astype(float)


def difference_code(difference: Index) -> Index:
    """Table 5.2.2.1-1: 0, 1, 2 or more, and -1 or less."""
    return np.clip(difference, -1, 2) % 4


def subband_snr(cqi: np.ndarray, each: np.ndarray | None) -> Real:
    """(ue, subband) linear SNRs from a wideband CQI and, if there are any, the subbands'."""
    if each is None:
        return reported_snr(cqi)[:, None]
    if each.dtype.kind == "i":
        each = np.clip(cqi[:, None] + (each + 1) % 4 - 1, 0, HIGHEST)
    return reported_snr(each)


def level_change(snr: Real, usual_snr: Real) -> Real:
    """The factor in each UE's SNR that fading does not explain, and interference does.

    What was learned at the usual level is scaled by it. Otherwise the few reports from a quiet
    spell would outweigh all others.
    """
    ratio = np.divide(snr + 1e-9, usual_snr, out=np.ones(len(snr)), where=usual_snr > 0)
    return ratio / ratio.clip(1 / _FADING, _FADING)
