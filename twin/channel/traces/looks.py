"""What a channel file looks like as it is read, and where that contradicts its settings.

A wave has the same phase step between any two neighbours in a row, and likewise in a column. Only
the true panel and order of the antennas show that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from twin.arrays import Complex, Index, Real, power
from twin.channel.traces.antennas import in_own_order
from twin.channel.traces.reader import TraceReader
from twin.channel.traces.settings import OWN_LAYOUT
from twin.world.scene import Scene

_STRETCHES, _STRETCH_SLOTS, _MOST_UES, _MOST_SUBBANDS = 16, 16, 20, 8
_CLEARLY = 0.1  # by which one correlation must exceed another
_EVEN = 0.95  # the least regularity of a panel that is surely right
_TIMES_AS_UNEVEN = 4


@dataclass
class Look:
    """`h` holds some (stretch, slot, ue, subband and rx, antenna) of the first UEs with paths."""

    h: Complex
    ues: list[int]
    places: Index
    """Of each of the file's antennas, in `h`."""
    world: Scene

    @classmethod
    def of(cls, reader: TraceReader, world: Scene) -> Look:
        length, step = min(_STRETCH_SLOTS, reader.slots), -(-reader.subbands // _MOST_SUBBANDS)
        starts = np.unique(np.linspace(0, reader.slots - length, _STRETCHES).astype(int)).tolist()
        count = min(world.ues.count, 5 * _MOST_UES)
        h = np.stack([reader.read(at, at + length)[:, :count, ::step] for at in starts])
        ues = np.flatnonzero(h.any(axis=(0, 1, 3, 4, 5)))[:_MOST_UES]
        h = h[:, :, ues].reshape(len(starts), length, len(ues), -1, h.shape[-1]).astype(complex)
        return cls(h, ues.tolist(), reader.antennas.argsort(), world)

    def __post_init__(self) -> None:
        cell = self.world.cell
        shape = cell.polarisations, cell.columns, cell.rows
        self._powers = power(self.h).mean(axis=(0, 1, 3, 4))
        rows = np.moveaxis(self.h, 2, 0).reshape(len(self.ues), -1, cell.antennas)
        self._products = rows.conj().mT @ rows / (rows.shape[1] * self._powers[:, None, None])
        self._own = own = np.arange(cell.antennas).reshape(shape)
        self._across, self._up = (self._neighbours(own, axis).mean(axis=1) for axis in (1, 2))
        self._sines = [
            -np.angle(steps) / (2 * np.pi * spacing)
            for steps, spacing in (
                (self._across, cell.column_spacing),
                (self._up, cell.row_spacing),
            )
        ]

    def lines(self) -> Iterator[str]:
        """The correlations, and each UE's direction from the panel's boresight and its power."""
        along = {"columns": abs(self._across).mean(), "rows": abs(self._up).mean()}
        along["slots"] = self._in_time()
        found = ", ".join(
            f"{name} {value:.2f}" for name, value in along.items() if np.isfinite(value)
        )
        yield f"Correlation between neighbouring {found}."
        yield "UE  azimuth (deg)  elevation (deg)  power (dB)"
        angles = np.degrees(np.arcsin(np.clip(self._sines, -1, 1)))
        for ue, *values in zip(self.ues, *angles, 10 * np.log10(self._powers), strict=True):
            yield "{:2}  {:13.0f}  {:15.0f}  {:10.1f}".format(ue, *values).replace("nan", "  -")

    def objections(self) -> Iterator[str]:
        own, (best, shape, order) = (
            self._regularity(self._own),
            self._best(),
        )
        across, up = abs(self._across).mean(), abs(self._up).mean()
        elevations = self._sines[1] - np.sin(np.radians(self.world.cell.downtilt_deg))
        spreads = np.std(self._sines, axis=1) * (len(self.ues) > 3)
        if own < _EVEN < best and 1 - own > _TIMES_AS_UNEVEN * (1 - best):
            yield (
                "channel.antenna_order: neighbouring antennas do not look like neighbours. Their "
                f"phase steps agree by {own:.2f}, but by {best:.2f} if the file "
                f"has {shape[0]} polarisations, {shape[1]} columns and {shape[2]} rows in the "
                f"order {', '.join(order)}. Check the order, the panel's shape and channel.panels"
            )
        elif across > up + _CLEARLY or (own > _EVEN and spreads[1] > max(2 * spreads[0], 0.2)):
            yield (
                "channel.antenna_order: the channel varies more from row to row than from column "
                "to column, as if the two were swapped"
            )
        elif own > _EVEN and up > 0.5 and np.mean(elevations > 0.02) > 0.75:
            yield (
                'channel.reverse: most UEs lie above the horizon, as if "row" ran the other way, '
                "or channel.convention were the other one"
            )
        yield from self._too_still_or_fast()

    def _too_still_or_fast(self) -> Iterator[str]:
        """Against Clarke's model, if the scenario gives a speed."""
        from scipy.special import j0

        world = self.world
        turns = world.ues.speed_kmh / 3.6 * world.slot_s / world.cell.wavelength_m
        expected, found = j0(min(2 * np.pi * turns, 2.4)), self._in_time()
        differs = (found > 0.99 and expected < 0.7) or (found < 0.7 and expected > 0.95)
        if differs and "speed_kmh" in world.ues.model_fields_set:
            yield (
                f"slot_ms: successive slots correlate by {found:.2f}, where "
                f"{world.ues.speed_kmh:g} km/h and {world.slot_ms:g} ms give about {expected:.2f}"
            )

    def _in_time(self) -> float:
        if self.h.shape[1] == 1:
            return np.nan
        products = abs((self.h[:, 1:] * self.h[:, :-1].conj()).mean(axis=(1, 3, 4))).mean(axis=0)
        return float(np.minimum(products / self._powers, 1).mean())

    def _neighbours(self, indices: np.ndarray, axis: int) -> Complex:
        """(ue, pair): each pair's correlation along one axis of a (pol, column, row) panel."""
        if indices.shape[axis] == 1:
            return np.full((len(self.ues), 1), np.nan, complex)
        lined_up = np.moveaxis(indices, axis, 0)
        return self._products[:, lined_up[:-1].ravel(), lined_up[1:].ravel()]

    def _regularity(self, indices: Index) -> float:
        """How far the phase steps agree, from 0 to 1, in the direction in which they agree less."""
        pairs = [self._neighbours(indices, axis) for axis in (1, 2) if indices.shape[axis] > 1]
        found: Real = np.array([abs(x.sum(axis=1)).sum() / (abs(x).sum() + 1e-30) for x in pairs])
        return float(found.min(initial=1))

    def _best(self) -> tuple[float, tuple[int, int, int], tuple[str, ...]]:
        count = self.world.cell.antennas
        shapes = [
            (pols, columns, count // (pols * columns))
            for pols, columns in product((1, 2), range(1, count + 1))
            if count % (pols * columns) == 0
        ]
        orders = permutations(OWN_LAYOUT.antenna_order)
        return max(
            (self._regularity(self.places[in_own_order(*each)]), *each)
            for each in product(shapes, orders)
        )
