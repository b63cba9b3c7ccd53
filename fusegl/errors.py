"""What fusegl raises. Input that NumPy itself would refuse raises NumPy's own type instead."""

from typing import Any


class FuseGLError(Exception):
    """The base of fusegl's errors."""


class TraceError(FuseGLError):
    """The function does something that can't be turned into shaders."""

    line: Any = None  # the user's


class DeviceError(FuseGLError):
    """A device can't be opened or used."""


class LimitError(FuseGLError):
    """The work is more than the device can take."""


class Underflow(Exception):
    """An op has magnified a zero that may have been a subnormal number. The host then does the call again."""


class Doubt(Underflow):
    """The same for a shader that can't tell what LAPACK would make of a matrix."""

    def __init__(self, message: str) -> None:
        self.args = (message,)


class PrecisionWarning(UserWarning):
    """The host does a function's work, as it needs float64, which the device lacks or only emulates."""
