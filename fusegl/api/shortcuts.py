"""A key for a call whose arguments are only host arrays and numbers. It takes a microsecond, not ten."""

from collections.abc import Hashable
from typing import Any

import numpy as np

_BY_VALUE = frozenset({int, bool, str, type(None)})
_CONTAINERS = tuple, list, dict
_MOST_ITEMS, _DEEPEST = 256, 4


def key_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    """None for any other call."""
    if not kwargs:
        return _key(args, _DEEPEST)
    key = _key((args, kwargs), _DEEPEST)
    return key and (None, key)  # apart from a call with a tuple and a dict


def _key(items: Any, depth: int) -> Hashable:
    key: list[Any] = []
    for each in items:
        kind = type(each)
        if kind is np.ndarray:
            key += each.shape, each.dtype, each.strides
        elif kind is float:
            key.append(kind)
        elif kind in _BY_VALUE:
            key += kind, each
        elif issubclass(kind, np.number):
            key += kind, each.dtype
        elif kind in _CONTAINERS and depth and len(each) <= _MOST_ITEMS:
            if (inner := _key([*each, *each.values()] if kind is dict else each, depth - 1)) is None:
                return None
            key += kind, inner
        else:
            return None
    return tuple(key)


def is_flat(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not kwargs and not any(type(each) in _CONTAINERS for each in args)


def floats_of(args: tuple[Any, ...]) -> list[float]:
    return [each for each in args if type(each) is float]


def arrays_of(args: tuple[Any, ...]) -> list[Any] | None:
    """None if one is passed twice, which makes it one input."""
    arrays = [each for each in args if isinstance(each, (np.ndarray, np.number))]
    return arrays if len(set(map(id, arrays))) == len(arrays) else None
