"""A costly channel, which the policies of one seed compute once between them."""

import json
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from twin.arrays import Real
from twin.channel.world import Playback, World
from twin.files import replacing, writing
from twin.progress import progress_by
from twin.provenance.reads import Reads, take_over, watching
from twin.streams import Streams
from twin.world.events import Block

_SLOW_DISK_BYTES_PER_S, _LEAST_S = 100e6, 0.3


class SharedChannel:
    """A world's blocks in a file, with the UEs' positions."""

    def __init__(self, path: Path, world: World) -> None:
        self._path, self._slots = path, world.slots
        self._positions: deque[tuple[int, Real]] = deque(maxlen=2)
        """With their first slots. The next block is read before the last one's last slot ends."""

    @classmethod
    def at(cls, path: Path, world: World, streams: Streams) -> SharedChannel | None:
        """None if the channel is computed sooner than it is read.

        The first unit to come writes all of it. The others wait for that, which takes no longer
        than their own computing would, and count the files that its plug-ins opened as read.
        """
        from filelock import FileLock

        with writing(path):
            lock = FileLock(path.with_suffix(".lock")).acquire()
        with lock:
            if not (facts_path := path.with_suffix(".json")).exists():
                with watching(Reads()) as reads:
                    is_kept = _record(path, world, streams)
                with replacing(facts_path) as draft:
                    draft.write_text(json.dumps([is_kept, reads.files, reads.complete]))
        is_kept, *read = json.loads(facts_path.read_text())
        take_over(Reads(*read))
        return cls(path, world) if is_kept else None

    def blocks(self) -> Iterator[Block]:
        done = offset = 0
        while done < self._slots:
            with self._path.open("rb") as file:
                file.seek(offset)
                block = Block(np.load(file), np.load(file), np.load(file))
                self._positions.appendleft((done, np.load(file)))
                offset = file.tell()
            done += len(block.slots)
            yield block

    def positions(self, slot: int) -> Real | None:
        """(ue, xy) in the slot under way."""
        first, places = next(each for each in self._positions if each[0] <= slot)
        return places[slot - first] if places.size else None


def _record(path: Path, world: World, streams: Streams) -> bool:
    """Whether it pays is judged on the second block, since the first may load code."""
    start_s = last_s = time.perf_counter()
    playback, slots = Playback(world, streams), world.slots
    blocks = playback.blocks(start_small=True)
    for number, block in enumerate(progress_by(blocks, "channel", slots, lambda b: len(b.slots))):
        if number == 1:
            scale = slots / len(block.slots)
            computing_s = last_s - start_s + scale * (time.perf_counter() - last_s)
            if computing_s < _LEAST_S + scale * block.channel.nbytes / _SLOW_DISK_BYTES_PER_S:
                return False
        places = playback.model.positions(block.slots)
        arrays: list[Any] = [*vars(block).values(), [] if places is None else places]
        with writing(path), path.open("ab" if number else "wb") as file:
            for values in arrays:
                np.save(file, values)
        last_s = time.perf_counter()
    return True
