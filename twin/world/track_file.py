"""Reading tracks from a CSV file of time and position."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from twin.arrays import Real
from twin.errors import InputError
from twin.files import read_text

_HEADINGS = {
    "time_s": {"times", "time", "t", "ts", "timesec", "timeseconds", "seconds"},
    "x_m": {"xm", "x"},
    "y_m": {"ym", "y"},
    "ue": {"ue", "ueid", "id", "user"},
}
_FARTHEST_M = 20_000
_FASTEST_M_PER_S = 300


def read_tracks(path: Path) -> list[Real]:
    """Each UE's rows of (time_s, x_m, y_m) in order of time. UEs are in order of their `ue`."""
    lines = read_text(path, limit_mb=200).splitlines()
    first, separator, columns = _find_header(path, lines)
    tracks: dict[str, list[list[float]]] = {}
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    header = _filled(next(reader))
    for cells in map(_filled, reader):
        where = f"{path}, line {first + reader.line_num}"
        if not cells or cells == header or _are_units(cells) or cells[0].startswith("#"):
            continue
        cells += [""] * (len(header) - len(cells))
        if len(cells) > len(header):
            raise InputError(f"{where}: found {len(cells)} values under {len(header)} headings")
        numbers = [_number(cells[columns[key]], key, where) for key in ("time_s", "x_m", "y_m")]
        name = cells[columns["ue"]].lower() if "ue" in columns else "0"
        if not name:
            raise InputError(f"{where}: ue is empty; give it in every row")
        tracks.setdefault(re.sub(r"[.,]0*$", "", name), []).append(numbers)
    if not tracks:
        raise InputError(f"{path} has no rows below its header")
    return [_checked(path, name, tracks[name]) for name in sorted(tracks, key=_natural_order)]


def _filled(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _are_units(cells: list[str]) -> bool:
    return {cell.strip("[]()").lower() for cell in cells} <= {"s", "m", "-", ""}


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, dict[str, int]]:
    for number, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            words = [re.sub(r"[\W_]", "", cell.lower()) for cell in line.split(separator)]
            found = {
                key: [place for place, word in enumerate(words) if word in spellings]
                for key, spellings in _HEADINGS.items()
            }
            if not (found["time_s"] and found["x_m"] and found["y_m"]):
                continue
            if twice := [key for key, places in found.items() if len(places) > 1]:
                raise InputError(f"{path}, line {number + 1}: two columns could be {twice[0]}")
            return number, separator, {key: places[0] for key, places in found.items() if places}
    raise InputError(f"{path} has no header line with the columns time_s, x_m and y_m")


def _number(text: str, key: str, where: str) -> float:
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(
            f"{where}: the comma in {key} = {text} could mark decimals or thousands; "
            "use a decimal point and no thousands separator"
        )
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{where}: {key} must be a number, not {text!r}")
    return value


def _natural_order(name: str) -> list[str]:
    return [piece.zfill(20) for piece in re.split(r"(\d+)", name)]


def _checked(path: Path, name: str, rows: list[list[float]]) -> Real:
    track = np.unique(np.array(rows), axis=0)
    where = f"{path}, UE {name}"
    if np.abs(track[:, 1:]).max() > _FARTHEST_M:
        raise InputError(f"{where}: give positions in metres from the base station, within 20 km")
    step = np.diff(track, axis=0)
    jumps = np.hypot(step[:, 1], step[:, 2]) > _FASTEST_M_PER_S * step[:, 0]
    if jumps.any():
        raise InputError(
            f"{where}: jumps faster than {_FASTEST_M_PER_S} m/s at time_s = "
            f"{track[jumps.argmax(), 0]:g}; check the units, and give several UEs a ue column"
        )
    return track
