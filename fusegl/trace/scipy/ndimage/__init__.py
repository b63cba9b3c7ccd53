"""`scipy.ndimage`. SciPy computes in float64, and converts to the output's dtype after each pass."""

from fusegl.trace.scipy.ndimage import extremes, interpolation, linear, morphology, ranks  # noqa: F401
