"""python -m benchmarks.network [STUDY]... makes the tables and figures of docs/network.md."""

import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import twin
from benchmarks.studies import cells, main, ratio, run
from tests import network_calibration
from twin import figures
from twin.analysis import tables
from twin.analysis.style import axes, save
from twin.reproduce import markdown

OUT = Path("results/network")
FAIR = {"scheduler": "proportional-fair"}
TRACKED = FAIR | {"plan": {"type2_period_ms": 40, "etype2_combination": 4}}
THROUGHPUT, EDGE = "user_throughput_mbps", "p5_user_throughput_mbps"


def shown(row, metric, decimals=2):
    return tables.number(row[metric], decimals, row[f"{metric}_high"] - row[metric])


def calibration():
    reference, rows = Path(os.environ["TWIN_REFERENCE_DATA"]), []
    panels = Figure(figsize=(11, 5.5), layout="constrained").subplots(2, 3, sharey=True)
    for name, column in zip(network_calibration.CASES, panels.T, strict=True):
        samples = network_calibration.samples(name, drops=8)
        for ax, (metric, values) in zip(column, samples.items(), strict=True):
            band = network_calibration.band(reference, name, metric)
            ours = np.percentile(values, band["percentile"])
            beyond = np.maximum(ours - band["max"], band["min"] - ours)
            rows.append([name, metric, f"{(beyond > 0).sum()}", f"{max(beyond.max(), 0):.2f}"])
            rows[-1].append(f"{abs(ours - band['mean']).max():.2f}")
            ax.fill_betweenx(band["percentile"], band["min"], band["max"], color="0.85")
            ax.plot(ours, band["percentile"])
            axes(ax, f"{metric.replace('_', ' ')} (dB)", "Percentile", name)
    save(panels[0, 0], OUT / "calibration.png")
    headings = ["case", "measure", "outside, of 17", "by at most (dB)", "from the mean (dB)"]
    return markdown.table("Calibration", headings, rows)


def imt2020():
    comparison = twin.compare(run("imt2020", {"seeds": 3}, "imt2020"))
    figures.save(figures.cell_map(comparison), OUT / "imt2020.png")
    return comparison.to_text()


def faded_links():
    world = {"network.sites": 7, "slots": 250, "seeds": 2}
    swept = run("faded-links", world | {"sweep": {"network.faded_links": [0, 4, 8, 20]}}, "imt2020")
    summary = twin.compare(swept).summary
    shares = summary["spectral_efficiency"] / summary["spectral_efficiency"].iloc[-1]
    return summary.assign(share=shares)[["network.faded_links", "spectral_efficiency", "share"]]


def stand_in():
    rows = []
    for antennas in 1, 4:
        world = {"slots": 300, "link": {}, "cell": {"subband_prbs": 8}, "slot_ms": 5}
        world |= {"policies": {"type1-wmmse": FAIR}}
        ues = {"antennas": antennas, "indoor_fraction": 0.8, "speed_kmh": 3}
        real = world | {"seeds": 3, "network": {}, "ues": ues}
        alone = world | {"seeds": 40, "neighbours": {"load": 1}}
        alone |= {"ues": ues | {"max_distance_m": 263}}
        ((own,), (other,)) = (
            run(f"stand-in-{name}-{antennas}", {}, scenario).summary().to_dict("records")
            for name, scenario in (("real", real), ("alone", alone))
        )
        for key in "goodput_mbps", "goodput_mbps_high":
            own[key] /= 21
        rows.append([str(antennas), *(shown(row, "goodput_mbps", 1) for row in (own, other))])
    return markdown.table("A cell's goodput", ["UE antennas", "network", "[neighbours]"], rows)


def loads():
    comparison = twin.compare(run("network", {"seeds": 3}, "network"), baseline="type1")
    groups = {group.keys["traffic.packets_per_s"]: group for group in comparison.groups}
    rows = []
    for row, (mean, gain, bits) in cells(comparison, THROUGHPUT, 1):
        load = row["traffic.packets_per_s"]
        edge_gain = ratio(groups[load], row["policy"], "type1", EDGE)
        use = f"{100 * row['resource_use']:.0f}%"
        rows.append(
            [f"{load}", row["policy"], use, mean, gain, shown(row, EDGE, 1), edge_gain, bits]
        )
    headings = ["files/s", "policy", "busy", "mean", "over type1", "5th pct", "over type1", "bits"]
    return markdown.table("User throughput", headings, rows) + "\n" + comparison.to_text()


def handovers():
    idle = {"model": "ftp3", "packets_per_s": 1e-6}
    world = {"slots": 400, "slot_ms": 20, "seeds": 2, "network": {}, "traffic": idle}
    world |= {"ues": {"per_cell": 4, "min_distance_m": 10}, "policies": {"type1-wmmse": {}}}
    sweep = {"network.site_distance_m": [200, 500], "channel.los": ["auto", "nlos"]}
    summary = run("handovers", {"sweep": sweep}, world).summary()
    return summary[
        [*sweep, *(f"{k}_per_ue_min" for k in ("handovers", "ping_pongs", "failures"))]
    ].to_string()


def learning():
    online = TRACKED | {"preset": "online-cvae", "belief": {"retrain_ms": 1000}}
    policies = {
        "tracked": TRACKED,
        "tracked, dropped": TRACKED | {"preset": "tracked", "hand_on": False},
        "pooled": online,
        "pooled, dropped": online | {"hand_on": False},
        "alone": online | {"pooled": False},
    }
    ues = {"antennas": 2, "min_distance_m": 10, "in_car": True, "speed_kmh": 30}
    world = {"seeds": 3, "sweep": None, "ues": ues, "policies": policies}
    comparison = twin.compare(run("network-learning", world, "network"), baseline="tracked")
    (group,), rows = comparison.groups, []
    for row, (mean, gain, _) in cells(comparison, THROUGHPUT, 1):
        over_pooled = ratio(group, row["policy"], "pooled", THROUGHPUT)
        served = tables.number(100 - 100 * row["second_half_fallback_share"], 0)
        rows.append([row["policy"], mean, gain, over_pooled, served])
    headings = ["policy", "Mbit/s", "over tracked", "over pooled", "served by a model (%)"]
    return markdown.table("In cars", headings, rows) + "\n" + comparison.to_text()


def upgrade():
    type1 = FAIR | {"preset": "type1-wmmse"}
    etype2 = FAIR | {"preset": "type2-wmmse", "plan": {"etype2_combination": 4}}
    cvae = FAIR | {"preset": "offline-cvae"}
    policies = {
        "type1": type1,
        "etype2": etype2 | {"others": type1},
        "cvae": cvae | {"others": type1},
    }
    world = {"seeds": 3, "slots": 200, "sweep": None, "traffic": None, "link": {}}
    world |= {"network.upgraded": [*range(3, 6), *range(9, 12), *range(15, 18)]}
    comparison = twin.compare(run("upgrade", world | {"policies": policies}, "network"))
    (group,), names = comparison.groups, ["upgraded", "other"]
    rows = [
        [policy, *(ratio(group, policy, "type1", f"{n}_spectral_efficiency", 3) for n in names)]
        for policy in ("etype2", "cvae")
    ]
    return markdown.table("Over Type I everywhere", ["upgrade", *names], rows)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    main(calibration, imt2020, faded_links, stand_in, loads, handovers, learning, upgrade)
