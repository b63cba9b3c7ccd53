"""What a command writes to stderr while it works."""

import logging
import sys
import warnings
from contextlib import ExitStack
from typing import Any, Self

from fusegl import progress
from fusegl.cli.mistakes import one_line

_DELAY = 0.5  # in seconds; quick commands show nothing


class Progress(logging.Handler):
    """Shows the stage on a terminal, and holds warnings back until the work has succeeded."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._warnings: list[str] = []
        self._undo, self._line = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        logger = logging.getLogger("fusegl")
        self._undo.callback(logger.setLevel, logger.level)
        self._undo.callback(setattr, logger, "propagate", logger.propagate)
        self._undo.callback(logger.removeHandler, self)
        logger.setLevel(logging.WARNING)
        logger.propagate = False  # the user's file may have set up logging
        logger.addHandler(self)
        self._undo.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: self._warnings.append(str(message))
        self._undo.callback(self.erase)
        self._line.enter_context(progress.shown(is_new=True, delay=_DELAY))
        self.stage("loading")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        self._undo.close()
        for warning in () if failure else dict.fromkeys(self._warnings):
            print(f"warning: {one_line(warning)}", file=sys.stderr)

    def stage(self, text: str) -> None:
        progress.stage("%s", text)

    def erase(self) -> None:
        """Leaves the terminal to the command's output."""
        self._line.close()

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings.append(record.getMessage())
