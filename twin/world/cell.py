"""The base station: its antenna panel, carrier and link budget."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from twin.arrays import Real, from_db
from twin.errors import InputError
from twin.settings import KeyProblem, Settings
from twin.world.numerology import (
    Spacing,
    bandwidths_mhz,
    fitting_spacing_khz,
    resource_blocks,
    subband_sizes,
)

MOST_ANTENNAS = 1024
LIGHT_M_PER_S = 299_792_458.0


class Panel(Settings):
    """A planar array with antenna index `pol * columns * rows + column * rows + row`.

    Boresight is +x, columns run towards +y and row 0 is the bottom.
    """

    columns: int = Field(4, ge=1, le=MOST_ANTENNAS)
    """Columns of the panel."""
    rows: int = Field(4, ge=1, le=MOST_ANTENNAS)
    """Rows of the panel; 1 makes a line array."""
    polarisations: Literal[1, 2] = 2
    """2 is +45 then -45 degrees; 1 is vertical."""
    column_spacing: float = Field(0.5, gt=0, le=10)
    """Distance between columns, in wavelengths."""
    row_spacing: float = Field(0.5, gt=0, le=10)
    """Distance between rows, in wavelengths."""
    element: Literal["38.901", "isotropic"] = "38.901"
    """The element pattern: Table 7.3-1 (65 degrees, 8 dBi), or none."""
    downtilt_deg: float = Field(0, ge=-90, le=90)
    """Mechanical tilt of the whole panel below the horizon."""

    stacked: int = Field(1, ge=1, le=32)
    """Elements that each antenna drives, one above the other and spread over `row_spacing`."""
    stack_tilt_deg: float = Field(12, ge=-90, le=90)
    """The fixed electrical tilt of such a stack, below the panel's boresight."""

    @model_validator(mode="after")
    def _check_size(self) -> Panel:
        if self.antennas > MOST_ANTENNAS:
            raise KeyProblem(
                "columns", f"the panel has {self.antennas} antennas; the limit is {MOST_ANTENNAS}"
            )
        return self

    @property
    def antennas(self) -> int:
        return self.columns * self.rows * self.polarisations

    def positions(self) -> Real:
        """(2, column * row): y and z of one polarisation, in wavelengths from the centre."""
        y = (np.arange(self.columns) - (self.columns - 1) / 2) * self.column_spacing
        z = (np.arange(self.rows) - (self.rows - 1) / 2) * self.row_spacing
        return np.stack([np.repeat(y, self.rows), np.tile(z, self.columns)])

    def stack_amplitude(self, up: Real) -> Real | float:
        """The array factor of an antenna's stack, towards directions with these z components."""
        if self.stacked == 1:
            return 1.0
        heights = (np.arange(self.stacked) - (self.stacked - 1) / 2) / self.stacked
        phase = 2 * np.pi * self.row_spacing * (up + math.sin(math.radians(self.stack_tilt_deg)))
        return sum(np.cos(height * phase) for height in heights.tolist()) / self.stacked**0.5


class Cell(Panel):
    """The base station."""

    carrier_ghz: float = Field(2.1, ge=0.5, le=100)
    """Downlink carrier frequency."""
    height_m: float | None = Field(None, ge=2, le=150)
    """Antenna height. Left out: 25 for UMa, 10 for UMi, 35 for RMa."""
    ports: Literal[2, 4, 8, 12, 16, 24, 32] = 8
    """Pilot (CSI-RS) ports."""
    port_layout: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    """[N1, N2] of TS 38.214. Left out: the widest standard layout that fits the panel."""
    pilots: Literal["subarray", "dft", "random"] = "subarray"
    """Q: each port drives a block of one polarisation, a DFT beam or a random direction."""
    tilt_deg: float | None = Field(None, ge=-90, le=90)
    """Electrical tilt of the pilots. Left out, it aims at the cell (0 for a trace)."""
    max_layers: Literal[0, 4, 6, 8, 12, 16, 24] = 12
    """Orthogonal DM-RS ports, which bound the layers in a slot; 0 for no limit."""
    snr_db: float | None = Field(None, ge=-50, le=80)
    """Noise is 10^(-snr/10) and each UE's mean power per antenna is 1. Left out: a link budget."""
    tx_power_dbm: float = Field(46, ge=-30, le=80)
    """Total transmit power, for the link budget."""
    noise_figure_db: float = Field(9, ge=0, le=40)
    """The UEs' noise figure, for the link budget."""
    bandwidth_mhz: float = Field(10, gt=0, le=2000)
    """Bandwidth, for the link budget and the subbands."""
    subbands: int = Field(1, ge=1, le=275)
    """Equal parts of the bandwidth, each with the channel at its centre. A trace gives its own."""
    subband_prbs: Literal[4, 8, 16, 32] | None = None
    """NR's subband size in resource blocks, which sets `subbands`."""
    precoders_per_subband: Literal[1, 2] = 1
    """R. With 2, each half of such a subband has its own channel and precoder, and counts in
    `subbands`. Only eType II and your own schemes report on the halves."""
    subcarrier_khz: Spacing | None = None
    """Subcarrier spacing. Left out: the narrowest that suits the carrier, bandwidth and slots."""

    def fit(self, slot_ms: float) -> None:
        """Fill in the numerology, and the subbands that it gives."""
        self.subcarrier_khz = self.subcarrier_khz or fitting_spacing_khz(
            self.carrier_ghz, self.bandwidth_mhz, slot_ms
        )
        if self.subband_prbs is None:
            if self.precoders_per_subband > 1:
                raise InputError("cell.precoders_per_subband: needs cell.subband_prbs")
            return
        if self.subband_prbs not in (sizes := subband_sizes(self.prbs)):
            allowed = sizes or "only wideband reports (leave the key out)"
            raise InputError(
                f"cell.subband_prbs: {self.prbs} resource blocks allow {allowed}, not "
                f"{self.subband_prbs}"
            )
        subbands = -(-self.prbs * self.precoders_per_subband // self.subband_prbs)
        if "subbands" in self.model_fields_set and self.subbands != subbands:
            raise InputError(
                f"cell.subbands: is {self.subbands}, but subband_prbs gives {subbands}; keep "
                "one of them"
            )
        self.subbands = subbands

    @property
    def prbs(self) -> int:
        """Resource blocks in the carrier."""
        spacing_khz = self.subcarrier_khz or 15
        blocks = resource_blocks(self.carrier_ghz, self.bandwidth_mhz)
        if spacing_khz not in blocks:
            others = f", which needs a subcarrier_khz of {sorted(blocks)}" if blocks else ""
            raise InputError(
                f"cell.bandwidth_mhz: at {spacing_khz} kHz, NR has {bandwidths_mhz(spacing_khz)}; "
                f"found {self.bandwidth_mhz:g}{others}"
            )
        return blocks[spacing_khz]

    def subband_shares(self) -> Real:
        """Each subband's share of the band. The last of NR's may be narrower."""
        if self.subband_prbs is None:
            return np.full(self.subbands, 1 / self.subbands)
        edges = np.arange(self.subbands + 1) * self.subband_prbs // self.precoders_per_subband
        return np.diff(np.minimum(edges, self.prbs)) / self.prbs

    @property
    def cqi_subbands(self) -> int:
        return -(-self.subbands // self.precoders_per_subband)

    @property
    def wavelength_m(self) -> float:
        return LIGHT_M_PER_S / (self.carrier_ghz * 1e9)

    @property
    def noise_power(self) -> float:
        """Noise power at a UE, for a transmit power of 1."""
        if self.snr_db is not None:
            return float(from_db(-self.snr_db))
        thermal_mw = from_db(-174 + self.noise_figure_db) * self.bandwidth_mhz * 1e6
        return float(thermal_mw / from_db(self.tx_power_dbm))

    def subband_offsets_mhz(self) -> Real:
        """Each subband's centre, from the carrier."""
        shares = self.subband_shares()
        used_mhz = (
            self.prbs * 12e-3 * (self.subcarrier_khz or 15)
            if self.subband_prbs
            else self.bandwidth_mhz
        )
        return (shares.cumsum() - shares / 2 - 0.5) * used_mhz
