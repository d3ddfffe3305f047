"""The identity of twin's own code, as this process has loaded it."""

import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from twin.errors import InputError
from twin.files import digest, file_hash

LIBRARIES = ["numpy", "numba", "llvmlite", "scipy", "torch", "simpy"]
"""Those that compute twin's results."""
_ROOT = Path(__file__).parents[1]
_SHAPE_NO_RESULT = ("analysis/", "api/", "cli/", "reproduce/", "scenario/bundled/", "testing.py")


def _on_disk() -> dict[str, str]:
    paths = [*_ROOT.rglob("[!.]*.py"), *_ROOT.rglob("[!.]*.toml")]
    names = {path.relative_to(_ROOT).as_posix(): path for path in paths}
    return {n: file_hash(path) for n, path in names.items() if not n.startswith(_SHAPE_NO_RESULT)}


_hashes = _on_disk()
_modules = {f"twin.{name.removesuffix('.py').replace('/', '.')}": name for name in _hashes}
_not_imported = _modules.keys() - sys.modules.keys()


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ["twin", *LIBRARIES, "pyarrow"]}


def own_code_hash() -> str:
    """A hash of the source and tables that shape results, and of the libraries' versions."""
    for module in _not_imported & sys.modules.keys():  # loaded on first use, perhaps after an edit
        _hashes[_modules[module]] = file_hash(_ROOT / _modules[module])
        _not_imported.discard(module)
    return digest([_hashes, [versions()[name] for name in LIBRARIES]])


def check_own_code_is_current() -> None:
    """Refuse to run code that an edit or an upgrade has replaced since it was imported."""
    now = _on_disk()
    if changed := [name for name, known in _hashes.items() if now.get(name) != known]:
        raise InputError(
            f"{_ROOT / changed[0]} has changed since twin was imported; restart Python"
        )
