"""The second paper's figures and tables."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from twin.analysis.style import axes, colours, legend, save
from twin.analysis.tables import number
from twin.reproduce import markdown

_PANELS = {
    "snr": "SNR (dB)",
    "memory": "Memory k, after the search's short training",
    "speed": "Speed (m/s)",
    "snapshot": "Snapshot",
}
_AUTHORS_VAE = {0: 0.42, 5: 0.18, 10: 0.071, 20: 0.0091}


def present(search: pd.DataFrame, results: pd.DataFrame, folder: Path) -> list[str]:
    """Save the figure, and return the tables."""
    by_snr = results[results["study"] == "snr"]
    palette = colours(list(by_snr["method"].unique()))
    panels = Figure(figsize=(11, 7), layout="constrained").subplots(2, 2).ravel()
    for ax, (study, label) in zip(panels, _PANELS.items(), strict=True):
        axes(ax, label, "NMSE" if study == "snr" else "NMSE at 0 dB").set_yscale(
            "linear" if study == "memory" else "log"
        )
        entries = [
            (
                ax.errorbar(
                    rows["x"],
                    rows["value"],
                    rows["half"],
                    color=palette[name],
                    marker="o",
                    markersize=3,
                ),
                name,
            )
            for name, rows in results[results["study"] == study].groupby("method", sort=False)
        ]
        if study == "snr":
            entries.append(
                (
                    ax.plot(list(_AUTHORS_VAE), list(_AUTHORS_VAE.values()), "kx")[0],
                    "the author's VAE",
                )
            )
            legend(panels[1], entries)
    save(panels[0], folder / "nmse.png")

    def rows_of(study: str, sign: str) -> list[list[str]]:
        chosen = results[(results["study"] == study) & results["x"].isin(list(_AUTHORS_VAE))]
        return [
            [
                name,
                *(
                    number(value, 4, half, sign)
                    for value, half in zip(rows["value"], rows["half"], strict=True)
                ),
            ]
            for name, rows in chosen.groupby("method", sort=False)
        ]

    snrs = [f"{snr} dB" for snr in _AUTHORS_VAE]
    author = ["the author's VAE", *map(str, _AUTHORS_VAE.values())]
    shown = search.drop(columns="bins").round(2)
    return [
        "![NMSE](nmse.png)\n\nIntervals are 95%, over the test tracks, for one training of "
        "each network.",
        markdown.table(
            "NMSE at the last snapshot", ["estimator", *snrs], [*rows_of("snr", ""), author]
        ),
        markdown.table(
            "The k-MMVAE's NMSE less a rival's, paired",
            ["rival", *snrs],
            rows_of("kmmvae less", "+"),
        ),
        markdown.table(
            "The search, by validation ELBO in nats a snapshot",
            list(shown),
            shown.to_numpy().tolist(),
        ),
    ]
