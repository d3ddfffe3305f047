"""The figure and the tables of `twin reproduce csi`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from twin.analysis.intervals import over_seeds
from twin.analysis.style import axes, colours, legend, save
from twin.analysis.tables import number
from twin.reproduce import markdown

_PANELS = {
    "layer 1": ("Bits for a layer", "First layer"),
    "layer 2": ("Bits for a layer", "Second layer"),
    "prediction": ("Horizon (ms)", "Prediction at 30 km/h"),
    "site": ("", "The smallest autoencoder at each site"),
}


def _shown(values: Any, decimals: int = 3) -> str:
    return number(np.mean(values), decimals, float(over_seeds(np.asarray(values))))


def present(results: pd.DataFrame, folder: Path) -> list[str]:
    """Save the figure, and return the tables."""
    studies = {study: results[results["study"] == study] for study in _PANELS}
    _draw(studies, folder / "csi.png")
    return [
        "![SGCS](csi.png)\n\nIntervals are 95%, over the test drops, for one training of each "
        "model. docs/evaluation.md describes the set-up.",
        _gains(studies["layer 1"], studies["layer 2"]),
        _by_method("SGCS by the horizon in ms", studies["prediction"]),
        _by_method("SGCS at each site", studies["site"]),
        _costs(results),
    ]


def _draw(studies: dict[str, pd.DataFrame], path: Path) -> None:
    panels = Figure(figsize=(13, 7.5), layout="constrained").subplots(2, 2).ravel()
    palette = colours(list(pd.concat(studies.values())["method"].unique()))
    for ax, (study, (label, title)) in zip(panels, _PANELS.items(), strict=True):
        axes(ax, label, "SGCS", title)
        methods, entries = studies[study].groupby("method", sort=False), []
        for place, (name, rows) in enumerate(methods):
            values = rows.groupby("x", sort=study != "site")["value"]
            means, halves = values.mean(), values.agg(lambda own: over_seeds(own.to_numpy()))
            x, line = means.index, "-"
            if study == "site":
                ax.set_xticks(range(len(x)), x)
                x, line = np.arange(len(x)) + 0.1 * (place - 2), ""
            style = {"color": palette[name], "marker": "o", "markersize": 4, "linestyle": line}
            entries.append((ax.errorbar(x, means, halves, **style), name))
        legend(ax, entries)
    save(panels[0], path)


def _gains(*layers: pd.DataFrame) -> str:
    """Each autoencoder against the eType II combination that is nearest to it in bits."""
    rows = []
    for number_of_layer, layer in enumerate(layers, 1):
        own, standard = (
            layer[layer["method"] == name].pivot(index="seed", columns="x", values="value")
            for name in ("autoencoder", "eType II")
        )
        for bits in own:
            nearest = standard.columns[abs(standard.columns - bits).argmin()]
            gain = _shown(100 * (own[bits] / standard[nearest] - 1), 1)
            rows.append(
                [number_of_layer, bits, _shown(own[bits]), nearest, _shown(standard[nearest]), gain]
            )
    headings = ["layer", "bits", "autoencoder", "eType II's bits", "eType II", "gain (%)"]
    return markdown.table("SGCS without memory", headings, rows)


def _by_method(title: str, rows: pd.DataFrame) -> str:
    table = rows.pivot_table("value", "method", "x", _shown, sort=False).reset_index()
    return markdown.table(title, [*map(str, table)], table.to_numpy().tolist())


def _costs(results: pd.DataFrame) -> str:
    rows = results[results["ue_flops"] > 0].fillna({"station_flops": 0})
    rows = rows.drop_duplicates(["method", "ue_flops"])
    return markdown.table(
        "Cost of one layer's report, or of one UE's four predictions",
        ["model", "trained parameters", "MFLOP at the UE", "MFLOP at the base station"],
        [
            [
                f"{row.method}, {row.x} bits" if row.station_flops else row.method,
                f"{row.parameters:,.0f}",
                *(f"{flops / 1e6:.2f}" for flops in (row.ue_flops, row.station_flops)),
            ]
            for row in rows.itertuples()
        ],
    )
