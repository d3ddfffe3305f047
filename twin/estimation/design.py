"""The shapes of the three VAE estimators of Böck et al., and how they are trained."""

from dataclasses import dataclass

from pydantic import Field

from twin.learning.devices import Device
from twin.settings import Settings
from twin.world.ues import Pair


@dataclass(frozen=True)
class Design:
    """A chain of `steps` latent variables, one for each of a track's last snapshots.

    One step that sees one snapshot is the plain VAE, and one that sees them all is the TSVAE.
    """

    bins: int
    steps: int
    window: int
    """Snapshots that each encoder sees. A decoder sees as many latent variables, if there are."""
    latent: int = 32
    width: int = 128
    kernel: int = 5

    @classmethod
    def of(cls, kind: str, bins: int, snapshots: int, memory: int = 3, **sizes: int) -> Design:
        """The design of "vae", "tsvae" or "kmmvae" with memory k."""
        chains = {
            "vae": (1, 1),
            "tsvae": (1, snapshots),
            "kmmvae": (snapshots, min(memory + 1, snapshots)),
        }
        return cls(bins, *chains[kind], **sizes)


class Schooling(Settings):
    """How a VAE estimator is trained."""

    steps: int = Field(3000, ge=1, le=10_000_000)
    """Gradient steps. The rate warms up, then falls to zero along a cosine."""
    batch: int = Field(64, ge=1, le=65_536)
    """Tracks in a step."""
    learning_rate: float = Field(2e-3, gt=0, le=1e6)
    """Adam's greatest rate."""
    snr_range_db: Pair = [-10, 25]
    """Each track of each batch gets fresh noise, at an SNR that is uniform over this range."""
    free_bits: float = Field(0.1, ge=0, le=1e6)
    """A latent dimension's KL term costs nothing below this."""
    device: Device = "cpu"
    """Where training and inference run: "cpu" or "cuda"."""
