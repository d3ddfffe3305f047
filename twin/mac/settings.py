"""The link and the traffic, which all policies share."""

from typing import Literal

from pydantic import Field

from twin.settings import Settings
from twin.world.scene import Scene

LINK_COLUMNS = {
    "goodput_mbps": "Mbit/s",
    "mcs": "",
    "transmission": "",
    "block_error": "",
    **dict.fromkeys(["offered_bytes", "delivered_bytes", "dropped_bytes", "queued_bytes"], "byte"),
}
_USUAL_PACKETS = {"ftp1": (500_000, 2.5), "ftp3": (500_000, 0.25), "periodic": (1500, 100.0)}
_INACTIVITY_S = 0.1


class Link(Settings):
    """With this table, UEs are sent coded transport blocks, and `goodput_mbps` is logged."""

    transmissions: int = Field(4, ge=1, le=16)
    """The most times that a block is sent. HARQ adds up their SINRs."""
    harq_processes: int = Field(16, ge=1, le=1024)
    """The most blocks of one UE that may wait for their ACK or their next turn."""
    control_symbols: int = Field(2, ge=0, le=3)
    """Of every 14, taken by the control channel."""
    other_elements: float = Field(0, ge=0, le=100)
    """Of a resource block's 168 in one of NR's slots, the mean taken by SSB, TRS and CSI-IM."""


class Traffic(Settings):
    """What each UE is sent. This table implies [link]."""

    model: Literal["full-buffer", "ftp1", "ftp3", "periodic"] = "full-buffer"
    """Always enough; Poisson files, each for a new user or for lasting ones; or periodic."""
    packet_bytes: int | None = Field(None, ge=1, le=10**9)
    """Left out: 500,000 for files, and 1,500 for periodic."""
    packets_per_s: float | None = Field(None, gt=0, le=100_000)
    """For each UE, or under ftp1 each cell. Left out: 2.5 for ftp1, 0.25 for ftp3, else 100."""
    queue_bytes: int = Field(50_000_000, ge=1)
    """A packet that would take a UE's queue past this is dropped."""

    inactivity_slots: int | None = Field(None, ge=0, le=10**15)
    """A UE without data stops measuring and reporting after this long. Left out: at once under
    ftp1, and else after 100 ms in a network and never in a single cell."""

    def fit(self, world: Scene) -> None:
        if self.inactivity_slots is None and self.model == "ftp1":
            self.inactivity_slots = 0
        elif self.inactivity_slots is None and world.network and self.model != "full-buffer":
            self.inactivity_slots = round(_INACTIVITY_S / world.slot_s)
        if self.model != "full-buffer":
            size, rate = _USUAL_PACKETS[self.model]
            self.packet_bytes, self.packets_per_s = (
                self.packet_bytes or size,
                self.packets_per_s or rate,
            )
