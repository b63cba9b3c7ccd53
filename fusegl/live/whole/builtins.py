"""Python's built-in functions and its standard library, as far as a trace may call them."""

import abc
import bisect
import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import fractions
import functools
import itertools
import json
import math
import operator
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.live import operators
from fusegl.live.hooks import Hooks, Thunk, given
from fusegl.live.members import MISSING
from fusegl.live.whole import attributes, containers
from fusegl.live.whole.outside import CONTAINERS, Outside, is_real_array
from fusegl.live.whole.values import argument, expose, is_immutable, is_stand_in, open_branch
from fusegl.trace import floats, trees
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import unsupported

Handler = Callable[..., Thunk]
HANDLERS: dict[int, Handler] = {}  # by the function's id
# They only keep their arguments.
HOLDERS = (
    slice,
    partial,
    types.SimpleNamespace,
    operator.itemgetter,
    operator.attrgetter,
    contextlib.suppress,
    np.errstate,
    super,
)
_PURE = (
    *(bool, int, float, complex, str, bytes, range, set, frozenset, object),
    *(all, any, bin, chr, format, hex, ord, repr, operator.index, operator.truth, operator.not_),
    *(datetime.timedelta, fractions.Fraction, json.dumps, bisect.bisect_left, bisect.bisect_right),
    *(np.dtype, np.finfo, np.iinfo, dataclasses.fields, dataclasses.is_dataclass),
)
_PURE_IDS = set(map(id, _PURE))
_SMOOTH = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt pow hypot fabs radians degrees atan2"
_SMOOTH += " sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
_OF_FLOATS = {id(float), *(id(getattr(math, name)) for name in _SMOOTH.split())}
_PURE_MODULES = ("math", "cmath", "colorsys", "statistics")
_HEAP_TYPE = 1 << 9  # CPython's Py_TPFLAGS_HEAPTYPE
_PLAIN_METACLASSES = (type, abc.ABCMeta, enum.EnumType, type(np.dtype))


def is_pure(function: Any) -> bool:
    """Whether its result follows from its arguments, and it changes nothing."""
    is_routine = isinstance(function, types.FunctionType | types.BuiltinFunctionType)
    return id(function) in _PURE_IDS or (is_routine and function.__module__ in _PURE_MODULES)


def is_for_the_tape(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it makes a float from a call's floats, whose values the trace then needn't know."""
    if id(function) not in _OF_FLOATS or kwargs or HostNumber not in map(type, args):
        return False
    return all(floats.is_number(each) and not isinstance(each, complex | np.complexfloating) for each in args)


def _handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


_handles(*operators.METHODS)(containers.operate)
_handles(operator.getitem, operator.setitem, operator.delitem)(containers.subscript)
_handles(operators.is_in, operators.is_not_in)(containers.contains)
_handles(operator.is_, operator.is_not)(containers.identical)


@_handles(getattr)
def _getattr(hooks: Hooks, outside: Outside, _: Any, holder: Any, name: str, *default: Any) -> Thunk:
    try:
        return given(attributes.get(hooks, outside, holder, name))
    except AttributeError:
        if not default:
            raise
    return given(default[0])


@_handles(hasattr)
def _hasattr(hooks: Hooks, outside: Outside, _: Any, holder: Any, name: str) -> Thunk:
    if is_stand_in(holder):
        return given(hasattr(holder.__class__, name))
    return given(hooks.call(getattr, holder, name, MISSING)() is not MISSING)


@_handles(setattr)
def _setattr(hooks: Hooks, outside: Outside, _: Any, holder: Any, name: str, value: Any) -> Thunk:
    return partial(attributes.put, hooks, outside, holder, name, value)


@_handles(delattr)
def _delattr(hooks: Hooks, outside: Outside, _: Any, holder: Any, name: str) -> Thunk:
    attributes.require_made(outside, holder, name)
    return partial(object.__delattr__, holder, name)


@_handles(vars)
def _vars(hooks: Hooks, outside: Outside, _: Any, *holder: Any) -> Thunk:
    return hooks.call(getattr, *holder, "__dict__") if holder else partial(vars)


@_handles(globals)
def _globals(hooks: Hooks, outside: Outside, _: Any) -> Thunk:
    raise unsupported("globals()")


@_handles(type)
def _type(hooks: Hooks, outside: Outside, _: Any, value: Any, *others: Any) -> Thunk:
    if others:
        raise unsupported("Making a class")
    if outside.holds(value) and type(value).__flags__ & _HEAP_TYPE and not isinstance(value, type):
        outside.attribute(value, "__class__")  # which may be assigned
    return given(value.__class__ if is_stand_in(value) else type(value))


@_handles(isinstance, issubclass)
def _isinstance(hooks: Hooks, outside: Outside, function: Any, value: Any, classes: Any) -> Thunk:
    for kind in trees.leaves(classes):
        if isinstance(kind, type) and type(kind) not in _PLAIN_METACLASSES:
            raise unsupported(f"A test for {kind.__name__}, whose metaclass decides it,")
    kind = hooks.call(type, value)() if function is isinstance else value
    if any(type(each) is abc.ABCMeta for each in trees.leaves(classes)):  # a class may be registered later
        outside.read(kind, classes, partial(issubclass, kind, classes), f"the base classes of {kind}")
    return partial(issubclass, kind, classes) if is_stand_in(value) else partial(function, value, classes)


@_handles(callable, locals, typing.cast)
def _harmless(hooks: Hooks, outside: Outside, function: Any, *args: Any) -> Thunk:
    return partial(function, *args)


@_handles(bool)
def _bool(hooks: Hooks, outside: Outside, _: Any, value: Any = False) -> Thunk:
    return partial(bool, hooks.tested(value))


@_handles(len)
def _len(hooks: Hooks, outside: Outside, _: Any, value: Any) -> Thunk:
    if own := attributes.special_method(outside, value, "__len__"):
        return hooks.call(own, value)
    if isinstance(value, CONTAINERS):
        return partial(len, outside.open(value))
    return partial(len, outside.lift(value) if is_real_array(value) else expose(outside, value))


@_handles(
    list, tuple, iter, reversed, enumerate, next, itertools.islice, itertools.pairwise, collections.deque
)
@_handles(
    itertools.combinations, itertools.combinations_with_replacement, itertools.permutations, itertools.cycle
)
def _over_one(hooks: Hooks, outside: Outside, function: Any, *args: Any, **kwargs: Any) -> Thunk:
    """It hands on the items of its first argument, and doesn't look at them."""
    if function is iter and len(args) == 2:
        return partial(iter, argument(hooks, outside, args[0]), expose(outside, args[1]))
    return partial(function, *map(hooks.iterated, args[:1]), *args[1:], **expose(outside, kwargs))


@_handles(zip, itertools.chain, itertools.product, itertools.zip_longest)
def _over_all(hooks: Hooks, outside: Outside, function: Any, *args: Any, **kwargs: Any) -> Thunk:
    return partial(function, *map(hooks.iterated, args), **kwargs)


@_handles(itertools.repeat, itertools.count)
def _endless(hooks: Hooks, outside: Outside, function: Any, *args: Any, **kwargs: Any) -> Thunk:
    return partial(function, *args, **kwargs)


@_handles(np.ndindex)
def _ndindex(hooks: Hooks, outside: Outside, _: Any, *shape: Any) -> Thunk:
    return given(each for each in np.ndindex(*expose(outside, shape)))


@_handles(map)
def _map(hooks: Hooks, outside: Outside, _: Any, function: Any, *iterables: Any) -> Thunk:
    return partial(map, hooks.hooked(function), *map(hooks.iterated, iterables))


@_handles(filter)
def _filter(hooks: Hooks, outside: Outside, _: Any, function: Any, iterable: Any) -> Thunk:
    test = hooks.hooked(function) if function else lambda item: item
    return given(item for item in hooks.iterated(iterable) if hooks.tested(test(item)))


@_handles(functools.reduce)
def _reduce(hooks: Hooks, outside: Outside, _: Any, function: Any, iterable: Any, *first: Any) -> Thunk:
    return partial(functools.reduce, hooks.hooked(function), hooks.iterated(iterable), *first)


@_handles(itertools.accumulate)
def _accumulate(
    hooks: Hooks, outside: Outside, _: Any, iterable: Any, func: Any = None, *, initial: Any = None
) -> Thunk:
    return partial(
        itertools.accumulate, hooks.iterated(iterable), hooks.hooked(func or operator.add), initial=initial
    )


@_handles(dict, collections.OrderedDict)
def _dict(hooks: Hooks, outside: Outside, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
    sources = (
        hooks.mapping(each) if hasattr(type(each), "keys") else hooks.items(each, (None, None))
        for each in args
    )
    return partial(function, *sources, **kwargs)


@_handles(collections.defaultdict)
def _defaultdict(hooks: Hooks, outside: Outside, function: Any, factory: Any = None) -> Thunk:
    return partial(function, factory)


@_handles(min, max, sorted)
def _ordered(hooks: Hooks, outside: Outside, function: Any, *args: Any, **kwargs: Any) -> Thunk:
    if len(args) == 1:
        args = (list(hooks.iterated(args[0])),)
    if kwargs.get("key"):  # only the keys are compared
        return partial(function, *args, **argument(hooks, outside, kwargs))
    return _numeric(hooks, outside, function, *args, **kwargs)


@_handles(pow, round, divmod)
def _numeric(hooks: Hooks, outside: Outside, function: Any, *args: Any, **kwargs: Any) -> Thunk:
    args, kwargs = argument(hooks, outside, (args, kwargs))
    return partial(function, *args, **kwargs)


@_handles(sum)
def _sum(hooks: Hooks, outside: Outside, _: Any, iterable: Any, /, start: Any = 0) -> Thunk:
    """Since Python 3.12 a sum of real floats is compensated, so the tape must make it in one step."""
    numbers = [start, *hooks.iterated(iterable)]
    if not all(type(each) in (HostNumber, float, int, bool) for each in numbers):
        return partial(functools.reduce, hooks.hooked(operator.add), numbers)
    if HostNumber in map(type, numbers):
        return partial(floats.compute, sum_of, *numbers)
    return partial(sum_of, *numbers)


def sum_of(start: Any, *numbers: Any) -> Any:
    return sum(numbers, start)


@_handles(functools.wraps)
def _wraps(hooks: Hooks, outside: Outside, _: Any, wrapped: Any) -> Thunk:
    return given(lambda wrapper: functools.update_wrapper(wrapper, wrapped, updated=()))


@_handles(copy.copy, copy.deepcopy)
def _copy(hooks: Hooks, outside: Outside, function: Any, value: Any) -> Thunk:
    def copied(leaf: Any) -> Any:
        if not (is_stand_in(leaf) or is_immutable(leaf) or is_real_array(leaf)):
            raise unsupported(f"A copy of a {type(leaf).__name__}")
        return copy.copy(argument(hooks, outside, leaf))

    branches = list(trees.branches(value))
    for branch in branches:
        open_branch(outside, branch)
        if any(attributes.special_method(outside, branch, name) for name in ("__copy__", "__deepcopy__")):
            raise unsupported(f"A copy of a {type(branch).__name__}")
    if branches and function is copy.copy:
        return partial(copy.copy, value)
    return partial(trees.rebuild, value, copied)


@_handles(dataclasses.replace, getattr(copy, "replace", dataclasses.replace))  # since Python 3.13
def _replace(hooks: Hooks, outside: Outside, _: Any, instance: Any, /, **changes: Any) -> Thunk:
    if not dataclasses.is_dataclass(instance):
        return hooks.call(hooks.call(getattr, instance, "__replace__")(), **changes)
    kept = (field.name for field in dataclasses.fields(instance) if field.init and field.name not in changes)
    return hooks.call(
        type(instance), **{name: hooks.call(getattr, instance, name)() for name in kept}, **changes
    )


@_handles(dataclasses.asdict, dataclasses.astuple)
def _fields(hooks: Hooks, outside: Outside, function: Any, instance: Any) -> Thunk:
    return partial(function, hooks.call(copy.deepcopy, instance)())


def call_getter(hooks: Hooks, getter: Any, holder: Any) -> Any:
    """An `operator.itemgetter` or `attrgetter`."""
    keys = getter.__reduce__()[1]
    if type(getter) is operator.itemgetter:
        found = [hooks.call(operator.getitem, holder, key)() for key in keys]
    else:
        found = [functools.reduce(hooks.hooked(getattr), key.split("."), holder) for key in keys]
    return found[0] if len(found) == 1 else tuple(found)
