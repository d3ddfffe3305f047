"""The process of a part that trains in simulated time."""

from collections.abc import Callable

import simpy

from twin.exchange import Fit
from twin.parts import PolicyPart
from twin.sim.clock import Clock, Phase, Process

Listener = Callable[..., None]


def retrain(
    clock: Clock,
    part: PolicyPart,
    processor: simpy.Resource,
    slots: int,
    note: Listener,
    log: Listener,
) -> Process:
    """Run a part's jobs, one at a time; the old model serves until a new one is deployed.

    `note` takes an event's kind, UE and detail, and `log` a job's slots, fits and fate.
    """

    def tell(kind: str, fits: list[Fit]) -> None:
        for fit in fits:
            note(
                kind if fit.usable or kind == "training" else "diverged",
                fit.ue,
                model_version=fit.version,
            )

    yield clock.at(0, Phase.TRAIN)
    while True:
        asked_slot = clock.slot
        if (job := part.next_job(asked_slot)) is not None:
            with processor.request() as turn:
                yield turn
                start_slot, ready_slot = clock.slot, clock.slot + job.duration_slots
                tell("training", job.fits)
                if ready_slot >= slots:
                    log(start_slot, ready_slot, job.fits, False)
                yield clock.at(ready_slot, Phase.TRAIN)
            while (accepted := job.verdict()) is None and clock.slot < slots - 1:
                yield clock.at(clock.slot + 1, Phase.TRAIN)
            if accepted:
                job.deploy()
            if accepted is not None:
                tell("swap" if accepted else "rejected", job.fits)
            log(start_slot, ready_slot, job.fits, bool(accepted))
        if clock.slot == asked_slot:
            yield clock.at(asked_slot + 1, Phase.TRAIN)
