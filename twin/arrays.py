"""Array types and small array helpers that every package shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Complex = NDArray[np.complexfloating[Any, Any]]
type Real = NDArray[np.floating[Any]]
type Index = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Records = NDArray[Any]


def power(values: Complex) -> Real:
    """The squared magnitude of each element."""
    return values.real**2 + values.imag**2


def unit(vectors: Complex, axis: int = -1) -> Complex:
    """Vectors scaled to norm 1 along an axis. A zero vector stays zero."""
    norm = np.sqrt(power(vectors).sum(axis=axis, keepdims=True))
    return vectors / np.where(norm > 0, norm, 1)


def in_groups(values: np.ndarray, size: int, axis: int) -> np.ndarray:
    """An axis cut into groups, whose members lie along a new first axis. A short last group is
    filled up with its last member."""
    count = values.shape[axis]
    members = np.minimum(np.arange(size)[:, None] + np.arange(0, count, size), count - 1)
    return np.moveaxis(values.take(members, axis=axis), axis, 0)


def all_finite(values: np.ndarray) -> bool:
    """Counting is several times as quick as `all` on the small arrays of a slot."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def from_db(level_db: Any) -> Any:
    """A power ratio from its value in decibels."""
    return 10 ** (level_db / 10)


def smooth_step(x: Real) -> Real:
    """0 up to x = 0, 1 from x = 1, and a curve without corners between them."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)
