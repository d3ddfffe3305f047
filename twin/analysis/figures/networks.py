"""Figures of a network's cells."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Wedge

from twin.analysis.collect import Series
from twin.analysis.figures.view import Names, Point, Source, View
from twin.analysis.metrics import ue_efficiency
from twin.analysis.networks import SINR_STEP_DB, SINRS_DB, Spread
from twin.analysis.style import axes, legend
from twin.arrays import Complex
from twin.errors import InputError
from twin.logs.manifest import NetworkRecord
from twin.world.network import folded


def _network(view: View) -> NetworkRecord:
    if view.group.point.network is None:
        raise InputError("this figure needs a scenario with a [network]")
    return view.group.point.network


def _spreads(series: Series) -> list[Spread]:
    return [result.spread for result in series.results.values() if result.spread]


def on_the_map(network: NetworkRecord, points: Complex) -> Complex:
    """Points x + jy, each beside the nearest of the sites that are drawn."""
    if network.repeat_m is None:
        return points
    sites = np.array([complex(x, y) for x, y, _ in network.cells])
    offsets = folded(points[:, None] - sites, complex(*network.repeat_m))
    nearest = np.abs(offsets).argmin(axis=1)
    return sites[nearest] + offsets[np.arange(len(points)), nearest]


def cell_map(
    source: Source, policy: str | None = None, *, point: Point = 0, ax: Axes | None = None
) -> Axes:
    """Each cell's spectral efficiency and where the UEs start, for the first seed of one policy
    (by default the last). Upgraded cells have a red edge."""
    view = View(source, point, [policy] if policy else None)
    network, series = _network(view), view.series[-1]
    seed, result = next(iter(series.results.items()))
    ax = axes(ax, "x (m)", "y (m)", f"{series.name}, seed {seed}", height_in=5.5)
    first = [row for row in result.rows("beams") if row["slot"] == 0]
    ues = on_the_map(network, np.array([complex(row["x_m"], row["y_m"]) for row in first]))
    sites = np.unique([complex(x, y) for x, y, _ in network.cells])
    radius_m = 0.45 * np.abs(ues[:, None] - sites).min(axis=1).max()
    wedges = [Wedge((x, y), radius_m, turn - 55, turn + 55) for x, y, turn in network.cells]
    edges = ["#CC3311" if k in network.upgraded else "none" for k in range(len(wedges))]
    cells = PatchCollection(wedges, edgecolor=edges, linewidth=1.5, cmap="YlGnBu")
    cells.set_array(_spreads(series)[0].cell_efficiency)
    ax.add_collection(cells)
    ax.plot(ues.real, ues.imag, ".", color="0.35", markersize=3)
    for number, (x, y, turn) in enumerate(network.cells):
        middle = complex(x, y) + 1.25 * radius_m * np.exp(1j * np.radians(turn))
        ax.text(middle.real, middle.imag, str(number), ha="center", va="center", size="x-small")
    ax.set_aspect("equal")
    ax.grid(False)
    ax.figure.colorbar(cells, ax=ax, label="Spectral efficiency (bit/s/Hz)")
    return ax


def sinr_cdf(
    source: Source, *, point: Point = 0, policies: Names = None, ax: Axes | None = None
) -> Axes:
    """The distribution of a served UE's SINR after its receiver, over all layers and subbands."""
    view = View(source, point, policies)
    _network(view)
    ax, entries = view.axes(ax, "SINR of a served UE (dB)", "CDF"), []
    for series in view.series:
        counts = np.sum([spread.sinr_counts for spread in _spreads(series)], axis=0)
        (seen,) = counts.nonzero()
        shares, colour = counts.cumsum()[seen] / max(counts.sum(), 1), view.colours[series.name]
        entries.append(
            (ax.plot(SINRS_DB[seen] + SINR_STEP_DB, shares, color=colour)[0], series.name)
        )
    return legend(ax, entries)


def efficiency_cdf(
    source: Source,
    *,
    of_cells: bool = False,
    point: Point = 0,
    policies: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of the UEs' or the cells' throughput over the bandwidth, in all seeds."""
    view, whose = View(source, point, policies), "cell" if of_cells else "UE"
    _network(view)
    ax, entries = (
        view.axes(ax, f"A {whose}'s spectral efficiency (bit/s/Hz)", f"CDF over {whose}s"),
        [],
    )
    for series in view.series:
        by_seed = (result.digest.totals for result in series.results.values())
        values = np.hstack(
            [spread.cell_efficiency for spread in _spreads(series)]
            if of_cells
            else [ue_efficiency(t.weighted(np.ones((1, len(t.slots)))))[0] for t in by_seed]
        )
        line = ax.ecdf(values[np.isfinite(values)], color=view.colours[series.name], linewidth=1.4)
        entries.append((line, series.name))
    return legend(ax, entries)
