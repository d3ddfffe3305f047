"""The 19-site drops by which a network is compared with the companies' curves."""

from functools import partial

import numpy as np
import pandas as pd

from twin.channel import Playback, World
from twin.channel.coverage import Coverage
from twin.nr import EnhancedType2
from twin.phy.modes import eigenmodes, sgcs
from twin.scenario.loading import Document
from twin.scenario.study import world_of
from twin.streams import stream


def _six_ghz(model, nearest_m, power_dbm):
    """Antenna configuration 1 of TR 38.901: a port is one polarisation of a 4 x 4 panel."""
    cell = {"carrier_ghz": 6, "ports": 2, "tilt_deg": 12, "bandwidth_mhz": 20}
    ues = {"min_distance_m": nearest_m, "high_loss_fraction": 0.5}
    return {"channel": model, "cell": cell | {"tx_power_dbm": power_dbm}, "ues": ues}


CASES = {
    "UMa-mMTC": {
        "cell": {"carrier_ghz": 0.7, "noise_figure_db": 7, "ports": 2, "tilt_deg": 9}
        | {"columns": 1, "rows": 8, "row_spacing": 0.8},
        "ues": {"min_distance_m": 10, "height_m": 1.5},
    },
    "UMa": _six_ghz("uma", 35, 49),
    "UMi": _six_ghz("umi", 10, 44),
}


def samples(name, drops):
    """Each UE's coupling gain, and its geometry (with noise) or its SIR, in dB."""
    ues = CASES[name]["ues"] | {"per_cell": 15, "indoor_fraction": 0.8, "speed_kmh": 0}
    world = World.parse(CASES[name] | {"slots": 1, "network": {"sites": 19}, "ues": ues}).fitted()
    models = (Playback(world, partial(stream, seed)).model for seed in range(drops))
    gains = np.vstack([Coverage(world, model).at(0) for model in models])
    own, has_noise = gains.max(axis=1), name == "UMa-mMTC"
    ratio = own / (gains.sum(axis=1) - own + has_noise * world.cell.noise_power)
    return {
        "coupling_gain": 10 * np.log10(own),
        "geometry" if has_noise else "sir": 10 * np.log10(ratio),
    }


def band(reference, name, metric):
    """The companies' least, mean and greatest values from the 10th to the 90th percentile."""
    file = "imt2020_calibration.csv" if name == "UMa-mMTC" else "full_r1-165975_config1.csv"
    table = pd.read_csv(reference / "calibration" / file)
    return table[(table["scenario"] == name) & (table["metric"] == metric)].query(
        "10 <= percentile <= 90"
    )


SGCS = {
    (1, 1): [0.725],
    (1, 3): [0.804],
    (1, 6): [0.883],
    (1, 8): [0.893],
    (2, 1): [0.71, 0.57],
    (2, 3): [0.79, 0.68],
    (2, 6): [0.87, 0.80],
    (4, 6): [0.79, 0.71, 0.65, 0.56],
}
"""By rank and parameter combination: nr-csi 0.1.0's encoder on Sionna 2.2.0's channels."""


def dense_urban_channels(seed):
    """(ue, subband, rx, port) in the baseline of TR 38.843, from each UE's strongest cell."""
    changes = {"network.sites": 7, "cell.carrier_ghz": 2, "slots": 1}
    world, _ = world_of(Document.read("imt2020", changes))
    return next(Playback(world, partial(stream, seed)).blocks()).channel[0]


def etype2_sgcs(channel, combination, rank):
    """Each layer's mean."""
    book = EnhancedType2(8, 2, combination, 13, rank=rank)
    layers = book.vectors(book.search(np.moveaxis(eigenmodes(channel), 2, 0)[:rank]))
    return sgcs(layers.reshape(len(channel), 13, rank, 32), channel).mean(axis=1)
