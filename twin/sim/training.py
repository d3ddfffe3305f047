"""The process of a part that trains in simulated time."""

from collections.abc import Callable

from twin.parts import Fit, PolicyPart
from twin.sim.clock import Clock, Phase, Process


def retrain(
    clock: Clock,
    part: PolicyPart,
    slots: int,
    on_job: Callable[[int, int, list[Fit]], None],
    on_swap: Callable[[int, list[Fit]], None],
) -> Process:
    """Run a part's jobs, one at a time; the old model serves until one is done."""
    slot = 0
    while slot < slots:
        yield clock.at(slot, Phase.TRAIN)
        job = part.next_job(slot)
        if job is not None:
            on_job(slot, slot + job.duration_slots, job.fits)
            slot += job.duration_slots
            yield clock.at(slot, Phase.TRAIN)
            job.deploy()
            on_swap(slot, job.fits)
        if job is None or job.duration_slots == 0:
            slot += 1
