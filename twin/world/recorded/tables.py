"""Reading tracks from a CSV file of time and position."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np

from twin.errors import InputError
from twin.world.recorded.fixes import Fixes

# Headings, without their case and punctuation. A key's first pattern that is found wins.
_HEADINGS = {
    "time": ["(timestep)?time(s|sec|seconds)?|ts?|seconds", "timestamp(s|utc)?|datetime|utc"],
    "x": ["(vehicle|person)?xm?", "posx|xpos"],
    "y": ["(vehicle|person)?ym?", "posy|ypos"],
    "z": ["(vehicle|person)?zm?|heightm?", "posz|zpos"],
    "longitude": ["(lon|lng|long|longitude)(deg)?"],
    "latitude": ["(lat|latitude)(deg)?"],
    "altitude": ["(ele|elevation|alt|altitude)m?"],
    "ue": [
        "ue|ueid|user",
        "(user|vehicle|veh|person|car|bus|track|device|node)id|vehicle|car",
        "id",
    ],
}
_UNITS = {"s", "m", "-", "", "deg", "°"}
_SPREADSHEET_ERROR = re.compile(r"#[^\Wa-z][^\sa-z]*[!?]|#N/[AD]|#NV|#{3,}")
Row = tuple[int, list[str]]


def read_table(path: Path, content: bytes, named: Mapping[str, str]) -> Fixes:
    """`named` gives the headings of some of the keys above."""
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    first, separator, columns = _find_header(path, lines, named)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    header = _filled(next(reader))
    numbered = ((first + reader.line_num, _filled(cells)) for cells in reader)
    rows = list(_data(path, header, numbered, columns["time"]))

    fixes = Fixes(in_degrees="x" not in columns)
    fixes.is_simulated = _word(header[columns["time"][0]]) == "timesteptime"
    fixes.z_is = "ground" if fixes.is_simulated else "height" if "z" in columns else "altitude"
    if "ue" not in named and not fixes.is_simulated and _counts_rows(rows, columns):
        del columns["ue"]
    keys = ("longitude", "latitude") if fixes.in_degrees else ("x", "y")
    wanted = [
        columns.get(key, []) for key in ("time", *keys, "z" if "z" in columns else "altitude")
    ]
    for line, cells in rows:
        time, x, y, z = (_first(cells, places) for places in wanted)
        if not (name := _first(cells, columns["ue"]) if "ue" in columns else "0"):
            raise InputError(f"{path}, line {line}: ue is empty; give it in every row")
        if not fixes.is_simulated:
            name = re.sub(r"^(\d+)[.,]0*$", r"\1", " ".join(name.lower().split()))
        fixes.add(name, time, x, y, z, line, path)
    if "ue" not in columns and rows:
        used = {place for places in columns.values() for place in places}
        others = {
            header[k]: [cells[k] for _, cells in rows] for k in range(len(header)) if k not in used
        }
        _check_is_one_ue(path, np.array(fixes.rows["0"]), others)
    return fixes


def _data(path: Path, header: list[str], rows: Iterator[Row], time: list[int]) -> Iterator[Row]:
    """Without comments, repeated headers, units, and rows that are empty but for a time."""
    for line, cells in rows:
        if len(cells) > 1 and _SPREADSHEET_ERROR.fullmatch(cells[0]):
            raise InputError(f"{path}, line {line}: {cells[0]} is a spreadsheet's error")
        if cells == header or all(cell.strip("[]()").lower() in _UNITS for cell in cells):
            continue
        is_empty_step = _word(header[time[0]]) == "timesteptime" and len(cells) == 1
        if is_empty_step or (cells[0].startswith("#") and not _is_a_name(cells, header, time)):
            continue
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line}: found {len(cells)} values under {len(header)} headings"
            )
        yield line, cells + [""] * (len(header) - len(cells))


def _is_a_name(cells: list[str], header: list[str], time: list[int]) -> bool:
    """Whether a row that starts with # is that of a UE called #7, and so no comment."""
    return time[0] > 0 and len(cells) == len(header) and bool(re.fullmatch(r"#\d+", cells[0]))


def _filled(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _first(cells: list[str], places: list[int]) -> str:
    """SUMO has a column for vehicles and another for persons."""
    return cells[places[0]] if len(places) == 1 else "".join(cells[place] for place in places)


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_header(
    path: Path, lines: list[str], named: Mapping[str, str]
) -> tuple[int, str, dict[str, list[int]]]:
    patterns = _HEADINGS | {key: [re.escape(_word(heading))] for key, heading in named.items()}
    if named.keys() & {"latitude", "longitude"}:
        patterns |= {"x": [], "y": []}
    for number, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            words, found = [_word(cell) for cell in line.split(separator)], {}
            for key, own in patterns.items():
                each = ([k for k, word in enumerate(words) if re.fullmatch(p, word)] for p in own)
                if places := next(filter(None, each), None):
                    found[key] = places
            if not {"x", "y"} <= found.keys():
                found.pop("x", None)
            has_places = "x" in found or {"latitude", "longitude"} <= found.keys()
            if not (has_places and {"time", *named} <= found.keys()):
                continue
            twice = [key for key, places in found.items() if len(places) > 1]
            if twice and "timesteptime" not in words:
                raise InputError(
                    f"{path}, line {number + 1}: two columns could be {twice[0]}; name one in "
                    f"ues.track_columns.{twice[0]}"
                )
            return number, separator, found
    wanted = ", ".join(map(repr, named.values())) + ", and with " if named else ""
    raise InputError(
        f"{path} has no header line with {wanted}the columns time_s, x_m and y_m, or latitude and "
        "longitude; name other headings in ues.track_columns"
    )


def _counts_rows(rows: list[Row], columns: dict[str, list[int]]) -> bool:
    """Whether the UE's column only numbers the rows: it never repeats, although time goes on."""
    if "ue" not in columns or len({cells[columns["time"][0]] for _, cells in rows}) < 2:
        return False
    names = [cells[columns["ue"][0]] for _, cells in rows]
    return all(map(str.isdigit, names)) and all(int(b) == int(a) + 1 for a, b in pairwise(names))


def _check_is_one_ue(path: Path, rows: np.ndarray, others: dict[str, list[str]]) -> None:
    """Refuse a table in which some column's groups of rows each move far more smoothly than all."""

    def fastest(own: np.ndarray) -> float:
        step = np.diff(own[np.argsort(own[:, 0])], axis=0)
        return float((np.hypot(step[:, 1], step[:, 2]) / (step[:, 0] + 1e-9)).max(initial=0))

    for heading, values in others.items():
        names, groups = np.unique(values, return_inverse=True)
        if 1 < len(names) <= len(rows) / 2:
            each = np.split(rows[np.argsort(groups)], np.bincount(groups).cumsum()[:-1])
            if fastest(rows) > 3 * max(map(fastest, each)) > 0:
                raise InputError(
                    f"{path} seems to hold several UEs, told apart by {heading!r}; set "
                    f"ues.track_columns.ue = {heading!r}, or remove that column"
                )
