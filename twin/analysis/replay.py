"""The frames that the report replays."""

import base64
from typing import Any

import numpy as np

from twin.analysis.collect import Group, common_seeds
from twin.analysis.networks import on_the_map
from twin.phy.directions import AZIMUTHS_DEG

_MOST_UES = 40  # in a single cell
_NETWORK_PATTERN_STEP = 3


def frames(group: Group) -> dict[str, Any] | None:
    """Of one seed: where the UEs were, and each policy's beams and rates."""
    everyone = list(group.series.values())
    seed = (common_seeds(everyone) or list(everyone[0].results))[0]
    chosen = [s for s in everyone if seed in s.results and s.results[seed].parts["beams"]]
    if not chosen:
        return None
    ues, network, policies = group.point.ues, group.point.network, []
    drawn = ues if network else min(ues, _MOST_UES)
    for series in chosen:
        all_rows = series.results[seed].rows("beams")
        rows = [row for row in all_rows if row["ue"] < drawn]
        step = _NETWORK_PATTERN_STEP if network else 1
        patterns = b"".join(bytes(row["pattern"] or len(AZIMUTHS_DEG))[::step] for row in rows)
        policies.append(
            {
                "name": series.name,
                "rates": [round(row["rate"], 2) for row in rows],
                "sumRates": np.reshape([row["rate"] for row in all_rows], (-1, ues))
                .sum(axis=1)
                .round(2)
                .tolist(),
                "patterns": base64.b64encode(patterns).decode(),
            }
        )
    mapped = rows[0]["x_m"] is not None
    if network:
        points = on_the_map(network, np.array([complex(row["x_m"], row["y_m"]) for row in rows]))
        rows = [
            row | {"x_m": p.real, "y_m": p.imag}
            for row, p in zip(rows, points.tolist(), strict=True)
        ]
    return {
        "seed": seed,
        "ues": drawn,
        "cells": network and network.cells,
        "servedBy": network and [row["cell"] for row in rows],
        "map": group.point.map and group.point.map.model_dump(),
        "allUes": ues,
        "mapped": mapped,
        "times": [row["time_s"] for row in rows if row["ue"] == 0],
        "places": [_place(row, mapped) for row in rows],
        "policies": policies,
        "leftOut": [series.name for series in everyone if series not in chosen],
    }


def _place(row: dict[str, Any], mapped: bool) -> list[float] | None:
    """Where to draw a UE: at its position, or else on a ring, in its strongest direction."""
    if row["azimuth_deg"] is None:
        return None
    if mapped:
        return [round(row["x_m"], 1), round(row["y_m"], 1)]
    azimuth = np.radians(row["azimuth_deg"])
    return [round(100 * float(np.cos(azimuth)), 1), round(100 * float(np.sin(azimuth)), 1)]
