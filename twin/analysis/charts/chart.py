"""What a figure of curves holds. Matplotlib and the report's page each draw it their own way."""

from dataclasses import dataclass, field
from typing import Any, Literal

from twin.arrays import Real

DECISION_LABELS = {
    "training": "training starts",
    "rejected": "model rejected",
    "swap": "model swap",
    "diverged": "diverged",
    "drift": "drift detected",
    "fallback": "falls back",
    "restored": "model restored",
}


@dataclass
class Curve:
    """One policy's values. It has no line where y is NaN."""

    policy: str
    x: Real
    y: Real
    low: Real | None = None
    high: Real | None = None
    """With `low`, a 95% interval: a band along a plain line, and bars on marked points."""
    shape: Literal["line", "steps", "bars", "none"] = "line"
    is_marked: bool = False
    note: str = ""
    """Follows its name in the legend."""
    at: dict[str, Any] = field(default_factory=dict)
    """The swept values that it holds fixed."""


@dataclass
class Row:
    """What a learner decided on one seed, or on several."""

    decisions_s: dict[str, Real]
    fallback_s: Real
    """(span, 2): when its fallback served most UEs."""


@dataclass
class Lane:
    policy: str
    title: str
    rows: list[Row]


@dataclass
class Chart:
    x_label: str
    y_label: str
    title: str
    curves: list[Curve] = field(default_factory=list)
    baseline: str | None = None
    """The policy that zero stands for."""
    band: str = ""
    """What the intervals are of."""
    ticks: list[str] | None = None
    """The names of x = 0, 1, and so on, if x is not a quantity."""
    x_range: tuple[float, float] | None = None
    events: list[tuple[float, str]] = field(default_factory=list)
    """Their times in seconds, and what happens."""
    lanes: list[Lane] = field(default_factory=list)
    not_drawn: list[str] = field(default_factory=list)
    """A few words on each policy that would squeeze the others."""
