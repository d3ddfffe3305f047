"""The inner product, for use inside kernels."""

from twin.arrays import Complex
from twin.kernels.jit import inline


@inline
def inner(x: Complex, y: Complex) -> complex:
    """x^H y. On short vectors this is quicker than a call of BLAS."""
    total = 0j
    for a in range(len(x)):
        total += x[a].conjugate() * y[a]
    return total
