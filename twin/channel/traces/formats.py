"""Finding the arrays in .npy, .npz, MATLAB and HDF5 files."""

import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from twin.errors import InputError
from twin.files import file_stamp

MOST_LOADED = 2**28
"""The most values in a file that cannot be streamed."""

_MOST_MAPPED = 2**23
_DEEPEST = 16  # groups within groups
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
    cells: bool = False
    """Whether its last axis runs over the elements of a MATLAB cell or struct array."""
    uneven: tuple[int, ...] = ()
    """The axes along which those differ in length, and were filled up with zeros."""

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
        elif value.dtype.names:
            for field in value.dtype.names:
                yield from numeric(f"{name}.{field}", value[field])
        elif value.dtype == object:
            yield from _of_cells(path, (numeric(name, each) for each in value.ravel("F")))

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
            raise EOFError(f"only part of {name.lstrip('/')} was ever written")
        with h5py.File(path, "r") as file:
            values = file[name][selection[::order]]
        if values.dtype.names:
            pairs, values = values, values["imag"] * 1j
            values += pairs["real"]
        return values.T if order < 0 else values

    def numeric(name: str, node: Any, depth: int = 0) -> Iterator[tuple[str, Stored]]:
        """MATLAB keeps a struct as a group, and the elements of a cell as references."""
        if depth > _DEEPEST:
            return
        if isinstance(node, h5py.Group):
            dot = "." if "MATLAB_class" in node.attrs else "/"
            for key in node:
                if not key.startswith("#") and isinstance(
                    node.get(key, getlink=True), h5py.HardLink
                ):
                    yield from numeric(name + dot + key if name else key, node[key], depth + 1)
        elif not isinstance(node, h5py.Dataset) or not node.shape:
            return
        elif h5py.check_ref_dtype(node.dtype):
            yield from _of_cells(
                path, (numeric(name, file[at], depth + 1) for at in node[()].ravel())
            )
        elif (
            paired := set(node.dtype.names or ()) == {"real", "imag"}
        ) or node.dtype.kind in "cfiu":
            from_matlab = "MATLAB_class" in node.attrs or path.suffix.lower() == ".mat"
            order = -1 if from_matlab else 1  # MATLAB stores its axes in reverse
            is_complex = paired or node.dtype.kind == "c"
            reader = partial(read, node.name, order, _is_written(node))
            chunks = (node.chunks or _page(node.shape))[::order]
            yield name, Stored(node.shape[::order], is_complex, reader, from_matlab, chunks)

    with h5py.File(path, "r") as file:
        yield from numeric("", file)


def _of_cells(
    path: Path, cells: Iterator[Iterator[tuple[str, Stored]]]
) -> Iterator[tuple[str, Stored]]:
    """The arrays that every element of a cell or struct array has, stacked along a last axis."""
    elements = [dict(cell) for cell in cells]
    for name in elements[0] if elements else ():
        if all(name in element for element in elements):
            own = [element[name] for element in elements]
            yield name, own[0] if len(own) == 1 else _stacked(path, own)


def _stacked(path: Path, parts: list[Stored]) -> Stored:
    axes = max(len(part.shape) for part in parts)  # MATLAB drops trailing axes of length 1
    shapes = np.array([part.shape + (1,) * (axes - len(part.shape)) for part in parts])
    shape = *shapes.max(axis=0).tolist(), len(parts)
    is_complex = any(part.is_complex for part in parts)

    @cache
    def whole() -> np.ndarray:
        _check_loadable(path, math.prod(shape), "join its cells into one array")
        found = np.zeros(shape, complex if is_complex else float)
        for k, (part, own) in enumerate(zip(parts, shapes, strict=True)):
            found[..., k][tuple(map(slice, own))] = part.read(
                (slice(None),) * len(part.shape)
            ).reshape(own)
        return found

    uneven = tuple(np.flatnonzero(np.ptp(shapes, axis=0)).tolist())
    return Stored(shape, is_complex, lambda selection: whole()[selection], True, None, True, uneven)


def _is_written(dataset: Any) -> bool:
    if dataset.is_virtual or dataset.external:
        return True
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    chunks = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() >= math.prod(chunks)


_FORMATS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".h5": _hdf5, ".hdf5": _hdf5}
