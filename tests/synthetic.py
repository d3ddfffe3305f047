"""Run folders with given rates, for testing the analysis against known answers."""

import numpy as np

import twin
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, PointRecord, UnitRecord
from twin.logs.schema import schemas
from twin.logs.writer import UnitLog


def write_run(path, rates, events=(), one_drop=False):
    """`rates` maps each policy to its (seed, slot, ue) rates. Slots are 10 ms."""
    folder, layout, units = RunFolder(path), schemas({}, {}), []
    for policy, by_seed in rates.items():
        for seed, values in enumerate(by_seed):
            name, (slots, ues) = f"{len(units) + 1:05d}-0", values.shape
            units.append(
                UnitRecord(
                    id=name,
                    key=name,
                    policy=policy,
                    settings="",
                    belief="",
                    seed=seed,
                    point=0,
                    finished=True,
                )
            )
            log = UnitLog(folder, name, layout, {"policy": policy, "seed": seed}, ues, 10)
            for first in range(0, slots, size := len(log.columns["rate"])):
                piece = values[first : first + size]
                log.columns["rate"][: len(piece)], log.columns["present"][:] = piece, True
                log.columns["angle_deg"][: len(piece)] = np.minimum(10 * piece, 90)
                log.close(first + len(piece))
    point = PointRecord(
        values={},
        world="w",
        slots=slots,
        slot_ms=10,
        ues=ues,
        one_drop=one_drop,
        events=list(events),
    )
    folder.save_manifest(
        Manifest(
            name="synthetic",
            packages={},
            seeds=[],
            inputs={},
            columns={},
            points=[point],
            units=units,
        )
    )
    return twin.load(path)
