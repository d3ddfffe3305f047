"""A comparison's tables as text, CSV, JSON and LaTeX. Users' names stay text in every one."""

import json
import re
from typing import Any

import pandas as pd

from twin.analysis.statistics import Statistics
from twin.analysis.tables import Shown, shown
from twin.errors import InputError, suggest

TABLES = ["summary", "differences", "crossings", "recoveries"]
STYLES = ["table", "csv", "json", "latex"]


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
