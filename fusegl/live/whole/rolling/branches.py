"""Traces both sides of an `if` that depends on the data, inside a rolled loop.

Under its condition, a side's writes and checks count only where that holds. Numbers that the sides bind
differently are then chosen between.
"""

from collections.abc import Callable, Iterator
from types import CellType
from typing import Any

from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.live.members import MISSING
from fusegl.live.whole.rolling.state import Place, State, is_same
from fusegl.trace import either, recording, storage, tracer, trees
from fusegl.trace.decisions import decided
from fusegl.trace.operands import as_node
from fusegl.trace.recording import Condition, apply, builder, refuse
from fusegl.trace.tracer import Tracer

_DIFFERENT = "The two sides of a branch on the data can differ only in numbers, and in writes to arrays."


def undecided(value: Any) -> Node | None:
    """The truth of a value that only the device knows, if a rolled loop is open."""
    value, current = either.value_of(value), recording.active()
    if not current.choices.open or type(value) is not Tracer or value.size != 1:
        return None
    if not tracer.read(value).varies or decided(value) is not None:
        return None
    return builder().reshape(as_node(value, BOOL), ())


def sides(condition: Node, cells: list[CellType]) -> Iterator[bool]:
    """Yields True and then False. The caller runs that side each time."""
    current = recording.active()
    entry, outcomes = State(cells, current.outside), []
    for side, holds in ((True, condition), (False, apply("invert", condition))):
        own = Condition(holds, next(storage.clock))
        current.conditions.append(own)
        yield side
        changes = entry.changes()
        if current.conditions.pop() is not own or changes.appended or changes.reshaped:
            raise refuse(_DIFFERENT)
        outcomes.append({place: entry.new(place) for place in changes.places})
        entry.restore()
    for place in outcomes[0] | outcomes[1]:
        _merge(entry, place, condition, *(each.get(place, entry.old(place)) for each in outcomes))


def _merge(state: State, place: Place, condition: Node, first: Any, second: Any) -> None:
    merged = _merged(condition, first, second)
    # A variable that is left unbound may not be used again. If it is, the trace fails.
    if merged is MISSING and type(state.holder(place.identity)) is not CellType:
        raise refuse(_DIFFERENT)
    state.set(place, merged)


def _merged(condition: Node, first: Any, second: Any) -> Any:
    if is_same(first, second):
        return first
    if either.types_of(first) and either.types_of(second):
        return either.chosen(condition, first, second)
    if type(first) is type(second) is tuple and len(first) == len(second):
        items = tuple(_merged(condition, *pair) for pair in zip(first, second, strict=True))
        return MISSING if any(each is MISSING for each in trees.leaves(items)) else items
    return MISSING


def chosen(condition: Node, cells: list[CellType], *options: Callable[[], Any]) -> Any:
    """`a if condition else b`, from functions that give `a` and `b`."""
    values = [options[not side]() for side in sides(condition, cells)]
    if (merged := _merged(condition, *values)) is MISSING:
        raise refuse(_DIFFERENT)
    return merged
