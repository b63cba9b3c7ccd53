"""The transposes of reading: each element gets the sum of the cotangents of all that read it."""

from fusegl.ir.transposes.gathers import of_gather, picked, plus
from fusegl.ir.transposes.views import of_view

__all__ = ["of_gather", "of_view", "picked", "plus"]
