"""A slice whose length follows a loop's index, as in `a[i, :i]`. It is its longest self, with a mask."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.trace import overlaps, recording, tracer, weak
from fusegl.trace.functions.parts import keys
from fusegl.trace.functions.parts.selection import Selection, all_values, refuse_use
from fusegl.trace.layout import Layout, Shift
from fusegl.trace.operands import as_node, assigned, fitted, sample
from fusegl.trace.recording import apply, builder, compare, integer
from fusegl.trace.tracer import Tracer, read


class Span(Selection):
    """Unlike other selections it is a view: it sees later writes to its array, and can make them."""

    def __init__(self, mask: Node, longest: Tracer, axis: int, *, stays_inside: bool) -> None:
        super().__init__(mask, tracer.view(longest, tracer.layout(longest), writable=False), axis)
        self._longest, self._stays_inside = longest, stays_inside

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is np.flip and len(args) == self.ndim == 1 and not kwargs:
            return _Backwards(self)
        outs = kwargs.get("out", ())
        if not any(type(out) is Span for out in outs):
            return super().call(function, args, kwargs)
        if len(outs) > 1 or len(kwargs) > 1:
            refuse_use()
        result = function(*args)
        np.add(sample(result), sample(result), out=sample(outs[0]))  # NumPy checks the cast
        outs[0].assign(result)
        return outs[0]

    def __ipow__(self, exponent: Any) -> Any:
        return self.call(np.power, (self, exponent), {"out": (self,)})

    def __getitem__(self, key: Any) -> Selection:
        is_backwards = type(key) is slice and key.start is key.stop is None and key.step == -1
        return _Backwards(self) if is_backwards and self.ndim == 1 else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        is_everything = key is Ellipsis or (type(key) is slice and key == slice(None))
        if not is_everything:
            refuse_use()
        self.assign(value)

    def assign(self, value: Any) -> None:
        target = self._longest
        if not self._lines_up(value):
            refuse_use()
        if type(value) is Span and overlaps.is_same_view(target, value._longest):
            return  # as after `a[:i] += 1`
        overlaps.before_assignment(target, all_values(value))
        new = fitted(assigned(all_values(value), self.dtype), target.shape)
        if self._stays_inside:
            tracer.write(target, apply("where", as_node(self._kept), new, read(target)))
            return
        if tracer.is_reinterpreted(target):
            refuse_use()
        kept, every = as_node(self._kept), tracer.layout(target).positions()
        positions = apply("where", kept, every, integer(-1))  # a scatter leaves out what is out of range
        whole = tracer.view(target, Layout.whole(target._storage.shape))
        tracer.write(whole, builder().scatter(read(whole), positions, new))


class _Backwards(Selection):
    """A vector's span from its end. It sees later writes, but can't make any."""

    def __init__(self, span: Span) -> None:
        self._span, self._mask, self._axis = span, span._mask, 0
        self.dtype, self.ndim = span.dtype, 1

    @property
    def _values(self) -> Tracer:  # type: ignore[override]
        numbers, length = self._mask.args
        positions = apply("subtract", apply("subtract", length, integer(1)), numbers)
        return Tracer(builder().gather(read(self._span._values), [positions]))

    __getitem__ = __setitem__ = __ipow__ = refuse_use


def of(a: Tracer, key: Any) -> Span | None:
    """None unless the key has one such slice, and gives a view."""
    items = list(keys.as_tuple(key))
    moving = [i for i, item in enumerate(items) if type(item) is slice and _changes_length(item)]
    if len(moving) != 1 or any(isinstance(item, np.ndarray | list | tuple | bool) for item in items):
        return None
    ends, whole = items[moving[0]], slice(None)
    items[moving[0]] = whole
    spelled = [item for item, _ in keys.spelled_out(a.shape, tuple(items))]
    before = takewhile(lambda item: item is not whole, spelled)
    axis = sum(item is None or type(item) is slice for item in before)
    return _span(a[tuple(items)], axis, ends)


def _changes_length(item: slice) -> bool:
    if Tracer not in (type(item.start), type(item.stop)):
        return False
    if type(item.step) is Tracer or item.step not in (None, 1):
        return False
    start, stop = (weak.bounds(0 if each is None else each) for each in (item.start, item.stop))
    return bool(start and stop and start.terms != stop.terms)


def _span(array: Tracer, axis: int, ends: slice) -> Span | None:
    extent = array.shape[axis]
    start, stop = _resolved(ends.start, 0, extent), _resolved(ends.stop, extent, extent)
    first, last = weak.bounds(start), weak.bounds(stop)
    if not first or not last or min(first.low, last.low) < 0 or max(first.high, last.high) > extent:
        return None
    length, layout = last - first, tracer.layout(array)
    if length.high < 2:
        return None
    masks, stride = recording.active().masks, layout.strides[axis]
    if length not in masks:
        masks[length] = compare("less", builder().positions((length.high,)), as_node(stop - start, INT32))
    layout = replace(layout, shape=(*array.shape[:axis], length.high, *array.shape[axis + 1 :]))
    if type(start) is int:
        layout = replace(layout, offset=layout.offset + start * stride)
    else:
        shift = Shift(as_node(start, INT32), first.high + 1, stride)
        layout = replace(layout, shifts=(*layout.shifts, shift))
    stays_inside = first.high + length.high <= extent
    return Span(masks[length], tracer.view(array, layout), axis, stays_inside=stays_inside)


def _resolved(end: Any, default: int, extent: int) -> Any:
    """An end of a slice, counted from the start of the axis unless it is traced."""
    if end is None:
        return default
    return slice(end).indices(extent)[1] if type(end) is int else end
