"""`a[key]` and `a[key] = value`."""

from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.shape import Shape
from fusegl.trace import known, overlaps, recording, tracer
from fusegl.trace.functions import masks, scatter
from fusegl.trace.functions.parts import keys, picks, spans
from fusegl.trace.operands import assigned, fitted, hollow
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer, read


@implements(method="__getitem__")
def getitem(a: Tracer, key: Any) -> Any:
    if (items := keys.plain(a.shape, key)) is not None:
        return _part(a, items)
    if masks.is_lazy(key):
        return masks.select(a, key)
    if (span := spans.of(a, key)) is not None:
        return span
    items = keys.parse(a.shape, key)
    if picks.is_basic(items):
        return _part(a, items)
    shape, coords, leads = picks.coordinates(a.shape, items)
    node = builder().gather(read(a), coords) if coords else read(a)
    # NumPy lays the result out with the index arrays' axes first, and the others in the order they had.
    in_c_order = leads and all(map(tracer.keeps_c_order, [a, *keys.as_tuple(key)]))
    return Tracer(
        builder().broadcast_to(node, shape),
        scalar=_is_element(shape, items),
        dtype=a.dtype if shape else None,
        contiguous=in_c_order or sum(extent > 1 for extent in shape) <= 1,
    )


def _part(a: Tracer, items: list[Any]) -> Tracer:
    part = tracer.view(a, picks.sliced(tracer.layout(a), items))
    return Tracer(read(part), scalar=True) if _is_element(part.shape, items) else part


@implements(method="__setitem__")
def setitem(a: Tracer, key: Any, value: Any) -> None:
    if tracer.is_scalar(a):
        raise TypeError(f"'numpy.{a.dtype.type.__name__}' object does not support item assignment")
    if masks.assign(a, key, value):
        return
    if (span := spans.of(a, key)) is not None:
        span.assign(value)
        return
    items = keys.parse(a.shape, key)
    if picks.is_basic(items):
        part = tracer.view(a, picks.sliced(tracer.layout(a), items))
        if not overlaps.is_same_view(part, value):  # as after `a[key] += 1`, which has been written already
            overlaps.before_assignment(part, value)
            node = assigned(value, a.dtype)
            if node.shape and _is_element(part.shape, items):
                np.empty(1, a.dtype)[0] = hollow(node)  # NumPy says whether one element takes an array
            if type(value) is Tracer and tracer.is_scalar(value) and a.dtype.kind == "i":
                _require_fit(value, a.dtype)
            tracer.write(part, fitted(node, part.shape))
        return
    targets = picks.positions(a.shape, items)
    _put(a, targets, fitted(assigned(value, a.dtype), targets.shape))


def _put(a: Tracer, targets: Node, values: Node) -> None:
    """Writes at flat positions. Of the values for one position, the last wins."""
    may_repeat = values.size == 1 and scatter.may_repeat(values)
    fixed = None if may_repeat else known.fixed_values(targets)
    never_race = may_repeat or (fixed is not None and np.unique(fixed).size == fixed.size)
    assign = builder().scatter if never_race else scatter.assign
    tracer.write(a, assign(read(a), targets, values))


def _require_fit(scalar: Any, dtype: np.dtype) -> None:
    """NumPy stores a scalar in a signed array through a Python int, so it raises where a cast would wrap."""
    limits, message = np.iinfo(dtype), f"a number is out of bounds for {dtype}"
    if scalar.dtype.kind == "f":
        recording.require_none(read(scalar != scalar), ValueError, "cannot convert float NaN to integer")
        whole = np.trunc(scalar.astype(np.promote_types(scalar.dtype, np.float32)))
        recording.require_none(read((whole < limits.min) | (whole >= -limits.min)), OverflowError, message)
    elif scalar.dtype.kind != "b":
        recording.require_between(read(scalar), limits.min, limits.max + 1, OverflowError, message)


def _is_element(shape: Shape, items: list[Any]) -> bool:
    return not shape and not any(item is Ellipsis for item in items)
