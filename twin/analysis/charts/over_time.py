"""Charts against time. A smoothed curve shows at each time the window that ends there."""

from collections.abc import Iterator, Sequence

import numpy as np

from twin.analysis.charts.chart import DECISION_LABELS, Chart, Curve, Lane, Row
from twin.analysis.charts.view import View
from twin.analysis.collect import Group, Series
from twin.analysis.course import window_means
from twin.analysis.learners import Learning
from twin.analysis.metrics import METRICS
from twin.arrays import Real

_POINTS_IN_A_LINE = 400
_MOST_SEED_ROWS = 15
_MARKS_IN_A_ROW = 80


def rate_over_time(view: View) -> Chart:
    window, group = view.comparison.window_slots(view.group), view.group
    drawn = [s for s in view.series if view.policies or not s.is_oracle] or view.series
    chart = _against_time(view, METRICS[group.measure].heading, window, drawn)
    for series in view.series:
        rate = group.course(series.sum_rates())
        if series in drawn:
            band = rate.band(window) if rate.drops > 1 else None
            chart.curves.append(_curve(group, series, window_means(rate.mean, window), band, 0))
        else:
            chart.not_drawn.append(f"{series.name}: {rate.mean.mean():.1f}, not drawn")
    chart.band = "95% over seeds"
    return chart


def paired_gain(view: View) -> Chart:
    window, unit = view.comparison.window_slots(view.group), METRICS[view.group.measure].unit
    chart = _against_time(view, f"Gain over {view.baseline[:30]}\n({unit})", window, view.rivals)
    chart.curves = [
        _curve(view.group, series, window_means(lead.mean, window), lead.band(window))
        for series, lead in view.leads()
    ]
    chart.baseline, chart.band = view.baseline, "95%, paired"
    return chart


def cumulative_gain(view: View) -> Chart:
    slot_s, unit = view.group.slot_s, "Mbit" if view.group.point.coded else "bit/Hz"
    chart = _against_time(view, f"Gain over {view.baseline[:30]} ({unit})", None, [])
    chart.curves = [
        _curve(view.group, series, lead.mean.cumsum() * slot_s, lead.cumulative_band() * slot_s)
        for series, lead in view.leads()
    ]
    chart.baseline, chart.band = view.baseline, "95%, paired"
    return chart


def _against_time(view: View, y_label: str, window: int | None, marked: list[Series]) -> Chart:
    group = view.group
    smoothing = f"; trailing mean over {window * group.slot_s:.4g} s" if window else ""
    return Chart(
        f"Time (s){smoothing}",
        y_label,
        view.title,
        x_range=(0, group.point.slots * group.slot_s),
        events=[(slot * group.slot_s, words) for slot, words in group.script.items()],
        lanes=list(_lanes(group, marked)),
    )


def _curve(
    group: Group, series: Series, mean: Real, band: Real | None, least: float = -np.inf
) -> Curve:
    """It ends at the run's last slot."""
    kept = np.unique(np.linspace(0, len(mean) - 1, _POINTS_IN_A_LINE).astype(int))
    curve = Curve(series.name, (kept + group.point.slots - len(mean)) * group.slot_s, mean[kept])
    if band is not None:
        curve.low, curve.high = np.maximum(mean - band, least)[kept], (mean + band)[kept]
    curve.is_marked = len(kept) == 1
    return curve


def _lanes(group: Group, policies: Sequence[Series]) -> Iterator[Lane]:
    """A learner has a row for each seed, or one for them all if there would be too many."""
    units = {series.name: series.learning() for series in policies}
    units = {name: own for name, own in units.items() if any(map(_has_a_story, own))}
    apart = sum(map(len, units.values())) <= _MOST_SEED_ROWS
    for name, own in units.items():
        seeds = ", by seed" if apart else f", all {len(own)} seeds"
        rows = [_row(group, [unit]) for unit in own] if apart else [_row(group, own)]
        yield Lane(name, name[:40] + seeds * (len(own) > 1), rows)


def _has_a_story(unit: Learning) -> bool:
    return any(unit.decisions.values()) or bool(unit.shortfall)


def _row(group: Group, units: list[Learning]) -> Row:
    """Marks of one kind that would cover each other are kept once."""
    shares = [unit.fallback for unit in units if unit.fallback is not None]
    mostly = np.mean(shares, axis=0) > 0.5 if shares else np.zeros(1, bool)
    spans = np.flatnonzero(np.diff(mostly, prepend=False, append=False)).reshape(-1, 2)
    row = Row({}, spans * group.slot_s)
    for kind in DECISION_LABELS:
        slots = np.array(sorted(slot for unit in units for slot in unit.decisions[kind]), int)
        if len(slots):
            _, distinct = np.unique(slots * _MARKS_IN_A_ROW // group.point.slots, True)
            row.decisions_s[kind] = slots[distinct] * group.slot_s
    return row
