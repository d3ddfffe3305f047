"""Policies: the built-in parts by name, and the presets that combine them."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from twin.belief.codebook import Codeword, NoisyCodeword
from twin.belief.elevation import TrackingElevation
from twin.belief.oracle import Oracle
from twin.belief.paper.kinds import PAPER_KINDS, paper_kind
from twin.belief.paper.offline import PaperOffline
from twin.belief.paper.online import PaperOnline
from twin.belief.pretrained import Pretrained
from twin.belief.retrained import Finetuned, Retrained
from twin.belief.tracking import Tracking
from twin.choices import OneOf
from twin.errors import suggest
from twin.estimation.least_squares import LeastSquares
from twin.estimation.predictor import Predictor
from twin.estimation.trained import Kmmvae, Lmmse, Tsvae, Vae, Wiener
from twin.mac.adaptation import OuterLoop
from twin.mac.budgeted import Budgeted
from twin.mac.plans import Periodic
from twin.mac.schedulers import Everyone, MaxRate, ProportionalFair, RoundRobin
from twin.nr.report import Feedback
from twin.parts import (
    Adapter,
    Belief,
    Estimator,
    FeedbackScheme,
    Planner,
    PolicyPart,
    Precoder,
    Scheduler,
)
from twin.precoding.parts import Ezf, MomentWmmse, Rzf, StochasticWmmse, Wmmse
from twin.scenario.presets import DEFAULT_PARTS, PRESETS
from twin.settings import KeyProblem, Settings, merged
from twin.world.cell import Cell

PARTS = {
    "plan": OneOf(Planner, {"periodic": Periodic, "budgeted": Budgeted}),
    "estimator": OneOf(
        Estimator,
        {
            "ls": LeastSquares,
            "lmmse": Lmmse,
            "wiener": Wiener,
            "vae": Vae,
            "tsvae": Tsvae,
            "kmmvae": Kmmvae,
            "predictor": Predictor,
        },
    ),
    "belief": OneOf(
        Belief,
        {
            "codeword": Codeword,
            "noisy-codeword": NoisyCodeword,
            "offline-cvae": Pretrained,
            "online-cvae": Retrained,
            "finetuned-cvae": Finetuned,
            "paper-offline": PaperOffline,
            "paper-online": PaperOnline,
            "tracking": Tracking,
            "tracking-elevation": TrackingElevation,
            "oracle": Oracle,
        },
    ),
    "scheduler": OneOf(
        Scheduler,
        {
            "all": Everyone,
            "round-robin": RoundRobin,
            "max-rate": MaxRate,
            "proportional-fair": ProportionalFair,
        },
    ),
    "precoder": OneOf(
        Precoder,
        {
            "ezf": Ezf,
            "rzf": Rzf,
            "wmmse": Wmmse,
            "stochastic-wmmse": StochasticWmmse,
            "moment-wmmse": MomentWmmse,
        },
    ),
    "adaptation": OneOf(Adapter, {"outer-loop": OuterLoop}),
}


class CellPolicy(Settings):
    """A way to run a cell. A part is a name, or a table with `kind` and that part's keys."""

    preset: str | None = None
    """The parts to start from. Left out: the preset named as the policy is, if there is one."""
    pilots: Literal["subarray", "dft", "random"] | None = None
    """Replaces `cell.pilots` for this policy."""
    tilt_deg: float | None = Field(None, ge=-90, le=90)
    """Replaces `cell.tilt_deg` for this policy."""
    max_rank: Literal[1, 2, 3, 4] | None = None
    """Lowers `feedback.max_rank` for this policy."""
    hand_on: bool = True
    """In a network: what a cell has learned of a UE goes with it in a handover."""
    pooled: bool = True
    """In a network: the cells train one model together, on all their reports and processors."""
    plan: Annotated[Planner, PARTS["plan"]]
    estimator: Annotated[Estimator, PARTS["estimator"]]
    belief: Annotated[Belief, PARTS["belief"]]
    scheduler: Annotated[Scheduler, PARTS["scheduler"]]
    precoder: Annotated[Precoder, PARTS["precoder"]]
    adaptation: Annotated[Adapter, PARTS["adaptation"]]

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, table: Any) -> Any:
        table = {"preset": table} if isinstance(table, str) else table
        if not isinstance(table, dict):
            return table
        table, name = dict(table), None
        if "preset" in table:
            name = table["preset"] = str(table["preset"]).strip().lower()
            if name not in PRESETS:
                raise KeyProblem("preset", f"{name!r} is unknown; {suggest(name, PRESETS)}")
        own = _parts_of(name, table)
        kind = own["belief"].get("kind")
        if kind in tuple(PAPER_KINDS) and (papers := paper_kind(own["belief"])):
            table["belief"] = own["belief"] | {"kind": papers}
            own = _parts_of(papers if name == kind else name, table)
        return table | own

    def parts(self) -> dict[str, PolicyPart]:
        return {key: getattr(self, key) for key in PARTS}

    def schemes(self) -> dict[str, FeedbackScheme]:
        """The feedback schemes among its plan's settings, by their dotted keys."""
        return {
            f"plan.{key}": value
            for key in type(self.plan).model_fields
            if isinstance(value := getattr(self.plan, key), FeedbackScheme)
        }

    def all_parts(self) -> dict[str, PolicyPart]:
        return {**self.schemes(), **self.parts()}

    @property
    def belief_kind(self) -> str:
        """The name of its belief, which is "oracle" for any that sees the true channel."""
        return "oracle" if self.belief.is_oracle else PARTS["belief"].document(self.belief)["kind"]

    def rank_limit(self, ue_antennas: int, feedback: Feedback) -> int:
        """The most layers of a UE: one, if any of its parts knows of no others."""
        if not all(part.handles_layers for part in self.all_parts().values()):
            return 1
        return min(filter(None, [self.max_rank, feedback.max_rank, ue_antennas]))

    def own_cell(self, cell: Cell) -> Cell:
        """The cell with this policy's pilots."""
        return cell.model_copy(
            update=self.model_dump(include={"pilots", "tilt_deg"}, exclude_none=True)
        )


class Policy(CellPolicy):
    """A way to run the cell, or a network's cells. A part is a name, or a table with `kind` and
    that part's keys."""

    others: CellPolicy | None = None
    """A preset's name or a policy's table, for the cells that `network.upgraded` leaves out."""

    def each(self) -> dict[str, CellPolicy]:
        """Itself and that of the other cells, by what their keys start with."""
        return {"": self} | ({"others.": self.others} if self.others else {})

    def every_part(self) -> dict[str, PolicyPart]:
        return {
            prefix + key: part
            for prefix, policy in self.each().items()
            for key, part in policy.all_parts().items()
        }


def check_has_a_start(name: str, table: dict[str, Any]) -> None:
    """Without a preset, a policy must name the parts that make it what it is.

    Those are its belief or its precoder, and both if it is called after a preset.
    """
    if "preset" in table or not set(table) <= set(Policy.model_fields):
        return
    named = [
        key in table and (not isinstance(table[key], dict) or "kind" in table[key])
        for key in ("belief", "precoder")
    ]
    word = name.lower().replace("_", "-")
    alike = [preset for preset in PRESETS if preset in word] or get_close_matches(word, PRESETS)
    if not (all if alike else any)(named):
        hint = f"did you mean preset = {alike[0]!r}?" if alike else suggest("", PRESETS)
        raise KeyProblem(
            f"{name}.preset", f"missing, and it does not name its belief and precoder; {hint}"
        )


def _parts_of(preset: str | None, table: dict[str, Any]) -> dict[str, Any]:
    parts = DEFAULT_PARTS | (PRESETS[preset] if preset else {})
    return {key: _overridden(PARTS[key], part, table.get(key, {})) for key, part in parts.items()}


def _overridden(choices: OneOf, preset: dict[str, Any], own: Any) -> Any:
    """A preset's settings hold only as long as the part is of the preset's kind."""
    own = own if isinstance(own, dict) else {"kind": own}
    kind = own.get("kind", preset["kind"])
    if isinstance(kind, choices.base) and len(own) > 1:
        return merged(kind.document(), own) | {"kind": type(kind)}
    cls = choices.built_in.get(kind.strip().lower()) if isinstance(kind, str) else kind
    return merged(preset, own) if cls is choices.built_in[preset["kind"]] else own
