"""Python's operators and built-in functions in a live call, and the NumPy functions that read no values."""

import itertools
import operator
import types
import typing
from functools import partial, reduce
from typing import Any

import numpy as np

from fusegl.live import operators
from fusegl.live.hooks import Hooks, Thunk, given
from fusegl.live.queued import attributes, subscripts
from fusegl.live.queued.breaks import Cause
from fusegl.live.queued.handlers import Handler, harmless, of_numpy, reading
from fusegl.live.queued.operands import CONSTANTS
from fusegl.live.queued.session import Session

_SEQUENCES = (tuple, list)
_JOINING = (operator.add, operator.iadd, operator.mul, operator.imul)


def _operate(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    first, last = type(args[0]), type(args[-1])
    if first in CONSTANTS and last in CONSTANTS:
        return partial(function, *args)
    if first is np.ndarray or (last is np.ndarray and first in CONSTANTS and first not in (str, bytes)):
        return of_numpy(hooks, session, function, args, kwargs)
    if first in _SEQUENCES and function in _JOINING and (last in _SEQUENCES or last is int):
        session.publish(args[-1])
    else:
        session.clear_the_way(function, args, kwargs, writes=False)
    return partial(function, *args)


def _contains(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    item, container = args
    session.clear_the_way(function, (item,) if type(container) is dict else args, {}, writes=False)
    return partial(function, *args)


def _len(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    is_plain = len(args) == 1 and type(args[0]) in (np.ndarray, list, tuple, dict)
    handler = harmless if is_plain else reading
    return handler(hooks, session, function, args, kwargs)


def _making_iterator(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    """Nothing is read until a loop asks for an item, and that has its own hook."""
    is_plain = all(type(each) in (np.ndarray, list, tuple, dict, zip, types.GeneratorType) for each in args)
    hooks.seen(kwargs)
    handler = harmless if is_plain else reading
    return handler(hooks, session, function, args, kwargs)


def _collecting(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    return partial(function, *(hooks.items(each, None) for each in args), **kwargs)


def _testing(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    return partial(function, *(map(hooks.tested, hooks.items(each, None)) for each in args), **kwargs)


def _sum(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    if not args or type(args[0]) not in (list, tuple, types.GeneratorType) or len(args) + len(kwargs) > 2:
        return reading(hooks, session, function, args, kwargs)
    items = iter(hooks.iterated(args[0]))
    first = list(itertools.islice(items, 1))
    if first and type(first[0]) is np.ndarray:
        start = args[1] if len(args) > 1 else kwargs.get("start", 0)
        return partial(reduce, hooks.hooked(operator.add), itertools.chain(first, items), start)
    session.flush(Cause.VALUE)
    rest = args[0] if type(args[0]) is types.GeneratorType else items
    return partial(sum, itertools.chain(first, rest), *args[1:], **kwargs)


def _partial(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    """Made at once, as a thunk would take a `functools.Placeholder` among the arguments for its own."""
    return given(partial(*args, **kwargs))


FUNCTIONS: dict[Handler, tuple[Any, ...]] = {
    harmless: (
        *(type, id, callable, slice, super, isinstance, issubclass, locals, globals),
        *(operator.is_, operator.is_not, typing.cast, types.SimpleNamespace),
        *(np.errstate, np.isscalar, np.issubdtype, np.finfo, np.iinfo, np.may_share_memory, np.shares_memory),
    ),
    reading: (
        *(int, float, bool, complex, str, repr, format, range, min, max, round, sorted),
        *(dict, set, frozenset, np.dtype),
    ),
    of_numpy: (divmod,),
    subscripts.get: (operator.getitem,),
    subscripts.put: (operator.setitem,),
    attributes.get: (getattr, hasattr),
    attributes.put: (setattr,),
    _operate: tuple(operators.METHODS),
    _contains: (operators.is_in, operators.is_not_in),
    _len: (len,),
    _making_iterator: (zip, enumerate, reversed, iter),
    _collecting: (list, tuple),
    _testing: (any, all),
    _sum: (sum,),
    _partial: (partial,),
}
