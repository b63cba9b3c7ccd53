"""Nestings of tuples, lists, dicts and dataclasses."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from fusegl.trace.statics import by_value


class _Form(Enum):
    SEQUENCE = auto()
    NAMED_TUPLE = auto()
    DICT = auto()
    DATACLASS = auto()


@lru_cache(maxsize=1024)
def _form_of_type(kind: type) -> _Form | None:
    if kind is tuple or kind is list:
        return _Form.SEQUENCE
    if kind is dict or kind is OrderedDict:
        return _Form.DICT
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return _Form.NAMED_TUPLE
    is_users = dataclasses.is_dataclass(kind) and not kind.__module__.startswith("fusegl.")
    return _Form.DATACLASS if is_users and kind.__new__ is object.__new__ else None


def _form(tree: Any) -> _Form | None:
    """None for a leaf."""
    form = _form_of_type(type(tree))  # type: ignore[arg-type]
    if form is _Form.NAMED_TUPLE and getattr(tree, "__dict__", None):  # it holds more than its items
        return None
    return form


def is_dataclass(tree: Any) -> bool:
    return _form(tree) is _Form.DATACLASS


def attributes(instance: Any) -> dict[str, Any]:
    """A dataclass's fields, and whatever else has been set on it."""
    found = dict(getattr(instance, "__dict__", {}))
    for kind in type(instance).__mro__:
        slots = (name for name in vars(kind).get("__slots__", ()) if not name.startswith("__"))
        found |= {name: getattr(instance, name) for name in slots if hasattr(instance, name)}
    return found


def describe(tree: Any, leaf: Callable[[Any], Hashable], *, opens_dataclasses: bool = True) -> Hashable:
    """The tree's structure as a cache key, with `leaf`'s answer for each leaf."""
    form = _form(tree)
    if form is None or (form is _Form.DATACLASS and not opens_dataclasses):
        return leaf(tree)
    if form is _Form.SEQUENCE or form is _Form.NAMED_TUPLE:
        return (type(tree), *[describe(item, leaf, opens_dataclasses=opens_dataclasses) for item in tree])
    items = (tree if form is _Form.DICT else attributes(tree)).items()
    parts = [
        (by_value(name), describe(item, leaf, opens_dataclasses=opens_dataclasses)) for name, item in items
    ]
    return (type(tree), *parts)


def rebuild(tree: Any, leaf: Callable[[Any], Any], swaps: Mapping[int, Any] | None = None) -> Any:
    """The same structure with each leaf replaced, in the order in which `describe` meets them.

    `swaps` replaces whole branches, by their ids.
    """
    form, kind = _form(tree), type(tree)
    if form is None:
        return leaf(tree)
    if swaps and id(tree) in swaps:
        return swaps[id(tree)]
    if form is _Form.SEQUENCE:
        return kind([rebuild(item, leaf, swaps) for item in tree])
    if form is _Form.NAMED_TUPLE:
        return tuple.__new__(kind, [rebuild(item, leaf, swaps) for item in tree])
    if form is _Form.DICT:
        return kind({name: rebuild(item, leaf, swaps) for name, item in tree.items()})
    instance = object.__new__(kind)
    for name, item in attributes(tree).items():
        object.__setattr__(instance, name, rebuild(item, leaf, swaps))
    return instance


def leaves(tree: Any) -> list[Any]:
    """In the order in which `describe` meets them."""
    found: list[Any] = []
    _collect((tree,), found)
    return found


def _collect(items: Iterable[Any], found: list[Any]) -> None:
    for item in items:
        kind = type(item)
        if kind is tuple or kind is list:
            _collect(item, found)
        elif kind is dict:
            _collect(item.values(), found)
        elif _form_of_type(kind):  # type: ignore[arg-type]
            describe(item, found.append)
        else:
            found.append(item)


def branches(tree: Any) -> Iterator[Any]:
    """All that is no leaf, the outermost first."""
    if type(tree) is tuple or type(tree) is list:
        items = tree
    elif _form(tree):
        items = [item for _, item in _parts(tree, "")]
    else:
        return
    yield tree
    for item in items:
        if _form(item):
            yield from branches(item)


def named(tree: Any, name: str) -> dict[str, Any]:
    """The leaves in order, by the Python expressions that would reach them from `name`."""
    if _form(tree) is None:
        return {name: tree}
    return {path: leaf for label, item in _parts(tree, name) for path, leaf in named(item, label).items()}


def _parts(tree: Any, name: str) -> list[tuple[str, Any]]:
    match _form(tree):
        case _Form.SEQUENCE:
            return [(f"{name}[{position}]", item) for position, item in enumerate(tree)]
        case _Form.NAMED_TUPLE:
            return [(f"{name}.{field}", item) for field, item in zip(tree._fields, tree, strict=True)]
        case _Form.DICT:
            return [(f"{name}[{key!r}]", item) for key, item in tree.items()]
        case _Form.DATACLASS:
            return [(f"{name}.{field}", item) for field, item in attributes(tree).items()]
    return []


def filled(tree: Any, values: Iterable[Any]) -> Any:
    """The same structure with these leaves."""
    unused = iter(values)
    return rebuild(tree, lambda _: next(unused))
