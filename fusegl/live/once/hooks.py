"""The hooks of a trace that serves one call. What a plan would refuse, they do on the spot."""

import json
import operator
import traceback
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.live import operators
from fusegl.live.hooks import Thunk, given
from fusegl.live.members import Origin, is_users, origin
from fusegl.live.once import opaque
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.whole import builtins, namespace
from fusegl.live.whole.calls import CACHED, is_draw
from fusegl.live.whole.hooks import TracingHooks
from fusegl.live.whole.outside import CONTAINERS
from fusegl.live.whole.values import is_stand_in
from fusegl.trace import recording, trees
from fusegl.trace.lines import is_in_users_name
from fusegl.trace.transforms.calls import Transformed

_STORES = (setattr, delattr, object.__setattr__)
_CHANGES = (operator.setitem, operator.delitem, operator.iadd, operator.imul, operator.ior)


class OnceHooks(TracingHooks):
    @property
    def outside(self) -> ChangingOutside:
        return recording.active().outside

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
        if recording.thread.recording is None:  # a generator expression has outlived the call
            return partial(function, *args, **kwargs)
        if isinstance(function, Transformed):  # it can't be called for real
            return super().call(function, *args, **kwargs)
        caches = self.outside.caches
        if found := caches.lookup(self._call, function, args, kwargs):
            self._commit()
        thunk = found or self._call(function, *args, **kwargs)
        if is_users(function) or _looks_at_its_caller(function):
            return thunk

        def watched() -> Any:
            result = thunk()
            operands = opaque.operands(function, args, kwargs)
            self.outside.keys.follow(function, operands, result)
            caches.uses.follow(function, operands, result)
            caches.compare(function, args, result)
            return result

        return watched

    def _call(self, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
        traced = partial(super().call, function, *args, **kwargs)
        if recording.active().mapped_since and is_draw(function):
            raise recording.refuse(
                "Under vmap, all rows would get the same random draw. Draw outside, and pass the numbers in."
            )
        really = partial(self._really, traced, function, args, kwargs)
        if self._reads_back(function, args, kwargs) and self._commit():
            return really
        if self._is_foreign(function, args, kwargs) and self._commit():
            return given(opaque.call(self.outside, function, args, kwargs))
        thunk = _unless_refused(traced, lambda: given(really()))
        return thunk if _looks_at_its_caller(function) else partial(_unless_refused, thunk, really)

    def _reads_back(self, function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether a call that could be traced may make numbers of what has left the trace."""
        readers = self.outside.readers
        if function is getattr:
            return readers.holds(args[0])
        instance = getattr(function, "__self__", None)
        is_method = type(instance) is np.ndarray or builtins.is_pure(instance)
        takes_data = namespace.is_callable(function) or builtins.is_pure(function) or is_method
        if not takes_data and type(function) is not CACHED and not _is_librarys(function):
            return False
        return bool(readers.found_in(opaque.operands(function, args, kwargs)))

    def _is_foreign(self, function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether it is another package's, and is given nothing that is traced or only puts it out."""
        if function is json.dumps:  # which would take a stand-in for an object
            return any(map(is_stand_in, trees.leaves(args)))
        code = function.__func__ if type(function) is MethodType else function
        if not _is_librarys(code) or namespace.is_callable(code):
            return False
        if opaque.is_plot(function) or "io" in code.__module__.split("."):
            return True
        if code is not function and not self.outside.holds(function.__self__):  # it may hold stand-ins
            return False
        is_own = code.__module__.partition(".")[0] == recording.active().package
        return not is_own and not any(
            is_stand_in(each) or callable(each) for each in trees.leaves((args, kwargs))
        )

    def _really(self, traced: Callable[[], Thunk], function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        def for_real() -> Any:
            self._commit()
            if (holder := _changed_by(function, args)) is None:
                for arg in args:
                    self.outside.caches.require_plain_keys(arg)
                return opaque.call(self.outside, function, args, kwargs)
            self.outside.forget()
            self.outside.stores.append((holder, (args, kwargs)))
            return function(*args, **kwargs)

        if _is_pure(function, args):
            return _unless_refused(
                partial(opaque.with_values, function, args, kwargs, lambda: traced()()), for_real
            )
        return for_real()

    def _commit(self) -> bool:
        """To this trace, as something is about to happen that must happen only once. A loop's body can't."""
        current = recording.active()
        if not current.loops:
            current.choices.commit()
        return not current.loops

    def _or_as_it_is(self, hook: Callable[[Any], Any], value: Any) -> Any:
        def as_it_is() -> Any:
            self._commit()
            return value

        return _unless_refused(partial(hook, value), as_it_is) if recording.thread.recording else value

    def tested(self, value: Any) -> Any:
        if recording.thread.recording:
            self.outside.caches.test_distance(value, 0)
        return self._or_as_it_is(super().tested, value)

    def seen(self, value: Any) -> Any:
        if recording.thread.recording:
            self.outside.keys.show(value)
        return self._or_as_it_is(super().seen, value)

    def iterated(self, value: Any) -> Any:
        if recording.thread.recording:
            self.outside.caches.require_plain_keys(value)
            if self.outside.readers.holds(value):
                return map(partial(opaque.read_from, value), value)
        return self._or_as_it_is(super().iterated, value)

    def mapping(self, value: Any) -> Any:
        return self._or_as_it_is(super().mapping, value)

    def unseen(self, what: str) -> None:
        self._or_as_it_is(super().unseen, what)

    def stored(self, name: str, reader: FunctionType, value: Any) -> Any:
        def for_real() -> Any:
            self._commit()
            self.outside.stores.append(
                (reader.__closure__[0] if reader.__closure__ else reader.__globals__, value)
            )
            return value

        return _unless_refused(partial(super().stored, name, reader, value), for_real)


def _looks_at_its_caller(function: Any) -> bool:
    return function is super or function is locals or function is vars


def _is_librarys(function: Any) -> bool:
    code = function.__func__ if type(function) is MethodType else function
    return type(code) is FunctionType and origin(code) is Origin.LIBRARY


def _unless_refused(attempt: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """A refusal stands if a loop's body has met it, or if the user's code was under way."""
    current = recording.active()
    try:
        return attempt()
    except TraceError as error:
        if current.loops or not current.choices.may_be_at_fault or _has_left_users_code(error):
            raise
    current.refusal = None
    return otherwise()


def _has_left_users_code(error: TraceError) -> bool:
    frames = (
        frame for frame, _ in traceback.walk_tb(error.__traceback__) if not is_in_users_name(frame.f_code)
    )
    return any(not str(frame.f_globals.get("__name__")).startswith(("fusegl.", "numpy.")) for frame in frames)


def _is_pure(function: Any, args: Any) -> bool:
    if namespace.is_callable(function):
        return function.__name__ not in namespace.IMPURE
    if any(function is each for each in (*operators.METHODS, operator.getitem, round)):
        return any(map(is_stand_in, args)) and _changed_by(function, args) is None
    return builtins.is_pure(function) or is_stand_in(getattr(function, "__self__", None))


def _changed_by(function: Any, args: Any) -> Any:
    """The container or object in which the call only puts its arguments; else None."""
    instance = getattr(function, "__self__", None)
    if isinstance(instance, CONTAINERS) and type(function) is not MethodType:
        return instance
    if any(function is each for each in _STORES):
        return None if is_stand_in(args[0]) else args[0]
    is_change = any(function is each for each in _CHANGES)
    return args[0] if is_change and isinstance(args[0], CONTAINERS) else None


HOOKS = OnceHooks()
