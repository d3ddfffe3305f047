"""From what a part sees to an agent's observation, and from its action to the part's decision.

Observations and actions are flat. `reshape(ues, -1)` gives a row for each UE.
"""

import numpy as np
from numpy.typing import ArrayLike

from twin.api.stepping import as_mask
from twin.arrays import Complex, Real, power
from twin.errors import PartError
from twin.exchange import Context, Estimate, Request

BOUND = 5.0
"""No value of an observation is larger in size."""
FACTS = 4
"""A row starts with 1 if the UE is active, its SNR in dB / 20, the error, and log10(1 + age)."""


def first_layers(estimate: Estimate, request: Request, ues: int) -> tuple[Estimate, Request]:
    """What an agent sees of UEs that may have several layers."""
    if estimate.ues is None:
        return estimate, request
    ages = None if estimate.age_slots is None else estimate.age_slots[:ues]
    error = np.broadcast_to(estimate.error, len(estimate.ues))[:ues]
    rows = estimate.known[:ues], estimate.principal[:ues], None, estimate.basis, ages
    return Estimate(*rows, error=error), request.for_rows(np.arange(ues))


def scheduling_observation(estimate: Estimate, request: Request) -> Real:
    """Each UE's facts, and the squared cosine of its direction with that of each active UE."""
    directions = _directions(estimate, request).swapaxes(0, 1)
    overlaps = power(directions.conj() @ directions.mT).mean(axis=0)
    return _observation(estimate, request, overlaps)


def scheduling_decision(action: ArrayLike, request: Request) -> Request:
    """Serve the active UEs whose entry of a (ue,) action is 1."""
    return request.only(as_mask(action, len(request.active)))


def precoding_observation(estimate: Estimate, request: Request, context: Context) -> Real:
    """Each UE's facts, and its unit direction as (subband, antenna, real and imaginary part)."""
    directions = np.empty(beam_shape(context), np.complex64)
    directions[:] = _directions(estimate.on_antennas(), request)
    return _observation(estimate, request, directions.view(np.float32).reshape(context.ues, -1))


def precoding_decision(action: ArrayLike, request: Request, context: Context) -> Complex:
    """V as (subband, antenna, ue), from an action that is laid out as the observed directions are.

    The beams of UEs that are not active are dropped, and each subband is scaled to full power.
    """
    values, shape = np.asarray(action), beam_shape(context)
    size = 2 * int(np.prod(shape))
    if values.shape != (size,) or values.dtype.kind not in "fiub":
        raise PartError(
            f"action: must be {size} real numbers, which are (ue, subband, antenna, 2) = "
            f"{(*shape, 2)} flattened; found {values.dtype} of shape {values.shape}"
        )
    if not np.isfinite(values).all():
        raise PartError(f"action: holds NaN or infinite values in slot {request.slot}")
    beams = values.astype(float).view(complex).reshape(shape) * request.active[:, None, None]
    return _of_power_one(beams, axis=(0, 2)).transpose(1, 2, 0)


def beam_shape(context: Context) -> tuple[int, int, int]:
    return context.ues, context.cell.subbands, context.cell.antennas


def _directions(estimate: Estimate, request: Request) -> Complex:
    return _of_power_one(estimate.principal * request.active[:, None, None], axis=2)


def _of_power_one(values: Complex, axis: int | tuple[int, ...]) -> Complex:
    norm = np.sqrt(power(values).sum(axis=axis, keepdims=True))
    return values / np.where(norm > 0, norm, 1)


def _observation(estimate: Estimate, request: Request, others: Real) -> Real:
    snr = power(estimate.principal).sum(axis=2).mean(axis=1) / request.noise_power
    rows = np.empty((len(snr), FACTS + others.shape[1]), np.float32)
    rows[:, 0], rows[:, 1], rows[:, 2] = 1, np.log10(snr + 1e-30) / 2, estimate.error
    rows[:, 3] = 0 if estimate.age_slots is None else np.log10(1 + estimate.age_slots.clip(0))
    rows[:, FACTS:], rows[~request.active] = others, 0
    return rows.clip(-BOUND, BOUND).ravel()
