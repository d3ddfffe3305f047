"""Showing progress: bars in a terminal, and plain lines where the output is redirected."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from twin.progress import Count, listening

_FIRST_LINE_S = 2
_LEAST_GAP_S, _MOST_GAP_S = 5, 60
_MOST_COUNTS = 5


@contextmanager
def showing_progress() -> Iterator[None]:
    with ExitStack() as stack:
        listener = stack.enter_context(_bars()) if sys.stderr.isatty() else Lines()
        stack.enter_context(listening(listener))
        yield


class Lines:
    """Prints a line now and then, and less often as the work goes on."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._start_s, self._due_s = clock, clock(), float(_FIRST_LINE_S)

    def __call__(self, counts: list[Count]) -> None:
        elapsed_s = self._clock() - self._start_s
        if not counts or elapsed_s < self._due_s:
            return
        self._due_s = elapsed_s + min(max(elapsed_s / 4, _LEAST_GAP_S), _MOST_GAP_S)
        text = "; ".join(
            f"{label}: {done:,} of {total:,} ({100 * done // max(total, 1)}%)"
            for label, done, total in counts[:_MOST_COUNTS]
        )
        minutes, seconds = divmod(int(elapsed_s), 60)
        print(f"[{minutes}:{seconds:02d}] {text}", file=sys.stderr, flush=True)


@contextmanager
def _bars() -> Iterator[Callable[[list[Count]], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        "{task.completed:,}/{task.total:,}",
        TimeElapsedColumn(),
    )
    bars = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )

    def show(counts: list[Count]) -> None:
        wanted = {count.label: count for count in counts[:_MOST_COUNTS]}
        for task in bars.tasks:
            if count := wanted.pop(task.description, None):
                bars.update(task.id, completed=count.done, total=count.total)
            else:
                bars.remove_task(task.id)
        for label, done, total in wanted.values():
            bars.add_task(label, completed=done, total=total)

    with bars:
        yield show
