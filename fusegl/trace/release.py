"""What follows the installed release of NumPy: its version, its new functions and its warnings."""

import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

# For the few changes that a call on small arrays doesn't show.
NUMPY = tuple(int(part) for part in np.__version__.split(".")[:2])

_CALL = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


def if_present(name: str) -> list[Any]:
    """NumPy's function of this name, for `implements`; nothing in a release that lacks it."""
    return [vars(np)[name]] if name in vars(np) else []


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
