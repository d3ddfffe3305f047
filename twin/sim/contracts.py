"""Checking what the base station's parts give against what they must."""

import numpy as np

from twin.arrays import Complex, Index, all_finite
from twin.errors import PartError
from twin.exchange import Context, Estimate, Request


def check_estimate(belief: object, estimate: Estimate, slot: int, context: Context) -> None:
    name, shape = type(belief).__name__, estimate.principal.shape
    size = len(context.pilots) if estimate.basis is None else estimate.basis.shape[1]
    rows = context.ues if estimate.ues is None else len(estimate.ues)
    wanted = rows, context.cell.subbands, size
    if shape not in (wanted, (rows, 1, size)):
        raise PartError(f"{name} gave shape {shape}, not (ue, subband, antenna) = {wanted}")
    if estimate.ues is not None and not _are_layers(estimate.ues, context):
        raise PartError(
            f"{name} must give a row for each UE in order, and then at most {context.max_rank - 1} "
            "more for each; see twin.exchange.layer_rows"
        )
    if estimate.samples is not None and estimate.samples.shape[1:] != shape:
        raise PartError(
            f"{name} gave samples of shape {estimate.samples.shape}, "
            "not (sample, ue, subband, antenna)"
        )
    if np.count_nonzero(np.floor(estimate.error)):
        raise PartError(f"{name} gave an error outside [0, 1) in slot {slot}")
    if not all_finite(estimate.principal):
        raise PartError(f"{name} gave NaN or infinite values in slot {slot}")


def _are_layers(ues: Index, context: Context) -> bool:
    ranks = np.bincount(ues, minlength=context.ues)
    in_order = np.array_equal(ues[: context.ues], np.arange(len(ranks)))
    return in_order and int(ranks.max()) <= context.max_rank


def check_weights(scheduler: object, served: Request) -> None:
    if not all_finite(served.weights[served.active]):
        raise PartError(
            f"{type(scheduler).__name__} gave NaN or infinite weights in slot {served.slot}"
        )


def check_precoder(precoder: object, v: Complex, estimate: Estimate, context: Context) -> None:
    wanted = context.cell.subbands, len(context.pilots), len(estimate.principal)
    if v.shape in (wanted, (1, *wanted[1:])):
        return
    message = (
        f"{type(precoder).__name__} gave shape {v.shape}, not (subband, antenna, ue) = {wanted}"
    )
    if estimate.basis is not None and v.shape[1:] == (estimate.basis.shape[1], wanted[2]):
        message += (
            f". The estimate holds {v.shape[1]} coordinates in its basis: start from "
            "estimate.on_antennas(), or return estimate.basis @ V"
        )
    raise PartError(message)


def check_pilots(planner: object, pilots: Complex, slot: int, context: Context) -> None:
    antennas, ports = context.pilots.shape
    if pilots.shape not in ((antennas, ports), (context.ues, antennas, ports)) or not np.allclose(
        pilots.conj().mT @ pilots, np.eye(ports), atol=1e-3
    ):
        raise PartError(
            f"{type(planner).__name__} must give (antenna, port) = {antennas, ports} "
            f"pilots with Q^H Q = I; those of slot {slot} are not"
        )
