"""A comparison's tables for people and for programs. Users' names stay text in every style."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twin.analysis.metrics import (
    BLOCK_METRICS,
    CELL_METRICS,
    GROUP_METRICS,
    METRICS,
    NETWORK_METRICS,
    PACKET_METRICS,
    RANK_METRICS,
    SGCS_METRICS,
)
from twin.analysis.statistics import Statistics
from twin.errors import InputError, suggest

TABLES = ["summary", "differences", "crossings", "recoveries"]
STYLES = ["table", "csv", "json", "latex"]
HEADLINE = ["sum_rate", "p5_ue_rate", "median_angle_deg", "feedback_bits"]
_PACKET_DIFFERENCES = [name for name in PACKET_METRICS if name != "p95_packet_delay_ms"]


@dataclass
class Shown:
    """A table whose cells are text."""

    name: str
    title: str
    headings: list[str]
    rows: list[list[str]]
    labels: int
    """How many of the first columns are names rather than numbers."""


def number(value: float, decimals: int, half: float = np.nan, sign: str = "") -> str:
    """A value, with the half-width of its interval if it has one."""
    if np.isnan(value):
        return "-"
    text = f"{value:{sign}z.{decimals}f}"
    return text if np.isnan(half) else f"{text} ± {half:.{decimals}f}"


def _keys(frame: pd.DataFrame) -> list[str]:
    """The columns up to and including the policy."""
    return list(frame.columns[: frame.columns.get_loc("policy") + 1])


def _labels(row: dict[str, Any], keys: list[str]) -> list[str]:
    return ["-" if pd.isna(row[key]) else str(row[key]) for key in keys]


def measures(comparison: Statistics, title: str, names: list[str]) -> Shown:
    """Some measures of each policy, with intervals."""
    keys, rows = _keys(comparison.summary), []
    for row in comparison.summary.to_dict("records"):
        halves = [np.nan if n == "feedback_bits" else row[f"{n}_high"] - row[n] for n in names]
        cells = [
            number(row[n], METRICS[n].decimals, half) for n, half in zip(names, halves, strict=True)
        ]
        rows.append(_labels(row, keys) + cells)
    return Shown("summary", title, keys + [METRICS[n].heading for n in names], rows, len(keys))


def _measured(comparison: Statistics, names: Iterable[str]) -> list[str]:
    """Those of the measures that some policy has."""
    return [name for name in names if comparison.summary[name].notna().any()]


def headline(comparison: Statistics) -> list[Shown]:
    """The tables that close a run."""
    tables = {
        "The network": _measured(comparison, NETWORK_METRICS),
        "Upgraded cells and the others": _measured(comparison, GROUP_METRICS),
        "Over the coded link": _measured(comparison, BLOCK_METRICS),
        "Packets, unfinished ones included": _measured(comparison, PACKET_METRICS),
        "Policies": HEADLINE,
    }
    return [measures(comparison, title, names) for title, names in tables.items() if names]


def _layers(comparison: Statistics) -> list[Shown]:
    tables = {
        "Layers sent to a UE": [*RANK_METRICS] * int(comparison.summary["mean_rank"].max() > 1),
        "SGCS of the reports": _measured(comparison, SGCS_METRICS),
    }
    return [measures(comparison, title, names) for title, names in tables.items() if names]


def _costs(comparison: Statistics) -> Shown:
    keys = _keys(comparison.summary)
    columns = {
        "training_jobs": ("Jobs", 0, 1),
        "training_s": ("Training (simulated s)", 1, 1),
        "online_steps": ("Online steps", 0, 1),
        "offline_steps": ("Offline steps", 0, 1),
        "cqi_saturated": ("CQI saturated (%)", 2, 100),
    }
    rows = [
        _labels(row, keys)
        + [number(row[k] * scale, decimals) for k, (_, decimals, scale) in columns.items()]
        for row in comparison.summary.to_dict("records")
    ]
    return Shown(
        "summary", "Training cost and CQI", keys + [c[0] for c in columns.values()], rows, len(keys)
    )


def _learners(comparison: Statistics) -> Shown:
    keys = _keys(comparison.summary)
    rows = [
        [
            *_labels(row, keys),
            row["learning"] or "deployed",
            number(row["swaps"], 1),
            number(100 * row["fallback_share"], 1),
            number(100 * row["second_half_fallback_share"], 1),
        ]
        for row in comparison.summary.dropna(subset="swaps").to_dict("records")
    ]
    headings = ["models", "Swaps", "Fallback (% of slots)", "Fallback (% of second half)"]
    return Shown("summary", "Learners", keys + headings, rows, len(keys) + 1)


def _differences(comparison: Statistics) -> Shown:
    frame, names = comparison.differences, ["sum_rate", "p5_ue_rate", "median_angle_deg"]
    if comparison.coded:
        names = _measured(comparison, _PACKET_DIFFERENCES) or ["goodput_mbps", "sum_rate"]
    names += [
        name
        for name in GROUP_METRICS
        if (frame["metric"] == name).sum() == (frame["metric"] == names[0]).sum() > 0
    ]
    keys, rows = _keys(frame), []
    by_metric = [frame[frame["metric"] == name].to_dict("records") for name in names]
    for same_policy in zip(*by_metric, strict=True):
        cells = [
            number(
                row["difference"],
                METRICS[row["metric"]].decimals,
                row["high"] - row["difference"],
                "+",
            )
            for row in same_policy
        ]
        rows.append(
            [*_labels(same_policy[0], keys), number(same_policy[0]["percent"], 1, sign="+"), *cells]
        )
    headings = [*keys, f"{METRICS[names[0]].label} (%)", *(METRICS[name].heading for name in names)]
    return Shown(
        "differences", f"Paired differences from {comparison.baseline}", headings, rows, len(keys)
    )


def _words(name: str, title: str, frame: pd.DataFrame, columns: dict[str, str]) -> Shown:
    keys, columns = _keys(frame), columns | {"window_s": "Trailing window (s)"}
    rows = [_labels(row, keys + list(columns)) for row in frame.round(6).to_dict("records")]
    return Shown(name, title, keys + list(columns.values()), rows, len(keys) + 1)


def shown(comparison: Statistics) -> list[Shown]:
    """Every table that has rows."""
    crossings = {
        "against": "against",
        "overtakes": "Overtakes (95% interval)",
        "repaid": "Early loss repaid (95% interval)",
    }
    recoveries = {"event": "event", "time_s": "At (s)", "recovery": "Recovery (95% interval)"}
    tables = [
        *headline(comparison),
        measures(
            comparison, "Fairness and accuracy", [n for n in CELL_METRICS if n not in HEADLINE]
        ),
        *_layers(comparison),
        _costs(comparison),
        _learners(comparison),
        _differences(comparison),
        _words("crossings", "Crossings", comparison.crossings, crossings),
        _words("recoveries", "Recovery after scripted events", comparison.recoveries, recoveries),
    ]
    return [table for table in tables if table.rows]


def plain(table: Shown) -> str:
    """A table in aligned columns, with each heading's unit on a line of its own."""
    split = [re.fullmatch(r"(.*?)(?: (\([^(]*\)))?", heading) for heading in table.headings]
    head = [[found[k] or "" for found in split if found] for k in (1, 2)]
    lines = [line for line in head if any(line)] + table.rows
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(len(lines) - len(table.rows), ["-" * width for width in widths])
    aligned = [
        "  ".join(
            cell.ljust(w) if k < table.labels else cell.rjust(w)
            for k, (cell, w) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    ]
    return "\n".join([table.title, *(line.rstrip() for line in aligned)])


def as_text(comparison: Statistics, tables: list[Shown] | None = None) -> str:
    blocks = [plain(table) for table in (shown(comparison) if tables is None else tables)]
    return "\n\n".join([*blocks, "\n".join(comparison.notes)]) + "\n"


_LATEX = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def _latex(table: Shown) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    columns = "l" * table.labels + "r" * (len(table.headings) - table.labels)
    head = [
        f"% {table.title}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        line(table.headings),
        r"\hline",
    ]
    return "\n".join([*head, *map(line, table.rows), r"\hline", r"\end{tabular}"])


def as_csv(frame: pd.DataFrame) -> str:
    """CSV in which an apostrophe keeps a spreadsheet from running a name as a formula."""

    def inert(cell: Any) -> Any:
        return "'" + cell if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    return frame.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def export(comparison: Statistics, style: str, table: str | None) -> str:
    """CSV holds one table: the summary, unless another is named."""
    for word, known in (style, STYLES), (table or TABLES[0], TABLES):
        if word not in known:
            raise InputError(f"{word!r} is unknown; {suggest(word, known)}")
    if style == "csv":
        return as_csv(getattr(comparison, table or "summary"))
    if style == "json":
        frames = {name: getattr(comparison, name) for name in ([table] if table else TABLES)}
        rows = {
            name: json.loads(frame.to_json(orient="records", double_precision=15))
            for name, frame in frames.items()
        }
        return (
            json.dumps(
                {"baseline": comparison.baseline, "notes": comparison.notes, **rows}, indent=1
            )
            + "\n"
        )
    tables = [each for each in shown(comparison) if table in (None, each.name)]
    if style == "table":
        return as_text(comparison, tables)
    return (
        "\n\n".join([*map(_latex, tables), "\n".join(f"% {note}" for note in comparison.notes)])
        + "\n"
    )
