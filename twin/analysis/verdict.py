"""The outcome in one world, in a few sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from twin.analysis import stories, timing
from twin.analysis.collect import Series
from twin.analysis.intervals import Interval
from twin.analysis.metrics import PACKET_METRICS, Metric
from twin.analysis.standing import Standing
from twin.analysis.tables import number

_LEADS = {
    timing.NO_CROSSING.words: "does not overtake {against} for good",
    timing.WITHIN_NOISE.words: "has no lasting lead over {against} that noise does not explain",
    timing.FROM_THE_START.words: "leads {against} from the start",
}
_REPAYMENTS = {
    timing.NOT_REPAID.words: "ends with less delivered",
    timing.WITHIN_NOISE.words: "noise explains the difference in what they deliver",
    timing.NO_CLEAR_LOSS.words: "has no early loss that noise does not explain",
    timing.FROM_THE_START.words: "has no early loss",
}


def sentences(standing: Standing) -> list[str]:
    """The most important one first."""
    lines = [_headline(standing)]
    if standing.leaders:
        lines += _against_the_baseline(standing)
        lines += _online_against_offline(standing)
        lines += _packets(standing)
    return [*lines, *_oracles(standing)]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(value: float, metric: Metric) -> str:
    return f"{number(value, metric.decimals)} {metric.unit}"


def _headline(standing: Standing) -> str:
    what, leaders, metric = standing.metric.label.lower(), standing.leaders, standing.metric
    if not standing.seeds:
        return "The policies have no seed in common, so they are not ranked."
    level = amount(standing.level(standing.ranked[0]), metric)
    if not leaders:
        return f"No policy wins: the highest {what} is {level}."
    one_drop = standing.group.point.one_drop or len(standing.seeds) == 1
    evidence = "on one drop" if one_drop else f"over {len(standing.seeds)} seeds"
    if len(standing.means) == 1:
        return f"{leaders[0]} has a {what} of {level} {evidence}."
    what += " of the policies that finish the most packets" * bool(standing.passed_over)
    if len(leaders) > 1:
        levels = listed([number(standing.level(name), metric.decimals) for name in leaders])
        return (
            f"{listed(leaders)} cannot be told apart {evidence}. They have the highest {what}, "
            f"at {levels} {metric.unit}."
        )
    lines = [f"{leaders[0]} has the highest {what}: {level} {evidence}."]
    lines += [
        f"That is {_difference(standing.margins[name], metric, name)}."
        for name in standing.ranked[1:2]
    ]
    return " ".join(lines)


def _difference(lead: Interval, metric: Metric, other: str) -> str:
    size = f"{amount(abs(lead.mean), metric)} {'below' if lead.mean < 0 else 'above'} {other}"
    if np.isnan(lead.low):
        return f"{size}, with too little data for an interval"
    low, high = (number(end, metric.decimals, sign="+") for end in lead[1:])
    return f"{size} (95% interval {low} to {high}){'' if lead.sign else ', which noise explains'}"


def _against_the_baseline(standing: Standing) -> Iterator[str]:
    baseline = standing.comparison.baseline
    for name in [name for name in standing.ranked if name != baseline][:1]:
        if lead := standing.lead(name, baseline):
            bits = standing.means[name]["feedback_bits"].mean
            yield (
                f"{name} is {_difference(lead, standing.metric, f'the baseline {baseline}')}. It "
                f"uses {bits:.1f} feedback bits per UE and slot."
            )


def _online_against_offline(standing: Standing) -> Iterator[str]:
    """Each policy that trains in the run, against the best that trained only before it."""
    online, offline = standing.group.learners()
    for other in sorted(offline, key=lambda series: -standing.level(series.name))[:1]:
        for series in online:
            if lead := standing.lead(series.name, other.name):
                difference = _difference(lead, standing.metric, other.name)
                yield (
                    f"Online against offline: over the whole run, {series.name} is {difference}. "
                    + _crossing(standing, series, other)
                )


def _crossing(standing: Standing, series: Series, other: Series) -> str:
    window = standing.comparison.window_slots(standing.group)
    row = stories.crossing_row(standing.group, series, other, window)
    if row["overtakes"] == stories.NO_MODEL.words:
        return "None of its models ever served."
    if stories.AHEAD_BEFORE in row["overtakes"]:
        lead = "leads {against} even before its first model serves at {overtakes_s:.4g} s"
    else:
        timed = "leads {against} from {overtakes} in a trailing mean over {window_s:.4g} s"
        lead = _LEADS.get(row["overtakes"], timed)
    repaid = _REPAYMENTS.get(row["repaid"], "has repaid its early loss by {repaid}")
    return f"{{policy}} {lead}, and {repaid}.".format_map(row)


def _packets(standing: Standing) -> Iterator[str]:
    names = [standing.leaders[0], *standing.passed_over]
    for name in names if standing.measure in PACKET_METRICS else ():
        own = {key: interval.mean for key, interval in standing.means[name].items()}
        yield (
            f"{name} leaves {own['unfinished_share']:.1%} of the packets unfinished, and "
            f"gives its users {own['user_throughput_mbps']:.2f} Mbit/s on average and "
            f"{own['p5_user_throughput_mbps']:.2f} at the 5th percentile."
        )


def _oracles(standing: Standing) -> Iterator[str]:
    for name, series in standing.group.series.items():
        if name not in standing.means and set(standing.seeds) <= series.results.keys():
            level = standing.means_of(series)[standing.measure].mean
            yield f"With the true channel, {name} reaches {amount(level, standing.metric)}."
