"""What all training in torch shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim.adam import adam


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums split over threads round differently, and results must not depend on the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Adam:
    """Torch's fused Adam step without `Optimizer`, whose first use imports for a second."""

    def __init__(self, arrays: list[Tensor]) -> None:
        self._arrays = arrays
        self._moments = [[torch.zeros_like(array) for array in arrays] for _ in range(2)]
        self._steps = [array.new_zeros(()) for array in arrays]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adam(
            self._arrays,
            [gradient.contiguous() for gradient in gradients],
            self._moments[0],
            self._moments[1],
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
