"""The delays that turn a file's paths into subbands."""

from itertools import combinations
from pathlib import Path

from twin.channel.traces.formats import Stored, arrays_in
from twin.channel.traces.settings import TraceFile
from twin.errors import InputError

_NAMES = {"tau", "delay", "delays", "toa"}


def find_delays(settings: TraceFile, sizes: dict[str, int]) -> tuple[Stored, list[str]]:
    """The array and its axes, for a channel with axes of these sizes."""
    path = Path(settings.delay_path or settings.path)
    arrays = arrays_in(path)
    names = [name for name in arrays if name.rpartition(".")[2].lower() in _NAMES]
    names = [settings.delay_variable] if settings.delay_variable else names
    names = names or [*arrays] * bool(settings.delay_path)
    if len(names) != 1 or names[0] not in arrays or arrays[names[0]].is_complex:
        raise InputError(
            "channel.delay_variable: several subbands need the paths' delays, as one real array. "
            f"Name it, and any other file in channel.delay_path; {path} holds {', '.join(arrays)}"
        )
    shape = arrays[names[0]].shape
    candidates = [settings.delay_axes] if settings.delay_axes else combinations(sizes, len(shape))
    fitting = {
        tuple(axis for axis in axes if sizes[axis] > 1): [*map(str, axes)]
        for axes in candidates
        if tuple(map(sizes.get, axes)) == shape and ("path" in axes or sizes["path"] == 1)
    }
    if len(fitting) != 1:
        raise InputError(
            f"channel.delay_axes: {names[0]} has shape {shape}; say which of the channel's axes "
            f"those are, out of {sizes}"
        )
    return arrays[names[0]], fitting.popitem()[1]
