"""Where training runs."""

from typing import Annotated

from pydantic import Field

from twin.errors import InputError

Device = Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks. Torch is imported only to look for a GPU."""
    if device == "cpu":
        return
    import torch

    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if device not in (known := ["cpu", *(["cuda"] if gpus else []), *gpus]):
        raise InputError(f"device: this machine has no {device!r}; choose from {', '.join(known)}")
