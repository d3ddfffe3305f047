"""The link and the traffic, which all policies share."""

from typing import Literal

from pydantic import Field

from twin.settings import Settings

LINK_COLUMNS = {
    "goodput_mbps": "Mbit/s",
    "mcs": "",
    "transmission": "",
    "block_error": "",
    **dict.fromkeys(["offered_bytes", "delivered_bytes", "dropped_bytes", "queued_bytes"], "byte"),
}


class Link(Settings):
    """With this table, UEs are sent coded transport blocks, and `goodput_mbps` is logged."""

    transmissions: int = Field(4, ge=1, le=16)
    """The most times that a block is sent. HARQ adds up their SINRs."""
    harq_processes: int = Field(16, ge=1, le=1024)
    """The most blocks of one UE that may wait for their ACK or their next turn."""
    control_symbols: int = Field(2, ge=0, le=3)
    """Of every 14, taken by the control channel."""


class Traffic(Settings):
    """What each UE is sent. This table implies [link]."""

    model: Literal["full-buffer", "ftp3", "periodic"] = "full-buffer"
    """Always enough; files that arrive as a Poisson process; or packets at a fixed period."""
    packet_bytes: int | None = Field(None, ge=1, le=10**9)
    """Left out: 500,000 for ftp3, and 1,500 for periodic."""
    packets_per_s: float | None = Field(None, gt=0, le=100_000)
    """For each UE. Left out: 0.25 for ftp3, and 100 for periodic."""
    queue_bytes: int = Field(50_000_000, ge=1)
    """A packet that would take a UE's queue past this is dropped."""

    def fit(self) -> None:
        if self.model != "full-buffer":
            size, rate = (500_000, 0.25) if self.model == "ftp3" else (1500, 100.0)
            self.packet_bytes, self.packets_per_s = (
                self.packet_bytes or size,
                self.packets_per_s or rate,
            )
