"""What goes between the brackets of `a[key]`.

A parsed key is a list of items. A `range`, a `Window`, an `int` and an integer array, traced or not, each
stand for an axis of `a`. `None` and a `bool` add an axis. `Ellipsis` has been spelled out, and stays as a
separator.
"""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Full
from fusegl.ir.shape import Shape
from fusegl.trace import floats, recording, tracer, weak
from fusegl.trace.decisions import decided
from fusegl.trace.operands import operand
from fusegl.trace.recording import cast, require_between
from fusegl.trace.tracer import Tracer

_PLAIN_ENDS = {int, type(None)}


@dataclass
class Window:
    """A slice that starts at a traced position."""

    shift: Node  # an int32 to add to each of `first`
    shifts: int  # how many values it can take
    first: range

    def __len__(self) -> int:
        return len(self.first)


def as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_mask(item: Any) -> bool:
    return type(item) in (Tracer, np.ndarray) and item.dtype == BOOL


def converted(item: Any) -> Any:
    """`None`, `Ellipsis`, a slice, an int, or an array of integers or booleans."""
    item = floats.pin(item)
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if not isinstance(item, Tracer | np.ndarray | np.generic | bool) and hasattr(item, "__index__"):
        return operator.index(item)
    if not isinstance(item, str | float):
        array = operand(item)
        if not isinstance(item, np.ndarray) and not array.size:
            return array.astype(int)
        if array.dtype.kind in "iu" and tracer.is_scalar(item):
            is_known = type(array) is not Tracer or not tracer.read(array).varies
            return int(array) if is_known else array
        if array.dtype.kind in "biu":
            return array
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
        "arrays are valid indices"
    )


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if is_mask(item) else 1


def spelled_out(shape: Shape, key: Any) -> list[tuple[Any, int]]:
    """Each converted item with the first axis that it stands for, and slices for the axes left out."""
    items = [converted(item) for item in as_tuple(key)]
    widths = list(map(_axes_taken, items))
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if sum(widths) > len(shape):
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {sum(widths)} were indexed"
        )
    if not any(widths):
        np.empty(())[tuple(np.True_ for item in items if is_mask(item))]  # NumPy limits their number
    placed, axis = [], 0
    for item, width in zip(items, widths, strict=True):
        if is_mask(item) and item.shape != shape[axis : axis + width]:
            raise IndexError(
                f"boolean index did not match indexed array: its shape is {item.shape}, "
                f"and that of the axes is {shape[axis : axis + width]}"
            )
        placed.append((item, axis))
        if item is Ellipsis:
            width = len(shape) - sum(widths)
            placed += [(slice(None), axis + each) for each in range(width)]
        axis += width
    return placed + [(slice(None), each) for each in range(axis, len(shape))]


def plain(shape: Shape, key: Any) -> list[Any] | None:
    """A quick `parse` for the commonest keys, which hold only valid ints and slices of ints."""
    given = key if type(key) is tuple else (key,)
    if not 0 < len(given) <= len(shape):
        return None
    items: list[Any] = []
    for item, extent in zip(given, shape, strict=False):
        if type(item) is int and -extent <= item < extent:
            items.append(item % extent)
        elif type(item) is slice and {type(item.start), type(item.stop), type(item.step)} <= _PLAIN_ENDS:
            items.append(range(extent)[item])
        else:
            return None
    return items + [range(extent) for extent in shape[len(given) :]]


def parse(shape: Shape, key: Any) -> list[Any]:
    if (quick := plain(shape, key)) is not None:
        return quick
    items: list[Any] = []
    for item, axis in spelled_out(shape, key):
        if type(item) is slice:
            items.append(_window(item, shape[axis]) or range(shape[axis])[item])
        elif type(item) is int:
            require_inside(item, item, shape[axis], axis)
            items.append(item % shape[axis])
        elif is_mask(item):
            mask = tracer.known_value(item) if type(item) is Tracer else item
            if mask is None:
                raise recording.shaped_by_data("This use of x[mask]")
            items += mask.nonzero() if mask.ndim else [bool(mask)]
        else:
            items.append(item)
    return items


def _window(item: slice, extent: int) -> Window | None:
    """None for a slice that doesn't move."""
    start, stop = item.start, item.stop
    if type(start) is not Tracer and type(stop) is not Tracer:
        return None
    if not any(type(end) is Tracer and tracer.read(end).varies for end in (start, stop)):
        return None
    span = _distance(start, stop)
    if span is None or not 0 < span <= extent or not range(0, span, item.step or 1):
        raise recording.refuse(
            "A slice at a traced position must keep its length, as x[i : i + 3] does. "
            "Otherwise keep the full shape, and mask it with np.where."
        )
    known = weak.bounds(start)
    if not known or known.low < 0 or known.high > extent - span:
        message = "A slice at a traced position must stay inside the axis, or its length would change."
        # A rolled loop is split where that changes, so that a short last batch is traced by itself.
        for test in (start >= 0, start <= extent - span):
            if decided(test) is False and not any(each.tests for each in recording.active().loops):
                raise recording.refuse(message)
        require_between(tracer.read(start), 0, extent - span + 1, TraceError, message)
    return Window(cast(tracer.read(start), INT32), extent - span + 1, range(0, span, item.step or 1))


def _distance(start: Any, stop: Any) -> int | None:
    if not all(type(end) is Tracer and not end.shape and end.dtype.kind in "iu" for end in (start, stop)):
        return None
    if (first := weak.bounds(start)) and (last := weak.bounds(stop)):
        return last.constant - first.constant if first.terms == last.terms else None
    node, first_node = tracer.read(stop), tracer.read(start)
    is_offset = node.applies("add") and node.args[0] is first_node
    if is_offset and isinstance(node.args[1].op, Full) and node.dtype.itemsize >= 4:
        return int(node.args[1].op.value)
    return None


def require_inside(low: int, high: int, extent: int, axis: int) -> None:
    if low < -extent or high >= extent:
        index = high if high >= extent else low
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
