"""Where Ctrl-C has to wait, and how it gets past a driver that is compiling."""

import atexit
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_POLL = 0.05  # seconds; on Windows no signal ends a wait


class _Hold:
    """A handler of SIGINT that keeps the signal for later, unless it is open."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler
        self.is_open = False
        self.arrived: list[tuple[int, FrameType | None]] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.arrived.append((number, frame))
        if self.is_open:
            self.deliver()

    def deliver(self) -> None:
        if self.arrived:
            self.is_open, arguments = False, self.arrived[0]
            self.arrived.clear()
            self.handler(*arguments)


@contextmanager
def held() -> Iterator[None]:
    """Ctrl-C waits until the end, or until it is `allowed`."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or not _is_main():
        yield
        return
    hold = _Hold(handler)
    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        hold.deliver()


@contextmanager
def allowed() -> Iterator[None]:
    """Around long work that changes nothing of the program's. Its own handler might look, and so waits."""
    hold = signal.getsignal(signal.SIGINT)
    if not isinstance(hold, _Hold) or hold.handler is not signal.default_int_handler or not _is_main():
        yield
        return
    was_open, hold.is_open = hold.is_open, True
    try:
        hold.deliver()
        yield
    finally:
        hold.is_open = hold.is_open and was_open


class _Worker(threading.Thread):
    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(name="fusegl first run", daemon=True)
        self._work = [work]
        self.results: list[Any] = []
        self.errors: list[BaseException] = []
        self.done = threading.Event()

    def run(self) -> None:
        try:
            self.results.append(self._work.pop()())
        except BaseException as error:
            self.errors.append(error)
        finally:
            self.done.set()
            if self in _abandoned:
                self.results.clear()
                self.errors.clear()
                _abandoned.discard(self)


_abandoned: set[_Worker] = set()


def in_background(work: Callable[[], T]) -> T:
    """Python handles no signal inside a call of the driver's, so another thread makes those.

    After Ctrl-C it goes on until its next `stop_if_abandoned`, so it must not write to the caller's arrays.
    """
    if not _is_main():
        return work()
    worker = _Worker(work)
    try:
        try:
            worker.start()
        except RuntimeError:  # no thread starts while Python exits
            return work()
        with allowed():
            while not worker.done.wait(_POLL):
                pass
    except BaseException:
        _abandoned.add(worker)
        if worker.done.is_set() or worker not in threading.enumerate():
            _abandoned.discard(worker)
        raise
    worker.join()
    if worker.errors:
        raise worker.errors.pop()
    return worker.results.pop()


def stop_if_abandoned() -> None:
    if _abandoned and threading.current_thread() in _abandoned:
        raise KeyboardInterrupt


@atexit.register
def _wait_for_the_driver() -> None:
    """Its library can't be unloaded while it compiles. An uncaught Ctrl-C kills the process before that."""
    is_killed = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
    if is_killed:
        return
    for worker in list(_abandoned):
        if worker.is_alive():
            worker.done.wait()


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()
