"""The hooks that only a trace has: those of a loop that may be rolled, and of a branch inside one."""

import operator
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from fusegl.live import operators
from fusegl.live.hooks import Hooks, Inlined, Nesting, Thunk, given
from fusegl.live.members import Origin, origin
from fusegl.live.whole.outside import is_real_array
from fusegl.live.whole.rolling import along_axis, branches, lists, scalars, sources  # noqa: F401
from fusegl.live.whole.rolling.iterations import Iterations
from fusegl.live.whole.rolling.sources import Source
from fusegl.trace import either, recording
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Tracer

_IDENTITY = (operator.is_, operator.is_not)


class RollingHooks(Hooks):
    rolls = True

    def source(self, function: Any, /, *args: Any, **kwargs: Any) -> Thunk:
        """As `call`, where the result is only iterated over."""
        parts = tuple(map(_lifted, args))
        if function is range:
            parts = tuple(map(either.value_of, parts))
        if source := sources.made_by(function, parts, kwargs):
            return given(source)
        return self.call(
            function, *(each.items() if type(each) is Source else each for each in args), **kwargs
        )

    def iterations(
        self,
        iterable: Any,
        nesting: Nesting,
        site: Hashable,
        reader: FunctionType,
        temporaries: tuple[str, ...],
    ) -> Iterator[Any]:
        if source := sources.of(_lifted(iterable)):
            cells = dict(zip(reader.__code__.co_freevars, _cells(reader), strict=True))
            outside = recording.active().outside
            own = [cell for name, cell in cells.items() if name in temporaries and not outside.holds(cell)]
            items = Iterations(site, list(cells.values()), own).over(source)
        else:
            items = map(_counted, self.iterated(iterable))
        return items if nesting is None else map(partial(self.unpacked, nesting=nesting), items)

    def truth(self, value: Any) -> Any:
        if type(value) is bool:
            return value
        if condition := branches.undecided(value):
            return Tracer(condition, scalar=True)
        return bool(self.tested(either.value_of(value)))

    def sides(self, truth: Any, reader: FunctionType) -> Iterator[tuple[()]]:
        """Before each item, it says which side to run."""
        current, condition = recording.active(), branches.undecided(truth)
        for side in branches.sides(condition, _cells(reader)) if condition else [bool(truth)]:
            current.side = side
            yield ()

    def side(self) -> bool:
        return recording.active().side

    def chosen(self, truth: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if condition := branches.undecided(truth):
            return branches.chosen(condition, _cells(first) + _cells(second), first, second)
        return first() if either.value_of(truth) else second()

    def caught(self) -> None:
        current = recording.thread.recording
        if current and current.choices.has_rolled:  # a stand-in may have caused it
            raise refuse("A function that handles an exception can't have rolled a loop.")

    def rolled_call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Thunk | None:
        """For a call on what only a rolled loop makes."""
        if any(function is each for each in _IDENTITY) and _may_be_one(*map(_lifted, args)):
            raise refuse("`is` can't tell what a rolled loop has computed from another value.")
        if recording.active().choices.open and scalars.takes(function, args, kwargs):
            return given(scalars.call(self, function, args))
        if recording.active().choices.open and scalars.is_item(function) and not (args or kwargs):
            return given(scalars.item(self, function.__self__))
        if thunk := lists.thunk(self, function, args, kwargs):
            return thunk
        if not scalars.has_either((*args, *kwargs.values())) or _only_hands_on(function):
            return None
        is_arithmetic = isinstance(function, np.ufunc) or any(function is each for each in operators.METHODS)
        if is_arithmetic and not kwargs and len(args) == getattr(function, "nin", len(args)):
            return given(either.computed(function, args, self.hooked(function)))
        if function is operator.setitem and type(args[0]) in (list, dict):
            return self.call(function, args[0], either.settled(args[1]), args[2]) if _is_key(args) else None
        if function in (operator.getitem, operator.setitem) and type(args[0]) is Tracer:
            return self.call(function, args[0], _as_index(args[1]), *map(either.value_of, args[2:]))
        named = {name: either.settled(each) for name, each in kwargs.items()}
        return self.call(function, *map(either.settled, args), **named)


def _may_be_one(first: Any, second: Any) -> bool:
    """Whether two objects here may be one in Python, as a stand-in is any iteration's value."""
    if first is second or {Tracer, either.Either}.isdisjoint(map(type, (first, second))):
        return False
    if type(first) is type(second) is Tracer and first.shape != second.shape:
        return False
    ours, theirs = (either.types_of(each) or {each.__class__} for each in (first, second))
    return not ours.isdisjoint(theirs)


def _is_key(args: tuple[Any, ...]) -> bool:
    return type(args[1]) is either.Either


def _as_index(key: Any) -> Any:
    is_integer = all(np.dtype(kind).kind == "i" for kind in either.types_of(key))
    return either.value_of(key) if is_integer else either.settled(key)


def _only_hands_on(function: Any) -> bool:
    """Whether an `Either` among its arguments stays in the hooks' sight."""
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType:
        return origin(function) is Origin.USER
    return isinstance(function, Inlined) or function is setattr or lists.is_append(function)


def _cells(function: Any) -> list[CellType]:
    return list(function.__closure__ or ())


def _lifted(value: Any) -> Any:
    return recording.active().outside.lift(value) if is_real_array(value) else value


def _counted(item: Any) -> Any:
    recording.active().spend(1)
    return item
