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


class Redo(Exception):
    """Shaders can't vouch for their answer, so the host does the call again. Users never see it."""


class Underflow(Redo):
    """An op has magnified a zero that may have been a subnormal number."""

    def __str__(self) -> str:
        return "an underflow"


class Doubt(Redo):
    """Only the library itself can tell what it makes of these values, which the message names."""


class PrecisionWarning(UserWarning):
    """The host does a function's work, as it needs float64, which the device lacks or only emulates."""
