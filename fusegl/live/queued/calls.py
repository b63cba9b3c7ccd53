"""Decides, by the kind of callable, what a call does in a live call."""

import functools
import inspect
from collections import deque
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

import numpy as np

from fusegl.live import members
from fusegl.live.convert import converted
from fusegl.live.hooks import Hooks, Inlined, Thunk
from fusegl.live.members import MISSING, Origin, on_class, origin
from fusegl.live.queued import builtins
from fusegl.live.queued.handlers import Handler, of_numpy, opaque, reading
from fusegl.live.queued.operands import CONSTANTS
from fusegl.live.queued.rules import Method
from fusegl.live.queued.session import Session
from fusegl.live.whole import namespace
from fusegl.trace import registry

_BY_ID: dict[int, Handler] = {
    **{id(function): of_numpy for function in registry.FUNCTIONS if function is not np.ndarray},
    **{id(function): handler for handler, functions in builtins.FUNCTIONS.items() for function in functions},
}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# The methods of lists, dicts and deques that look at no item. The first argument of some is a key or index.
_KEYED = {"insert", "pop", "get", "setdefault"}
_HOLDING = {*_KEYED, "append", "appendleft", "copy", "keys", "values", "items", "clear"}
_PLACEHOLDER = getattr(functools, "Placeholder", MISSING)  # since Python 3.14


def thunk(
    hooks: Hooks, session: Session, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Thunk:
    handler = _BY_ID.get(id(function))
    if handler is None:
        is_traced = registry.scipy_definition(function)
        handler = of_numpy if is_traced else _BY_TYPE.get(type(function), _of_object)
    return handler(hooks, session, function, args, kwargs)


def _of_function(hooks: Hooks, session: Session, function: FunctionType, args: Any, kwargs: Any) -> Thunk:
    if inner := hooks.inside_errstate(function):
        return partial(inner, *args, **kwargs)
    source = origin(function)
    if source is Origin.FUSEGL and function.__module__.startswith("fusegl.nn."):
        return of_numpy(hooks, session, function, args, kwargs)
    if source is Origin.NUMPY:
        return _of_other_numpy(hooks, session, function, args, kwargs)
    is_convertible = source in (Origin.USER, Origin.LIBRARY) or function.__module__ == "fusegl.api.loops"
    is_wanted = is_convertible and _is_promising(session, function, source, args, kwargs)
    if is_wanted and (with_hooks := converted(function, hooks)):
        return partial(with_hooks, *args, **kwargs)
    return opaque(hooks, session, function, args, kwargs)


def _is_promising(session: Session, function: FunctionType, source: Origin, args: Any, kwargs: Any) -> bool:
    """Converting takes milliseconds, and hooks slow scalar code, so they are for where arrays are likely."""
    if function.__code__.co_flags & _SUSPENDS:  # it would hand unfilled arrays to whoever resumes it
        return False
    if session.queue.ops or session.is_large([*args, *kwargs.values()]):
        return True
    if source is Origin.LIBRARY and not session.is_own(function):
        return False
    return session.is_watching(function.__code__)


def _of_other_numpy(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    if not namespace.is_callable(function):  # a method, say, whose object may hold anything
        return opaque(hooks, session, function, args, kwargs)
    if function.__name__ in namespace.IMPURE or members.runs_python(getattr(function, "__self__", function)):
        return opaque(hooks, session, function, args, kwargs)
    session.clear_the_way(function, args, kwargs)
    return partial(function, *args, **kwargs)


def _of_method(session: Session, bound: Any, args: Any, kwargs: Any) -> Thunk:
    """Of an ndarray."""
    if bound.__name__ not in registry.METHODS:
        session.clear_the_way(bound, (bound.__self__, *args), kwargs)
    elif queued := session.offer(Method(bound.__name__), (bound.__self__, *args), kwargs):
        return queued
    return partial(bound, *args, **kwargs)


def _of_builtin(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    instance, name = function.__self__, function.__name__
    kind = type(instance)
    if kind is np.ndarray:
        return _of_method(session, function, args, kwargs)
    if kind is np.ufunc and instance in registry.FUNCTIONS:
        return of_numpy(hooks, session, function, args, kwargs)
    if kind in (list, dict, deque) and name in _HOLDING:
        hooks.seen(args[:1] if name in _KEYED else ())
        session.publish(args)
        return partial(function, *args, **kwargs)
    is_of_constant = kind in CONSTANTS and instance is not None and kind not in (type, np.ufunc)
    if is_of_constant or function.__module__ == "math":
        return reading(hooks, session, function, args, kwargs)
    return _of_other_numpy(hooks, session, function, args, kwargs)


def _of_unbound(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    if args and type(args[0]) is np.ndarray and function.__objclass__ is np.ndarray:
        return _of_method(session, function.__get__(args[0]), args[1:], kwargs)
    return opaque(hooks, session, function, args, kwargs)


def _of_bound(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    return thunk(hooks, session, function.__func__, (function.__self__, *args), kwargs)


def _of_partial(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    if any(each is _PLACEHOLDER for each in function.args):
        return opaque(hooks, session, function, args, kwargs)
    return thunk(hooks, session, function.func, (*function.args, *args), function.keywords | kwargs)


def _of_class(hooks: Hooks, session: Session, kind: Any, args: Any, kwargs: Any) -> Thunk:
    if kind in CONSTANTS:
        return reading(hooks, session, kind, args, kwargs)
    session.meet(kind)
    if members.is_named_tuple(kind) and kind.__init__ is object.__init__:
        return partial(kind, *args, **kwargs)
    if members.is_plain_class(kind) and type(kind.__init__) is FunctionType and not hasattr(kind, "__del__"):
        instance = object.__new__(kind)
        initialise = thunk(hooks, session, kind.__init__, (instance, *args), kwargs)
        return partial(_initialised, instance, initialise)
    return opaque(hooks, session, kind, args, kwargs)


def _initialised(instance: Any, initialise: Thunk) -> Any:
    if (result := initialise()) is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def _of_object(hooks: Hooks, session: Session, function: Any, args: Any, kwargs: Any) -> Thunk:
    if isinstance(function, type):
        return _of_class(hooks, session, function, args, kwargs)
    if isinstance(function, Inlined) and not members.is_ours(function.__wrapped__):
        return thunk(hooks, session, function.__wrapped__, args, kwargs)
    method = on_class(type(function), "__call__")
    if isinstance(method, FunctionType | Inlined) and not isinstance(function, Inlined):
        return thunk(hooks, session, method, (function, *args), kwargs)
    return opaque(hooks, session, function, args, kwargs)


_BY_TYPE: dict[type, Handler] = {
    FunctionType: _of_function,
    BuiltinFunctionType: _of_builtin,
    MethodDescriptorType: _of_unbound,
    MethodType: _of_bound,
    partial: _of_partial,
    np.ufunc: _of_other_numpy,
    type(np.sum): _of_other_numpy,
}
