"""The first paper's figures and tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twin.analysis.intervals import over_seeds
from twin.analysis.style import axes, colours, legend, save
from twin.analysis.tables import number
from twin.reproduce import markdown
from twin.reproduce.beamforming import SIMULATION_NOISES

_BASELINES = ["codebook", "stochastic codebook", "wmmse", "ezf"]
_FIGURES = {
    "figure7-offline": ["offline", "offline, separate drops", *_BASELINES],
    "figure8-online": ["online", "online, anchored", *_BASELINES],
    "figure9-simulation-noise": [
        "online",
        "offline",
        *(f"offline, noise {v}" for v in SIMULATION_NOISES),
        "codebook",
        "wmmse",
    ],
}
_PAPERS_TABLE_1 = {"100": 0.868, "500": 0.951, "1000": 1.012, "5000": 1.038, "9000": 1.070}
_RATE = "Sum rate (bit/s/Hz)"


class _Results:
    """One channel's values, by (study, method, x), with a column for each seed."""

    def __init__(self, name: str, table: pd.DataFrame) -> None:
        self.name = name
        self.values = {
            key: rows.to_numpy()
            for key, rows in table.groupby(["study", "method", "x"], sort=False)["value"]
        }

    def keys(self, study: str) -> list[tuple[str, str]]:
        return [(method, x) for own, method, x in self.values if own == study]

    def ratio(self, study: str, method: str, x: str, against: str = "wmmse") -> np.ndarray:
        """Paired by seed."""
        return self.values[study, method, x] / self.values[study, against, x]

    def draw(self, ax: Axes, study: str, methods: Sequence[str], palette: dict[str, str]) -> Axes:
        entries = []
        for method in methods:
            if xs := [x for own, x in self.keys(study) if own == method]:
                means = [self.values[study, method, x].mean() for x in xs]
                line = "--" if method in ("codebook", "wmmse", "ezf") else "-"
                entries.append(
                    (ax.plot(list(map(float, xs)), means, line, color=palette[method])[0], method)
                )
        return legend(ax, entries)


def _shown(values: np.ndarray, decimals: int = 3) -> str:
    return number(values.mean(), decimals, float(over_seeds(values)) if len(values) > 1 else np.nan)


def present(table: pd.DataFrame, folder: Path) -> list[str]:
    """Save the figures, and return the tables."""
    channels = [_Results(name, rows) for name, rows in table.groupby("channel", sort=False)]
    first, names = channels[0], [each.name for each in channels]
    solvers = list(dict.fromkeys(method for method, _ in first.keys("figure 1")))
    panels = Figure(figsize=(7 * len(channels), 3.4), layout="constrained").subplots(
        1, len(channels), squeeze=False
    )
    for ax, results in zip(panels[0], channels, strict=True):
        results.draw(
            axes(ax, "Samples", _RATE, results.name), "figure 1", solvers, colours(solvers)
        ).set_xscale("log")
    save(panels[0, 0], folder / "figure1-samples.png")
    palette = colours(
        list(dict.fromkeys(method for methods in _FIGURES.values() for method in methods))
    )
    for file, methods in _FIGURES.items():
        panels = Figure(figsize=(13, 3.4 * len(channels)), layout="constrained").subplots(
            len(channels), 2, squeeze=False
        )
        for (left, right), results in zip(panels, channels, strict=True):
            results.draw(
                axes(left, "Principal angle of a sample (deg)", "CDF", results.name),
                "angle cdf",
                methods,
                palette,
            )
            results.draw(
                axes(right, "Samples", _RATE, results.name), "samples", methods, palette
            ).set_xscale("log")
        save(panels[0, 0], folder / f"{file}.png")
    return [
        "Intervals are 95%, over seeds, and ratios are paired by seed. A trace is one drop and "
        "has none.",
        *(f"![{file}]({file}.png)" for file in ["figure1-samples", *_FIGURES]),
        *_tables(channels, names),
    ]


def _tables(channels: list[_Results], names: list[str]) -> Iterator[str]:
    first = channels[0]

    def ratios(study: str, method: str, x: str, against: str = "wmmse") -> list[str]:
        return [_shown(results.ratio(study, method, x, against)) for results in channels]

    def plain(study: str, method: str, x: str, decimals: int) -> list[str]:
        return [_shown(results.values[study, method, x], decimals) for results in channels]

    def both(heading: str) -> list[str]:
        return [f"{heading}, {name}" for name in names]

    rows = [
        [m, x, *ratios("figure 1", m, x)]
        for m, x in first.keys("figure 1")
        if m != "wmmse" and x in ("10", "20", "100")
    ]
    yield markdown.table(
        "Figure 1: sum rate over WMMSE's on the sample mean", ["solver", "samples", *names], rows
    )

    methods = [method for method, x in first.keys("samples") if x == "100"]
    rows = [[m, *plain("samples", m, "100", 2), *ratios("samples", m, "100")] for m in methods]
    yield markdown.table(
        "Figures 7 to 9: sum rate at 100 samples",
        ["method", *both("bit/s/Hz"), *both("over WMMSE")],
        rows,
    )

    pairs = [
        ("online", "offline"),
        ("online", "offline, separate drops"),
        ("online", "offline, Type II labels"),
        ("offline", "offline, Type II labels"),
    ]
    pairs.append((f"offline, noise {SIMULATION_NOISES[-1]}", "offline"))
    yield markdown.table(
        "One scheme's sum rate over another's",
        ["scheme", "over", *names],
        [[a, b, *ratios("samples", a, "100", b)] for a, b in pairs],
    )

    rows = [
        [
            m,
            *plain("median angle", m, "samples", 1),
            *plain("median angle", m, "principal", 1),
            *(plain("collapse", m, "", 2)[:1] if m != "codebook" else ["1"]),
        ]
        for m, x in first.keys("median angle")
        if x == "samples"
    ]
    headings = ["belief", *both("samples"), *both("principal direction"), "power along it"]
    yield markdown.table("Median angle to the true channel, in degrees", headings, rows)

    rows = [
        [
            x,
            str(_PAPERS_TABLE_1.get(x, "")),
            *ratios("table 1", "online", x),
            *ratios("table 1", "online, spread out", x),
        ]
        for method, x in first.keys("table 1")
        if method == "online"
    ]
    yield markdown.table(
        "Table I: the online scheme over WMMSE",
        ["points", "paper", *both("latest slots"), *both("spread out")],
        rows,
    )

    rows = [
        [x, *plain(study, "wmmse", x, 2), *ratios(study, "offline", x), *ratios(study, "online", x)]
        for study in ("open questions", "pilots")
        for method, x in first.keys(study)
        if method == "wmmse"
    ]
    headings = ["setting", *both("WMMSE"), *both("offline over it"), *both("online over it")]
    yield markdown.table("What the paper leaves open", headings, rows)
    rows = [[x, *plain("captured", "energy", x, 2)] for _, x in first.keys("captured")]
    yield markdown.table("The share of the channel's energy that Q captures", ["Q", *names], rows)
