"""Running one unit slot by slot, from the caller's own loop."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from twin.arrays import Mask
from twin.errors import InputError, PartError, suggest
from twin.exchange import Context, Request
from twin.files import cache_folder
from twin.scenario.loading import Document, Source
from twin.scenario.policy import PARTS, CellPolicy
from twin.scenario.presets import PRESETS
from twin.scenario.study import Study
from twin.sim.network import Network
from twin.sim.outcomes import NetworkOutcome, Outcome

_OWN_POLICY = "stepped"

_libraries = cache(ThreadpoolController)


class Simulation:
    """One policy with one seed, run a slot at a time. It gives the rates that `twin.run` would.

    `policy` is the name of one of the scenario's policies or of a preset, or a policy's table.
    With `out`, the unit is logged into that run folder, and is finished with its last slot;
    `overwrite` lets it replace the same unit there. In a network, the caller decides for cell 0.
    """

    def __init__(
        self,
        scenario: Source,
        policy: str | Mapping[str, Any],
        seed: int = 1,
        overrides: Mapping[str, Any] | None = None,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> None:
        changes: dict[str, Any] = {"seed": seed, "seeds": 1}
        if not isinstance(policy, str):
            changes, policy = changes | {f"policies.{_OWN_POLICY}": policy}, _OWN_POLICY
        document = Document.read(scenario, {**(overrides or {}), **changes})
        if out is None:
            document = _alone(document, policy)
        self._study, self._name = Study.of(document, [policy]), policy
        self._scenario = self._study.points[0].scenario
        self._out, self._overwrite, self._open = out, overwrite, ExitStack()
        self.seed = self._study.seeds[0]
        self._start()

    @property
    def slots(self) -> int:
        """The length of the run."""
        return self._scenario.slots

    @property
    def done(self) -> bool:
        return self.slot == self.slots

    @property
    def context(self) -> Context:
        """What a part may know before the first slot."""
        return self._network.context

    @property
    def policy(self) -> CellPolicy:
        """The policy's parts, as they are now."""
        return self._network.policy

    def inputs(self, part: str) -> tuple[Any, ...]:
        """Run this slot up to a part, and give the arguments that its method would be called with.

        For "scheduler" and "precoder" those are an estimate and a request.
        """
        self._check(part)
        with self._running():
            return self._network.run_to(part)

    def step(self, **decisions: Any) -> Outcome | NetworkOutcome:
        """Run to the end of this slot.

        A keyword names a part, and its value takes the place of what that part would return. A
        scheduler's may also be a (ue,) mask.
        """
        self._check(*decisions)
        if "scheduler" in decisions:
            decisions["scheduler"] = self._selection(decisions["scheduler"])
        with self._running():
            outcome = self._network.step(**decisions)
        self.slot += 1
        if self.done:
            self._open.close()
        return outcome

    def reset(self, seed: int | None = None) -> None:
        """Start again from slot 0, with the same seed or another."""
        self.close()
        if seed is not None and seed != self.seed:
            self._study = self._study.with_seed(seed)
            self.seed = self._study.seeds[0]
        self._start()

    def close(self) -> None:
        """Release the run folder. A unit that has slots left stays unfinished there."""
        self._stopped = "it is closed"
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _start(self) -> None:
        self.slot, self._stopped = 0, ""
        """The slot that the next step runs."""
        if self._out is None:
            policy = self._scenario.policies[self._name]
            self._network = Network(self._scenario, policy, self.seed, [cache_folder()])
        else:
            from twin.execution.runner import by_hand
            from twin.logs.folder import RunFolder

            logged = by_hand(self._study, RunFolder(self._out), self._overwrite)
            self._network = self._open.enter_context(logged)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with _libraries().limit(
                limits=1
            ):  # as in a run, where more threads would round otherwise
                yield
        except BaseException as error:
            self.close()
            self._stopped = f"slot {self.slot} failed ({type(error).__name__})"
            raise

    def _check(self, *parts: str) -> None:
        if cause := self._stopped or self.done * f"all {self.slots} slots have run":
            raise InputError(f"the simulation cannot go on, since {cause}; call reset()")
        for part in parts:
            if part not in PARTS:
                raise InputError(f"there is no part {part!r}; {suggest(part, PARTS)}")
            if part == "adaptation" and not self._scenario.link:
                raise InputError("adaptation: decides nothing in a scenario without a [link]")
            if part in self._network.console.asked:
                raise InputError(f"{part}: has already decided slot {self.slot}")

    def _selection(self, chosen: Any) -> Request:
        if isinstance(chosen, Request):
            return chosen
        ues = self.context.ues
        return Request(self.slot, as_mask(chosen, ues), np.ones(ues), np.ones(ues))


def as_mask(chosen: Any, ues: int) -> Mask:
    """A caller's choice of UEs, checked."""
    mask = np.asarray(chosen)
    if mask.shape != (ues,) or not ((mask == 0) | (mask == 1)).all():
        raise PartError(f"scheduler: must be a mask of {ues} truth values; found {chosen!r:.80}")
    return mask.astype(bool)


def _alone(document: Document, policy: str) -> Document:
    """Without the other policies, whose models may be slow to check, or not yet trained."""
    named = document.tables.get("policies")
    if not isinstance(named, dict) or policy not in {*named, *PRESETS}:
        return document  # the study says what is wrong
    return document.changed({("policies", name): None for name in named if name != policy})
