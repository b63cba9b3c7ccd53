"""The stand-in for an array, and the way from a NumPy call on it to its definition in the registry."""

from fusegl.trace.tracer.array import (
    CANT_BRANCH,
    Tracer,
    captured,
    is_scalar,
    known_value,
    view,
    view_or_copy,
)
from fusegl.trace.tracer.dispatch import Lazy, call_function, call_method, call_ufunc, on_host
from fusegl.trace.tracer.order import copies_in_c_order, keeps_c_order
from fusegl.trace.tracer.stored import is_laid_out, is_reinterpreted, layout, read, write

__all__ = [
    "CANT_BRANCH",
    "Lazy",
    "Tracer",
    "call_function",
    "call_method",
    "call_ufunc",
    "captured",
    "copies_in_c_order",
    "is_laid_out",
    "is_reinterpreted",
    "is_scalar",
    "keeps_c_order",
    "known_value",
    "layout",
    "on_host",
    "read",
    "view",
    "view_or_copy",
    "write",
]
