"""Runs a function on stand-ins, and records what it does as a graph."""

from fusegl.trace import functions, ufuncs  # noqa: F401  (they fill the tracer's tables)
