"""Random streams, keyed so that no user of one disturbs another."""

import zlib
from collections.abc import Callable

import numpy as np

from twin.arrays import Complex

Key = int | str
Streams = Callable[..., np.random.Generator]
"""`stream` with its first keys fixed: call it with a purpose and any further keys."""


def stream(*keys: Key) -> np.random.Generator:
    """The generator for a seed, a purpose and whatever else tells it apart (a UE, a site)."""
    words = [zlib.crc32(key.encode()) if isinstance(key, str) else int(key) for key in keys]
    # SeedSequence ignores trailing zeros, so the count keeps (1, "x") and (1, "x", 0) apart.
    return np.random.default_rng(np.random.SeedSequence([len(words), *words]))


def complex_normal(rng: np.random.Generator, *shape: int) -> Complex:
    """Circular Gaussian complex64 values of variance 1."""
    pairs = rng.standard_normal((*shape, 2), dtype=np.float32)
    pairs *= np.float32(0.5**0.5)
    return pairs.view(np.complex64)[..., 0]
