"""The figures that are maps, and show one policy on one seed."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Wedge

from twin.analysis.charts.distributions import spread_of
from twin.analysis.charts.view import Point, Source, View
from twin.analysis.digest import bin_edges
from twin.analysis.metrics import ratio
from twin.analysis.networks import on_the_map
from twin.analysis.style import axes
from twin.errors import InputError


def cell_map(
    source: Source, policy: str | None = None, *, point: Point = 0, ax: Axes | None = None
) -> Axes:
    """Each cell's spectral efficiency and where the UEs start, for the first seed of one policy
    (by default the last). Upgraded cells have a red edge."""
    view = View(source, point, [policy] if policy else None)
    network, series = view.group.point.network, view.series[-1]
    seed, result = next(iter(series.results.items()))
    efficiency = spread_of(result).cell_efficiency
    assert network
    ax = axes(ax, "x (m)", "y (m)", f"{series.name}, seed {seed}", height_in=5.5)
    first = [row for row in result.rows("beams") if row["slot"] == 0]
    ues = on_the_map(network, np.array([complex(row["x_m"], row["y_m"]) for row in first]))
    sites = np.unique([complex(x, y) for x, y, _ in network.cells])
    radius_m = 0.45 * np.abs(ues[:, None] - sites).min(axis=1).max()
    wedges = [Wedge((x, y), radius_m, turn - 55, turn + 55) for x, y, turn in network.cells]
    edges = ["#CC3311" if k in network.upgraded else "none" for k in range(len(wedges))]
    cells = PatchCollection(wedges, edgecolor=edges, linewidth=1.5, cmap="YlGnBu")
    cells.set_array(efficiency)
    ax.add_collection(cells)
    ax.plot(ues.real, ues.imag, ".", color="0.35", markersize=3)
    for number, (x, y, turn) in enumerate(network.cells):
        middle = complex(x, y) + 1.25 * radius_m * np.exp(1j * np.radians(turn))
        ax.text(middle.real, middle.imag, str(number), ha="center", va="center", size="x-small")
    ax.set_aspect("equal")
    ax.grid(False)
    ax.figure.colorbar(cells, ax=ax, label="Spectral efficiency (bit/s/Hz)")
    return ax


def ue_heat_map(
    source: Source,
    policy: str | None = None,
    *,
    seed: int | None = None,
    point: Point = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each UE's rate over time, for one policy (by default the last) and one seed (the first)."""
    view = View(source, point, [policy] if policy else None)
    results = view.series[-1].results if view.series else {}
    if not results or seed not in (None, *results):
        raise InputError(
            f"{policy or 'the last policy'} has seeds {list(results)} here, not {seed}"
        )
    seed = next(iter(results)) if seed is None else seed
    totals, point_record = results[seed].digest.totals, view.group.point
    title = ", ".join(filter(None, [view.series[-1].name, f"seed {seed}", view.group.label]))
    ax = axes(ax, "Time (s)", "UE", title)
    ax.grid(False)
    time_s, ues = (
        bin_edges(point_record.slots) * view.group.slot_s,
        np.arange(point_record.ues + 1) - 0.5,
    )
    mesh = ax.pcolormesh(
        time_s, ues, ratio(totals.rates, totals.present).T, vmin=0, rasterized=True
    )
    ax.locator_params(axis="y", integer=True)
    ax.figure.colorbar(mesh, ax=ax, label="Rate (bit/s/Hz)")
    return ax
