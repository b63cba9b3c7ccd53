"""Norms, traces, and comparisons of whole arrays."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusegl.ir.dtypes import FLOAT64
from fusegl.trace import floats, weak
from fusegl.trace.functions.parts import folds
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.functions.statistics import squared_size
from fusegl.trace.operands import as_node, deliver, operand, traced
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements


def _floats(x: Any) -> Any:
    x = traced(x)
    return x if x.dtype.kind in "fc" else x.astype(FLOAT64)


def _with_kept_axes(result: Any, x: Any, over: tuple[int, ...], keepdims: bool) -> Any:
    if not keepdims:
        return result
    return deliver(builder().reshape(as_node(result), folds.kept(x.shape, over)))


def _of_vectors(x: Any, ord: Any, over: tuple[int, ...]) -> Any:
    if ord is None or ord == 2:
        return np.sqrt(np.sum(squared_size(x) if x.dtype.kind == "c" else x * x, over))
    if ord == math.inf:
        return np.max(abs(x), over, initial=0)
    if ord == -math.inf:
        return np.min(abs(x), over)
    if ord == 0:
        return np.count_nonzero(x, over).astype(x.real.dtype)
    if ord == 1:
        return np.sum(abs(x), over)
    return np.sum(abs(x) ** float(ord), over) ** (1 / float(ord))


def _of_matrices(x: Any, ord: Any, over: tuple[int, ...]) -> Any:
    if ord in (None, "f", "fro"):
        return _of_vectors(x, 2, over)
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, over, (-2, -1)))
        return _of_vectors(values, {2: math.inf, -2: -math.inf, "nuc": 1}[ord], (-1,))
    row_axis, column_axis = over
    sums = np.sum(abs(x), row_axis if abs(ord) == 1 else column_axis, keepdims=True)
    return np.max(sums, over, initial=0) if ord > 0 else np.min(sums, over)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, ord = _floats(x), floats.pin(ord)
    np.linalg.norm(tiny(x), ord, axis)
    over = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    measure = _of_matrices if len(over) == 2 else _of_vectors
    return _with_kept_axes(measure(x, ord, over), x, over, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, ord = _floats(x), floats.pin(ord)
    np.linalg.vector_norm(tiny(x), axis=axis, ord=ord)
    over = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return _with_kept_axes(_of_vectors(x, ord, over), x, over, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.trace, method="trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return np.sum(np.diagonal(traced(a), offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def _trace_of_stack(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


def _all(are_true: Any) -> Any:
    """As Python's bool, which these functions give."""
    return weak.number(as_node(np.all(are_true)))


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _all(np.isclose(operand(a), operand(b), rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = traced(a1), traced(a2)
    if a.shape != b.shape:
        return False
    return _all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    a, b = traced(a1), traced(a2)
    try:
        np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return False
    return _all(a == b)
