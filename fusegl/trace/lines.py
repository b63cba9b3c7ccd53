"""Finds the user's line on the stack, and makes calls in its name."""

import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from fusegl.ir.line import Line

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen ")
_CALL = (lambda function, args, kwargs: function(*args, **kwargs)).__code__
_skipped_files: set[str] = set()  # those of fusegl and NumPy that have been met


@lru_cache(maxsize=4096)
def is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename or filename.startswith(_STANDARD)


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD) and "-packages" not in filename


def innermost_line(package: str, entry: CodeType | None = None) -> Line | None:
    """That of the user's own code or of `package`; else of a library. It looks no further than `entry`."""
    frame: FrameType | None = sys._getframe(1)
    in_library = None
    while frame and (code := frame.f_code) is not entry:
        if code.co_filename not in _skipped_files:
            module = frame.f_globals.get("__name__") or ""
            if not module.startswith(("fusegl.", "numpy.")):
                line = Line(code.co_filename, frame.f_lineno)
                if not is_installed(line.file) or module.partition(".")[0] == package:
                    return line
                in_library = in_library or line
            elif code.co_filename == frame.f_globals.get("__file__"):
                _skipped_files.add(code.co_filename)
        frame = frame.f_back
    return in_library


def as_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Makes the call from a frame that has the user's line and module.

    NumPy blames its caller for a deprecation, and Python's filters would hide one that is blamed on us.
    """
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in ("fusegl", "numpy"):
        frame = frame.f_back
    line = frame.f_lineno or frame.f_code.co_firstlineno
    code = _call_at(frame.f_code.co_filename, line, frame.f_code.co_name)
    return FunctionType(code, frame.f_globals)(function, args, kwargs)


def is_in_users_name(code: CodeType) -> bool:
    """Whether a frame with this code is one that `as_user` has made."""
    return (code.co_code, code.co_varnames) == (_CALL.co_code, _CALL.co_varnames)


@lru_cache(maxsize=4096)
def _call_at(file: str, line: int, name: str) -> CodeType:
    return _CALL.replace(co_filename=file, co_firstlineno=line, co_name=name)
