"""CSI reports: how a UE makes one, and what the base station may read from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index, Mask, Real, Records, from_db, power
from twin.nr import levels
from twin.nr.codebook import Codebook
from twin.nr.cqi import HIGHEST, cqi_index, difference_code, reported_snr, subband_snr
from twin.settings import Settings


class Feedback(Settings):
    """The pilots' quality and the uplink, which all policies share."""

    delay_slots: int = Field(1, ge=0, le=10_000)
    """A report on slot t first serves slot t + delay."""
    pilot_gain_db: float = Field(5, ge=-50, allow_inf_nan=True)
    """Pilot noise per port is this far below the data noise; inf for none."""
    cqi: Literal["4bit", "continuous"] = "4bit"
    """The standard's index, or the codeword's exact gain, counted as 32 bits."""
    subband_cqi: bool = True
    """With several subbands, each also gets a CQI: 2 bits of difference, or 32 if continuous."""
    level_period_slots: int | None = Field(None, ge=0, le=10**15)
    """How often a saturated CQI comes with L1-SINR or RSRP; 0 for never. Left out: 100 ms."""
    loss: float = Field(0, ge=0, le=1)
    """Probability that a UE's reports of one slot are lost. Their bits count all the same."""
    window_slots: int = Field(1, ge=1, le=1000)
    """A UE chooses its PMI for the covariance of this many latest measurements."""
    missed_reports: int = Field(8, ge=1)
    """After this many missing reports in a row, a UE is not served until one arrives."""

    def waiting_slots(self, slots: int) -> int:
        """How many decisions of a run of this length wait for their ACKs at once."""
        return min(max(self.delay_slots, 1), slots)

    def cqi_bits(self, subbands: int) -> int:
        return _cqi_bits(self.cqi == "4bit", subbands * (self.subband_cqi and subbands > 1))

    def pilot_noise_power(self, noise_power: float) -> float:
        return float(noise_power * from_db(-self.pilot_gain_db))


@dataclass
class Report:
    """What some UEs send in one slot with one codebook. Arrays follow the order of `ues`."""

    ues: Index
    slot: int
    """When the pilots were measured."""
    target_slot: int
    """The slot whose channel the report describes."""
    pilots: Complex
    """The Q that was measured, as (antenna, port), or (ue, antenna, port) if each has its own."""
    codebook: Codebook
    pmi: Records
    cqi: Index | Real
    """Table indices, or linear SNRs if the CQI is continuous."""
    subband_cqi: Index | Real | None = None
    """(ue, subband): the 2-bit codes of the differences from `cqi`, or linear SNRs."""
    levels: Index | None = None
    """(ue, 2): the indices of L1-SINR and L1-RSRP, or -1 for one that was not sent."""
    port_snr: Real | None = None
    """At the base station: one port's linear SNR by each UE's latest levels; 0 without any."""

    @cached_property
    def vectors(self) -> Complex:
        """The (ue, subband, port) codewords, which approximate the direction of Q^H h."""
        return self.codebook.vectors(self.pmi)

    @property
    def quantised(self) -> bool:
        return self.cqi.dtype.kind == "i"

    @cached_property
    def saturated(self) -> Mask:
        """Whose CQI is the table's highest, and so only a lower bound."""
        return (self.cqi == HIGHEST) & self.quantised

    @cached_property
    def headroom(self) -> Real:
        """The factor by which each UE's levels put its SNR above a saturated CQI's; else 1."""
        if self.port_snr is None or not self.saturated.any():
            return np.ones(len(self.ues))
        gain = self.codebook.ports * (1 - self.error)
        above = np.maximum(self.port_snr * gain / reported_snr(self.cqi), 1)
        return np.where(self.saturated, above, 1)

    @property
    def error(self) -> float:
        """The share of a channel's power that such a report typically misses."""
        return self.codebook.error(self.vectors.shape[1])

    @property
    def snr(self) -> Real:
        """The linear SNR of each codeword at full power, as far as the CQI and the levels tell."""
        return reported_snr(self.cqi) * self.headroom

    @property
    def subband_snr(self) -> Real:
        """The same as (ue, subband); one subband if the CQI is wideband."""
        return subband_snr(self.cqi, self.subband_cqi) * self.headroom[:, None]

    @property
    def bits(self) -> Index:
        subbands = 0 if self.subband_cqi is None else self.subband_cqi.shape[1]
        bits = self.codebook.bits(self.pmi) + _cqi_bits(self.quantised, subbands)
        if self.levels is None:
            return bits
        return bits + levels.BITS * (self.levels != levels.NOT_SENT).sum(axis=1)

    def only(self, kept: Mask) -> "Report":
        """The part of this report that some of its UEs sent."""
        rows = {
            name: values[kept]
            for name in ("ues", "pmi", "cqi", "subband_cqi", "levels", "port_snr")
            if (values := getattr(self, name)) is not None
        }
        return replace(
            self, pilots=self.pilots[kept] if self.pilots.ndim == 3 else self.pilots, **rows
        )


def _cqi_bits(quantised: bool, subbands: int) -> int:
    return 4 + 2 * subbands if quantised else 32 * (1 + subbands)


def choose_csi(
    codebook: Codebook, snapshots: Complex, noise_power: float, feedback: Feedback
) -> tuple[Records, Index | Real, Index | Real | None]:
    """PMI, CQI and subband CQI from (snapshot, ue, subband, port) estimates (equations 16, 17)."""
    pmi = codebook.search(snapshots)
    gains = power((snapshots * codebook.vectors(pmi).conj()).sum(axis=-1)).sum(axis=0)
    each = gains / (noise_power * len(snapshots))
    if each.shape[1] == 1:
        snr, each = each[:, 0], None
    else:  # the wideband CQI is that of one block over all subbands
        snr, each = np.expm1(np.log1p(each).mean(axis=1)), each if feedback.subband_cqi else None
    if feedback.cqi == "continuous":
        return pmi, snr.astype(np.float32), each
    cqi = cqi_index(snr)
    return pmi, cqi, None if each is None else difference_code(cqi_index(each) - cqi[:, None])
