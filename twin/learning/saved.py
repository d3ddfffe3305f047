"""What the parts that can save and load a model share."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from twin.arrays import Complex
from twin.channel.world import World
from twin.errors import InputError, within
from twin.exchange import Context
from twin.learning.devices import Device, check_device
from twin.learning.lineage import Stretch, from_facts
from twin.learning.store import Saved
from twin.parts import PolicyPart

_KINDS = {
    "offline": "paper-offline",
    "online": "paper-online",
    "history": "offline, online or fine-tuned",
}


class WithSavedModel(PolicyPart):
    """A part that may start from a model that an earlier run saved."""

    scheme: ClassVar[str]
    """What its files are marked with."""

    device: Device = "cpu"
    """Where training runs: "cpu" or "cuda"."""
    model_path: str | None = None
    """A model that an earlier run saved. Its own architecture applies."""

    def fit(self, world: World) -> None:
        check_device(self.device)
        if self.model_path is None:
            super().fit(world)

    def check_pilots(self, pilots: Complex) -> None:
        with within("model_path", ": "):
            self.saved_model(pilots)

    def learned_from(self) -> dict[str, list[Stretch]]:
        if self.model_path is None:
            return {}
        return {"model_path": from_facts(Saved.load(Path(self.model_path)).facts)}

    def saved_model(self, pilots: Complex) -> Saved | None:
        """The model at `model_path`, if it fits this scheme and these pilots."""
        if self.model_path is None:
            return None
        model = Saved.load(Path(self.model_path))
        if (scheme := model.facts.get("scheme", "estimator")) != self.scheme:
            raise InputError(
                f"{self.model_path} holds a model of the kind {_KINDS.get(scheme, scheme)}, not "
                f"{_KINDS[self.scheme]}"
            )
        theirs = np.array(model.facts["pilots"], np.float32).view(np.complex64)
        if theirs.shape != pilots.shape or not np.allclose(theirs, pilots, atol=1e-5):
            raise InputError(
                f"{self.model_path} was trained for other pilots; its cell had "
                f"{model.facts['cell']}"
            )
        return model

    def _facts(self, context: Context) -> dict[str, Any]:
        keys = {"columns", "rows", "polarisations", "ports", "pilots", "tilt_deg"}
        return {
            "scheme": self.scheme,
            "cell": context.cell.model_dump(include=keys),
            "pilots": np.ascontiguousarray(context.pilots).view(np.float32).tolist(),
        }
