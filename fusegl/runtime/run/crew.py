"""Threads that share out a host call which releases the GIL. They start at the first such call.

That is after a device was opened, so a forked child, which would lack them, may make no call at all.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache

from fusegl.runtime import interrupts

_NAME = "fusegl host"


@cache
def size() -> int:
    """A thread for each core, unless llvmpipe is told to use fewer."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    allowed = os.environ.get("LP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed))) if allowed.isdecimal() else cores


def thread_count() -> int:
    return sum(each.name.startswith(_NAME) for each in threading.enumerate())


def run(jobs: Sequence[Callable[[], object]]) -> None:
    """At most `size()` of them. Ctrl-C waits, as they write to memory that a later call will use."""
    if len(jobs) == 1:
        jobs[0]()
        return
    started: list[Future[object]] = []
    with interrupts.held():
        try:
            for number, job in enumerate(jobs):
                started += _start(_member(number), job)
        finally:
            wait(started)
    for each in started:
        each.result()


def _start(member: ThreadPoolExecutor, job: Callable[[], object]) -> list[Future[object]]:
    """Under the caller's `np.errstate`. If Python is exiting, or can start no thread, the caller does it."""
    try:
        return [member.submit(copy_context().run, job)]
    except RuntimeError:
        member.shutdown(cancel_futures=True)
    job()
    return []


@cache
def _member(number: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, _NAME, _keep_apart, (number,))


def _keep_apart(number: int) -> None:
    """As for llvmpipe's threads: see `cores.py`."""
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[number :: size()])
