"""Decides what a call does in a trace. A function that isn't known to be free of side effects is refused."""

import enum
import functools
import inspect
import operator
from collections.abc import Callable
from functools import partial
from itertools import chain
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.live.convert import converted
from fusegl.live.hooks import Hooks, Inlined, Thunk, given
from fusegl.live.members import (
    Origin,
    is_named_tuple,
    is_ours,
    is_plain_class,
    is_users,
    name_of,
    origin,
    runs_python,
)
from fusegl.live.whole import attributes, builtins, containers, namespace, sourceless
from fusegl.live.whole.outside import CONTAINERS, Outside
from fusegl.live.whole.values import argument, expose, is_immutable, is_stand_in, stand_ins
from fusegl.trace import floats, recording, tracer, trees
from fusegl.trace.functions import vectorized
from fusegl.trace.recording import refuse
from fusegl.trace.transforms.calls import Transformed

CACHED = type(functools.cache(len))
_BOUND_IN_C = (BuiltinFunctionType, MethodWrapperType)
_OUR_IMPURE = ("cache_info", "clear_caches", "devices", "load")
_OF_NAMED_TUPLES = ("_asdict", "_make", "_replace")
_DRAWS = ("random", "Random", "secrets.", "uuid.", "Generator.", "SeedSequence", ".rvs")
_CLOCKS = ("time.", "datetime.now", "datetime.utcnow", "datetime.today", "date.today")


class Caller:
    def __init__(self, hooks: Hooks, outside: Outside) -> None:
        self.hooks, self.outside = hooks, outside

    def argument(self, value: Any) -> Any:
        return argument(self.hooks, self.outside, value)

    def thunk(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Thunk:
        kind = type(function)
        if handler := builtins.HANDLERS.get(id(function)):
            return handler(self.hooks, self.outside, function, *args, **kwargs)
        if namespace.is_callable(function):
            return self._of_numpy(function, args, kwargs)
        if kind is FunctionType:
            return self._of_function(function, args, kwargs)
        if kind is MethodType:
            return self.thunk(
                self._part(function, "__func__"), (self._part(function, "__self__"), *args), kwargs
            )
        if kind is partial:
            bound, named = (self.outside.open(self._part(function, name)) for name in ("args", "keywords"))
            return self.thunk(self._part(function, "func"), (*bound, *args), named | kwargs)
        if isinstance(function, Inlined):
            return self.thunk(self._part(function, "__wrapped__"), args, kwargs)
        if isinstance(function, Transformed):
            return given(self._of_transformed(function, args, kwargs))
        if isinstance(function, type):
            return self._of_class(function, args, kwargs)
        if kind in _BOUND_IN_C and not inspect.ismodule(function.__self__) and function.__self__ is not None:
            return self._of_c_method(function, self._part(function, "__self__"), args, kwargs)
        if kind in (MethodDescriptorType, WrapperDescriptorType) and args:
            return self._of_unbound_c_method(function, args, kwargs)
        return self._of_other(function, args, kwargs)

    def _part(self, holder: Any, name: str) -> Any:
        """What a method, a partial or a jitted function is made of. That doesn't change."""
        part = getattr(holder, name)
        return self.outside.mark(part, self.outside.label(holder)) if self.outside.holds(holder) else part

    def _of_transformed(self, transformed: Transformed, args: Any, kwargs: dict[str, Any]) -> Any:
        function = self.hooks.hooked(self._part(transformed, "__wrapped__"))
        args, kwargs = stand_ins(self.outside, (args, kwargs))
        choices = recording.active().choices

        def call(*args: Any, **kwargs: Any) -> Any:
            choices.may_be_at_fault = True
            result = stand_ins(self.outside, function(*args, **kwargs))
            choices.may_be_at_fault = False
            return result

        choices.may_be_at_fault = False
        result = transformed.traced(call, args, kwargs)
        choices.may_be_at_fault = True
        return result

    def _unhooked(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Thunk:
        named = {name: self.argument(value) for name, value in kwargs.items()}
        return partial(function, *map(self.argument, args), **named)

    def _of_numpy(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        if function.__name__ in namespace.IMPURE or runs_python(getattr(function, "__self__", function)):
            raise _refusal(function)
        if kwargs or not all(type(each) in (tracer.Tracer, int, float) for each in args):
            args, kwargs = self.argument((args, kwargs))
        if namespace.needs_hooks(function) and any(
            type(each) is tracer.Tracer for each in trees.leaves((args, kwargs))
        ):
            return self._converted(function, args, kwargs)
        return given(self.outside.own(namespace.callee(function)(*args, **kwargs)))

    def _of_function(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Thunk:
        if sourceless.is_adapted(function):
            return given(sourceless.call(self.hooks, self.outside, function, args, kwargs))
        if inner := self.hooks.inside_errstate(function):
            self._part(function, "__wrapped__")
            return partial(inner, *args, **kwargs)
        module = function.__globals__.get("__name__", "")
        match origin(function):
            case Origin.USER | Origin.LIBRARY:
                return self._converted(function, args, kwargs)
            case Origin.FUSEGL if module.startswith("fusegl.live."):  # a callback of our making
                return partial(function, *args, **kwargs)
            case Origin.FUSEGL if function.__name__ not in _OUR_IMPURE:
                return self._of_ours(function, args, kwargs)
            case Origin.NUMPY if "polynomial" in module:
                return self._converted(function, args, kwargs)
            case Origin.STANDARD if module == "collections" and function.__name__ in _OF_NAMED_TUPLES:
                return self._converted(function, args, kwargs)
        return self._of_other(function, args, kwargs)

    def _of_ours(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Thunk:
        if args and is_ours(args[0]) and not is_stand_in(args[0]) and "." in function.__qualname__:
            function, args = MethodType(function, args[0]), args[1:]  # type: ignore[assignment]
        return given(self.outside.own(self._unhooked(function, args, kwargs)()))

    def _converted(self, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Thunk:
        if function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise _refusal(function)
        self.outside.enter(function)
        if with_hooks := converted(function, self.hooks):
            return partial(with_hooks, *args, **kwargs)
        return given(sourceless.call(self.hooks, self.outside, function, args, kwargs))

    def _of_class(self, kind: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        initialise = attributes.class_member(self.outside, kind, "__init__")
        if is_named_tuple(kind) or kind in builtins.HOLDERS:
            return partial(kind, *args, **kwargs)
        if issubclass(kind, BaseException) and type(initialise) is not FunctionType:
            return partial(kind, *args, **kwargs)
        if issubclass(kind, enum.Enum) and len(args) == 1 and not kwargs:
            return given(self.outside.mark(kind(floats.pin(expose(self.outside, args[0]))), kind.__name__))
        if builtins.is_pure(kind):
            return self._pure(kind, args, kwargs)
        if not is_plain_class(kind) or hasattr(kind, "__del__"):
            raise _refusal(kind)
        instance = object.__new__(kind)
        if is_ours(instance):
            return self._unhooked(kind, args, kwargs)
        self.thunk(initialise, (instance, *args), kwargs)()
        return given(instance)

    def _pure(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        """It is given real floats, which some C code insists on."""
        args, kwargs = argument(self.hooks, self.outside, (args, kwargs), calls_back=False)
        if builtins.is_for_the_tape(function, args, kwargs):
            return partial(floats.compute, function, *args)
        return partial(
            function, *map(floats.pin, args), **{name: floats.pin(each) for name, each in kwargs.items()}
        )

    def _of_c_method(self, method: Any, instance: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        name = method.__name__
        if isinstance(instance, CONTAINERS):
            return containers.method(self.hooks, self.outside, instance, method, args, kwargs)
        if type(instance) is np.ndarray:  # one that the function has made, or that is read-only
            if name in namespace.IMPURE:
                raise _refusal(method)
            lifted = getattr(self.outside.lift(instance), name)
            return given(self.outside.own(self._unhooked(lifted, args, kwargs)()))
        if instance is dict and name == "fromkeys":
            return partial(method, *self.argument(args[:1]), *args[1:])
        if instance is tuple and name == "__new__":
            return partial(method, args[0], *map(self.hooks.iterated, args[1:]))
        if instance is chain and name == "from_iterable":
            return partial(method, map(self.hooks.iterated, self.hooks.iterated(*args)))
        if is_immutable(instance) or (isinstance(instance, type) and builtins.is_pure(instance)):
            return self._pure(method, args, kwargs)
        if type(method) is MethodWrapperType:
            return self._of_unbound_c_method(getattr(method.__objclass__, name), (instance, *args), kwargs)
        raise _refusal(method)

    def _of_unbound_c_method(self, method: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        instance, name = args[0], method.__name__
        if method is object.__setattr__:
            return partial(attributes.put_plainly, self.hooks, self.outside, *args)
        if method is object.__init__:
            return partial(method, *args, **kwargs)
        if method.__objclass__ is np.ndarray:
            return self.thunk(attributes.get(self.hooks, self.outside, instance, name), args[1:], kwargs)
        if isinstance(instance, CONTAINERS) or is_immutable(instance):
            return self._of_c_method(method.__get__(instance), instance, args[1:], kwargs)
        raise _refusal(method)

    def _of_other(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Thunk:
        if builtins.is_pure(function):
            return self._pure(function, args, kwargs)
        if type(function) is CACHED:
            return given(self._from_cache(function, args, kwargs))
        if type(function) is np.vectorize:
            settings = {name: self.hooks.call(getattr, function, name)() for name in vectorized.SETTINGS}
            return given(vectorized.call(self.argument(settings), *self.argument((args, kwargs))))
        if type(function) in (operator.itemgetter, operator.attrgetter):
            return given(builtins.call_getter(self.hooks, function, *args))
        if is_ours(function) and callable(function):
            return self.thunk(function.__call__, args, kwargs)
        if method := attributes.special_method(self.outside, function, "__call__"):
            return self.thunk(method, (function, *args), kwargs)
        if not callable(function):
            return partial(operator.call, function)  # for Python's own error
        raise _refusal(function)

    def _from_cache(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Each call asks the cache again, as the plain function would."""
        args, kwargs = trees.rebuild((args, kwargs), floats.pin)
        is_constant = all(
            is_immutable(leaf) or isinstance(leaf, type) for leaf in trees.leaves((args, kwargs))
        )
        if not is_constant or function.cache_info().maxsize == 0:
            raise _refusal(function)
        key = trees.describe((args, kwargs), repr)
        with recording.recorded(None):
            return self.outside.read(
                function, key, partial(function, *args, **kwargs), f"{function.__name__}()"
            )


def is_draw(function: Any) -> bool:
    return not is_users(function) and any(word in name_of(function) for word in _DRAWS)


def _refusal(function: Any) -> TraceError:
    name = name_of(function)
    if is_draw(function):
        return refuse("A plan can't make a random draw. Draw outside, and pass the numbers in.")
    if name.startswith(_CLOCKS):
        return refuse("A plan can't read the clock. Read it outside, and pass the time in.")
    return refuse(f"{name} can't be traced, and may have side effects. Call it outside the jitted function.")
