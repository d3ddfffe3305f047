"""Telling installed libraries, which a version identifies, from the user's own code."""

import sys
import sysconfig
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from twin.provenance.own import LIBRARIES

_STANDARD = Path(sysconfig.get_path("stdlib"))
_VERSIONED_ELSEWHERE = {"twin", "pydantic", "pydantic_core", *LIBRARIES, *sys.stdlib_module_names}

plug_in_packages: set[str] = set()
"""Those that define a plug-in. They count as the user's code even if they are installed."""


def package_of(module: str | None) -> str:
    return (module or "__main__").partition(".")[0]


def count_as_plug_in(module: str) -> None:
    if (package := package_of(module)) not in _VERSIONED_ELSEWHERE:
        plug_in_packages.add(package)


@cache
def is_installed(path: str) -> bool:
    place = Path(path)
    return place.is_relative_to(_STANDARD) or bool(
        {"site-packages", "dist-packages"} & {*place.parts}
    )


def location(module: Any) -> str | None:
    """A module's file, or the first folder of a package that has none."""
    names = getattr(module, "__dict__", {})
    return names.get("__file__") or next(iter(names.get("__path__", ())), None)


def is_library(module: str | None) -> bool:
    """Whether an imported module is twin's, Python's or an installed library's."""
    package = package_of(module)
    if package == "__main__" or package in plug_in_packages:
        return False
    place = location(sys.modules.get(package))
    return package == "twin" or (
        is_installed(place) if place else package in sys.stdlib_module_names
    )


@cache
def library_version(package: str) -> list[str]:
    if package in _VERSIONED_ELSEWHERE:
        return []
    return sorted(version(name) for name in _distributions().get(package, ()))


_distributions = cache(packages_distributions)
