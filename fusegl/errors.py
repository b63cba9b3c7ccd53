"""What fusegl raises. Input that NumPy itself would refuse raises NumPy's own type instead."""


class FuseGLError(Exception):
    """The base of fusegl's errors."""


class TraceError(FuseGLError):
    """The function does something that can't be turned into shaders."""


class DeviceError(FuseGLError):
    """A device can't be opened or used."""


class LimitError(FuseGLError):
    """The work is more than the device can take."""


class PrecisionWarning(UserWarning):
    """float64 is computed in 32 bits, because the device has no 64-bit floats."""
