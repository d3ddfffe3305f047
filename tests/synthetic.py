"""Run folders with given rates, for testing the analysis against known answers."""

from dataclasses import dataclass, field

import numpy as np
from scipy import signal

import twin
from twin.logs.folder import RunFolder
from twin.logs.manifest import Manifest, PointRecord, UnitRecord
from twin.logs.schema import schemas
from twin.logs.writer import UnitLog


def correlated(rng, memory_slots, *shape):
    """Unit noise whose correlation along the second axis is 1/e at `memory_slots`."""
    keep, spare = np.exp(-1 / memory_slots), int(5 * memory_slots)
    white = rng.standard_normal((shape[0], shape[1] + spare, *shape[2:]))
    return signal.lfilter([np.sqrt(1 - keep**2)], [1, -keep], white, axis=1)[:, spare:]


@dataclass
class Learner:
    """A belief's kind, and each seed's decisions as (slot, kind)."""

    belief: str
    decisions: list = field(default_factory=list)
    pretrained: bool = False

    def write(self, log, seed, slots):
        """Log its rows, and return the version that serves in each slot."""
        versions, newest = np.full(slots, int(self.pretrained)), int(self.pretrained)
        if self.pretrained:
            log.add("training", None, ready_slot=0, steps=1, deployed=True)
        for slot, kind in sorted(self.decisions[seed]) if self.decisions else ():
            log.add("events", slot, kind=kind, detail="{}")
            if kind == "training":
                log.add("training", slot, ready_slot=slot + 1, steps=1)
            newest += kind == "swap"
            if kind in ("swap", "restored", "fallback"):
                versions[slot:] = 0 if kind == "fallback" else newest
        return versions


def write_run(path, rates, events=(), one_drop=False, learners=None):
    """`rates` maps each policy to its (seed, slot, ue) rates. Slots are 10 ms."""
    return write_sweep(path, [({}, rates)], events, one_drop, learners)


def write_sweep(path, points, events=(), one_drop=False, learners=None):
    """Each point is its swept values and its rates."""
    folder, layout, units = RunFolder(path), schemas({}, {}), []
    everyone = [(k, *each) for k, (_, rates) in enumerate(points) for each in rates.items()]
    for point, policy, by_seed in everyone:
        learner = (learners or {}).get(policy, Learner(""))
        for seed, values in enumerate(by_seed):
            name, (slots, ues) = f"{len(units) + 1:05d}-0", values.shape
            units.append(
                UnitRecord(
                    id=name,
                    key=name,
                    policy=policy,
                    settings="",
                    belief=learner.belief,
                    seed=seed,
                    point=point,
                    finished=True,
                )
            )
            log = UnitLog(folder, name, layout, {"policy": policy, "seed": seed}, ues, 10)
            versions = learner.write(log, seed, slots)
            for first in range(0, slots, size := len(log.columns["rate"])):
                piece = values[first : first + size]
                log.columns["rate"][: len(piece)], log.columns["present"][:] = piece, True
                log.columns["angle_deg"][: len(piece)] = np.minimum(10 * piece, 90)
                log.columns["model_version"][: len(piece)] = versions[first : first + size, None]
                log.columns["feedback_bits"][:] = 0
                log.close(first + len(piece))
    world = {"slots": slots, "slot_ms": 10, "ues": ues, "one_drop": one_drop, "events": [*events]}
    folder.save_manifest(
        Manifest(
            name="synthetic",
            packages={},
            seeds=[],
            inputs={},
            columns={},
            points=[PointRecord(values=values, world="w", **world) for values, _ in points],
            units=units,
        )
    )
    return twin.load(path)
