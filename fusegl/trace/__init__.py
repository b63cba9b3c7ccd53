"""Runs a function on stand-ins, and records what it does as a graph."""

from fusegl.trace import functions, scipy  # noqa: F401
