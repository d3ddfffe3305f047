"""The report: one HTML page that needs no network."""

import base64
import io
import tomllib
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes

from twin import outputs
from twin.analysis import charts, overview, replay, tables
from twin.analysis.charts.chart import DECISION_LABELS, Curve
from twin.analysis.charts.view import View
from twin.analysis.comparison import Comparison, Runs, compare
from twin.analysis.figures import cell_map, ue_heat_map
from twin.analysis.standing import Standing
from twin.analysis.verdict import sentences
from twin.errors import InputError
from twin.files import user_path

# Over all points, these keep the page to some tens of megabytes.
_MOST_CURVES, _MOST_REPLAYED_UES = 600, 1000
_CAPTIONS = tomllib.loads((resources.files(__package__) / "page/captions.toml").read_text("utf-8"))


def report(
    run: Runs,
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
    policies: Sequence[str] = (),
    window_s: float | None = None,
    point: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write the page, by default as report.html in the run folder, and return its path.

    `baseline`, `policies` and `window_s` are those of `compare`. A sweep's page opens at `point`.
    Only an earlier, unedited report is replaced, unless `overwrite` is set.
    """
    comparison = compare(run, baseline=baseline, policies=policies, window_s=window_s)
    if not 0 <= point < len(comparison.groups):
        raise InputError(f"there is no point {point}; they are 0 to {len(comparison.groups) - 1}")
    (opened,), view = comparison.runs, View(comparison, point)
    path = user_path(out) if out else opened.folder.report
    outputs.check_replaceable(path, "report", overwrite)
    standings = [Standing(comparison, group) for group in comparison.groups]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"), autoescape=True
    )
    environment.policies["json.dumps_kwargs"] = {"default": _plain, "separators": (",", ":")}
    page = environment.get_template("report.html").render(
        manifest=opened.manifest,
        scenario=opened.folder.scenario_text(),
        groups=comparison.groups,
        verdict=overview.verdict(comparison, standings),
        notes=[note for note in comparison.notes if note not in comparison.caveats],
        tables=[overview.by_point(standings)] * (len(standings) > 1) + tables.shown(comparison),
        data={
            "colours": view.colours,
            "decisions": DECISION_LABELS,
            "sweep": _charts(charts.of_the_sweep(view), view),
            "overall": _charts({"rate-against-bits": charts.curves.rate_against_bits}, view),
            "first": point,
            "points": list(_points(comparison, standings, point)),
        },
    )
    outputs.write_text(path, "report", page)
    return path


def _points(comparison: Comparison, standings: list[Standing], first: int) -> Iterator[Any]:
    """A large sweep has figures only for the points that follow the first one most closely."""
    curves = np.array([len(group.series) for group in comparison.groups])
    drawn_ues = [group.point.ues if group.point.network else 10 for group in comparison.groups]
    sizes = np.array([curves, curves * drawn_ues])
    before = np.roll(np.roll(sizes, -first, axis=1).cumsum(axis=1), first, axis=1) - sizes
    for number, standing in enumerate(standings):
        view, group = View(comparison, number), standing.group
        point: dict[str, Any] = {
            "keys": {key: str(value) for key, value in group.keys.items()},
            "verdict": sentences(standing) if len(standings) > 1 else [],
        }
        if before[0, number] < _MOST_CURVES:
            point["charts"] = _charts(charts.of_one_world(view), view)
        if before[1, number] < _MOST_REPLAYED_UES:
            pictures: dict[str, Any] = {"cell-map": cell_map} if group.point.network else {}
            point["replay"], point["pictures"] = (
                replay.frames(group),
                [
                    {"caption": _CAPTIONS[name], "image": _image(draw(comparison, point=number))}
                    for name, draw in (pictures | {"ue-heat-map": ue_heat_map}).items()
                ],
            )
        yield point


def _charts(named: charts.Charts, view: View) -> list[dict[str, Any]]:
    return [
        {"name": name, "caption": _CAPTIONS[name.rstrip("-0123456789")], **vars(chart(view))}
        for name, chart in named.items()
    ]


def _plain(value: Any) -> Any:
    """For JSON: values to five digits, with null for NaN; and swept values as text."""
    if isinstance(value, np.ndarray):
        if value.ndim > 1:
            return list(value)
        return [float(f"{x:.5g}") if abs(x) < np.inf else None for x in value.tolist()]
    if isinstance(value, Curve):
        return vars(value) | {"at": {key: str(own) for key, own in value.at.items()}}
    return vars(value)


def _image(ax: Axes) -> str:
    drawing, figure = io.BytesIO(), ax.get_figure(root=True)
    assert figure is not None
    figure.savefig(drawing, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(drawing.getvalue()).decode()
