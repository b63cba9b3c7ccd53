"""Keeps llvmpipe's threads off each other's cores.

Linux tends to wake them all on one core, and moves them only after some milliseconds. By then most
dispatches are over, having taken twice as long on two cores as they need.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TASKS = Path("/proc/self/task")


@contextmanager
def spreading_new_threads() -> Iterator[None]:
    """Around the opening of a device. It acts only if the new threads are just llvmpipe's usual ones."""
    before = _threads()
    yield
    with suppress(OSError):  # a thread may have ended, and a sandbox may forbid it
        names = {each: (_TASKS / str(each) / "comm").read_text() for each in sorted(_threads() - before)}
        drawing = [each for each, name in names.items() if name.startswith("llvmpipe-")]
        if not drawing:
            return
        own = (_TASKS / str(threading.get_native_id()) / "comm").read_text()
        computing = [each for each, name in names.items() if name == own]  # they are given no name
        if len(computing) == len(drawing):
            _spread(drawing)
            _spread(computing)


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
