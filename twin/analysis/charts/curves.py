"""Charts of a measure against feedback, a swept key or the epochs of training."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from twin.analysis.charts.chart import Chart, Curve
from twin.analysis.charts.view import View
from twin.analysis.intervals import Interval
from twin.analysis.metrics import METRICS
from twin.errors import InputError, suggest


def rate_against_bits(view: View) -> Chart:
    measure, points = view.group.measure, defaultdict(list)
    for group in view.comparison.groups:
        for series in view.chosen_in(group):
            means = view.comparison.estimate(group, series)
            points[series.name].append((means["feedback_bits"].mean, means[measure]))
    title = view.title if len(view.comparison.groups) == 1 else "all points"
    chart = Chart(METRICS["feedback_bits"].heading, METRICS[measure].heading, title)
    for name, own in points.items():
        chart.curves.append(curve := _through(name, own))
        curve.shape = "line" if np.ptp(curve.x) > 1 else "none"
    return chart


def sweep_curves(
    view: View, key: str | None = None, metric: str | None = None, paired: bool = False
) -> Chart:
    comparison = view.comparison
    keys = list(dict.fromkeys(key for group in comparison.groups for key in group.keys))
    if not keys:
        raise InputError("nothing was swept in this run")
    key, metric = key or keys[0], metric or view.group.measure
    for word, known in (key, keys), (metric, list(METRICS)):
        if word not in known:
            raise InputError(f"{word!r} is unknown; {suggest(word, known)}")
    groups = [group for group in comparison.groups if key in group.keys]
    values = pd.Series([group.keys[key] for group in groups])
    chart = Chart(key, METRICS[metric].heading, "")
    if values.dtype.kind not in "if" or np.isinf(values).any():
        values, names = pd.factorize(values.map(str))
        chart.ticks = list(names)
    if paired:
        chart.baseline, chart.y_label = view.baseline, f"{chart.y_label}\nless {view.baseline[:30]}"
    lines: dict[tuple[str, str], tuple[dict[str, Any], list[Any]]] = {}
    for x, group in zip(values, groups, strict=True):
        at = {other: value for other, value in group.keys.items() if other != key}
        baseline = group.series.get(view.baseline) if paired else None
        for series in view.chosen_in(group):
            is_rival = series.name != view.baseline and (view.policies or not series.is_oracle)
            if not paired or (baseline and is_rival and series.shared_seeds(baseline)):
                _, points = lines.setdefault((series.name, str(at)), (at, []))
                points.append((x, comparison.estimate(group, series, baseline)[metric]))
    chart.curves = [_through(name, own, at=at) for (name, _), (at, own) in lines.items()]
    return chart


def training_curves(view: View) -> Chart:
    chart = Chart("Epoch, job after job", "Training loss", view.title)
    for series in view.series:
        jobs = defaultdict(list)
        for result in series.results.values():
            starts = sorted({row["slot"] for row in result.training} - {None})
            numbers = {None: -1} | {slot: k for k, slot in enumerate(starts)}
            for row in result.training:
                if row["losses"]:
                    jobs[numbers[row["slot"]]].append(row["losses"])
        if jobs:  # a NaN parts each job's line from the next
            losses = np.hstack([[*pd.DataFrame(jobs[k]).mean(), np.nan] for k in sorted(jobs)])
            epochs = np.isfinite(losses).cumsum().astype(float)
            chart.curves.append(Curve(series.name, epochs, losses, is_marked=True))
    return chart


def _through(policy: str, points: list[tuple[float, Interval]], **others: Any) -> Curve:
    x, y, low, high = np.array(sorted((x, *interval) for x, interval in points), float).T
    return Curve(policy, x, y, low, high, is_marked=True, **others)
