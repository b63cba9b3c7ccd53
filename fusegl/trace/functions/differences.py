"""Differences, and the calculus that is built on them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusegl.ir.dtypes import BOOL, FLOAT64
from fusegl.trace.functions.parts.samples import UNSET, tiny
from fusegl.trace.operands import as_node, flat, operand, traced
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as


def slab(value: Any, a: Any, axis: int) -> Any:
    """A scalar as one more element along an axis of `a`; an array as it is."""
    node, shape = as_node(value), list(a.shape)
    shape[axis] = 1
    return Tracer(node if node.shape else builder().broadcast_to(node, tuple(shape)))


def _cut(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    box = [range(extent) for extent in a.shape]
    box[axis] = box[axis][start:stop]
    return Tracer(builder().part(as_node(a), box))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = UNSET, append: Any = UNSET) -> Any:
    np.diff(tiny(a), n, axis)
    if n == 0:
        return a
    a = traced(a)
    if prepend is not UNSET or append is not UNSET:
        a = np.concatenate([slab(each, a, axis) for each in (prepend, a, append) if each is not UNSET], axis)
    difference = np.not_equal if a.dtype == BOOL else np.subtract
    for _ in range(n):
        a = difference(_cut(a, axis, 1, None), _cut(a, axis, None, -1))
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    dtype = np.ediff1d(tiny(ary), tiny(to_end), tiny(to_begin)).dtype
    parts = to_begin, diff(flat(ary)), to_end
    return np.concatenate([flat(traced(each, dtype)) for each in parts if each is not None])


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = traced(y)
    if x is not None:
        x = traced(x)
        if x.ndim == 1:
            dx = _on_axis(diff(x), normalize_axis_index(axis, y.ndim), y.ndim)
        else:
            dx = diff(x, axis=axis)
    return np.sum(operand(dx) * (_cut(y, axis, 1, None) + _cut(y, axis, None, -1)) / 2.0, axis)


def _on_axis(vector: Any, axis: int, ndim: int) -> Any:
    return Tracer(builder().reshape(as_node(vector), (vector.size, *[1] * (ndim - axis - 1))))


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = _as_floats(traced(f))
    over = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [operand(each) for each in varargs] or [1.0]
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(over)
    if len(spacings) != len(over):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [_slope(f, axis, spacing, edge_order) for axis, spacing in zip(over, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _as_floats(a: Any) -> Any:
    return a.astype(FLOAT64) if a.dtype.kind in "iu" else a


def _gaps(positions: Any) -> Any:
    if NUMPY < (2, 6) or positions.dtype.kind not in "iu":
        return diff(_as_floats(positions))
    steps = diff(positions.astype(np.uint64))  # exact, where float64 would round large coordinates
    return np.where(positions[1:] < positions[:-1], -_as_floats(-steps), _as_floats(steps))


def _slope(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    if f.shape[axis] < edge_order + 1:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, "
            "at least (edge_order + 1) elements are required."
        )

    def values(start: int, stop: int | None) -> Any:
        return _cut(f, axis, start, stop)

    before, here, after = values(0, -2), values(1, -1), values(2, None)
    if getattr(spacing, "ndim", 0):
        if spacing.shape != (f.shape[axis],):
            raise ValueError("distances must be scalars, or 1d and as long as the corresponding dimension")
        gaps = _on_axis(_gaps(traced(spacing)), axis, f.ndim)
        left, right = _cut(gaps, 0, None, -1), _cut(gaps, 0, 1, None)
        first, second, next_to_last, last = (_cut(gaps, 0, i, i + 1 or None) for i in (0, 1, -2, -1))
        # Each value has one weight, or an infinite one would be subtracted from itself.
        uneven = (
            -right / (left * (left + right)) * before
            + (right - left) / (left * right) * here
            + left / (right * (left + right)) * after
        )
        # Even gaps leave the middle value out altogether, which shows when it is NaN.
        middle = np.where(np.all(gaps == first), (after - before) / (2.0 * first), uneven)
        if as_node(gaps).varies:  # a change in the positions makes them uneven
            middle = differentiated_as(middle, lambda: uneven)
    else:
        first = second = next_to_last = last = spacing
        middle = (after - before) / (2.0 * spacing)
    start, end = (values(1, 2) - values(0, 1)) / first, (values(-1, None) - values(-2, -1)) / last
    if edge_order != 1:  # the parabola through three points: carry on the change from one slope to the next
        start = start + (start - (values(2, 3) - values(1, 2)) / second) * (first / (first + second))
        end = end + (end - (values(-2, -1) - values(-3, -2)) / next_to_last) * (last / (last + next_to_last))
    return np.concatenate([traced(each, f.dtype) for each in (start, middle, end)], axis)
