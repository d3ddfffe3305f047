"""CSI reports: what a UE sends, and what the base station reads from it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from twin.arrays import Complex, Index, Mask, Real, Records, from_db, in_groups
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
    max_rank: Literal[1, 2, 3, 4] | None = None
    """The most layers that a UE reports. Left out: what its antennas and the codebook allow."""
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
    def of(cls, ues: Index, slot: int, target_slot: int, pilots: Complex) -> Occasion:
        """The same, from the pilots of all the cell's UEs."""
        return Occasion(ues, slot, target_slot, pilots if pilots.ndim == 2 else pilots[ues])

    def occasion(self) -> Occasion:
        """These facts alone, in arrays that neither end can use to signal to the other."""
        pilots = self.pilots.copy() if self.pilots.flags.writeable else self.pilots
        return Occasion(self.ues.copy(), self.slot, self.target_slot, pilots)

    def only(self, kept: Mask) -> Self:
        """The part of it that concerns some of its UEs."""
        shared = () if self.pilots.ndim == 3 else ("pilots",)
        rows: dict[str, Any] = {
            name: values[kept]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and name not in shared
        }
        return replace(self, **rows)


@dataclass
class Message(Occasion):
    """What those UEs send with one feedback scheme."""

    scheme: Any
    """The `FeedbackScheme` that the plan asked for, which is neither end's own copy."""
    rank: int
    """The RI. UEs that choose different ranks send different messages."""
    payload: Index
    """(ue, field): all that the decoder gets."""
    pmi_bits: Index
    """The size of each payload."""
    cqi_bits: Index
    """The size of the RI, the CQIs, the levels and the monitoring."""
    cqi: Index | Real
    """Table indices, or linear SNRs if the CQI is continuous. One stands for all the layers."""
    subband_cqi: Index | Real | None
    """(ue, subband): the 2-bit codes of the differences from `cqi`, or linear SNRs."""
    levels: Index | None
    """(ue, 2): the indices of L1-SINR and L1-RSRP, or -1 for one that was not sent."""
    monitoring: Index | None
    """(ue, 2, layer): 4-bit codes of the SGCS with prediction and without, or -1 if not sent."""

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


@dataclass
class Report(Message):
    """A message as the base station has decoded it."""

    layers: Complex
    """(ue, subband or 1, layer, port) unit vectors, which approximate the eigenvectors of Q^H h."""
    error: float
    """The share of a channel's power that its scheme says such a vector misses."""
    gains: Real
    """(ue, layer): the factor from the CQI's SNR to a layer's at full power. It allows for the
    split of the power, for the first layers being stronger, and for levels past a saturated CQI."""

    @property
    def vectors(self) -> Complex:
        """(ue, subband, port): the first layer."""
        return self.layers[:, :, 0]

    @property
    def snr(self) -> Real:
        """The linear SNR of that layer at full power, as far as the CQI and the levels tell."""
        return reported_snr(self.cqi) * self.gains[:, 0]

    @property
    def subband_snr(self) -> Real:
        """The same as (ue, subband); one subband if the CQI is wideband."""
        return subband_snr(self.cqi, self.subband_cqi) * self.gains[:, :1]

    @property
    def total_snr(self) -> Real:
        """The sum of all its layers' SNRs."""
        return reported_snr(self.cqi) * self.gains.sum(axis=1)

    @property
    def modes(self) -> Complex:
        """`layers`, each as long as the root of its SNR."""
        snr = subband_snr(self.cqi, self.subband_cqi)[..., None] * self.gains[:, None]
        return self.layers * np.sqrt(snr, dtype=np.float32)[..., None]

    @property
    def codebook(self) -> Codebook:
        """Of a standard scheme."""
        return self.scheme.at_rank(self.rank).codebook

    @property
    def pmi(self) -> Records:
        """Of a standard scheme: a record of the standard's indices for each UE."""
        return self.scheme.at_rank(self.rank).pmi(self.payload)

    @property
    def span(self) -> Complex | None:
        """(ue, k, port) orthonormal rows, if the payload is exact within them and mute beyond."""
        return self.scheme.at_rank(self.rank).span(self.payload)


def choose_cqi(
    sinrs: Real, feedback: Feedback, step: int = 1
) -> tuple[Index | Real, Index | Real | None]:
    """The CQI and subband CQI of one block over (ue, subband, layer) SINRs (Li et al., eq. 17).

    Each `step` subbands share one CQI, which is repeated for them.
    """
    snrs = sinrs[..., 0] if sinrs.shape[2] == 1 else np.expm1(np.log1p(sinrs).mean(axis=2))
    wideband = snrs.shape[1] > 1  # its CQI is then that of one block over all subbands
    snr = np.expm1(np.log1p(snrs).mean(axis=1)) if wideband else snrs[:, 0]
    if step > 1:
        pairs = in_groups(np.log1p(snrs), step, axis=1).mean(axis=0)
        snrs = np.expm1(pairs).repeat(step, axis=1)[:, : snrs.shape[1]]
    each = snrs.astype(np.float32) if wideband and feedback.subband_cqi else None
    if feedback.cqi == "continuous":
        return snr.astype(np.float32), each
    cqi = cqi_index(snr)
    return cqi, None if each is None else difference_code(cqi_index(each) - cqi[:, None])
