"""Finds a call's plan in a few microseconds, if its arguments are only host arrays and numbers."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

_BY_VALUE = frozenset({int, bool, str, type(None)})
_MOST_ITEMS, _DEEPEST = 256, 4


class Flat(NamedTuple):
    """As `Arguments`, with another key."""

    key: Hashable
    arrays: list[Any]
    floats: list[float]
    broadcast: int  # the most elements that its arrays could broadcast to
    is_nested: bool  # so `arrays` and `floats` lack some, and only NumPy can make the call


def flat(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flat | None:
    key: list[Any] = []
    arrays, floats, broadcast, is_nested = [], [], 1, False
    values: tuple[Any, ...] = (*args, kwargs) if kwargs else args
    for each in values:
        kind = type(each)
        if kind is np.ndarray:
            key.append((each.shape, each.dtype, each.flags.c_contiguous))
            broadcast *= each.size
            arrays.append(each)
        elif kind is float:
            key.append(kind)
            floats.append(each)
        elif kind in _BY_VALUE:
            key.append((kind, each))
        elif issubclass(kind, np.number):
            key.append((kind, each.dtype))
            arrays.append(each)
        elif (nested := _nested(each, _DEEPEST)) is not None:
            key.append((nested, each is kwargs))
            is_nested = True
        else:
            return None
    if len(arrays) > 1 and len(set(map(id, arrays))) < len(arrays):  # one passed twice is one input
        return None
    return Flat(tuple(key), arrays, floats, broadcast, is_nested)


def _nested(value: Any, depth: int) -> Any:
    """None if it holds anything but host arrays and numbers."""
    kind = type(value)
    if kind is np.ndarray:
        return value.shape, value.dtype
    if kind is float or kind in _BY_VALUE:
        return kind, None if kind is float else value
    if kind not in (tuple, list, dict) or len(value) > _MOST_ITEMS or not depth:
        return None
    items = [_nested(item, depth - 1) for item in (value.values() if kind is dict else value)]
    if None in items or (kind is dict and not all(type(name) is str for name in value)):
        return None
    return (tuple(value) if kind is dict else kind, *items)
