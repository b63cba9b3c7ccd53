"""A line on stderr that says what a long call is waiting for. Only terminals and notebooks get it."""

import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_DELAY = 1.0  # in seconds; a quicker call shows nothing
_TICK = 0.1
_PAUSE = 1.0  # work that resumes within this time is part of the same wait
_WRAPS_LATE = sys.platform != "win32"  # a terminal wraps only at the character after the last column


class _Line:
    """A thread draws it, as the driver says nothing while it compiles."""

    def __init__(self, start: float, delay: float) -> None:
        self.stage = "tracing"
        self._stream, self._start, self._delay = sys.stderr, start, delay
        self._width = 0  # of what is on the screen
        self._is_taken = False  # the program has begun a line of its own, and not ended it
        self._lock, self._done = threading.RLock(), threading.Event()
        self.thread = threading.Thread(target=self._keep_drawing, name="fusegl progress", daemon=True)

    def end(self) -> None:
        self._done.set()
        if self.thread.is_alive():
            self.thread.join()

    def _keep_drawing(self) -> None:
        if self._done.wait(self._start + self._delay - time.monotonic()):
            return
        self._write = self._stream.write
        with suppress(OSError, ValueError), ExitStack() as undo:  # the terminal may go away
            undo.callback(self._erase)
            for stream in filter(_is_watched, {sys.stdout, self._stream}):
                undo.enter_context(self._yielding_to(stream))
            self._draw()
            while not self._done.wait(_TICK):
                self._draw()

    def _draw(self) -> None:
        columns = os.get_terminal_size(self._stream.fileno()).columns if self._stream.isatty() else 0
        text = f"{time.monotonic() - self._start:.1f} s  {' '.join(self.stage.split())}"
        with self._lock:
            if self._is_taken:
                return
            # A screen's width of blanks wraps only if the cursor is behind some text, which so is kept.
            margin = " " * columns if _WRAPS_LATE and not self._width else ""
            text = text.ljust(self._width)[: (columns or 80) - 3]  # with room for a ^C
            self._width = len(text)
            self._show(f"{margin}\r{text}")

    def _erase(self) -> None:
        with self._lock:
            if width := self._width:
                self._width = 0
                self._show(f"\r{' ' * (width + 2)}\r")

    def _show(self, text: str) -> None:
        self._write(text)
        self._stream.flush()

    @contextmanager
    def _yielding_to(self, stream: Any) -> Iterator[None]:
        """The stream itself is changed, as logging handlers hold on to it."""
        write, had_own = stream.write, "write" in vars(stream)

        # A trace would take a function of fusegl's for one without side effects. This is contextlib's.
        @self._erased()
        def write_first(text: str) -> Any:
            self._is_taken = not text.endswith("\n") if text else self._is_taken
            return write(text)

        stream.write = write_first
        try:
            yield
        finally:
            self._erase()
            if had_own:
                stream.write = write
            else:
                del stream.write

    @contextmanager
    def _erased(self) -> Iterator[None]:
        with self._lock:
            self._erase()
            yield


class _State(threading.local):
    began = ended = -_PAUSE  # this thread's last wait


_state = _State()
_lines: dict[None, _Line] = {}  # there is one at most, for all threads


@contextmanager
def shown(*, is_new: bool = False, delay: float = _DELAY) -> Iterator[None]:
    """Around work that may take long. A call's parts share one clock, which starts again if one `is_new`."""
    # Workers would draw over each other, or over a server's log.
    if _lines or not _is_watched(sys.stderr) or multiprocessing.parent_process():
        yield
        return
    now = time.monotonic()
    if is_new or now - _state.ended > _PAUSE:
        _state.began = now
    line = _Line(_state.began, delay)
    try:
        if _lines.setdefault(None, line) is line:
            with suppress(RuntimeError):  # no thread starts while Python exits
                line.thread.start()
        yield
    finally:
        if _lines.get(None) is line:
            _lines.clear()
        line.end()
        _state.ended = time.monotonic()


def stage(text: str, *args: object) -> None:
    """Says what is being done now, in the log too. `text` is a format, as there."""
    logging.getLogger("fusegl").debug(text, *args)
    if line := _lines.get(None):
        line.stage = text % args


def thread_count() -> int:
    """How many of the process's threads only draw."""
    line = _lines.get(None)
    return int(line is not None and line.thread.is_alive())


def _is_watched(stream: Any) -> bool:
    if any(kind.__module__.startswith("ipykernel.") for kind in type(stream).__mro__):
        return True
    try:
        return bool(stream.isatty()) and hasattr(stream, "__dict__")
    except (AttributeError, ValueError):  # it may be None, or closed
        return False
