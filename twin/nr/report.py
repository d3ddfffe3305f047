"""CSI reports: what a UE sends, and what the base station reads from it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index, Mask, Real, Records, from_db, power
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
        count = subbands * (self.subband_cqi and subbands > 1)
        return 4 + 2 * count if self.cqi == "4bit" else 32 * (1 + count)

    def pilot_noise_power(self, noise_power: float) -> float:
        return float(noise_power * from_db(-self.pilot_gain_db))


@dataclass
class Occasion:
    """What both ends know of some UEs' reports on one slot. Arrays follow the order of `ues`."""

    ues: Index
    slot: int
    """When the pilots were measured."""
    target_slot: int
    """The slot whose channel the report describes."""
    pilots: Complex
    """The Q that was measured, as (antenna, port), or (ue, antenna, port) if each has its own."""

    @classmethod
    def of(cls, ues: Index, slot: int, target_slot: int, pilots: Complex) -> "Occasion":
        """The same, from the pilots of all the cell's UEs."""
        return Occasion(ues, slot, target_slot, pilots if pilots.ndim == 2 else pilots[ues])

    def occasion(self) -> "Occasion":
        """These facts alone, in arrays that neither end can use to signal to the other."""
        pilots = self.pilots.copy() if self.pilots.flags.writeable else self.pilots
        return Occasion(self.ues.copy(), self.slot, self.target_slot, pilots)


@dataclass
class Message(Occasion):
    """What those UEs send with one feedback scheme."""

    scheme: Any
    """The `FeedbackScheme` that the plan asked for, which is neither end's own copy."""
    payload: Index
    """(ue, field): all that the decoder gets."""
    pmi_bits: Index
    """The size of each payload."""
    cqi_bits: Index
    """The size of the CQIs and levels."""
    cqi: Index | Real
    """Table indices, or linear SNRs if the CQI is continuous."""
    subband_cqi: Index | Real | None
    """(ue, subband): the 2-bit codes of the differences from `cqi`, or linear SNRs."""
    levels: Index | None
    """(ue, 2): the indices of L1-SINR and L1-RSRP, or -1 for one that was not sent."""

    @property
    def bits(self) -> Index:
        return self.pmi_bits + self.cqi_bits

    @property
    def quantised(self) -> bool:
        return self.cqi.dtype.kind == "i"

    @property
    def saturated(self) -> Mask:
        """Whose CQI is the table's highest, and so only a lower bound."""
        return (self.cqi == HIGHEST) & self.quantised

    def only(self, kept: Mask) -> Self:
        """The part of it that some of its UEs sent."""
        shared = () if self.pilots.ndim == 3 else ("pilots",)
        rows: dict[str, Any] = {
            name: values[kept]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and name not in shared
        }
        return replace(self, **rows)


@dataclass
class Report(Message):
    """A message as the base station has decoded it."""

    vectors: Complex
    """(ue, subband, port) unit vectors, which approximate the direction of Q^H h."""
    error: float
    """The share of a channel's power that its scheme says such a vector misses."""
    headroom: Real
    """The factor by which each UE's levels put its SNR above a saturated CQI's; else 1."""

    @property
    def snr(self) -> Real:
        """The linear SNR of each vector at full power, as far as the CQI and the levels tell."""
        return reported_snr(self.cqi) * self.headroom

    @property
    def subband_snr(self) -> Real:
        """The same as (ue, subband); one subband if the CQI is wideband."""
        return subband_snr(self.cqi, self.subband_cqi) * self.headroom[:, None]

    @property
    def codebook(self) -> Codebook:
        """Of a standard scheme."""
        return self.scheme.codebook

    @property
    def pmi(self) -> Records:
        """Of a standard scheme: a record of the standard's indices for each UE."""
        return self.scheme.pmi(self.payload)


def choose_cqi(
    vectors: Complex, snapshots: Complex, feedback: Feedback
) -> tuple[Index | Real, Index | Real | None]:
    """The CQI and subband CQI of (ue, subband, port) unit vectors (Li et al., equation 17).

    `snapshots` holds (snapshot, ue, subband, port) estimates at a noise power of 1.
    """
    gains = power(np.vecdot(vectors, snapshots))
    snrs = gains[0] if len(gains) == 1 else gains.mean(axis=0)
    wideband = snrs.shape[1] > 1  # its CQI is then that of one block over all subbands
    snr = np.expm1(np.log1p(snrs).mean(axis=1)) if wideband else snrs[:, 0]
    each = snrs if wideband and feedback.subband_cqi else None
    if feedback.cqi == "continuous":
        return snr.astype(np.float32), each
    cqi = cqi_index(snr)
    return cqi, None if each is None else difference_code(cqi_index(each) - cqi[:, None])
