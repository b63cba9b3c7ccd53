"""Subscripts, operators and methods in a trace, on arrays, containers and the user's objects."""

import operator
from collections import defaultdict
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from fusegl.live import operators
from fusegl.live.hooks import Hooks, Thunk, given
from fusegl.live.members import MISSING
from fusegl.live.whole import namespace
from fusegl.live.whole.attributes import class_member, side_effect, special_method
from fusegl.live.whole.outside import CONTAINERS, Outside, is_real_array
from fusegl.live.whole.values import argument, expose, is_immutable, is_stand_in, operand
from fusegl.trace import floats
from fusegl.trace.recording import refuse

_READING = {"get", "keys", "values", "items", "copy", "__len__", "__iter__", "__getitem__", "__reversed__"}
_COMPARING = {
    *("index", "count", "__contains__"),
    *("union", "intersection", "difference", "issubset", "issuperset"),
}
_HOLDING = {
    *("append", "appendleft", "insert", "setdefault", "__setitem__"),
    *("pop", "popleft", "clear", "reverse"),
}
_EXTENDING = {"extend", "update", "__init__"}
_JOINING = (operator.add, operator.iadd, operator.mul, operator.imul, operator.or_, operator.ior)
_SPECIAL = {operator.getitem: "__getitem__", operator.setitem: "__setitem__", operator.delitem: "__delitem__"}


def require_made(outside: Outside, container: Any) -> None:
    if outside.holds(container):
        raise side_effect(f"change {outside.label(container)}")


def method(
    hooks: Hooks, outside: Outside, container: Any, bound: Any, args: Any, kwargs: dict[str, Any]
) -> Thunk:
    """A built-in method of a list, a dict or the like."""
    name = bound.__name__
    if name not in _READING | _COMPARING:
        require_made(outside, container)
    if name == "get" and outside.holds(container) and isinstance(container, dict) and len(args) in (1, 2):
        outside.item(container, _key(outside, args[0]))
        return partial(bound, *args)
    outside.open(container)
    if name in _EXTENDING:
        args = [outside.open(each) if isinstance(each, dict) else hooks.iterated(each) for each in args]
    elif name not in _READING | _HOLDING:
        expose(outside, (args, () if kwargs.get("key") else container))
        kwargs = argument(hooks, outside, kwargs)
    elif isinstance(container, dict):
        expose(outside, args[:1])
    return partial(bound, *args, **kwargs)


def _key(outside: Outside, key: Any) -> Any:
    if type(key).__hash__ is object.__hash__:
        outside.require_own_identity(key)
        return key
    return floats.pin(expose(outside, key))


def subscript(hooks: Hooks, outside: Outside, function: Any, holder: Any, key: Any, *value: Any) -> Thunk:
    """Gets, sets or deletes an item."""
    if id(holder) in namespace.INDEXED:
        return given(namespace.INDEXED[id(holder)](operand(outside, key)))
    if is_stand_in(holder) or is_real_array(holder):
        return given(outside.own(function(*(operand(outside, each) for each in (holder, key, *value)))))
    if own := special_method(outside, holder, _SPECIAL[function]):
        return hooks.call(own, holder, key, *value)
    if isinstance(holder, type) and type(class_member(outside, holder, "__class_getitem__")) is classmethod:
        return hooks.call(hooks.call(getattr, holder, "__class_getitem__")(), key)
    if not isinstance(holder, CONTAINERS):
        return partial(function, expose(outside, holder), expose(outside, key), *value)
    key = _key(outside, key)
    if function is not operator.getitem:
        require_made(outside, holder)
        return partial(function, holder, key, *(map(hooks.iterated, value) if type(key) is slice else value))
    is_one_item = isinstance(holder, dict) or (type(holder) is list and type(key) is int)
    if not outside.holds(holder) or not is_one_item or is_stand_in(key):
        outside.open(holder)
    else:
        outside.item(holder, key)
    if isinstance(holder, dict) and hasattr(type(holder), "__missing__") and key not in holder:
        if not isinstance(holder, defaultdict):
            return hooks.call(special_method(outside, holder, "__missing__"), holder, key)
        require_made(outside, holder)
        if holder.default_factory:
            return given(holder.setdefault(key, hooks.call(holder.default_factory)()))
    return partial(function, holder, key)


def operate(hooks: Hooks, outside: Outside, function: Any, *args: Any) -> Thunk:
    first = args[0]
    if all(is_stand_in(each) or is_immutable(each) for each in args):
        return given(outside.own(function(*args)))
    if (result := _by_own_method(hooks, outside, function, args)) is not MISSING:
        return given(result)
    if Decimal in map(type, args):
        raise refuse("Arithmetic on a Decimal can't be traced, as it depends on its context. Use a float.")
    is_mutable = isinstance(first, CONTAINERS) and not isinstance(first, tuple | frozenset)
    if is_mutable and function in operators.IN_PLACE.values():
        require_made(outside, first)
    if function in _JOINING and all(isinstance(each, tuple | list | dict | int) for each in args):
        return partial(
            function, *(outside.open(each) if isinstance(each, CONTAINERS) else each for each in args)
        )
    has_array = any(is_stand_in(each) or is_real_array(each) for each in args)
    if has_array:
        return given(outside.own(function(*(operand(outside, each) for each in args))))
    if function in (operator.eq, operator.ne) and any(type(each).__eq__ is object.__eq__ for each in args):
        return identical(hooks, outside, function, *args)
    return partial(function, *expose(outside, args))


def _by_own_method(hooks: Hooks, outside: Outside, function: Any, args: Any) -> Any:
    """The result of a special method that is written in Python, if that is what the operator comes to."""
    for name, position in operators.METHODS[function]:
        holder, others = args[position], (*args[:position], *args[position + 1 :])
        if own := special_method(outside, holder, name):
            if position and isinstance(args[0], np.ndarray | np.generic):
                raise refuse(f"An operator between an array and a {type(holder).__name__} can't be traced.")
            if (result := hooks.call(own, holder, *others)()) is not NotImplemented:
                return result
    return MISSING


def contains(hooks: Hooks, outside: Outside, function: Any, item: Any, container: Any) -> Thunk:
    if own := special_method(outside, container, "__contains__"):
        is_in = bool(hooks.tested(hooks.call(own, container, item)()))
        return given(is_in == (function is operators.is_in))
    if isinstance(container, dict):
        item = _key(outside, item)
        if outside.holds(container):
            outside.item(container, item)
        return partial(function, item, container)
    return partial(function, expose(outside, item), expose(outside, container))


def identical(hooks: Hooks, outside: Outside, function: Any, first: Any, second: Any) -> Thunk:
    if first is not second and type(first) is type(second):
        outside.require_own_identity(first)
        outside.require_own_identity(second)
    if first is not second and any(map(is_stand_in, (first, second))):
        first, second = (outside.lift(each) if is_real_array(each) else each for each in (first, second))
        is_captured = [
            any(each is stand_in for _, stand_in in outside.lifted.values()) for each in (first, second)
        ]
        may_be_one = first.__class__ is second.__class__ and (
            first.__class__ is float or sum(is_captured) == 1
        )
        if first is not second and may_be_one:
            raise refuse(
                "`is` can't tell whether an argument is this captured value. Compare with None, or ==."
            )
    return partial(function, first, second)
