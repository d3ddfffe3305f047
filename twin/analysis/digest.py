"""One pass over a unit's part files, keeping only what the statistics and figures need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twin.arrays import Index, Mask, Real
from twin.errors import InputError
from twin.logs.schema import SGCS_COLUMNS

BINS = 64
"""A run is cut into this many stretches of time, for resampling and the heat map."""
ANGLE_STEP_DEG = 0.25
ANGLES_DEG = np.arange(0, 90.1, ANGLE_STEP_DEG)
RATE_STEP = 1 / 32
RATES = np.arange(0, 32, RATE_STEP)
COLUMNS = ["rate", "angle_deg", "feedback_bits", "present", "cqi"]
LINK_COLUMNS = ["goodput_mbps", "transmission", "block_error"]
LINK_SUMS = ["goodput", "firsts", "first_errors", "busy"]
PACKET_COLUMNS = ["slot", "ue", "bytes", "delivered_bytes", "delay_ms"]
PACKET_SUMS = ["count", "unfinished", "throughput_mbps", "delay_ms"]


@dataclass
class Totals:
    """Sums over stretches of time, which lie along the first axis."""

    slots: Real
    rates: Real
    """(stretch, ue)."""
    present: Real
    """(stretch, ue): slots in which the UE was there."""
    bits: Real
    angles: Real
    """(stretch, angle): how often the angle was nearest to each of ANGLES_DEG."""
    ranks: Real
    """(stretch, rank): how often a UE was sent 1 to 4 layers."""
    sgcs: Real
    """(stretch, 2, layer): the sum of the reports' SGCS, and their number."""
    link: Real
    """(stretch, sum): LINK_SUMS, or NaN without a link."""
    packets: Real
    """(stretch, ue, sum): PACKET_SUMS. A packet counts where it arrived."""
    cells: Real | None = None
    """(stretch, cell): a network's spectral efficiencies."""
    ue_efficiency: Real | None = None
    """(stretch, ue): the same by UE."""
    handovers: Real | None = None
    """(stretch, kind)."""
    ue_minutes: Real | None = None
    groups: tuple[Mask, Mask] | None = None
    """Which cells are upgraded, and which UEs spent most of the run in those."""

    def weighted(self, weights: Real) -> Totals:
        """New stretches, each a weighted sum of the old, from (new, old) weights."""
        sums = {name: old for name, old in vars(self).items() if isinstance(old, np.ndarray)}
        new: dict[str, Any] = {name: np.tensordot(weights, old, 1) for name, old in sums.items()}
        return replace(self, **new)


@dataclass
class Digest:
    """What is kept of one unit."""

    sum_rate: Real
    """(slot,)."""
    totals: Totals
    rate_counts: Index
    """How often a present UE's rate in a slot lay just above each of RATES."""
    cqi_reports: int
    cqi_saturated: int
    goodput: Real | None = None
    """(slot,): the cell's, in Mbit/s."""


def bin_edges(slots: int) -> Index:
    """The first slot of each stretch, and the end."""
    bins = min(BINS, slots)
    return np.arange(bins + 1) * slots // bins


def read_columns(path: Path, columns: Sequence[str] | None) -> pa.Table:
    """Those of some columns that one part file has."""
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is damaged ({error}); run it again, with --overwrite if it stays so"
        ) from None


def digest_unit(paths: Sequence[Path], slots: int, ues: int, label: str) -> Digest:
    """Reduce a finished unit's rows, which are in order of slot and then UE."""
    edges = bin_edges(slots)
    bins, nowhere = len(edges) - 1, len(ANGLES_DEG)
    sum_rate, bits = np.empty(slots, np.float32), np.zeros(bins)
    rates, present = np.zeros((2, bins, ues))
    angles, rate_counts = np.zeros((bins, nowhere + 1), np.float32), np.zeros(len(RATES), np.int64)
    first = reports = saturated = 0
    for path in paths:
        table = read_columns(path, COLUMNS)
        last = first + len(table) // ues
        if len(table) % ues or last > slots:
            raise InputError(f"{path} does not belong to this run")
        rate, angle, sent, there = (table[name].to_numpy().reshape(-1, ues) for name in COLUMNS[:4])
        cqi = table["cqi"].drop_null().to_numpy()
        reports, saturated = reports + len(cqi), saturated + int(np.count_nonzero(cqi == 15))
        sum_rate[first:last] = rate @ np.ones(ues)
        levels = np.minimum(rate * (1 / RATE_STEP), len(RATES) - 1).astype(np.intp)
        rate_counts += np.bincount(levels.ravel(), minlength=len(RATES))
        rate_counts[0] -= there.size - np.count_nonzero(there)
        nearest = np.fmin(angle * (1 / ANGLE_STEP_DEG) + 0.5, nowhere).astype(np.intp)
        low, high = edges.searchsorted([first, last - 1], side="right") - 1
        starts = np.maximum(edges[low : high + 1] - first, 0)
        rates[low : high + 1] += np.add.reduceat(rate, starts)
        present[low : high + 1] += np.add.reduceat(there, starts, dtype=np.int32)
        bits[low : high + 1] += np.add.reduceat(sent.ravel(), starts * ues, dtype=np.int64)
        for k, piece in enumerate(np.split(nearest, starts[1:])):
            angles[low + k] += np.bincount(piece.ravel(), minlength=nowhere + 1)
        first = last
    if first < slots:
        raise InputError(f"{label} has {first} of its {slots} slots; run it again to redo them")
    totals = Totals(
        np.diff(edges).astype(float),
        rates,
        present,
        bits,
        angles[:, :-1],
        np.zeros((bins, len(SGCS_COLUMNS))),
        np.zeros((bins, 2, len(SGCS_COLUMNS))),
        np.full((bins, len(LINK_SUMS)), np.nan),
        np.zeros((bins, ues, len(PACKET_SUMS))),
    )
    return Digest(sum_rate, totals, rate_counts, reports, saturated)


def add_layers(totals: Totals, paths: Sequence[Path]) -> None:
    """Add the ranks and the SGCS, which the folders of the first release lack."""
    edges = bin_edges(int(totals.slots.sum()))
    for path in paths:
        table = read_columns(path, ["slot", "rank", *SGCS_COLUMNS])
        if "rank" not in table.column_names or table["rank"].null_count:
            continue
        stretch, rank = (
            edges.searchsorted(table["slot"], side="right") - 1,
            table["rank"].to_numpy(),
        )
        np.add.at(totals.ranks, (stretch[rank > 0], rank[rank > 0] - 1), 1.0)
        for layer, name in enumerate(SGCS_COLUMNS):
            if table[name].null_count < len(table):
                given = stretch[table[name].is_valid().to_numpy()]
                for k, weights in enumerate([table[name].drop_null().to_numpy(), None]):
                    totals.sgcs[:, k, layer] += np.bincount(given, weights, len(edges) - 1)


def add_link(digest: Digest, paths: Sequence[Path], packet_paths: Sequence[Path], ues: int) -> None:
    """Add what a coded link logged."""
    per_slot = []
    for path in paths:
        goodput, transmission, error = (
            c.to_numpy().reshape(-1, ues) for c in read_columns(path, LINK_COLUMNS).columns
        )
        first = transmission == 1
        counts = [each.sum(axis=1) for each in (goodput, first, first & (error == 1))]
        per_slot.append(np.array([*counts, (transmission > 0).any(axis=1)], np.float32))
    sums, totals = np.hstack(per_slot), digest.totals
    slots = sums.shape[1]
    edges = bin_edges(slots)
    totals.link[:] = np.add.reduceat(sums, edges[:-1], axis=1, dtype=float).T
    digest.goodput = sums[0]
    if packet_paths and slots > 1:  # a single slot's time does not tell its length
        slot_ms = 1000 * read_columns(paths[-1], ["time_s"])[0][-1].as_py() / (slots - 1)
        for path in packet_paths:
            _add_packets(totals, read_columns(path, PACKET_COLUMNS), edges, slot_ms)


def _add_packets(totals: Totals, packets: pa.Table, edges: Index, slot_ms: float) -> None:
    """A packet that lacks any byte takes until the run's end, as in TR 36.889 Annex A.

    That is the longest that finishing it could have taken, so giving up on it never pays.
    """
    slot, ue, size, delivered, delay_ms = (column.to_numpy() for column in packets.columns)
    unfinished = delivered < size
    taken_ms = np.where(unfinished, (edges[-1] - slot) * slot_ms, delay_ms)
    sums = np.stack([np.ones(len(slot)), unfinished, 8e-3 * delivered / taken_ms, taken_ms], axis=1)
    stretch = edges.searchsorted(slot, side="right") - 1
    np.add.at(totals.packets, (stretch, ue), sums)
