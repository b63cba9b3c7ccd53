"""The transposes of gathers and scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fusegl.ir.composites.duplicates import is_within, only
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.dtypes import FLOAT16, FLOAT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes, flatten, unflatten
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import DynamicIota, Full, Iota, Scatter, Update
from fusegl.ir.shape import Shape
from fusegl.ir.transposes.strides import are_apart, strides_of

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus

_SMALL_SHARE = 4


def of_gather(b: Calculus, cotangent: Node, coords: Sequence[Node], shape: Shape) -> Node:
    if slot := _as_slot(b, coords, cotangent.shape, shape):
        return b.scatter(b.full(shape, 0, cotangent.dtype), slot, cotangent)
    whole = _whole_axes(coords, cotangent.shape, shape)
    rows = b.value(b.integer(0))
    for coord, extent in zip(coords[: len(coords) - whole], shape, strict=False):
        rows = rows * extent + b.value(b.clamped(coord, extent))
    outer = cotangent.shape[: len(cotangent.shape) - whole]
    return scatter_add(b, cotangent, b.broadcast_to(rows.node, outer + (1,) * whole), shape)


def scatter_add(b: Calculus, values: Node, rows: Node, shape: Shape) -> Node:
    """Each of `rows` takes an equal run of the values."""
    columns = b.transpose(b.reshape(values, (rows.size, values.size // rows.size)), (1, 0))
    columns = b.cast(columns, FLOAT32) if values.dtype == FLOAT16 else columns
    args = b.full(shape, 0, values.dtype), b.reshape(rows, (rows.size,)), columns
    return b.add(ScatterReduce(OPS["add"]), args, shape, values.dtype)


def _as_slot(b: Calculus, coords: Sequence[Node], own: Shape, shape: Shape) -> Node | None:
    """The flat positions, if they are a slice at traced indices, in which no two are the same."""
    first = coords[0]
    if not all(
        isinstance(each.op, DynamicIota) and (each.args, each.shape) == (first.args, own) for each in coords
    ):
        return None
    extents = first.op_as(DynamicIota).extents
    flat = flatten([each.op.indices[0] for each in coords], shape)
    strides = strides_of(flat)
    if strides is None:
        return None
    inner = [stride for stride in strides if stride.axis >= len(extents)]
    is_distinct = are_apart(inner) and math.prod(stride.extent for stride in inner) == math.prod(own)
    if not is_distinct:
        return None
    slot, size = b.slot(own, flat, first.args, extents), math.prod(shape)
    # A scatter trusts a slot to be in range. That of x[i:] is as long as it ever gets, and so passes the end.
    return slot if flat.low >= 0 and flat.high < size else only(b, is_within(b, slot, size), slot)


def _whole_axes(coords: Sequence[Node], own: Shape, shape: Shape) -> int:
    """How many of the last axes are taken as they are, as in `table[rows]`."""
    count = 0
    while count < min(len(own), len(shape) - 1):
        axis, coord = -1 - count, coords[-1 - count]
        is_whole = coord.shape == (shape[axis],) + (1,) * count and coord.op == Iota(axes(coord.shape)[0])
        others = (each.shape[axis] for each in coords[:axis] if len(each.shape) > count)
        if not is_whole or own[axis] != shape[axis] or any(extent > 1 for extent in others):
            break
        count += 1
    return count


def picked(b: Calculus, array: Node, positions: Node) -> Node:
    """Its elements at these flat positions, or 0 for those out of range."""
    if isinstance(op := positions.op, DynamicIota):
        coords = unflatten(op.expression, array.shape)
        found = [b.slot(positions.shape, coord, positions.args, op.extents) for coord in coords]
        return b.gather(array, found) if found else b.broadcast_to(array, positions.shape)
    values = b.gather(b.reshape(array, (array.size,)), [positions])
    return b.apply("where", is_within(b, positions, array.size), values, b.constant(0, array.dtype))


def plus(b: Calculus, total: Node, term: Node) -> Node:
    """A term that is 0 nearly everywhere is added in place, or a loop over rows would take quadratic time."""
    if _is_sparse(total) and not _is_sparse(term):
        total, term = term, total
    if not _is_sparse(term):
        return b.apply("add", total, term)
    values = term.args[-1]
    if isinstance(term.op, Update):
        return b.update(total, term.op.box, b.apply("add", b.part(total, term.op.box), values))
    if isinstance(term.op, Scatter):
        values = b.apply("add", picked(b, total, term.args[1]), values)
    return b.add(term.op, (total, term.args[1], values), total.shape, total.dtype)


def _is_sparse(node: Node) -> bool:
    is_small = isinstance(node.op, Update) and node.args[1].size * _SMALL_SHARE <= node.size
    is_change = is_small or isinstance(node.op, Scatter) or node.op == ScatterReduce(OPS["add"])
    return is_change and _is_zero(node.args[0])


def _is_zero(node: Node) -> bool:
    if node.dtype.kind == "c":
        return node.label == "complex" and all(map(_is_zero, node.args))
    return isinstance(node.op, Full) and node.op.value == 0
