"""Writes to positions that may repeat: `x[indices] = values` and `ufunc.at`."""

import math
from typing import Any, NamedTuple

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.calculus import is_inexact
from fusegl.ir.composites.duplicates import are_last, is_one_value, only
from fusegl.ir.composites.scatter_reduce import ScatterReduce, flat_positions
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import known, recording, registry, tracer, weak
from fusegl.trace.functions.parts import folds, picks
from fusegl.trace.functions.parts.ufunc_loops import loop_dtypes
from fusegl.trace.operands import as_node, operand, sample
from fusegl.trace.recording import apply, builder, cast, require_none
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer

# The op that gathers up the repeated operands of a ufunc, so that it is applied once.
_COMBINERS: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "add",
    np.multiply: "multiply",
    np.maximum: "maximum",
    np.minimum: "minimum",
    np.fmax: "fmax",
    np.fmin: "fmin",
    np.bitwise_and: "bitwise_and",
    np.bitwise_or: "bitwise_or",
    np.bitwise_xor: "bitwise_xor",
    np.logical_and: "bitwise_and",
    np.logical_or: "bitwise_or",
    np.logical_xor: "bitwise_xor",
}


def assign(base: Node, positions: Node, values: Node) -> Node:
    """`base` with `values` at the flat int32 `positions`, which broadcast. The last duplicate wins."""
    values = cast(values, base.dtype)
    shape = broadcast_shape(positions.shape, values.shape)
    if base.size and math.prod(shape) and not may_repeat(values):
        positions = builder().broadcast_to(positions, shape)
        if (last := _is_last(_flat(positions), base.size)) is not None:
            positions = only(builder(), builder().reshape(last, shape), positions)
    return builder().scatter(base, positions, values)


def may_repeat(values: Node) -> bool:
    """Whether it does no harm to write them twice to one position. A derivative would count both."""
    has_derivative = recording.active().is_differentiated and values.varies and is_inexact(values)
    return is_one_value(values) and not has_derivative


def count(positions: Node, size: int) -> Node:
    """How often each of `range(size)` is among the positions."""
    return total(positions, builder().full(positions.shape, 1, INT32), size)


def total(positions: Node, weights: Node, size: int) -> Node:
    """For each of `range(size)`, the sum of the weights at that position."""
    zeros = builder().full((size,), 0, weights.dtype)
    if not positions.size or not size:
        return zeros
    return _reduced("add", zeros, _flat(positions), builder().reshape(weights, (1, weights.size)))


def _reduced(name: str, base: Node, rows: Node, values: Node) -> Node:
    return builder().add(ScatterReduce(OPS[name]), (base, rows, values), base.shape, base.dtype)


def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if type(a) is not Tracer:
        raise recording.unsupported(f"np.{ufunc.__name__}.at on an array that was made with NumPy alone")
    if tracer.is_scalar(a):
        raise TypeError("first operand must be array")
    operands = [] if b is None else [_second_operand(ufunc, a, b)]
    ufunc.at(sample(a), np.empty(0, int), *(np.empty(0, each.dtype) for each in operands))
    if a.ndim > 1 and _is_integer_array(indices):  # whole rows, which are grouped once for all columns
        rows = picks.positions_of(a.shape[:1], indices)
        shape, width = rows.shape + a.shape[1:], math.prod(a.shape[1:])
    else:
        rows = picks.positions_of(a.shape, indices)
        shape, width = rows.shape, 1
    if any(broadcast_shape(each.shape, shape) != shape for each in operands):
        raise ValueError("array is not broadcastable to correct shape")
    if not a.size or not rows.size:
        return
    base, rows = as_node(a), _flat(rows)
    columns = [_columns(builder().broadcast_to(each, shape), width) for each in operands]
    if combined := _combined(ufunc, base.dtype, columns):
        tracer.write(a, _reduced(combined.name, base, rows, combined.values))
        return
    _require_distinct(ufunc, base.dtype, rows, a.size // width)
    positions = flat_positions(builder(), rows, width)
    new = ufunc(Tracer(builder().take(_flat(base), positions)), *map(Tracer, columns))
    tracer.write(a, builder().scatter(base, positions, as_node(new, base.dtype)))


registry.UFUNC_METHODS["at"] = at


def _second_operand(ufunc: np.ufunc, a: Tracer, b: Any) -> Node:
    if NUMPY < (2, 6) or not weak.is_number(b):  # before, a Python number wasn't weakly typed here
        return as_node(b)
    ufunc.at(sample(a), np.empty(0, int), sample(b))
    return as_node(b, loop_dtypes(ufunc, (a, operand(b)), (None,), True, {})[1])


def _columns(values: Node, width: int) -> Node:
    """Of the values as rows of this width."""
    return builder().transpose(builder().reshape(values, (values.size // width, width)), (1, 0))


def _is_integer_array(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.dtype.kind in "iu"


class _Combined(NamedTuple):
    name: str
    values: Node


def _combined(ufunc: np.ufunc, dtype: np.dtype, operands: list[Node]) -> _Combined | None:
    """An op and values that do the same in any order; None if the order of the updates would matter."""
    name = _COMBINERS.get(ufunc, "")
    loop = ufunc.resolve_dtypes((dtype, *(each.dtype for each in operands), None))[-1]
    if name == "add" and dtype.kind == "u" and operands[0].dtype.kind == "i":
        if loop.kind == "f":
            recording.active().doubt = "NumPy adds signed integers to uint64 in float64. Add unsigned ones."
        loop = dtype
    # NumPy casts to the array's dtype after each update, which is harmless only within a kind.
    is_harmless = loop == BOOL or dtype.kind in "fc" or (dtype.kind in "iu" and loop.kind in "iu")
    if not name or not is_harmless:
        return None
    if dtype.kind == "c" and name != "add":
        return None
    if loop.kind == "c" and dtype.kind != "c":
        raise recording.loses_imaginary_part(dtype)
    values = cast(operands[0], folds.accumulator(name, loop))
    if loop.kind not in "fc":
        name = {"fmax": "maximum", "fmin": "minimum"}.get(name, name)
    if dtype.kind in "iu" and loop.kind in "iu" and loop.itemsize > dtype.itemsize:
        if name in ("maximum", "minimum"):
            wraps = np.greater if name == "maximum" else np.less
            limit = np.iinfo(dtype).max if name == "maximum" else np.iinfo(dtype).min
            message = f"np.{ufunc.__name__}.at can't be traced with values that overflow {dtype}. Clip them."
            require_none(as_node(wraps(Tracer(values), limit)), TraceError, message)
        else:
            values = cast(values, dtype)
    return _Combined(name, apply("negative", values) if ufunc is np.subtract else values)


def _require_distinct(ufunc: np.ufunc, dtype: np.dtype, rows: Node, size: int) -> None:
    if (last := _is_last(rows, size)) is not None:
        message = (
            f"np.{ufunc.__name__}.at on {dtype} can't be traced with these operands when an index "
            f"repeats, as the order of the updates would matter. {recording.MOVE_OUT}"
        )
        require_none(apply("invert", last), TraceError, message)


def _flat(node: Node) -> Node:
    return builder().reshape(node, (node.size,))


def _is_last(positions: Node, size: int) -> Node | None:
    values = known.value(Tracer(positions)) if positions.size > 1 else None
    return are_last(builder(), positions, size, values)
