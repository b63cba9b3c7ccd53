"""Reductions over any axes, on nodes."""

import math
from collections.abc import Collection

import numpy as np

from fusegl.ir.dtypes import FLOAT16, FLOAT32, INT32, real_of
from fusegl.ir.graph import Node
from fusegl.ir.ops import extremes, identity
from fusegl.ir.shape import Shape
from fusegl.trace.recording import active, apply, builder, cast, compare, constant, integer

_EXACT = ("maximum", "minimum", "fmax", "fmin")


def accumulator(name: str, dtype: np.dtype) -> np.dtype:
    """The dtype in which this op gathers up a `dtype`."""
    if name not in _EXACT:
        doubt_float16(dtype)
    return FLOAT32 if dtype == FLOAT16 else dtype


def doubt_float16(dtype: np.dtype) -> None:
    """We sum float16 in float32. NumPy does so only for some layouts, and otherwise stalls at 2048."""
    if dtype == FLOAT16:
        active().doubt = "NumPy may round a float16 sum or product at each step. Compute it in float32."


def widened(name: str, node: Node, dtype: np.dtype, count: int) -> Node:
    """`node` in the dtype that is best for combining `count` of its elements into a `dtype`."""
    if name == "add" and node.dtype.kind not in "fc" and dtype.kind != "c" and dtype.itemsize == 8:
        low, high = extremes(node.dtype)
        if count * max(-low, high) < 1 << 31:
            return cast(node, INT32)
    return cast(cast(node, dtype), accumulator(name, dtype))


def masked(name: str, node: Node, mask: Node) -> Node:
    """`node` with the op's identity where `mask` is false."""
    return apply("where", mask, node, constant(identity(name, node.dtype), node.dtype))


def kept(shape: Shape, over: Collection[int]) -> Shape:
    """The shape that `keepdims` gives."""
    return tuple(1 if axis in over else extent for axis, extent in enumerate(shape))


def to_end(node: Node, over: Collection[int]) -> Node:
    return builder().transpose(node, sorted(range(len(node.shape)), key=lambda axis: axis in over))


def in_rows(node: Node, over: Collection[int]) -> Node:
    """With the axes in `over` as one, at the end."""
    outer = tuple(extent for axis, extent in enumerate(node.shape) if axis not in over)
    return builder().reshape(to_end(node, over), (*outer, math.prod(node.shape[axis] for axis in over)))


def position(name: str, rows: Node) -> Node:
    """Of each row's first maximum or minimum, or of its first NaN."""
    extent = rows.shape[-1]
    if rows.dtype.kind == "c":  # the imaginary parts break ties
        real, imag = (apply(part, rows, dtype=real_of(rows.dtype)) for part in ("real", "imag"))
        is_nan = compare("isnan", rows)
        leads = _is_extreme(name, apply("where", is_nan, constant(np.nan, real.dtype), real))
        keys = masked(name, apply("where", is_nan, constant(np.nan, real.dtype), imag), leads)
        found = apply("bitwise_and", leads, _is_extreme(name, keys))
    else:
        found = _is_extreme(name, rows)
    candidates = apply("where", found, builder().positions((extent,)), integer(extent - 1))
    return fold("minimum", candidates, [len(rows.shape) - 1])


def _is_extreme(name: str, rows: Node) -> Node:
    best = builder().reshape(fold(name, rows, [len(rows.shape) - 1]), (*rows.shape[:-1], 1))
    found = compare("greater_equal" if name == "maximum" else "less_equal", rows, best)
    if rows.dtype.kind == "f":  # `best` may be NaN, which nothing reaches
        found = apply("bitwise_or", found, compare("isnan", rows))
    return found


def fold(name: str, node: Node, over: Collection[int]) -> Node:
    if name in _EXACT and active().is_differentiated:  # so that ties share a derivative evenly
        return builder().reduce(name, in_rows(node, over), identity(name, node.dtype))
    return builder().fold(name, node, over)
