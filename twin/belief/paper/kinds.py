"""Telling when a CVAE's table means one of the paper's networks."""

from pathlib import Path
from typing import Any

from twin.errors import InputError
from twin.learning.store import Saved

PAPER_KINDS = {"offline-cvae": "paper-offline", "online-cvae": "paper-online"}
"""Each CVAE's counterpart in the paper."""


def paper_kind(belief: dict[str, Any]) -> str | None:
    """The kind of a CVAE's table that has the file or the key of one of the paper's networks."""
    if "spread" in belief and belief["kind"] == "online-cvae":
        return "paper-online"
    try:
        scheme = Saved.load(Path(belief["model_path"])).facts.get("scheme")
    except InputError, KeyError, TypeError:
        return None  # the belief that was named will say what is wrong
    return f"paper-{scheme}" if scheme in ("offline", "online") else None
