"""A second key to a cache's entries, for a call whose arguments are only host arrays and numbers.

It takes a microsecond to make, where that of `Arguments` takes ten.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fusegl.api.cache import Cache, Refused
from fusegl.api.variant import Variant
from fusegl.trace.arguments import Arguments

_BY_VALUE = frozenset({int, bool, str, type(None)})
_CONTAINERS = tuple, list, dict
_MOST_ITEMS, _DEEPEST = 256, 4
_MOST_SHORTCUTS = 1024


def remember(cache: Cache[Any], entry: Variant | Refused, arguments: Arguments) -> None:
    """A shortcut is the entry, the guards to check, and whether the call's floats matter."""
    args, kwargs = arguments.args, arguments.kwargs
    if arguments.objects or arguments.parameters.static or (key := key_of(args, kwargs)) is None:
        return
    guards, needs_floats = entry.guards, True
    if isinstance(entry, Refused) or entry.why_plain:
        # A plain or live call is right whatever has changed, so it checks only what is likely to.
        guards = [each for each in guards if not _is_numpys(each.seen)]
        needs_floats = isinstance(entry, Variant) and bool(entry.trace.tape.pinned)
    if needs_floats and (not _is_flat(args, kwargs) or arrays_of(args) is None):
        return
    if len(cache.shortcuts) >= _MOST_SHORTCUTS:  # one plan may serve any number of strides
        cache.shortcuts.clear()
    cache.shortcuts[key] = entry, guards, needs_floats


def _is_numpys(value: Any) -> bool:
    if value is np or type(value) is np.ufunc:
        return True
    package = str(getattr(value, "__module__", "")).partition(".")[0] if callable(value) else ""
    return package in ("numpy", "builtins")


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


def _is_flat(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not kwargs and not any(type(each) in _CONTAINERS for each in args)


def floats_of(args: tuple[Any, ...]) -> list[float]:
    return [each for each in args if type(each) is float]


def arrays_of(args: tuple[Any, ...]) -> list[Any] | None:
    """None if one is passed twice, which makes it one input."""
    arrays = [each for each in args if isinstance(each, (np.ndarray, np.number))]
    return arrays if len(set(map(id, arrays))) == len(arrays) else None
