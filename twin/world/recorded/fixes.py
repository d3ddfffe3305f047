"""What every kind of track file is read into."""

import gzip
import math
import re
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from twin.errors import InputError

_LIMIT_MB = 500


@dataclass
class Fixes:
    """Each UE's rows of (time_s, x, y, z, line), by its name. z is NaN where none is given."""

    rows: dict[str, list[tuple[float, ...]]] = field(default_factory=dict)
    in_degrees: bool = False
    """Whether x and y are said to be the longitude and the latitude."""
    z_is: Literal["height", "ground", "altitude"] = "height"
    """The antenna's z, or the road's, or the road's above the sea."""
    is_simulated: bool = False
    """Whether it has every UE in every step, so that one that is missing is not there."""
    is_dated: bool = False

    def add(self, name: str, time: str, x: str, y: str, z: str, line: int, where: Path) -> None:
        try:
            x_key, y_key = ("longitude", "latitude") if self.in_degrees else ("x_m", "y_m")
            numbers = self.seconds(time), number(x, x_key), number(y, y_key)
            height = number(z, "z_m") if z else math.nan
        except InputError as error:
            raise InputError(f"{where}, line {line}: {error}") from None
        self.rows.setdefault(name, []).append((*numbers, height, line))

    def seconds(self, text: str) -> float:
        """From a number, a time of day, or an ISO 8601 date and time."""
        if ":" not in text:
            return number(text, "time_s")
        if re.fullmatch(r"(\d+:){2,3}\d+([.,]\d*)?", text):
            parts = map(float, reversed(text.replace(",", ".").split(":")))
            return sum(part * size for part, size in zip(parts, (1, 60, 3600, 86400), strict=False))
        try:
            moment, self.is_dated = datetime.fromisoformat(text), True
        except ValueError:
            raise InputError(
                f"time_s must be seconds, or written as 2024-05-31 14:30:00, not {text!r}"
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def number(text: str, key: str) -> float:
    if "," in text and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(
            f"the comma in {key} = {text} could mark decimals or thousands; "
            "use a decimal point and no thousands separator"
        )
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{key} must be a number, not {text!r}")
    return value


def content(path: Path) -> bytes:
    """Of a file, unpacked if it ends in .gz."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            found = file.read(_LIMIT_MB * 2**20 + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if len(found) > _LIMIT_MB * 2**20:
        raise InputError(f"{path} is larger than the limit of {_LIMIT_MB} MB")
    return found
