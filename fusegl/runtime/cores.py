"""Keeps llvmpipe's threads off each other's cores.

Linux tends to wake them all on one core, and moves them only after some milliseconds. By then most
dispatches are over, having taken twice as long on two cores as they need.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TASKS = Path("/proc/self/task")
_MOST_WAITS = 50


@contextmanager
def spreading_new_threads() -> Iterator[None]:
    """Around the opening of a device. It acts only if the new threads are just llvmpipe's usual ones."""
    before = _threads()
    yield
    with suppress(OSError):  # a sandbox may forbid it
        names = {each: _settled_name(each) for each in sorted(_threads() - before)}
        drawing = [each for each, name in names.items() if name.startswith("llvmpipe-")]
        if not drawing:
            return
        own = (_TASKS / str(threading.get_native_id()) / "comm").read_text()
        computing = [each for each, name in names.items() if name == own]  # they are given no name
        if len(computing) == len(drawing):
            _spread(drawing)
            _spread(computing)


def _settled_name(thread: int) -> str:
    """Empty for one that is ending, or that works in the background, as that of Mesa's cache does."""
    folder = _TASKS / str(thread)
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(thread) == os.sched_getscheduler(0):
            # A thread names itself before it first sleeps. On a busy machine it may not have run yet.
            for _ in range(_MOST_WAITS):
                if "State:\tR" not in (folder / "status").read_text():
                    break
                time.sleep(0.001)
            return (folder / "comm").read_text()
    return ""


def _threads() -> set[int]:
    """Those that aren't Python's."""
    with suppress(OSError):
        return set(map(int, os.listdir(_TASKS))) - {each.native_id for each in threading.enumerate()}
    return set()


def _spread(threads: list[int]) -> None:
    """Each gets a share of the cores that the process may use, and moves freely among those."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        if 1 < len(threads) <= len(cores):
            for number, thread in enumerate(threads):
                os.sched_setaffinity(thread, cores[number :: len(threads)])
