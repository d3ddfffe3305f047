"""Trained models on disk, as safetensors files, and the cache that trains each only once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twin.arrays import Real
from twin.errors import InputError
from twin.files import replacing, writing
from twin.provenance.reads import read_again

FORMAT_VERSION = 1
Weights = dict[str, Real]
"""One network's arrays, by name."""


@dataclass
class Saved:
    """Some networks by name, and the facts needed to use them."""

    networks: dict[str, Weights]
    facts: dict[str, Any]

    def save(self, path: Path) -> None:
        from safetensors.numpy import save

        arrays = {
            f"{n}/{key}": a for n, weights in self.networks.items() for key, a in weights.items()
        }
        header = {
            "format_version": FORMAT_VERSION,
            "checksum": _checksum(arrays),
            "facts": self.facts,
        }
        with replacing(path) as draft:
            draft.write_bytes(save(arrays, {"twin": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> Saved:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})["twin"])
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            version, checksum = header["format_version"], header["checksum"]
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a model saved by twin ({error})") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; upgrade twin to read it")
        if checksum != _checksum(arrays):
            raise InputError(f"{path} is damaged: its weights do not match their checksum")
        networks: dict[str, Weights] = {}
        for key, array in arrays.items():
            name, _, part = key.partition("/")
            networks.setdefault(name, {})[part] = array
        return cls(networks, header["facts"])


def _checksum(arrays: Weights) -> str:
    return hashlib.sha256(b"".join(arrays[key].tobytes() for key in sorted(arrays))).hexdigest()


def cached(name: str, folders: Sequence[Path], make: Callable[[], Saved]) -> Saved:
    """The model of this name from the first folder that has it whole, or else a new one.

    It is left in every folder that was tried. Other processes wait rather than train it too.
    """
    from filelock import FileLock

    if not folders:
        return make()
    path = folders[0] / f"{name}.safetensors"
    with writing(path):
        lock = FileLock(path.with_name(f".{name}.lock")).acquire()
    with lock:
        with suppress(InputError):
            model = Saved.load(path)
            if "reads" not in model.facts or read_again(model.facts["reads"]):
                return model
        model = cached(name, folders[1:], make)
        model.save(path)
        return model
