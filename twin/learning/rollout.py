"""Which model each UE has, while a two-sided model's versions are sent out.

Every report names its model, so the two ends cannot disagree, whatever is lost or in flight.
"""

from collections.abc import Iterator

import numpy as np

from twin.arrays import Index, Mask

ID_BITS = 2
_NOT_BEGUN = -1


class Rollout[M]:
    """One end's view. Model 0 is the one that every UE has, and later ones take turns at 1 to 3."""

    def __init__(self, first: M, ues: int, transfer_slots: int) -> None:
        self.models, self._transfer_slots = {0: first}, transfer_slots
        self._newest = self._published = 0
        self._ids, self._downloads = np.zeros((2, ues), int)
        self._ready_slot = np.full(ues, _NOT_BEGUN)

    def publish(self, model: M | None) -> tuple[int, M] | None:
        """At the base station: the news, if the model to use has changed. None is the first."""
        if (model or self.models[0]) is self.models[self._newest]:
            return None
        self._published += model is not None
        own_id = 0 if model is None else 1 + (self._published - 1) % (2**ID_BITS - 1)
        self.receive(own_id, model or self.models[0])
        return own_id, self.models[own_id]

    def receive(self, own_id: int, model: M) -> None:
        self.models[own_id], self._newest = model, own_id
        self._ids[(self._ids == own_id) | (own_id == 0)] = 0
        self._ready_slot.fill(_NOT_BEGUN)

    def in_use(self, ues: Index, slot: int) -> Index:
        """At the UEs: the models of those that report now. A download begins with a report."""
        self._ready_slot[ues[self._ready_slot[ues] == _NOT_BEGUN]] = slot + self._transfer_slots
        self._ids[ues[self._ready_slot[ues] <= slot]] = self._newest
        return self._ids[ues]

    def groups(self, ids: Index) -> Iterator[tuple[M, Mask]]:
        return ((self.models[own_id], ids == own_id) for own_id in sorted(set(ids.tolist())))

    def note_use(self, ues: Index, ids: Index) -> None:
        self._downloads[ues] += (ids != self._ids[ues]) & (ids > 0)
        self._ids[ues] = ids

    def downloads(self) -> Index:
        """How many models each UE has begun to use since this was last asked."""
        found, self._downloads = self._downloads, np.zeros_like(self._downloads)
        return found

    def release(self, ue: int) -> tuple[int, int]:
        return self._ids[ue], self._ready_slot[ue]

    def admit(self, ue: int, learned: tuple[int, int] | None) -> None:
        self._ids[ue], self._ready_slot[ue] = learned or (0, _NOT_BEGUN)
