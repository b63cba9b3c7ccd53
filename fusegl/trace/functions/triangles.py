"""Triangles and diagonals of matrices."""

import operator
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.shape import Shape
from fusegl.trace import floats, tracer
from fusegl.trace.functions.shapes import diagonal, diagonal_view
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, as_node, assigned, hollow
from fusegl.trace.recording import apply, builder, compare, constant, integer
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def _masked(node: Node, shape: Shape, comparison: str, k: Any) -> Tracer:
    """Zero except where the number of the diagonal compares so with `k`."""
    row, column = axes(shape)
    k = min(max(operator.index(k), -shape[0]), shape[1])
    kept = compare(comparison, builder().index(shape, column - row), integer(k))
    return Tracer(apply("where", kept, node, constant(0, node.dtype)))


def _triangle(m: Any, comparison: str, k: Any) -> Tracer:
    node = as_node(m)
    if not node.shape:
        raise TypeError("a triangle needs an array with at least one axis")
    shape = node.shape[-2:] if len(node.shape) > 1 else (node.size, node.size)  # a vector is every row
    if isinstance(k, float | np.floating):
        function = np.tril if comparison == "less_equal" else np.triu
        kept = as_user(function, np.ones(shape, bool), floats.pin(k))
        return Tracer(apply("where", constant(kept, BOOL), node, constant(0, node.dtype)))
    return _masked(node, shape, comparison, k)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Tracer:
    return _triangle(m, "less_equal", k)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Tracer:
    return _triangle(m, "greater_equal", k)


@implements(np.diag, own_layout=True)
def diag(v: Any, k: int = 0) -> Tracer:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat, own_layout=True)
def diagflat(v: Any, k: int = 0) -> Tracer:
    k = operator.index(k)
    row = as_node(np.pad(as_array(v).flatten(), (max(k, 0), max(-k, 0))))
    return _masked(row, (row.size, row.size), "equal", k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    a = as_array(a)
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and a.shape[0] > a.shape[1]:
        a.flat[:: a.shape[1] + 1] = val
        return
    values = assigned(val, a.dtype)
    if a.ndim == 2 and values.size == 1:  # a select fuses, where a write to the diagonal may not
        on_diagonal = _masked(constant(True, BOOL), a.shape, "equal", 0)
        tracer.write(a, apply("where", as_node(on_diagonal), builder().reshape(values, ()), as_node(a)))
    elif values.size:
        while a.ndim > 1:
            a = diagonal_view(a, 0, 0, 1, writable=True)
        a[:] = np.resize(Tracer(values), a.shape)


def _indices_from(function: Any) -> None:
    implements(function)(lambda arr, *args, **kwargs: as_user(function, hollow(arr), *args, **kwargs))


for _function in (np.tril_indices_from, np.triu_indices_from, np.diag_indices_from):
    _indices_from(_function)
