"""What a learned model is told of a UE's past reports, and what it is to learn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twin.arrays import Complex, Index, Mask, Real
from twin.exchange import Context
from twin.feedback.layers import Layers
from twin.kernels.jit import kernel
from twin.learning.frame import Frame
from twin.nr.cqi import level_change
from twin.nr.report import Report

RECENT, MEANS = 4, 7
_COARSE_KEPT = 1 - 1 / np.array([8, 32, 128, 128, 128])  # of a mean, at each report
_FINE_KEPT = 1 - 1 / np.array([4, 16])
_BY_TILT, _FINE = 3, 5  # the places of the mean at the cell's tilt, and of the first fine one


class Batch:
    """Arrays or tensors whose first axis is the example."""

    def map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def __getitem__(self, rows: Any) -> Self:
        return self.map(lambda values: values[rows])

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass
class History(Batch):
    """One UE's reports on one subband, up to the slot of use, on the cell's ports.

    Powers are over the UE's recent mean, so that a report's is about 1. What was never reported is
    zero. Type I reports are coarse, and those of any scheme with less error are fine.
    """

    layers: Any
    """(example, 4, layer, port): the three newest coarse reports and the newest fine one, with
    their gains."""
    ages: Any
    """(example, 4): the slots from each of those to the slot of use."""
    tilts: Any
    """(example, 4): -1, 0 or 1 for pilots that were tilted up, not at all, or down."""
    means: Any
    """(example, 7, port, port): running means of the reports' outer products, over all subbands.

    They span 8 and 32 coarse reports; 128 for each of the three tilts; and 4 and 16 fine ones.
    """
    counts: Any
    """(example, 7): how many reports each of those rests on."""
    noise: Any
    """(example,): the noise power."""
    ue: Any
    """(example,): the UE's number in the network, or -1 for a UE of the simulator."""

    @property
    def reports(self) -> Any:
        """(example, 4, port): the first layer of each."""
        return self.layers[:, :, 0]


@dataclass
class Labels(Batch):
    """What became known of the channel in the slot of use, in the units of its history.

    Its common phase is arbitrary. Several layers are added up at random phases, so that the mean of
    its outer product is the sum of theirs.
    """

    values: Any
    """(example, m): a fine report, or in a simulator the channel's own coordinates."""
    measure: Any
    """(example, m, size): the matrix that takes the channel's coordinates to `values`."""
    on_ports: Any
    """(example, port): `values` on the cell's ports."""
    noise: Any
    """(example,): the power of the error in each value."""

    def as_measured(self) -> Labels:
        """The same, for a covariance that is on the ports that each was measured on."""
        count, ports = self.values.shape
        same = np.tile(np.eye(ports, dtype=np.complex64), (count, 1, 1))
        return Labels(self.values, same, self.values, self.noise)


class Histories:
    """Keeps every UE's history, in units of the noise power."""

    def __init__(self, context: Context, frame: Frame) -> None:
        ues, subbands, ports = context.ues, context.cell.subbands, context.cell.ports
        self._frame, self.subbands, self._has_neighbours = frame, subbands, context.has_neighbours
        self._reports = np.zeros((ues, RECENT, subbands, context.max_rank, ports), np.complex64)
        self._slots, self._tilts = np.zeros((2, ues, RECENT), np.float32)
        self._sums = np.zeros((ues, MEANS, ports, ports), np.complex64)
        self._counts = np.zeros((ues, MEANS), np.float32)
        self.newest_snr = np.zeros(ues, np.float32)
        """Among neighbours: each UE's, on the cell's own pilots if it has reported on those."""
        self.layers, self._numbers = Layers(context), context.numbers

    @property
    def known(self) -> Mask:
        return (self.layers.ranks > 0) & (self._numbers >= 0)

    def forget(self, ue: int) -> None:
        self.layers.forget(ue)
        for values in self._reports, self._slots, self._tilts, self._sums, self._counts:
            values[ue] = 0

    def add(self, report: Report, is_fine: bool) -> None:
        sighting = self._frame.sighting(report.pilots)
        vectors = report.modes
        if self._has_neighbours:
            counts = (sighting.tilt == 0) | ~self.known[report.ues]
            self.newest_snr[report.ues[counts]] = report.total_snr[counts]
            change = self._level_change(report)[:, None, None, None]
            if sighting.tilt:  # it may well be weak, but is strong only in a quiet spell
                vectors = vectors / np.sqrt(change.clip(1), dtype=np.float32)
            else:
                self._sums[report.ues] *= change
                self._reports[report.ues] *= np.sqrt(change[..., None])
        if sighting.to_ports is not None:
            vectors = vectors @ sighting.to_ports
        state = self._reports, self._slots, self._tilts, self._sums, self._counts
        _add(report.ues, vectors, report.target_slot, sighting.tilt, is_fine, *state)
        self.layers.follow(report)

    def _level_change(self, report: Report) -> Real:
        ues, usual = report.ues, [_BY_TILT, _FINE]
        total = np.einsum("ukaa->u", self._sums[ues][:, usual]).real
        usual_snr = total / (self._counts[ues][:, usual].sum(axis=1) + 1e-9)
        return level_change(report.total_snr, usual_snr)

    def at(self, slot: int, ues: Index) -> tuple[History, Real]:
        """The histories of some known UEs, subband by subband, and the power that each is over."""
        state = self._reports, self._slots, self._tilts, self._sums, self._counts
        *arrays, scale = _at(ues, slot, *state)
        return History(*arrays, 1 / scale, self._numbers[ues].repeat(self.subbands)), scale  # type: ignore[call-arg]


@kernel
def _add(
    ues: Index,
    vectors: Complex,
    slot: int,
    tilt: int,
    is_fine: bool,
    reports: Complex,
    slots: Real,
    tilts: Real,
    sums: Complex,
    counts: Real,
) -> None:
    (_, given, rank, ports), newest = vectors.shape, RECENT - 1 if is_fine else 0
    outer = np.empty((ports, ports), np.complex64)
    for row, ue in enumerate(ues):
        for k in range(0 if is_fine else RECENT - 2, 0, -1):
            slots[ue, k], tilts[ue, k] = slots[ue, k - 1], tilts[ue, k - 1]
        for t, j, a in np.ndindex(reports.shape[2:]):
            for k in range(0 if is_fine else RECENT - 2, 0, -1):
                reports[ue, k, t, j, a] = reports[ue, k - 1, t, j, a]
            reports[ue, newest, t, j, a] = vectors[row, min(t, given - 1), j, a] if j < rank else 0
        slots[ue, newest], tilts[ue, newest] = slot, tilt
        outer.fill(0)
        for t, j, a, b in np.ndindex(given, rank, ports, ports):
            outer[a, b] += vectors[row, t, j, a] * vectors[row, t, j, b].conjugate()
        for k, kept in enumerate(_FINE_KEPT if is_fine else _COARSE_KEPT):
            k += _FINE * is_fine
            belongs = abs(k - _BY_TILT) > 1 or k - _BY_TILT == tilt
            counts[ue, k] = kept * counts[ue, k] + belongs
            old, new = np.float32(kept), np.float32(belongs / given)
            for a, b in np.ndindex(ports, ports):
                sums[ue, k, a, b] = old * sums[ue, k, a, b] + new * outer[a, b]


@kernel
def _at(
    ues: Index, slot: int, reports: Complex, slots: Real, tilts: Real, sums: Complex, counts: Real
) -> Any:
    _, _, subbands, rank, ports = reports.shape
    rows = len(ues) * subbands
    newest = np.empty((rows, RECENT, rank, ports), np.complex64)
    means = np.empty((rows, MEANS, ports, ports), np.complex64)
    ages, own_tilts = np.empty((rows, RECENT), np.float32), np.empty((rows, RECENT), np.float32)
    own_counts, scales = np.empty((rows, MEANS), np.float32), np.empty(rows, np.float32)
    for row in range(rows):
        ue, total = ues[row // subbands], 0.0
        for a in range(ports):
            total += sums[ue, 1, a, a].real + sums[ue, _FINE, a, a].real
        scales[row] = scale = total / (counts[ue, 1] + counts[ue, _FINE] + 1e-9) + 1e-9
        root = np.float32(scale**-0.5)
        for k in range(RECENT):
            ages[row, k], own_tilts[row, k] = abs(slot - slots[ue, k]), tilts[ue, k]
            for j, a in np.ndindex(rank, ports):
                newest[row, k, j, a] = root * reports[ue, k, row % subbands, j, a]
        for k in range(MEANS):
            own_counts[row, k] = counts[ue, k]
            factor = np.float32(1 / (scale * max(counts[ue, k], 1e-9)))
            for a, b in np.ndindex(ports, ports):
                means[row, k, a, b] = factor * sums[ue, k, a, b]
    return newest, ages, own_tilts, means, own_counts, scales
