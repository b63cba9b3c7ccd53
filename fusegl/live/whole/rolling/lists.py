"""What can be done with a list that a rolled loop appends to, without making each of its items."""

import operator
from functools import partial
from itertools import islice
from types import BuiltinMethodType
from typing import Any

import numpy as np

from fusegl.live.hooks import Hooks, Thunk, given
from fusegl.trace import either, recording, rows, weak
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Tracer

# Their first argument may as well be an array.
_OF_ARRAYS = (np.array, np.asarray, np.asanyarray, np.sum, np.mean, np.std, np.var, np.min, np.max)
_OF_ARRAYS += (np.argmin, np.argmax, np.median, np.cumsum, np.diff, np.log, np.log10, np.sqrt, np.abs)  # type: ignore[assignment]
_BACKWARDS = slice(None, None, -1)


def is_append(function: Any) -> bool:
    return _method_of_list(function) == "append"


def _method_of_list(function: Any) -> str:
    return (
        function.__name__ if type(function) is BuiltinMethodType and type(function.__self__) is list else ""
    )


def thunk(hooks: Hooks, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Thunk | None:
    name = _method_of_list(function)
    if name == "append" and rows.has_rows(function.__self__):
        return partial(function, *args, **kwargs)
    if name == "reverse" and rows.has_rows(items := function.__self__) and not (args or kwargs):
        return partial(items.__setitem__, slice(None), rows.reversed_items(items))
    if not args or type(args[0]) not in (list, tuple):
        return None
    if function is operator.getitem:
        return _item(hooks, *args)
    if not rows.has_rows(args[0]):
        return None
    if function is len and len(args) == 1:
        return given(rows.length(args[0]))
    if any(function is each for each in _OF_ARRAYS) and kwargs.get("copy") is not False:
        return hooks.call(function, rows.stacked(args[0]), *args[1:], **kwargs)
    return _joined(function, *args, **kwargs) if function in (np.stack, np.vstack, np.concatenate) else None


def _item(hooks: Hooks, items: Any, key: Any) -> Thunk | None:
    if type(key) is Tracer and key._weak and not rows.has_rows(items):
        return _by_index(hooks, items, key)
    if type(key) is int and key < 0 and type(items) is list:
        for opened in recording.active().loops:
            opened.look_back(id(items), -key)
        if rows.has_rows(items):
            for item in islice(rows.from_the_end(items), -key - 1, None):
                return given(item)
    is_backwards = type(key) is slice and all(
        type(each) is not Tracer for each in (key.start, key.stop, key.step)
    )
    if rows.has_rows(items) and is_backwards and key == _BACKWARDS:
        return given(rows.reversed_items(items))
    return None


def _by_index(hooks: Hooks, items: Any, index: Tracer) -> Thunk | None:
    """Among numbers of one type."""
    types = {either.types_of(item) for item in hooks.iterated(items)}
    if len(types) != 1 or len(kinds := types.pop()) != 1:
        return None
    if kinds == {int} and all(type(item) is int for item in items):
        return given(weak.between(as_node(Tracer(as_node(list(items)))[index]), min(items), max(items)))
    return given(either.from_nodes([as_node(hooks.call(np.array, items)()[index])], kinds))


def _joined(function: Any, items: list[Any], axis: Any = 0, **options: Any) -> Thunk | None:
    if options or type(axis) is not int:
        return None
    array: Any = rows.stacked(items)
    if function is np.stack:
        return given(np.moveaxis(array, 0, axis).copy())
    if axis or (function is np.concatenate and array.ndim < 2):
        return None
    if function is np.vstack and array.ndim <= 2:
        return given(array.reshape(len(array), -1))
    return given(array.reshape(-1, *array.shape[2:]))
