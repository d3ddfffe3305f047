"""Keeping worker processes from outliving a run that was killed."""

import atexit
import os
import signal
import threading
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from typing import Any


def ending_with_this_process() -> dict[str, Any]:
    """The arguments for a process pool whose workers do so."""
    return {"initializer": _end_with_parent, "initargs": _lifeline()[:1]}


@cache
def _lifeline() -> tuple[Any, Any]:
    return Pipe(duplex=False)


def _end_with_parent(lifeline: Any) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # nothing is ever sent, and the system closes a dead parent's end
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    atexit.register(os._exit, 0)  # or the parent waits while torch and numba are taken apart
    threading.Thread(target=watch, daemon=True).start()
