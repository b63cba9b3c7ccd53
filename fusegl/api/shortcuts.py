"""Finds a call's plan in a few microseconds, if its arguments are only host arrays and numbers."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

_BY_VALUE = frozenset({int, bool, str, type(None)})


class Flat(NamedTuple):
    """As `Arguments`, with another key."""

    key: Hashable
    arrays: list[Any]
    floats: list[float]
    broadcast: int  # the most elements that its arrays could broadcast to


def flat(args: tuple[Any, ...]) -> Flat | None:
    key: list[Any] = []
    arrays, floats, broadcast = [], [], 1
    for each in args:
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
        else:
            return None
    if len(arrays) > 1 and len(set(map(id, arrays))) < len(arrays):  # one passed twice is one input
        return None
    return Flat(tuple(key), arrays, floats, broadcast)
