"""The report: one HTML page that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes

from twin import outputs
from twin.analysis import tables
from twin.analysis.collect import Group
from twin.analysis.comparison import Comparison, Runs, compare
from twin.analysis.figures import every_figure
from twin.analysis.figures.networks import on_the_map
from twin.analysis.style import colours
from twin.analysis.verdict import verdict
from twin.errors import InputError
from twin.files import user_path
from twin.phy.directions import AZIMUTHS_DEG

_REPLAY_UES = 40
_REPLAY_POLICIES = 12
_NETWORK_PATTERN_STEP = 3
_CAPTIONS = {
    "sweep": "The cell's rate against a swept key, with 95% intervals.",
    "rate-over-time": "The cell's rate. Bands, if any, are 95% intervals over seeds, and so mostly "
    "show how the drops differ. Beneath are the learners' decisions.",
    "paired-gain": "Each policy's rate less the baseline's on the same channel. Bands are 95% "
    "intervals of that difference, at each time by itself.",
    "cumulative-gain": "What each policy has delivered beyond the baseline so far.",
    "rate-cdf": "A UE's rate in a slot, unscheduled slots included.",
    "angle-cdf": "The angle between the true channel and the belief; smaller is better.",
    "cell-map": "Each cell's spectral efficiency, and where the UEs start. Upgraded cells have a "
    "red edge.",
    "sinr-cdf": "The SINR after the receiver, in the slots in which a UE is served.",
    "ue-efficiency-cdf": "Each UE's throughput over the bandwidth.",
    "cell-efficiency-cdf": "Each cell's throughput over the bandwidth.",
    "rank-shares": "The layers that a UE is sent, when it is served.",
    "throughput-cdf": "Each user's mean packet throughput, unfinished packets included.",
    "delay-cdf": "Each user's mean packet delay. An unfinished one counts until the run ends.",
    "ue-heat-map": "Each UE's rate over time.",
    "training-curves": "The loss of each epoch, as the mean over UEs and seeds.",
    "rate-against-bits": "The cell's rate against the feedback that it costs, with 95% intervals.",
}


def report(
    run: Runs,
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
    point: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write the page, by default as report.html in the run folder, and return its path.

    Of a sweep, the tables and sweep curves cover every point, and the other figures the one chosen.
    Only an earlier, unedited report is replaced, unless `overwrite` is set.
    """
    comparison = compare(run, baseline=baseline)
    if not 0 <= point < len(comparison.groups):
        raise InputError(f"there is no point {point}; they are 0 to {len(comparison.groups) - 1}")
    (opened,), group = comparison.runs, comparison.groups[point]
    path = user_path(out) if out else opened.folder.report
    outputs.check_replaceable(path, "report", overwrite)
    figures = [
        {"caption": _CAPTIONS[name.rstrip("-0123456789")], "image": _image(draw())}
        for name, draw in every_figure(comparison, point)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"), autoescape=True
    )
    page = environment.get_template("report.html").render(
        manifest=opened.manifest,
        scenario=opened.folder.scenario_text(),
        verdict=verdict(comparison),
        notes=[note for note in comparison.notes if note not in comparison.caveats],
        tables=tables.shown(comparison),
        figures=figures,
        point=group.label,
        replay=_replay(comparison, group),
    )
    outputs.write_text(path, "report", page)
    return path


def _image(ax: Axes) -> str:
    drawing, figure = io.BytesIO(), ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(drawing, format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _replay(comparison: Comparison, group: Group) -> dict[str, Any] | None:
    """The frames of one seed: where the UEs were, and each policy's beams and rates."""
    everyone, palette = list(group.series.values()), colours(comparison.policies)
    seed = next(iter(everyone[0].results))
    chosen = [s for s in everyone if seed in s.results and s.results[seed].parts["beams"]][
        :_REPLAY_POLICIES
    ]
    if not chosen:
        return None
    ues, network, policies = group.point.ues, group.point.network, []
    drawn = ues if network else min(ues, _REPLAY_UES)
    for series in chosen:
        all_rows = series.results[seed].rows("beams")
        rows = [row for row in all_rows if row["ue"] < drawn]
        step = _NETWORK_PATTERN_STEP if network else 1
        patterns = b"".join(bytes(row["pattern"] or len(AZIMUTHS_DEG))[::step] for row in rows)
        policies.append(
            {
                "name": series.name,
                "colour": palette[series.name],
                "rates": [round(row["rate"], 2) for row in rows],
                "sumRates": np.reshape([row["rate"] for row in all_rows], (-1, ues))
                .sum(axis=1)
                .round(2)
                .tolist(),
                "patterns": base64.b64encode(patterns).decode(),
            }
        )
    mapped = rows[0]["x_m"] is not None
    if network:
        points = on_the_map(network, np.array([complex(row["x_m"], row["y_m"]) for row in rows]))
        rows = [
            row | {"x_m": p.real, "y_m": p.imag}
            for row, p in zip(rows, points.tolist(), strict=True)
        ]
    return {
        "seed": seed,
        "ues": drawn,
        "cells": network and network.cells,
        "servedBy": network and [row["cell"] for row in rows],
        "map": group.point.map and group.point.map.model_dump(),
        "allUes": ues,
        "mapped": mapped,
        "times": [row["time_s"] for row in rows if row["ue"] == 0],
        "places": [_place(row, mapped) for row in rows],
        "policies": policies,
    }


def _place(row: dict[str, Any], mapped: bool) -> list[float] | None:
    """Where to draw a UE: at its position, or else on a ring, in its strongest direction."""
    if row["azimuth_deg"] is None:
        return None
    if mapped:
        return [round(row["x_m"], 1), round(row["y_m"], 1)]
    azimuth = np.radians(row["azimuth_deg"])
    return [round(100 * float(np.cos(azimuth)), 1), round(100 * float(np.sin(azimuth)), 1)]
