"""Running tasks in this process, in local workers, or on a dask cluster.

Each way yields (task, outcome) as tasks end: what a finished task reports, or else the error.
"""

import os
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any, NamedTuple, Protocol

from twin.errors import InputError, PartError, WriteError
from twin.lifeline import ending_with_this_process
from twin.provenance.reads import Reads


class Finished(NamedTuple):
    reads: Reads
    """What its plug-ins read."""
    saved: dict[str, list[str]]
    """What its parts saved."""


class Runnable(Protocol):
    def run(self) -> Finished: ...

    def pack(self) -> Callable[[], Runnable]: ...


Outcome = Finished | str
Outcomes = Generator[tuple[Any, Outcome]]

_ATTEMPTS = 3
_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",  # or loky takes the import of torch for a leak
    "PYTHONSAFEPATH": "1",
}


def in_this_process(tasks: Sequence[Runnable]) -> Outcomes:
    for task in tasks:
        yield task, _attempt(task)


def _attempt(task: Runnable) -> Outcome:
    try:
        return task.run()
    except WriteError:
        raise  # no other unit would fare better
    except (InputError, PartError) as error:
        return str(error)
    except MemoryError as error:
        return f"it ran out of memory; use fewer jobs, UEs, subbands or samples ({error})"
    except Exception as error:  # a plug-in may raise anything, and the other units must go on
        # SimPy raises a copy, and the original has the traceback that leads to the fault.
        first = error.__cause__ if type(error.__cause__) is type(error) else error
        return "".join(traceback.format_exception(first, limit=-4)).rstrip()


def _unpack_and_attempt(unpack: Callable[[], Runnable]) -> Outcome:
    return _attempt(unpack())


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the current folder, where a random.py may lie, off the path of Pythons that start."""
    already = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if not already:
            del os.environ["PYTHONSAFEPATH"]


def new_pool(workers: int) -> Any:
    """Worker processes of one thread each, which need no `__main__` guard in the user's script."""
    from loky import ProcessPoolExecutor

    with _safe_path():  # the pool starts two helper processes, which `env` does not reach
        resource_tracker.ensure_running()
        return ProcessPoolExecutor(workers, **ending_with_this_process(), env=_ENVIRONMENT)


def in_local_workers(tasks: Sequence[Runnable], jobs: int) -> Outcomes:
    """Each worker is a pool of its own, so that one that dies takes no other's task with it."""
    from loky import BrokenProcessPool

    waiting, idle = deque((task, 1) for task in tasks), [new_pool(1) for _ in range(jobs)]
    running: dict[Future[Outcome], tuple[Any, Runnable, int]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                (task, attempt), worker = waiting.popleft(), idle.pop()
                try:
                    future = worker.submit(_unpack_and_attempt, task.pack())
                except BrokenProcessPool:  # it died while idle
                    waiting.appendleft((task, attempt))
                    idle.append(new_pool(1))
                else:
                    running[future] = worker, task, attempt
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, task, attempt = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                idle.append(new_pool(1) if died else worker)
                if died and attempt < _ATTEMPTS:
                    waiting.appendleft((task, attempt + 1))
                else:
                    yield task, _outcome(future)
    finally:
        for worker, _, _ in running.values():
            worker.shutdown(kill_workers=True)
        for worker in idle:
            worker.shutdown(wait=False)


def _outcome(future: Any) -> Outcome:
    try:
        return future.result()
    except WriteError:
        raise
    except Exception as error:  # whatever a pool or a cluster raises about a lost worker
        return f"its worker died or could not load it: {type(error).__name__}: {error}"


def connect(address: str) -> Any:
    """A client of the dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs dask: install twin with its [cluster] extra") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster: no dask scheduler answers at {address}: {error}") from None


def on_cluster(tasks: Sequence[Runnable], client: Any) -> Outcomes:
    """Dask itself runs a task again when its worker dies."""
    from distributed import as_completed

    futures = {
        client.submit(_unpack_and_attempt, task.pack(), pure=False, priority=-place): task
        for place, task in enumerate(tasks)
    }
    for future in as_completed(futures, loop=client.loop):
        task, outcome = futures.pop(future), _outcome(future)
        future.release()  # or dask would run it again if the worker that holds its result died
        yield task, outcome
