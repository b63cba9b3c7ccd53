"""Finds the user's line on the stack."""

import sys
import sysconfig
from functools import lru_cache
from types import CodeType, FrameType

from fusegl.ir.line import Line

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen ")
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
