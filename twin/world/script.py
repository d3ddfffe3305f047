"""Applying a world's events to its channel."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from twin.arrays import Complex, Index
from twin.streams import Streams
from twin.world.events import Block, Event, Join, Leave


class Script:
    """Events, each with its slot, in order of time."""

    def __init__(
        self, timeline: Sequence[tuple[int, Event]], ues: int, slot_s: float, streams: Streams
    ) -> None:
        self._timeline, self._slot_s, self._streams = timeline, slot_s, streams
        self._present_at_first = np.ones(ues, bool)
        for _, event in reversed(timeline):
            if isinstance(event, Join | Leave):
                self._present_at_first[event.ues(ues)] = isinstance(event, Leave)

    def play(self, slots: Index, channel: Complex) -> Block:
        """These slots as the events leave them."""
        block = Block(slots, channel, np.tile(self._present_at_first, (len(slots), 1)))
        if self._timeline:
            block.channel = channel.copy()  # a model may hand out an array that it keeps
            for start, event in self._timeline:
                streams = partial(self._streams, "event", start)
                event.apply(block, (slots - start) * self._slot_s, streams)
            block.channel[~block.present] = 0
        return block
