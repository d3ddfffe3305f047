"""Finding a scene, and the cache that has each thing traced only once."""

import atexit
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile

import numpy as np

from twin.channel.traced.tracer import Arrays, Setting
from twin.errors import InputError, suggest
from twin.files import cache_folder, digest, file_hash, is_path_key, replacing, writing
from twin.lifeline import ending_with_this_process

_IDLE_S = 20
_NEEDS_LLVM = (
    "Sionna RT could not run. Without an NVIDIA GPU it needs LLVM 19 or later, and crashes with an "
    "older one. Install it (apt install libllvm19, or conda install -c conda-forge libllvm19), and "
    "set DRJIT_LIBLLVM_PATH to its libLLVM-19.so"
)


@cache
def _sionna() -> tuple[str, dict[str, Path]]:
    """Sionna RT's version, and its own scenes."""
    try:
        package = metadata.distribution("sionna-rt")
    except metadata.PackageNotFoundError:
        raise InputError("channel.model: ray tracing needs pip install 'twin[rt]'") from None
    files = Path(str(package.locate_file("sionna/rt/scenes"))).glob("*/*.xml")
    return package.version, {path.stem: path for path in sorted(files)}


def scene_file(scene: str) -> Path:
    """A file of the user's, or one of Sionna RT's by its name."""
    _, known = _sionna()
    if is_path_key("scene", scene):
        return Path(scene).absolute()
    if scene.lower() not in known:
        raise InputError(f"channel.scene: {scene!r} is no .xml file; {suggest(scene, known)}")
    return known[scene.lower()]


def scene_hash(scene: str) -> str:
    """Of its file and the meshes that it names. Sionna RT's own change only with its version."""
    path, (version, known) = scene_file(scene), _sionna()
    if path in known.values():
        return digest([path.stem, version])
    try:
        names = ElementTree.parse(path).iterfind(".//string[@name='filename']")
        meshes = [path.parent / each.get("value", "") for each in names]
        return digest([*map(file_hash, [path, *meshes])])
    except OSError as error:
        raise InputError(f"channel.scene: cannot read {error.filename}: {error.strerror}") from None
    except ElementTree.ParseError as error:
        raise InputError(f"channel.scene: {path} is not valid XML: {error}") from None


def traced(function: Callable[..., Arrays], scene: str, setting: Setting, *given: Any) -> Arrays:
    """What a function of the tracer gives for a scene with this hash. Other processes wait rather
    than trace it too."""
    from filelock import FileLock

    exact = [
        hashlib.sha256(x.tobytes()).hexdigest() if isinstance(x, np.ndarray) else x for x in given
    ]
    facts = scene, setting.carrier_ghz, setting.materials, _sionna()[0]
    code = file_hash(Path(function.__code__.co_filename))
    path = cache_folder("rays") / f"{function.__name__}-{digest([facts, exact, code])}.npz"
    with writing(path):
        lock = FileLock(path.with_suffix(".lock")).acquire()
    with lock:
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as kept:
            return dict(kept)
        found: Any = _in_its_own_process(function, setting, *given)
        with replacing(path) as draft:
            np.savez(draft, **found)
        return found


def _in_its_own_process(function: Callable[..., Arrays], *given: Any) -> Arrays:
    from loky import BrokenProcessPool

    try:
        return _tracer().submit(function, *given).result()
    except (BrokenProcessPool, ImportError) as error:
        _tracer().shutdown(kill_workers=True)
        _tracer.cache_clear()
        cause = f" ({error})" if isinstance(error, ImportError) else ""
        raise InputError(f"channel.model: {_NEEDS_LLVM}{cause}") from None


@cache
def _tracer() -> Any:
    from loky import ProcessPoolExecutor

    environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
    pool = ProcessPoolExecutor(1, timeout=_IDLE_S, env=environment, **ending_with_this_process())
    atexit.register(pool.shutdown, kill_workers=True)
    return pool
