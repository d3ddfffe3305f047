"""Running a policy's estimator for UEs with any number of antennas, and checking what it gives."""

from collections.abc import Generator

import numpy as np
import simpy

from twin.arrays import Complex, all_finite
from twin.errors import PartError
from twin.exchange import Measurement
from twin.parts import Estimator
from twin.sim.console import Console


def estimate(
    estimator: Estimator, measurement: Measurement, console: Console
) -> Generator[simpy.Event, None, Complex]:
    """Its answer to (ue, subband, rx, port) pilots, in that shape."""
    given = _as_it_takes_them(estimator, measurement)
    found = yield from console.ask("estimator", estimator.estimate, given)
    found, wanted = np.asarray(found, np.complex64), given.received.shape
    if found.shape != wanted or not all_finite(found):
        raise PartError(
            f"{type(estimator).__name__}.estimate must give finite values of shape "
            f"(ue, subband, port) = {wanted}; in slot {given.slot} it gave {found.shape}"
        )
    return _by_ue(found, len(measurement.present))


def further(estimator: Estimator, ues: int) -> list[Complex]:
    """Its predictions for the later intervals, in the same shape."""
    return [_by_ue(np.asarray(each, np.complex64), ues) for each in estimator.further()]


def _as_it_takes_them(estimator: Estimator, measurement: Measurement) -> Measurement:
    """Unless it sees antennas, each of a UE's antennas is a UE of its own."""
    slot, pilots, received, present, noise_power = vars(measurement).values()
    _, subbands, antennas, ports = received.shape
    if antennas == 1:
        return Measurement(slot, pilots, received[:, :, 0], present, noise_power)
    if estimator.sees_antennas:
        return measurement
    return Measurement(
        slot,
        pilots if pilots.ndim == 2 else pilots.repeat(antennas, axis=0),
        received.swapaxes(1, 2).reshape(-1, subbands, ports),
        present.repeat(antennas),
        noise_power.repeat(antennas),
    )


def _by_ue(rows: Complex, ues: int) -> Complex:
    return rows if rows.ndim == 4 else rows.reshape(ues, -1, *rows.shape[1:]).swapaxes(1, 2)
