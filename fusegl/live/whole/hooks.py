"""The hooks of a trace."""

import builtins
import enum
import sys
from collections.abc import Iterable, Iterator, MappingView
from types import FunctionType
from typing import Any

from fusegl.live.hooks import Loop, Thunk
from fusegl.live.members import name_of
from fusegl.live.whole import calls
from fusegl.live.whole.attributes import side_effect, special_method
from fusegl.live.whole.outside import CONTAINERS, Outside, is_real_array
from fusegl.live.whole.rolling.hooks import RollingHooks
from fusegl.live.whole.values import expose, is_immutable, is_stand_in, open_branch
from fusegl.trace import either, floats, patterns, recording, tracer, trees
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import refuse, unsupported


class TracingHooks(RollingHooks):
    @property
    def outside(self) -> Outside:
        return recording.active().outside

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
        current = recording.active()
        if current.refusal:  # the function has caught it, and must go no further
            raise current.refusal
        if current.choices.has_rolled and (thunk := self.rolled_call(function, args, kwargs)):
            return thunk
        return calls.Caller(self, current.outside).thunk(function, args, kwargs)

    def tested(self, value: Any) -> Any:
        if is_stand_in(value) or is_immutable(value):
            return value
        outside = self.outside
        for name in ("__bool__", "__len__"):
            if method := special_method(outside, value, name):
                self.tested(self.call(method, value)())  # for its guards, as Python then asks again
                return value
        if isinstance(value, CONTAINERS):
            return outside.open(value)
        if hasattr(type(value), "__bool__") or hasattr(type(value), "__len__"):
            return expose(outside, value)
        return value

    def seen(self, value: Any) -> Any:
        return expose(self.outside, value)

    def matched(self, subject: Any, named: list[Any], any_length: bool) -> Any:
        leaves = trees.leaves(subject)
        for branch in trees.branches(subject):
            open_branch(self.outside, branch)
        expose(self.outside, leaves)
        if recording.active().choices.has_rolled and any(map(_fools_patterns, leaves)):
            raise refuse("A pattern can't match a bool that a rolled loop computes. Use `if`.")
        if any(isinstance(each, type) for each in named) and any(type(each) is HostNumber for each in leaves):
            subject = trees.rebuild(subject, floats.pin)  # `case float(x)` needs a real one
        if any_length and patterns.ARRAYS_MATCH and any(map(_is_traced_scalar, leaves)):
            raise refuse(
                "A pattern of any length can't tell a traced scalar from a traced array. "
                "Use `case [] | [_, *_]`, or test with isinstance."
            )
        return subject

    def iterated(self, value: Any) -> Any:
        outside = self.outside
        if is_real_array(value):
            return outside.lift(value)
        if is_stand_in(value) or is_immutable(value):
            return value
        if isinstance(value, enum.EnumType):
            return [outside.mark(member, str(member)) for member in value]  # type: ignore[var-annotated]
        if method := special_method(outside, value, "__iter__"):
            iterator = self.call(method, value)()
            if special_method(outside, iterator, "__next__"):
                return self._steps(iterator)
            return self.iterated(iterator)
        if isinstance(value, CONTAINERS):
            return outside.open(value)
        if isinstance(value, Iterator | MappingView) and not outside.holds(value):
            return value
        if not hasattr(type(value), "__iter__") and not hasattr(type(value), "__getitem__"):
            return value  # for Python's own error
        raise unsupported(f"Iterating over {outside.label(value)}, a {name_of(type(value))},")

    def _steps(self, iterator: Any) -> Iterator[Any]:
        while True:
            try:
                yield self.call(special_method(self.outside, iterator, "__next__"), iterator)()
            except StopIteration:
                return

    def unpacked(self, value: Any, nesting: tuple[Any, ...]) -> Any:
        items: Any = self.iterated(value)
        if not any(nesting) or is_stand_in(items) or not isinstance(items, Iterable):
            return items
        items = list(items)
        if len(items) != len(nesting):  # there is a star, or an error
            return expose(self.outside, items)
        return [
            item if inner is None else self.unpacked(item, inner)
            for item, inner in zip(items, nesting, strict=True)
        ]

    def mapping(self, value: Any) -> Any:
        if not isinstance(value, CONTAINERS) or special_method(self.outside, value, "__getitem__"):
            raise unsupported(f"Unpacking a {name_of(type(value))}")
        return self.outside.open(value)

    def generator(self, generator: Any) -> Any:
        return generator

    def stored(self, name: str, reader: FunctionType, value: Any) -> Any:
        if not reader.__closure__:
            raise side_effect(f"write to the global variable {name}")
        if self.outside.holds(reader.__closure__[0]):
            raise side_effect(f"write to the closure variable {name}")
        return value

    def imported(self, module: str, names: tuple[str, ...], level: int) -> None:
        found = builtins.__import__(module, sys._getframe(1).f_globals, None, names, level)
        self.outside.mark(found, module)
        for name in names:
            self.call(getattr, found, name, None)()

    def unseen(self, what: str) -> None:
        raise refuse(f"{what[0].upper()}{what[1:]} can't be traced. Move it out of the jitted function.")

    def new_loop(self) -> Loop:
        return self

    def is_watched(self) -> bool:
        recording.active().spend(1)
        return True


def _fools_patterns(value: Any) -> bool:
    """`case True` goes by identity, and `case int()` by one class."""
    return type(value) is either.Either or (is_stand_in(value) and value.__class__ is bool)


def _is_traced_scalar(value: Any) -> bool:
    return is_stand_in(value) and tracer.is_scalar(value)


HOOKS = TracingHooks()
