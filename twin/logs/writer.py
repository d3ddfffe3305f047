"""Streaming one unit's rows into a run folder."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from twin.logs.folder import RunFolder

_ROWS_IN_A_PART = 10_000
_NOT_SET = {"f": np.nan, "i": -1, "b": False}


def part_slots(ues: int) -> int:
    """The slots in one part file, which are the most that a kill can lose."""
    return max(_ROWS_IN_A_PART // ues, 100)


class UnitLog:
    """Buffers a part's rows. NaN, and -1 in an integer column, are written as null."""

    def __init__(
        self,
        folder: RunFolder,
        unit_id: str,
        schemas: Mapping[str, pa.Schema],
        constants: Mapping[str, Any],
        ues: int,
        slot_ms: float,
    ) -> None:
        self._folder, self._unit_id, self._schemas = folder, unit_id, schemas
        self._constants, self._ues, self._slot_ms = constants, ues, slot_ms
        self._size, self._first = part_slots(ues), 0
        filled_in = {*constants, "slot", "time_s", "ue"}
        self.columns = {
            field.name: np.empty((self._size, ues), field.type.to_pandas_dtype())
            for field in schemas["slots"]
            if field.name not in filled_in
        }
        """The (row, ue) buffers of `slots`; `row` says where a slot goes."""
        self.complete: Callable[[], None] = lambda: None
        """Called before they are written, to fill in columns that follow from others."""
        self._clear()

    def row(self, slot: int) -> int:
        return slot - self._first

    def add(self, dataset: str, slot: int | None, **values: Any) -> None:
        """A row of one of the small datasets."""
        time_s = None if slot is None else slot * self._slot_ms / 1000
        self._rows[dataset].append({**self._constants, "slot": slot, "time_s": time_s, **values})

    def end_slot(self, slot: int) -> None:
        """Write the part, if this slot fills it."""
        if self.row(slot) + 1 == self._size:
            self._flush(self._size)

    def close(self, slots: int) -> None:
        """Write the last part, which shows the unit to be whole: call it after all else."""
        self._flush(self.row(slots))

    def _clear(self) -> None:
        self._rows: dict[str, list[dict[str, Any]]] = {name: [] for name in self._schemas}
        for buffer in self.columns.values():
            buffer.fill(_NOT_SET[buffer.dtype.kind])
        for name in "rate", "power", "rank", "pmi_bits", "cqi_bits":
            self.columns[name].fill(0)

    def _flush(self, count: int) -> None:
        self.complete()
        number, schema = self._first // self._size, self._schemas["slots"]
        for dataset, rows in self._rows.items():
            if rows:
                table = pa.Table.from_pylist(rows, self._schemas[dataset])
                self._folder.write_part(dataset, self._unit_id, number, table)
        slots = np.repeat(self._first + np.arange(count), self._ues)
        ues = np.tile(np.arange(self._ues, dtype=np.int32), count)
        arrays = {"slot": slots, "time_s": slots * self._slot_ms / 1000, "ue": ues}
        for name, value in self._constants.items():
            arrays[name] = pa.repeat(pa.scalar(value, schema.field(name).type), len(slots))
        for name, buffer in self.columns.items():
            values = buffer[:count].ravel()
            arrays[name] = pa.array(
                values, mask=np.isnan(values) if values.dtype.kind == "f" else values < 0
            )
        self._folder.write_part("slots", self._unit_id, number, pa.table(arrays, schema))
        self._first += count
        self._clear()
