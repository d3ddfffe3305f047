"""Refusing settings that are each within their limits, but together would fill any machine."""

from collections.abc import Iterator

from twin.belief.codebook import Sampling
from twin.belief.cvae import Cvae
from twin.belief.offline import OfflineCvae
from twin.belief.online import OnlineCvae
from twin.belief.tracking import Tracking
from twin.channel.world import World
from twin.errors import InputError
from twin.estimation.predictor import Predictor
from twin.estimation.trained import Trained
from twin.nr.feedback import Feedback
from twin.scenario.policy import Policy

MOST_GB = 64


def check_memory(policy: Policy, world: World, feedback: Feedback) -> None:
    """Raise `InputError` if one unit of this policy needs more than the limit."""
    needs = dict(_least_bytes(policy, world, feedback))
    if (total_gb := sum(needs.values()) / 2**30) > MOST_GB:
        ues, subbands, antennas = world.shape
        raise InputError(
            f"with {ues} UEs, {subbands} subbands and {antennas} antennas, a unit would need over "
            f"{total_gb:,.0f} GB of memory, and the limit is {MOST_GB} GB; lower those, or "
            f"{max(needs, key=needs.__getitem__)}"
        )


def _least_bytes(policy: Policy, world: World, feedback: Feedback) -> Iterator[tuple[str, int]]:
    """The large arrays, each with the keys that set its size. Temporaries are not counted."""
    (ues, subbands, antennas), ports = world.shape, world.cell.ports
    belief, estimator, channels = policy.belief, policy.estimator, ues * subbands
    waiting = min(max(feedback.delay_slots, 1), world.slots)  # decisions are kept until answered
    yield "feedback.delay_slots", 8 * waiting * ues * antennas
    yield "feedback.window_slots", 16 * feedback.window_slots * channels * ports
    whole = isinstance(belief, OfflineCvae) and belief.labels == "channel"
    drawn = antennas if whole else ports
    if isinstance(belief, Sampling):
        values = belief.samples * ues * drawn
        values *= subbands if feedback.subband_cqi else 1
        yield "belief.samples or feedback.delay_slots", 8 * (waiting + 1) * values
    if isinstance(belief, Tracking):
        size = antennas if getattr(policy.plan, "ue_specific", False) else ports
        yield "feedback.delay_slots, which keeps moments", 16 * (waiting + 1) * channels * size**2
    if isinstance(belief, Cvae) and not belief.model_path:
        layers = (7 + 2 * belief.residual_blocks) * (ues if isinstance(belief, OnlineCvae) else 1)
        yield "belief.width or residual_blocks", 16 * layers * belief.width**2
        yield "belief.batch", 8 * layers * belief.width * belief.batch
    if isinstance(belief, OfflineCvae) and not belief.model_path:
        yield "belief.points", 48 * belief.points * drawn
    if isinstance(belief, OnlineCvae):
        labels = min(belief.buffer_labels, world.slots * subbands // 10)
        yield "belief.buffer_labels", 32 * labels * ues * ports
    if isinstance(estimator, Predictor):
        slots = min(waiting + estimator.refit_slots, world.slots)
        yield "estimator.taps or refit_slots", 32 * estimator.taps * channels * slots
    if isinstance(estimator, Trained):
        yield "estimator.points", 16 * estimator.points * estimator.snapshots * ports
