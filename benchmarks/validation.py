"""python -m benchmarks.validation makes the figures and tables of docs/validation.md."""

import json
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from tests import calibration
from twin.analysis.style import axes, legend, save
from twin.channel import Site, generate

OUT = Path("results/validation")
LABELS = {
    "large_scale_gain": "Large-scale coupling gain (dB)",
    "coupling_gain": "Coupling gain (dB)",
    "ds": "Delay spread (ns)",
    **{name: f"{name.upper()} (deg)" for name in ("asd", "asa", "zsd", "zsa")},
}


def against_sionna(reference):
    cases = list(
        calibration.sionna_cases(json.loads((reference / "sionna_tr38901.json").read_text()))
    )
    panels = Figure(figsize=(10, 4.6), layout="constrained").subplots(1, 2, sharey=True)
    for first_slot, shift, colour in (
        (0, -0.17, "#0072B2"),
        (calibration.LATE_SLOT, 0.17, "#D55E00"),
    ):
        worst = [(0, ""), (0, ""), (0, "")]
        for row, (name, channel, case) in enumerate(cases):
            for key, error in calibration.errors_from_sionna(channel, case, first_slot).items():
                kind = 0 if key in calibration.SPREADS else 1 if key.startswith("eig") else 2
                worst[kind] = max(worst[kind], (abs(error), f"{error:+.3f} {name} {key}"))
                panels[min(kind, 1)].plot(
                    error, row + shift, "o^s"[kind], color=colour, markersize=3
                )
        print(f"from slot {first_slot}, the worst:", [text for _, text in worst])
    titles = (
        "Spreads: ours / Sionna's - 1",
        "Eigenvalue shares (▲), autocorrelations (■): ours - Sionna's",
    )
    for ax, title, limit in zip(panels, titles, (0.15, 0.04), strict=True):
        axes(ax, title, "").axvspan(-limit, limit, color="0.93", zorder=0)
    panels[0].set_yticks(range(len(cases)), [name for name, _, _ in cases])
    panels[0].set_title(
        "Blue: the first second. Orange: after 1 km. Grey: the tolerance.",
        loc="left",
        fontsize="medium",
    )
    save(panels[0], OUT / "sionna.png")


def buildings():
    for model in "uma", "umi":
        ours, theirs = calibration.indoor_gains_db(model)
        for name, gains_db in ("twin", ours), ("Sionna", theirs):
            print(f"{model} indoors, {name}: {gains_db.mean():.1f} ± {gains_db.std():.1f} dB")


def against_companies(reference):
    bands = calibration.calibration_bands(reference / "calibration")
    panels = Figure(figsize=(15, 5), layout="constrained").subplots(2, 7, sharey=True)
    for model, row in zip(("uma", "umi"), panels, strict=True):
        for site, colour, label in (
            (Site, "#D55E00", "Release 16"),
            (calibration.Site2016, "#0072B2", "2016 values"),
        ):
            samples = calibration.calibration_samples(model, 10, 1000, site)
            for ax, (metric, heading) in zip(row, LABELS.items(), strict=True):
                band = bands[model, metric].query("10 <= percentile <= 90")
                ours = np.percentile(samples[metric], band["percentile"])
                beyond = np.maximum(ours - band["max"], band["min"] - ours)
                print(
                    f"{model} {label} {metric}: {(beyond > 0).sum()} of 17 outside, by at most "
                    f"{max(beyond.max(), 0):.2f}"
                )
                ax.plot(ours, band["percentile"], color=colour, label=label)
                if site is Site:
                    ax.fill_betweenx(
                        band["percentile"],
                        band["min"],
                        band["max"],
                        color="0.85",
                        label="companies",
                    )
                    axes(ax, heading, f"{model} percentile" if ax is row[0] else "")
    panels[0, -1].legend(fontsize="small", frameon=False)
    save(panels[0, 0], OUT / "calibration.png")


def full_load(reference):
    bands, ax = (
        calibration.calibration_bands(reference / "calibration"),
        axes(None, "Wideband SINR (dB)", "Percentile"),
    )
    for model, colour in ("uma", "#0072B2"), ("umi", "#D55E00"):
        band = bands[model, "sinr"].query("10 <= percentile <= 90")
        ours = np.percentile(calibration.full_load_sinr_db(model, 20), band["percentile"])
        beyond = np.maximum(ours - band["max"], band["min"] - ours)
        print(
            f"{model} SINR: {(beyond > 0).sum()} of 17 outside, by at most "
            f"{max(beyond.max(), 0):.2f}"
        )
        ax.fill_betweenx(
            band["percentile"], band["min"], band["max"], color=colour, alpha=0.2, linewidth=0
        )
        ax.plot(ours, band["percentile"], color=colour, label=model)
    ax.legend(frameon=False)
    save(ax, OUT / "sinr.png")


def decorrelation(reference):
    layout = {"axes": ["ue", "antenna", "slot"], "antenna_order": ["column", "row", "pol"]}
    trace = {"model": "trace", "path": reference / "traces/quadriga_uma.mat", **layout}
    sources = {
        "QuaDRiGa UMa, 8 NLOS UEs": generate(cell={"snr_db": 0}, channel=trace)[:, 2:],
        **{
            f"twin {model} NLOS, 40 UEs": np.hstack(
                [
                    generate(seed, cell={"snr_db": 0}, channel={"model": model, "los": "nlos"})
                    for seed in range(4)
                ]
            )
            for model in ("uma", "umi")
        },
    }
    ax, lags, entries = (
        axes(None, "Distance travelled (m)", "Similarity of the covariances"),
        np.arange(1, 41),
        [],
    )
    for name, h in sources.items():
        similarity = calibration.covariance_similarity(h[:, :, 0].swapaxes(0, 1), 120, lags)
        print(name, "at 5, 20, 50, 100 m:", similarity[[0, 3, 9, 19]].round(2))
        entries.append((ax.plot(5 * lags, similarity)[0], name))
    save(legend(ax, entries), OUT / "decorrelation.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        buildings()
        for study in decorrelation, against_sionna, against_companies, full_load:
            study(Path(os.environ["TWIN_REFERENCE_DATA"]).absolute())
