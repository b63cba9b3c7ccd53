"""What a command writes to stderr while it works."""

import logging
import os
import sys
import threading
import time
import warnings
from contextlib import ExitStack, suppress
from typing import Any, Self

from fusegl.cli.mistakes import one_line

_DELAY, _TICK = 0.5, 0.1  # in seconds; quick commands show nothing


class Progress(logging.Handler):
    """Shows the stage on a terminal, and holds warnings back until the work has succeeded.

    A thread draws the line, as the driver says nothing while it compiles.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stage = "loading"
        self._warnings: list[str] = []
        self._done = threading.Event()
        self._drawing = threading.Thread(target=self._draw, daemon=True)
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        logger = logging.getLogger("fusegl")
        self._undo.callback(logger.setLevel, logger.level)
        self._undo.callback(setattr, logger, "propagate", logger.propagate)
        self._undo.callback(logger.removeHandler, self)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False  # the user's file may have set up logging
        logger.addHandler(self)
        self._undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self._warnings.append(str(message))
        if sys.stderr.isatty():
            self._drawing.start()
        self._undo.callback(self.erase)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        self._undo.close()
        for warning in () if failure else dict.fromkeys(self._warnings):
            print(f"warning: {one_line(warning)}", file=sys.stderr)

    def erase(self) -> None:
        """Leaves the terminal to the command's output."""
        self._done.set()
        if self._drawing.is_alive():
            self._drawing.join()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._warnings.append(record.getMessage())
        elif record.levelno == logging.DEBUG:
            self.stage = record.getMessage()

    def _draw(self) -> None:
        start, width = time.monotonic(), 0
        if self._done.wait(_DELAY):
            return
        with suppress(OSError):  # the terminal may go away
            while not self._done.wait(_TICK):
                room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 3  # and some for a ^C
                line = f"{time.monotonic() - start:.1f} s  {one_line(self.stage)}".ljust(width)[:room]
                width = len(line)
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            print(f"\r{' ' * (width + 2)}\r", end="", file=sys.stderr, flush=True)
