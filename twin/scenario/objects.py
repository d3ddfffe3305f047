"""Taking in the Python objects among a scenario's tables and overrides."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from twin.choices import Part
from twin.errors import InputError, within
from twin.provenance.live import SCALARS, Copier, Live
from twin.scenario.keys import Key, dotted
from twin.settings import KeyProblem, Settings, describe

_IN_A_PART = re.compile(r'(sweep\.)?"?(policies|channel)\.', re.IGNORECASE)


def taken_in(value: Any, key: Key, copier: Copier, is_listed: bool = False) -> Any:
    """The tables with a copy of each of the caller's objects, as it is now."""
    if isinstance(value, Mapping):
        return {k: taken_in(v, (*key, str(k)), copier, is_listed) for k, v in value.items()}
    if type(value) in (list, tuple):
        return [taken_in(item, key, copier, True) for item in value]
    if isinstance(value, Part):
        return _rebuilt(_copy(value, key, copier), key)
    is_kind = isinstance(value, type) and issubclass(value, Part)
    if is_kind or isinstance(value, (*SCALARS, Path, range, np.generic, Settings)):
        return value
    if hasattr(value, "tolist") and not _may_be_an_array(key, is_listed):
        return value
    return Live.of(_copy(value, key, copier))


def _may_be_an_array(key: Key, is_listed: bool) -> bool:
    """Only a part's setting may. Any other array is a list, such as that of a sweep's values."""
    return bool(_IN_A_PART.match(dotted(key))) and (is_listed or key[0].lower() != "sweep")


def _copy(value: Any, key: Key, copier: Copier) -> Any:
    try:
        return copier.copy(value)
    except Exception as error:  # the user's objects may raise anything, as open files and locks do
        raise InputError(
            f"{dotted(key)}: each unit needs its own copy of this {type(value).__name__}, but it "
            f"cannot be pickled ({error}); give a *_path setting instead, and load it in start()"
        ) from None


def _rebuilt(part: Part, key: Key) -> Part:
    with within(dotted(key)):
        try:
            return part.rebuilt()
        except ValidationError as error:
            raise InputError(describe(error)) from None
        except KeyProblem as problem:
            raise InputError(f"{problem.key}: {problem}") from None
