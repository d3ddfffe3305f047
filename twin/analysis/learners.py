"""What a policy that learns did: whether it trained, what it decided, and which model served."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twin.analysis.digest import read_columns
from twin.arrays import Real

DECISIONS = ["training", "swap", "rejected", "diverged", "drift", "fallback", "restored"]
# A learner that never trained leaves no trace in the logs but its belief's kind.
_ONLINE_BELIEFS = {"online-cvae", "finetuned-cvae", "paper-online"}
_LEARNED_BELIEFS = {*_ONLINE_BELIEFS, "offline-cvae", "paper-offline"}


@dataclass
class Learning:
    """Of one unit."""

    pretrained: bool
    online: bool
    """Whether it trained during the run, or is of a kind that should have."""
    decisions: dict[str, list[int]]
    """The slots of each of DECISIONS."""
    fallback: Real | None
    """(slot,): the share of present UEs that no model served, or None if the logs do not tell."""

    @property
    def first_model_slot(self) -> int | None:
        """From when what it has learned can have had an effect; None if never."""
        swaps = self.decisions["swap"]
        if self.fallback is None:
            return 0 if self.pretrained else min(swaps, default=None)
        served = np.flatnonzero(self.fallback < 1)
        if not len(served):
            return None
        return int(served[0]) if swaps and served[0] >= swaps[0] else 0

    @property
    def shortfall(self) -> str:
        """What it never did, if anything."""
        trained, has_model = bool(self.decisions["training"]), self.first_model_slot is not None
        if not has_model:
            return "never deployed" if trained or self.pretrained else "never trained"
        if self.online and not self.decisions["swap"]:
            return f"never {'deployed' if trained else 'trained'} online"
        return ""


def learning_of(
    belief: str,
    training: list[dict[str, Any]],
    events: list[dict[str, Any]],
    slot_paths: Sequence[Path],
    ues: int,
    cells: list[int] | None = None,
) -> Learning | None:
    """From a unit's logs; None if it does not learn. If `cells` are given, only they run it."""
    decisions = {
        kind: sorted({row["slot"] for row in events if row["kind"] == kind}) for kind in DECISIONS
    }
    named, plug_in = belief in _LEARNED_BELIEFS, ":" in belief
    fallback = _fallback_shares(slot_paths, ues, cells) if named or plug_in else None
    if fallback is not None and not named and not (fallback < 1).any():
        fallback = None  # a plug-in need not number its models
    if fallback is None and not training:
        return None
    own = [row for row in training if not named or row.get("part") in (None, "belief")]
    return Learning(
        pretrained=any(row["slot"] is None for row in own),
        online=belief in _ONLINE_BELIEFS or bool(decisions["training"]),
        decisions=decisions,
        fallback=fallback,
    )


def _fallback_shares(paths: Sequence[Path], ues: int, cells: list[int] | None) -> Real:
    """NaN in a slot without UEs."""
    shares = []
    for path in paths:
        version, present = (
            column.to_numpy().reshape(-1, ues)
            for column in read_columns(path, ["model_version", "present"]).columns
        )
        if cells is not None:
            present = present & np.isin(read_columns(path, ["cell"])[0], cells).reshape(-1, ues)
        there = present.sum(axis=1)
        shares.append((present & (version == 0)).sum(axis=1) / np.where(there, there, np.nan))
    return np.concatenate(shares, dtype=np.float32)


def summarise(units: Sequence[Learning], of: str = "seeds") -> dict[str, Any]:
    """The summary's columns for the units of one policy."""
    known = [unit.fallback for unit in units if unit.fallback is not None]
    shortfalls = [unit.shortfall for unit in units if unit.shortfall]
    return {
        "swaps": _mean([np.array([len(unit.decisions["swap"])]) for unit in units]),
        "fallback_share": _mean(known),
        "second_half_fallback_share": _mean([shares[len(shares) // 2 :] for shares in known]),
        "learning": " and ".join(
            words if count == len(units) else f"{words} in {count} of {len(units)} {of}"
            for words in dict.fromkeys(shortfalls)
            for count in [shortfalls.count(words)]
        ),
    }


def _mean(arrays: Sequence[Real]) -> float:
    values = np.concatenate([[], *arrays])
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def caveat(name: str, units: Sequence[Learning], of: str) -> str:
    """A sentence on how much of a policy's result is not its models' doing; empty if none."""
    row = summarise(units, of)
    facts = [row["learning"]] if row["learning"] else []
    if row["fallback_share"] >= 0.0005:  # or it would read as 0.0%
        facts.append(
            f"was served by its fallback in {row['fallback_share']:.1%} of the slots "
            f"({row['second_half_fallback_share']:.1%} of the second half)"
        )
    return f"{name} {', and '.join(facts)}." if facts else ""
