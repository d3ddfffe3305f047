"""CSI reports: how a UE makes one, and what the base station may read from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index, Mask, Real, Records, from_db, power
from twin.nr.codebook import Codebook
from twin.nr.cqi import cqi_index, reported_snr
from twin.settings import Settings


class Feedback(Settings):
    """The pilots' quality and the uplink, which all policies share."""

    delay_slots: int = Field(1, ge=0, le=10_000)
    """A report on slot t first serves slot t + delay."""
    pilot_gain_db: float = Field(5, ge=-50, allow_inf_nan=True)
    """Pilot noise per port is this far below the data noise; inf for none."""
    cqi: Literal["4bit", "continuous"] = "4bit"
    """The standard's index, or the codeword's exact gain, counted as 32 bits."""
    loss: float = Field(0, ge=0, le=1)
    """Probability that a UE's reports of one slot are lost. Their bits count all the same."""
    window_slots: int = Field(1, ge=1, le=1000)
    """A UE chooses its PMI for the covariance of this many latest measurements."""
    missed_reports: int = Field(8, ge=1)
    """After this many missing reports in a row, a UE is not served until one arrives."""

    def cqi_bits(self, subbands: int) -> int:
        return 4 if self.cqi == "4bit" else 32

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

    @cached_property
    def vectors(self) -> Complex:
        """The (ue, subband, port) codewords, which approximate the direction of Q^H h."""
        return self.codebook.vectors(self.pmi)

    @property
    def quantised(self) -> bool:
        return self.cqi.dtype.kind == "i"

    @property
    def snr(self) -> Real:
        """The linear SNR of each codeword at full power, as far as the CQI tells."""
        return reported_snr(self.cqi)

    @property
    def bits(self) -> Index:
        return self.codebook.bits(self.pmi) + (4 if self.quantised else 32)

    def only(self, kept: Mask) -> "Report":
        """The part of this report that some of its UEs sent."""
        pilots = self.pilots[kept] if self.pilots.ndim == 3 else self.pilots
        return replace(
            self, ues=self.ues[kept], pilots=pilots, pmi=self.pmi[kept], cqi=self.cqi[kept]
        )


def choose_csi(
    codebook: Codebook, snapshots: Complex, noise_power: float, cqi: str
) -> tuple[Records, Index | Real]:
    """PMI and CQI from (snapshot, ue, subband, port) estimates (Li et al., equations 16, 17)."""
    pmi = codebook.search(snapshots)
    gains = power((snapshots * codebook.vectors(pmi).conj()).sum(axis=-1)).sum(axis=(0, 2))
    snr = gains / (noise_power * snapshots.shape[0] * snapshots.shape[2])
    return pmi, cqi_index(snr) if cqi == "4bit" else snr.astype(np.float32)
