"""Refuses a loop body that changes Python's own state, which only one iteration would do."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from fusegl.live.members import Origin, origin
from fusegl.trace import recording
from fusegl.trace.arguments import CODE, VALUES
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Tracer


def without_effects(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, watched for changes to what the jitted function has made and it can reach."""

    def call(*args: Any) -> Any:
        watched = [(name, holder, _contents(holder)) for name, holder in _reachable(function)]
        result = function(*args)
        for name, holder, before in watched:
            if [*map(id, _contents(holder))] != [*map(id, before)] or isinstance(holder, Iterator):
                raise refuse(
                    f"A loop's body is traced only once, so it can't change {name}. Put that value in "
                    "the carry, or return it as the output of a scan."
                )
        return result

    return call


def _reachable(function: Any) -> Iterator[tuple[str, Any]]:
    outside = recording.active().outside
    seen, pending = {}, [("its own object", function)]
    while pending:
        name, value = pending.pop()
        kind = type(value)
        if id(value) in seen or kind in (Tracer, HostNumber) or issubclass(kind, VALUES):
            continue
        seen[id(value)] = value
        if outside.holds(value):  # the hooks refuse a change to it
            continue
        if kind is FunctionType and origin(value) is Origin.FUSEGL:
            pending.append((name, getattr(value, "__wrapped__", None)))
        elif kind is FunctionType:
            pending += zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        elif kind is MethodType:
            pending += (name, value.__self__), (name, value.__func__)
        elif kind is partial:
            pending += ((name, each) for each in (value.func, value.args, value.keywords))
        elif not issubclass(kind, CODE):
            yield name, value
            pending += ((name, each) for each in _contents(value))


def _contents(holder: Any) -> list[Any]:
    if type(holder) is CellType:
        with suppress(ValueError):
            return [holder.cell_contents]
    if isinstance(holder, list | tuple | set | deque):
        return [*holder]
    items = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    return [*items.keys(), *items.values()]
