"""The outcome of a whole comparison: who leads at which points, and what the swept keys do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from twin.analysis.metrics import METRICS
from twin.analysis.standing import Standing
from twin.analysis.statistics import Statistics
from twin.analysis.tables import Shown, interval, number
from twin.analysis.verdict import amount, counted, listed, sentences

_NOBODY = None
_SIDES = {1: "above", -1: "below"}


def verdict(comparison: Statistics, standings: Sequence[Standing] = ()) -> list[str]:
    """The most important sentence first."""
    standings = standings or [Standing(comparison, group) for group in comparison.groups]
    if len(standings) == 1:
        return sentences(standings[0]) + comparison.caveats
    lines = [*_winners(standings)]
    for name, other in _pairs(comparison):
        lines += _sides(standings, name, other)
    for key in comparison.groups[0].keys:
        lines += _trend(comparison, standings, key)
    return lines + comparison.caveats


def by_point(standings: Sequence[Standing]) -> Shown:
    """The leaders at every point."""
    keys = list(dict.fromkeys(key for each in standings for key in each.group.keys))
    rows = []
    for each in standings:
        level, lead = "-", "-"
        if each.leaders:
            level = amount(each.level(each.leaders[0]), each.metric)
        for name in each.ranked[1:2] if each.leaders else ():
            lead = interval(*each.margins[name], each.metric.decimals, "+")
        values = [str(each.group.keys.get(key, "-")) for key in keys]
        rows.append([*values, ", ".join(each.leaders) or "none", level, lead, str(len(each.seeds))])
    headings = [*keys, "Leaders", "Highest mean", "Lead over the second", "Seeds"]
    return Shown("points", "Who leads at each point", headings, rows, len(keys) + 1)


def _where(standings: Sequence[Standing]) -> str:
    return "; ".join(each.group.label for each in standings)


def _winners(standings: Sequence[Standing]) -> Iterator[str]:
    """Every win is placed, except those of a policy that wins at most points."""
    wins: dict[str | None, list[Standing]] = defaultdict(list)
    for each in standings:
        wins[each.leaders[0] if len(each.leaders) == 1 else _NOBODY].append(each)
    undecided, count = len(wins.pop(_NOBODY, [])), len(standings)
    what = " or ".join(dict.fromkeys(each.metric.label.lower() for each in standings))
    ranked = sorted(wins.items(), key=lambda item: -len(item[1]))
    if len({name for each in standings for name in each.means}) == 1:
        yield f"{next(iter(standings[0].means))} ran at {count} points, with no rival."
    elif not ranked:
        yield f"No policy has clearly the highest {what} at any of the {count} points."
    else:
        (first, own), *others = ranked
        scores = [f"{first} has clearly the highest {what} at {len(own)} of {count} points"]
        scores += [f"{name} at {len(own)}" for name, own in others]
        yield f"{listed(scores)}." + f" At {undecided}, no policy is clearly ahead." * bool(
            undecided
        )
        for name, own in ranked:
            if len(own) <= count / 2:
                yield f"{name} wins at {_where(own)}."


def _pairs(comparison: Statistics) -> Iterator[tuple[str, str]]:
    """Each policy with the baseline, and each online learner with each offline one."""
    pairs: dict[tuple[str, str], None] = {}
    for group in comparison.groups:
        online, offline = group.learners()
        rivals = (name for name, series in group.series.items() if not series.is_oracle)
        pairs |= dict.fromkeys((name, comparison.baseline) for name in rivals)
        pairs |= dict.fromkeys((a.name, b.name) for a in online for b in offline)
    return (pair for pair in pairs if pair[0] != pair[1])


def _sides(standings: Sequence[Standing], name: str, other: str) -> Iterator[str]:
    """Where a pair's order is the reverse of its usual one, every such point is named."""
    leads = [(each, lead) for each in standings if (lead := each.lead(name, other))]
    leads = [(each, lead) for each, lead in leads if np.isfinite(lead.mean)]
    if not leads:
        return
    at = {sign: [each for each, lead in leads if lead.sign == sign] for sign in (1, -1, 0)}
    usual, rare = sorted(_SIDES, key=lambda sign: -len(at[sign]))
    text = f"{name} is clearly {_SIDES[usual]} {other} at {len(at[usual])} of {len(leads)} points"
    if not at[usual]:
        text = f"{name} cannot be told apart from {other} at any point"
    if len({each.measure for each, _ in leads}) == 1:
        metric, means = leads[0][0].metric, [lead.mean for _, lead in leads]
        low, high = (number(pick(means), metric.decimals, sign="+") for pick in (min, max))
        text += f"; the difference runs from {low} to {high} {metric.unit}"
    reversals = f" The order reverses at {counted(len(at[rare]), 'point')}: {_where(at[rare])}."
    yield f"{text}." + reversals * bool(at[rare])


def _trend(comparison: Statistics, standings: Sequence[Standing], key: str) -> Iterator[str]:
    """How the best policy's mean and its gain over the baseline change with one key."""
    measure, baseline = comparison.deciding, comparison.baseline
    metric, what = METRICS[measure], METRICS[measure].label.lower()
    ranked = [each for each in standings if each.seeds and key in each.group.keys]
    levels = pd.DataFrame(
        [{name: own[measure].mean for name, own in each.means.items()} for each in ranked],
        index=pd.Index([each.group.keys[key] for each in ranked]),
    ).dropna(axis=1)
    is_numeric = levels.index.dtype.kind in "if"
    by_value = levels.groupby(
        levels.index if is_numeric else levels.index.map(str), sort=is_numeric
    )
    if by_value.ngroups < 2 or levels.empty or by_value.size().nunique() > 1:
        return
    means, best = by_value.mean(), levels.mean().idxmax()
    averaged = ", as a mean over the other keys" * (len(means) < len(levels))
    course = _course(means[best], is_numeric, metric.decimals, "")
    yield f"With {key}{averaged}, the {what} of {best} in {metric.unit} {course}."
    if baseline in means and best != baseline:
        gains = _course(means[best] - means[baseline], is_numeric, metric.decimals, "+")
        yield f"With {key}, its gain over {baseline} {gains}."


def _course(values: pd.Series, is_numeric: bool, decimals: int, sign: str) -> str:
    def at(value: object) -> str:
        return f"{number(values[value], decimals, sign=sign)} at {value}"

    extremes = {"lowest": values.idxmin(), "highest": values.idxmax()}
    if not is_numeric:
        return "runs from {} to {}".format(*map(at, extremes.values()))
    ends = values.index[[0, -1]]
    turns = [f"{word} with {at(value)}" for word, value in extremes.items() if value not in ends]
    return "goes from {} to {}".format(*map(at, ends)) + (
        f", and is {listed(turns)}" if turns else ""
    )
