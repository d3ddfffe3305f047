"""Compiling kernels with numba, and where they are kept between runs."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import config, njit
from numba.extending import is_jitted
from platformdirs import user_cache_path

from twin.errors import InputError
from twin.files import digest, file_hash

CPU_FEATURES: str = (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
)
"""What numba compiles for, such as "+avx2,+fma"."""
_FOLDER = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("twin") / "kernels")
_SHARED = {Path(__file__), Path(__file__).with_name("simd.py")}

inline = njit(forceinline=True, error_model="numpy", _nrt=False)
"""For helpers that allocate nothing and belong inside their caller's loop."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and keep the result in the user's cache.

    Numba notices a change only in a kernel's own file. So the folder is named after all the files
    that it may call into, and after the CPU, since a cluster's machines may share one cache.
    """
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    files = _SHARED | {Path(inspect.getfile(each)) for each in (function, *callees)}
    name = digest([sorted(map(file_hash, files)), CPU_FEATURES])
    others_folder, config.CACHE_DIR = config.CACHE_DIR, str(_FOLDER / name)
    try:
        # No fastmath: with it, a fresh kernel rounds otherwise than one from the cache.
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # numba found nowhere to write
        raise InputError(
            f"cannot keep compiled kernels in {_FOLDER}; set NUMBA_CACHE_DIR to a writable folder"
        ) from None
    finally:
        config.CACHE_DIR = others_folder
