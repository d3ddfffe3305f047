"""A file's tracks, checked and in twin's own coordinates and time."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from twin.arrays import Complex, Real
from twin.errors import InputError
from twin.files import file_hash
from twin.world.location import Location
from twin.world.recorded.fixes import Fixes, content
from twin.world.recorded.markup import read_xml
from twin.world.recorded.tables import read_table
from twin.world.scene import Scene
from twin.world.ues import Group

_FARTHEST_M = 20_000
_FASTEST_KMH = 600
_MOST_SWERVE_M_PER_S, _SWERVE_S = 100, 4  # a change of velocity, and the time that it takes
_LEAST_EXTENT_M, _LEAST_M_PER_S = 0.5, 0.005  # tracks below both are in degrees


@dataclass
class Recording:
    """One UE's track, with times from the run's start."""

    name: str
    times_s: Real
    xy_m: Real
    spans_s: Real
    """(span, 2): from when to when it is present."""
    heights_m: Real | None
    """The antenna's z, if the file has it."""
    ground_m: Real
    """Otherwise, the z on which the UE stands."""


def recordings(group: Group, world: Scene) -> list[Recording]:
    """Those that are present at some time of the run, in the order of their names."""
    path, start_s = Path(str(group.track_path)), group.track_start_s or 0.0
    named = tuple((group.track_columns or {}).items())
    fixes, tracks = _read(path, file_hash(path) if path.is_file() else "", named)
    everything, site = np.concatenate(list(tracks.values())), world.site or Location()
    start_s += everything[:, 0].min() * fixes.is_dated
    in_degrees = fixes.in_degrees or _are_degrees(list(tracks.values()), everything, site)
    if in_degrees and site.latitude_deg is None:
        raise InputError(
            f"{path} holds degrees of longitude and latitude, not metres; give the base station's "
            "own as site.latitude_deg and site.longitude_deg"
        )
    step_s, found = np.diff(np.unique(everything[:, 0])).min(initial=np.inf), []
    first_s, last_s = start_s - 1e-6, start_s + world.slots * world.slot_s + 1e-6
    for name, rows in tracks.items():
        (times_s, x, y, z, lines), where = rows.T, f"{path}, UE {name}"
        stands = len(rows) == 1 and times_s[0] == 0 and not fixes.is_simulated
        if not stands and (times_s[0] > last_s or times_s[-1] < first_s):
            continue
        points = site.from_map(site.projected(x, y) if in_degrees else x + 1j * y)
        _check_near(points, where, in_degrees)
        breaks = _breaks(times_s, points, lines, path, step_s if fixes.is_simulated else None)
        spans_s = np.column_stack([times_s[np.r_[0, breaks + 1]], times_s[np.r_[breaks, -1]]])
        spans_s = np.array([[-np.inf, np.inf]]) if stands else spans_s - start_s
        xy_m, levels = np.column_stack([points.real, points.imag]), _levels(z, fixes, site, where)
        found.append(Recording(name, times_s - start_s, xy_m, spans_s, *levels))
    if not found:
        zero_s = everything[:, 0].min() * fixes.is_dated
        raise InputError(
            f"{path} has tracks from {everything[:, 0].min() - zero_s:.12g} to "
            f"{everything[:, 0].max() - zero_s:.12g} s, but none from {start_s - zero_s:.12g} to "
            f"{last_s - zero_s:.3f} s; ues.track_start_s picks the window"
        )
    return found


@lru_cache(maxsize=4)
def _read(
    path: Path, _hash: str, named: tuple[tuple[str, str], ...]
) -> tuple[Fixes, dict[str, Real]]:
    """Each UE's rows in order of time, without repeats."""
    data = content(path)
    is_xml = {".xml", ".gpx"} & {suffix.lower() for suffix in path.suffixes}
    fixes = read_xml(path, data) if is_xml else read_table(path, data, dict(named))
    if not fixes.rows:
        raise InputError(f"{path} has no rows of a track")
    tracks = {}
    for name in sorted(fixes.rows, key=_natural_order):
        rows = np.array(fixes.rows.pop(name))
        tracks[name] = rows[np.unique(rows[:, :3], axis=0, return_index=True)[1]]
    return fixes, tracks


def _natural_order(name: str) -> list[str]:
    return [piece.zfill(20) for piece in re.split(r"(\d+)", name)]


def _are_degrees(tracks: list[Real], rows: Real, site: Location) -> bool:
    """In metres, they would all be crawling on one spot."""
    xy = rows[:, 1:3]
    if (abs(xy) > [180, 90]).any() or (extent := np.ptp(xy, axis=0).max()) >= _LEAST_EXTENT_M:
        return False
    if site.latitude_deg is not None:
        return bool((abs(xy[0] - [site.longitude_deg, site.latitude_deg]) < 1).all())
    steps = np.concatenate([np.diff(own, axis=0) for own in tracks])
    return bool(extent and (np.hypot(*steps[:, 1:3].T) <= _LEAST_M_PER_S * steps[:, 0]).all())


def _check_near(points: Complex, where: str, in_degrees: bool) -> None:
    if not (distance_m := abs(points).max()) <= _FARTHEST_M:
        keys = "site.latitude_deg and site.longitude_deg" if in_degrees else "site.position_m"
        raise InputError(
            f"{where}: is {distance_m / 1000:,.0f} km from the base station, past the limit of "
            f"20 km; check the units, and {keys}"
        )


def _breaks(
    times_s: Real, points: Complex, lines: Real, path: Path, step_s: float | None
) -> np.ndarray:
    """The rows after which a UE is gone for a while. Only a simulator teleports its vehicles."""
    gaps_s = np.diff(times_s)
    jumps = abs(np.diff(points)) > _FASTEST_KMH / 3.6 * gaps_s
    if step_s:
        return np.flatnonzero(jumps | (gaps_s > 1.5 * step_s))
    if jumps.any():
        row = jumps.argmax()
        raise InputError(
            f"{path}, line {lines[row + 1]:.0f}: the UE is {abs(np.diff(points))[row]:,.1f} m from "
            f"where it was {gaps_s[row]:g} s before, in line {lines[row]:.0f}, which is "
            f"faster than {_FASTEST_KMH} km/h; check the units, and give several UEs a ue column"
        )
    swerves = abs(np.diff(np.diff(points) / gaps_s)) > _MOST_SWERVE_M_PER_S
    if (swerves := swerves & (gaps_s[1:] + gaps_s[:-1] < _SWERVE_S)).sum() > max(
        len(swerves) / 2, 1
    ):
        raise InputError(
            f"{path}, line {lines[swerves.argmax() + 1]:.0f}: the UE zigzags more sharply than any "
            "vehicle could at its speed; give several UEs a ue column"
        )
    return np.empty(0, int)


def _levels(z: Real, fixes: Fixes, site: Location, where: str) -> tuple[Real | None, Real]:
    flat, given = np.zeros(len(z)), np.isfinite(z)
    if not given.any() or (fixes.z_is == "altitude" and site.altitude_m is None):
        return None, flat
    if not given.all():
        raise InputError(f"{where}: has a height in some rows only")
    if fixes.z_is == "height":
        return z, flat
    return None, z - (site.altitude_m or 0) * (fixes.z_is == "altitude")
