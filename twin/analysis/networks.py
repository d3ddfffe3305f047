"""What a network's log adds to a digest: each cell's and each UE's share, and the handovers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twin.analysis.digest import LINK_SUMS, Digest, bin_edges, read_columns
from twin.arrays import Complex, Index, Real
from twin.logs.manifest import NetworkRecord, PointRecord
from twin.world.network import folded

HANDOVER_KINDS = ["handover", "ping-pong", "handover-failure"]
SINR_STEP_DB = 0.25
SINRS_DB = np.arange(-20, 50, SINR_STEP_DB)


@dataclass
class Spread:
    """How one unit's results are spread over a network."""

    cell_efficiency: Real
    """(cell,) in bit/s/Hz."""
    sinr_counts: Index
    """How often a served UE's SINR lay just above each of SINRS_DB."""


def add_network(
    digest: Digest, paths: Sequence[Path], events: list[dict[str, Any]], point: PointRecord
) -> Spread:
    """An efficiency is goodput over the whole bandwidth or, without a [link], Shannon's rate."""
    assert point.network
    totals, edges, cells = digest.totals, bin_edges(point.slots), len(point.network.cells)
    name, scale = ("goodput_mbps", point.network.bandwidth_mhz) if point.coded else ("rate", 1)
    stretches, sinr_counts = len(edges) - 1, np.zeros(len(SINRS_DB), int)
    by_cell, by_ue = np.zeros((stretches, cells)), np.zeros((stretches, point.ues))
    upgraded, is_upgraded = np.zeros(point.ues), np.isin(np.arange(cells), point.network.upgraded)
    busy = np.zeros(stretches)
    for path in paths:
        table = read_columns(
            path, ["slot", "ue", "cell", name, "sinr_db", "rank", "mcs"]
        ).to_pandas()
        table = table.dropna(subset="cell")
        stretch, cell = (
            edges.searchsorted(table["slot"], side="right") - 1,
            table["cell"].astype(int),
        )
        np.add.at(by_cell, (stretch, cell), table[name].to_numpy() / scale)
        np.add.at(by_ue, (stretch, table["ue"]), table[name].to_numpy() / scale)
        upgraded += np.bincount(table["ue"], np.where(is_upgraded[cell], 1, -1), point.ues)
        if point.coded:
            sending = table.dropna(subset="mcs").drop_duplicates(["slot", "cell"])["slot"]
            busy += np.bincount(edges.searchsorted(sending, side="right") - 1, None, stretches)
        sinrs_db = table["sinr_db"][table["rank"] > 0].clip(*SINRS_DB[[0, -1]])
        sinr_counts += np.bincount(
            SINRS_DB.searchsorted(sinrs_db, "right") - 1, None, len(SINRS_DB)
        )
    totals.cells, totals.ue_efficiency = by_cell, by_ue
    if point.coded:
        totals.link[:, LINK_SUMS.index("busy")] = busy / cells
    totals.handovers = np.zeros((stretches, len(HANDOVER_KINDS)))
    for row in events:
        if row["kind"] in HANDOVER_KINDS:
            stretch = edges.searchsorted(row["slot"], side="right") - 1
            totals.handovers[stretch, HANDOVER_KINDS.index(row["kind"])] += 1
    totals.ue_minutes = totals.present.sum(axis=1) * point.slot_ms / 60_000
    if point.network.upgraded:
        totals.groups = is_upgraded, upgraded > 0
    return Spread(by_cell.sum(axis=0) / point.slots, sinr_counts)


def on_the_map(network: NetworkRecord, points: Complex) -> Complex:
    """Points x + jy, each beside the nearest of the sites that are drawn."""
    if network.repeat_m is None:
        return points
    sites = np.array([complex(x, y) for x, y, _ in network.cells])
    offsets = folded(points[:, None] - sites, complex(*network.repeat_m))
    nearest = np.abs(offsets).argmin(axis=1)
    return sites[nearest] + offsets[np.arange(len(points)), nearest]
