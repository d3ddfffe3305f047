"""Finding the arrays in .npy, .npz, MATLAB and HDF5 files."""

import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from twin.errors import InputError
from twin.files import file_stamp

MOST_LOADED = 2**28
"""The most values in a file that cannot be streamed."""

_MOST_MAPPED = 2**23
_PAGE = 1024  # values
Selection = tuple[slice | int, ...]


@dataclass(frozen=True)
class Stored:
    """An array in a file, with its axes in the order in which its author saw them."""

    shape: tuple[int, ...]
    is_complex: bool
    read: Callable[[Selection], np.ndarray]
    from_matlab: bool = False
    chunks: tuple[int, ...] | None = None
    """The shape of the pieces that can only be read whole."""

    def __str__(self) -> str:
        return f"{'complex' if self.is_complex else 'real'} {self.shape}"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a missing or damaged file into bad input."""
    from scipy.io.matlab import MatReadError

    damaged = ValueError, EOFError, TypeError, IndexError, KeyError, RuntimeError, OverflowError
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            f"channel.path: {path} announces more than fits in memory; if it is not damaged, save "
            "it as .npy, HDF5 or MATLAB -v7.3, which are streamed"
        ) from None
    except (*damaged, OSError, MatReadError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"channel.path: cannot read {path}: {cause}") from None


def arrays_in(path: Path) -> dict[str, Stored]:
    """The numeric arrays of a file, by name. Only .mat before v7.3 is read at this point."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"channel.path: {path} must end in one of {', '.join(_FORMATS)}")
    with reading(path):
        return _arrays_in(path, file_stamp(path))


@lru_cache(maxsize=2)
def _arrays_in(path: Path, _stamp: tuple[int, int]) -> dict[str, Stored]:
    return dict(_FORMATS[path.suffix.lower()](path))


def _check_loadable(path: Path, values: int, instead: str) -> None:
    if values > MOST_LOADED:
        raise InputError(
            f"channel.path: {path} holds {values} values in a form that must be loaded whole, "
            f"past the limit of {MOST_LOADED}; {instead}"
        )


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = npy.read_magic(file)
    return npy.read_array_header_1_0(file) if major == 1 else npy.read_array_header_2_0(file)


def _mapped(path: Path, offset: int) -> Iterator[Stored]:
    with path.open("rb") as file:
        file.seek(offset)
        shape, fortran, dtype = _npy_header(file)
        offset = file.tell()
    if dtype.kind not in "cfiu":
        return

    order = -1 if fortran else 1

    def read(selection: Selection) -> np.ndarray:
        values = _copied(path, dtype, offset, shape[::order], selection[::order])
        return values.T if fortran else values

    if offset + math.prod(shape) * dtype.itemsize > path.stat().st_size:
        raise EOFError(f"its header announces shape {shape}")
    yield Stored(shape, dtype.kind == "c", read, chunks=_page(shape[::order])[::order])


def _page(shape: tuple[int, ...]) -> tuple[int, ...]:
    """What the disk reads at once of a C-ordered array."""
    return tuple(max(_PAGE // (math.prod(shape[k + 1 :]) or 1), 1) for k in range(len(shape)))


def _copied(
    path: Path, dtype: np.dtype[Any], offset: int, shape: tuple[int, ...], selection: Selection
) -> np.ndarray:
    """Part of a C-ordered array, mapped a piece at a time: mapped pages count as memory in use."""
    (pick, *rest), row_bytes = selection, math.prod(shape[1:]) * dtype.itemsize
    if isinstance(pick, int):
        return _copied(path, dtype, offset, shape, (slice(pick, pick + 1), *rest))[0]
    (first, last, _), step = pick.indices(shape[0]), _MOST_MAPPED // row_bytes
    pieces = []
    for row in range(first, last, step or 1):
        at, rows = offset + row * row_bytes, min(step, last - row)
        if step:
            pieces.append(np.memmap(path, dtype, "r", at, (rows, *shape[1:]))[:, *rest].copy())
        else:
            pieces.append(_copied(path, dtype, at, shape[1:], tuple(rest))[None])
    return np.asarray(pieces[0]) if len(pieces) == 1 else np.concatenate(pieces)


def _npy(path: Path) -> Iterator[tuple[str, Stored]]:
    return ((path.stem, stored) for stored in _mapped(path, 0))


def _npz(path: Path) -> Iterator[tuple[str, Stored]]:
    @lru_cache(maxsize=2)
    def inflated(name: str, values: int) -> np.ndarray:
        _check_loadable(path, values, "save it without compression")
        with np.load(path) as arrays:
            return arrays[name]

    def read(name: str, values: int, selection: Selection) -> np.ndarray:
        return inflated(name, values)[selection]

    with zipfile.ZipFile(path) as archive, path.open("rb") as raw:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if member.compress_type == zipfile.ZIP_STORED:
                raw.seek(member.header_offset + 26)  # the lengths of its name and extra field
                offset = member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
                yield from ((name, stored) for stored in _mapped(path, offset))
                continue
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
            if dtype.kind not in "cfiu":
                continue
            if math.prod(shape) * dtype.itemsize > member.file_size:
                raise EOFError(f"the header of {name} announces shape {shape}")
            yield name, Stored(shape, dtype.kind == "c", partial(read, name, math.prod(shape)))


def _mat(path: Path) -> Iterator[tuple[str, Stored]]:
    from scipy.io import loadmat, matlab, whosmat

    def numeric(name: str, value: Any) -> Iterator[tuple[str, Stored]]:
        if not isinstance(value, np.ndarray):
            return
        if value.dtype.kind in "cfiu":
            yield name, Stored(value.shape, value.dtype.kind == "c", value.__getitem__, True)
        elif value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from numeric(f"{name}.{field}", value[field].item())

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            yield from _hdf5(path)
            return
        values = sum(math.prod(shape) for _, shape, _ in whosmat(file))
        _check_loadable(path, values, "save it with -v7.3")
        variables = loadmat(file)
    for name, value in variables.items():
        if not name.startswith("__"):
            yield from numeric(name, value)


def _hdf5(path: Path) -> Iterator[tuple[str, Stored]]:
    import h5py

    def read(name: str, order: int, whole: bool, selection: Selection) -> np.ndarray:
        if not whole:  # HDF5 would hand out zeros for the rest
            raise EOFError(f"only part of {name} was ever written")
        with h5py.File(path, "r") as file:
            values = file[name][selection[::order]]
        if values.dtype.names:
            pairs, values = values, values["imag"] * 1j
            values += pairs["real"]
        return values.T if order < 0 else values

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            dataset = file[name]
            if name.startswith("#") or not isinstance(dataset, h5py.Dataset) or not dataset.shape:
                continue
            paired = set(dataset.dtype.names or ()) == {"real", "imag"}
            if paired or dataset.dtype.kind in "cfiu":
                from_matlab = "MATLAB_class" in dataset.attrs or path.suffix.lower() == ".mat"
                order = -1 if from_matlab else 1  # MATLAB stores its axes in reverse
                is_complex = paired or dataset.dtype.kind == "c"
                reader = partial(read, name, order, _is_written(dataset))
                chunks = (dataset.chunks or _page(dataset.shape))[::order]
                yield name, Stored(dataset.shape[::order], is_complex, reader, from_matlab, chunks)


def _is_written(dataset: Any) -> bool:
    if dataset.is_virtual or dataset.external:
        return True
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    chunks = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() >= math.prod(chunks)


_FORMATS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".h5": _hdf5, ".hdf5": _hdf5}
