"""SciPy's functions, written in the primitives. They are registered by name, so SciPy is never imported."""

from fusegl.trace.scipy import fft, ndimage, signal, special  # noqa: F401
