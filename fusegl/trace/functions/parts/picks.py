"""Which elements a parsed key picks: as a view, as coordinates, or as flat positions."""

import math
from typing import Any

import numpy as np

from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.trace import known, tracer, weak
from fusegl.trace.functions.parts.keys import Window, parse, require_inside
from fusegl.trace.layout import Layout, Shift
from fusegl.trace.operands import as_node
from fusegl.trace.recording import apply, builder, cast, compare, constant, integer, require_between
from fusegl.trace.tracer import Tracer


def is_basic(items: list[Any]) -> bool:
    """Whether the key gives a view."""
    return not any(type(item) is bool or isinstance(item, np.ndarray) for item in items)


def sliced(layout: Layout, items: list[Any]) -> Layout:
    pairs, offset, shifts = [], layout.offset, layout.shifts
    unused = enumerate(layout.pairs)
    for item in items:
        if item is None:
            pairs.append((1, 0))
        elif item is not Ellipsis:
            axis, (extent, stride) = next(unused)
            if type(item) is Window:
                shifts, item = (*shifts, Shift(item.shift, item.shifts, stride)), item.first
            if type(item) is range:
                pairs.append((len(item), stride * item.step))
                offset += stride * item.start
            elif type(item) is int:
                offset += stride * item
            else:
                shifts = (*shifts, Shift(_checked(item, extent, axis), extent, stride))
    shape, strides = zip(*pairs, strict=True) if pairs else ((), ())
    return Layout(shape, strides, offset, shifts)


def is_pick(item: Any) -> bool:
    """Whether, in a key with an index array, the item counts as one."""
    return item is not None and item is not Ellipsis and type(item) not in (range, slice, Window)


def first_axis(items: list[Any]) -> int:
    """Where the index arrays' axes go: in their place if they stand together, else first."""
    places = [i for i, item in enumerate(items) if is_pick(item)]
    are_together = places and places[-1] - places[0] == len(places) - 1
    return sum(item is not Ellipsis for item in items[: places[0]]) if are_together else 0


def coordinates(source: Shape, items: list[Any]) -> tuple[Shape, list[Node], bool]:
    """The result's shape; int32 coordinates that broadcast to it; whether the picked axes come first."""
    shapes = [(int(item),) if type(item) is bool else np.shape(item) for item in items if is_pick(item)]
    try:
        picked = broadcast_shape(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    others = [
        1 if item is None else len(item) for item in items if item is None or type(item) in (range, Window)
    ]
    position = first_axis(items)
    shape = (*others[:position], *picked, *others[position:])
    free = iter([*range(position), *range(position + len(picked), len(shape))])
    coords: list[Node] = []
    for item in items:
        if item is None:
            next(free)
        elif type(item) in (range, Window):
            own = (len(item),) + (1,) * (len(shape) - 1 - next(free))
            first = item.first if type(item) is Window else item
            fixed = builder().index(own, axes(own)[0] * first.step + first.start)
            coords.append(fixed if item is first else apply("add", fixed, item.shift))
        elif type(item) is int:
            coords.append(builder().index((), Index(item)))
        elif item is not Ellipsis and type(item) is not bool:
            axis = len(coords)
            node = _checked(item, source[axis], axis) if math.prod(picked) else as_node(item, INT32)
            coords.append(builder().reshape(node, node.shape + (1,) * (len(others) - position)))
    return shape, coords, position == 0


def positions_of(shape: Shape, key: Any) -> Node:
    """The flat int32 positions of `a[key]`, in its shape. Those out of range make the call raise."""
    return positions(shape, parse(shape, key))


def positions(source: Shape, items: list[Any]) -> Node:
    """The flat int32 positions of the elements."""
    shape, coords, _ = coordinates(source, items)
    flat = coords[0] if coords else integer(0)
    for coord, extent in zip(coords[1:], source[1:], strict=True):
        flat = apply("add", apply("multiply", flat, integer(extent)), coord)
    return builder().broadcast_to(flat, shape)


def _checked(indices: Any, extent: int, axis: int = 0) -> Node:
    """Integers as int32 coordinates, with the negative ones counted from the end."""
    if not indices.size:
        return builder().full(indices.shape, 0, INT32)
    values = known.fixed_values(tracer.read(indices)) if type(indices) is Tracer else indices
    if values is not None:
        require_inside(int(values.min()), int(values.max()), extent, axis)
        if type(indices) is not Tracer:
            return constant(values.astype(INT32) % extent, INT32)
    node = tracer.read(indices)
    if (bounds := weak.bounds(indices)) and -extent <= bounds.low and bounds.high < extent:
        values = np.array([bounds.low, bounds.high])
    if values is None:
        message = f"an index is out of bounds for axis {axis} with size {extent}"
        require_between(node, -extent, extent, IndexError, message)
    narrow = cast(node, INT32)
    if node.dtype.kind == "u" or (values is not None and values.min() >= 0):
        return narrow
    is_negative = compare("less", narrow, integer(0))
    return apply("where", is_negative, apply("add", narrow, integer(extent)), narrow)
