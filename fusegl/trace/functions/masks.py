"""Indexing with a traced mask, or with integers that one selected, and `np.nonzero`."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL, INT32, INT64
from fusegl.ir.index import axes
from fusegl.trace import recording, tracer
from fusegl.trace.functions import scatter
from fusegl.trace.functions.parts import keys, picks
from fusegl.trace.functions.parts.selection import Selection, all_values, refuse_use
from fusegl.trace.operands import as_node, assigned, fitted
from fusegl.trace.recording import apply, builder
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer, read


@implements(np.nonzero, method="nonzero")
def nonzero(a: Tracer) -> Any:
    if not a.ndim or tracer.known_value(a) is not None:
        return tracer.on_host("np.nonzero", np.nonzero, (a,), {})
    mask, coords = as_node(a, BOOL), (builder().index(a.shape, coord) for coord in axes(a.shape))
    return tuple(Selection(mask, Tracer(recording.cast(each, INT64)).flatten(), 0) for each in coords)


@implements(np.flatnonzero)
def flatnonzero(a: Tracer) -> Any:
    return nonzero(a.flatten())[0]


def is_lazy(key: Any) -> bool:
    return any(
        type(item) is Selection
        or (type(item) is Tracer and keys.is_mask(item) and tracer.known_value(item) is None)
        for item in keys.as_tuple(key)
    )


def select(a: Tracer, key: Any) -> Selection:
    if found := _by_selections(a, key):
        first, key, axis = found
        return Selection(first._mask, a[key], axis)
    _, selection = _by_mask(a, key) or refuse_use()
    return selection


def assign(a: Tracer, key: Any, value: Any) -> bool:
    """Carries out `a[key] = value` if that can be done without counting what a mask selects."""
    if found := _by_selections(a, key):
        _scatter(a, *found, value)
        return True
    if not any(map(keys.is_mask, keys.as_tuple(key))) or not (masked := _by_mask(a, key)):
        return False
    part, old = masked
    if not old._lines_up(value):
        return False
    new = assigned(all_values(value), a.dtype)
    if len(new.shape) > 1 and old.ndim == 1 and len(keys.as_tuple(key)) == 1:
        raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
    new = builder().broadcast_to(fitted(new, old._values.shape), old._values.shape)
    kept = builder().reshape(old._mask, old._mask.shape + (1,) * old._after)
    tracer.write(part, apply("where", kept, builder().reshape(new, part.shape), read(part)))
    return True


def _by_mask(a: Tracer, key: Any) -> tuple[Tracer, Selection] | None:
    """For a key whose only array is a mask: the view that it selects from, and the selection."""
    items = [item for item, _ in keys.spelled_out(a.shape, key)]
    arrays = [i for i, item in enumerate(items) if isinstance(item, np.ndarray) or keys.is_mask(item)]
    if len(arrays) != 1:
        return None
    before, mask, after = items[: arrays[0]], items[arrays[0]], items[arrays[0] + 1 :]
    ellipsis = [] if any(item is Ellipsis for item in items) else [...]
    part = a[(*before, *[slice(None)] * mask.ndim, *after, *ellipsis)]
    start, axis = sum(item is None or type(item) is slice for item in before), picks.first_axis(items)
    part = np.moveaxis(part, range(start, start + mask.ndim), range(axis, axis + mask.ndim))
    shape = (*part.shape[:axis], mask.size, *part.shape[axis + mask.ndim :])
    return part, Selection(as_node(mask), Tracer(builder().reshape(read(part), shape)), axis)


def _by_selections(a: Tracer, key: Any) -> tuple[Selection, tuple[Any, ...], int] | None:
    """For a key with selected integers: one of them, the key for all elements, and the mask's axis."""
    key = keys.as_tuple(key)
    first = next((item for item in key if type(item) is Selection), None)
    if first is None:
        return None
    if not all(map(first._lines_up, key)) or any(getattr(item, "dtype", None) == BOOL for item in key):
        refuse_use()
    key = tuple(item._filled(0) if type(item) is Selection else item for item in key)
    items = keys.parse(a.shape, key)
    width = max(np.ndim(item) for item in items if picks.is_pick(item))
    return first, key, picks.first_axis(items) + width - 1 - first._after


def _scatter(a: Tracer, first: Selection, key: Any, axis: int, value: Any) -> None:
    targets = Selection(first._mask, Tracer(picks.positions_of(a.shape, key)), axis)
    if not targets._lines_up(value):
        refuse_use()
    new = fitted(assigned(all_values(value), a.dtype), targets._values.shape)
    tracer.write(a, scatter.assign(read(a), as_node(targets._filled(-1), INT32), new))
