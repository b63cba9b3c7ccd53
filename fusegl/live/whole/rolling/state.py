"""All that a block of statements can change in Python, as it is at one moment."""

import enum
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MappingView
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fusegl.live.members import MISSING, Origin, origin
from fusegl.live.whole.outside import Outside, is_real_array
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import trees
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import refuse
from fusegl.trace.rows import Rows
from fusegl.trace.statics import by_value

_OPAQUE = (type, ModuleType, enum.Enum, type(np.sum), Rows)


class Place(NamedTuple):
    """A variable, an item or an attribute."""

    identity: int  # of the holder
    key: Any


class Changes(NamedTuple):
    places: list[Place]
    appended: dict[int, list[Any]]  # by the list's id, its new items
    reshaped: bool  # something has gained or lost an entry in another way


class State:
    """What can be reached from some cells. The hooks refuse a change to all that the function didn't make."""

    def __init__(self, cells: Iterable[CellType], outside: Outside) -> None:
        self._holders: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self.stand_ins: list[Any] = []
        seen: dict[int, Any] = {}
        pending: list[Any] = list(cells)
        while pending:
            value = pending.pop()
            if id(value) in seen or is_immutable(value) or outside.holds(value):
                continue
            seen[id(value)] = value
            if is_stand_in(value):
                self.stand_ins.append(value)
            elif not isinstance(value, _OPAQUE):
                pending += self._inside(value)

    def _inside(self, value: Any) -> list[Any]:
        if is_real_array(value) and not np.asarray(value).flags.writeable:
            return []
        if is_real_array(value) or isinstance(value, Iterator | MappingView):
            raise refuse(f"A rolled loop can't use a {type(value).__name__} that was made before it.")
        if isinstance(value, FunctionType) and origin(value) is Origin.FUSEGL:
            return [getattr(value, "__wrapped__", None)]
        contents = _contents(value)
        if not isinstance(value, tuple):
            self._holders[id(value)] = value, contents
        return [*contents.values(), *_fixed_parts(value)]

    def holds(self, identity: int) -> bool:
        return identity in self._holders

    @staticmethod
    def unbind(cell: CellType) -> None:
        _refill(cell, {})

    def unbind_all(self, identities: set[int]) -> bool:
        """Unbinds the variables that hold these objects. Returns whether nothing else holds one."""
        for identity, (holder, contents) in self._holders.items():
            if identity not in identities and not identities.isdisjoint(map(id, contents.values())):
                if type(holder) is not CellType:
                    return False
                self.unbind(holder)
        return True

    def holder(self, identity: int) -> Any:
        return self._holders[identity][0]

    def old(self, place: Place) -> Any:
        return self._holders[place.identity][1].get(place.key, MISSING)

    def old_items(self, identity: int) -> list[Any]:
        return list(self._holders[identity][1].values())

    def new(self, place: Place) -> Any:
        return _contents(self.holder(place.identity)).get(place.key, MISSING)

    def set(self, place: Place, value: Any) -> None:
        holder = self.holder(place.identity)
        if type(holder) is CellType:
            _refill(holder, {} if value is MISSING else {None: value})
        elif isinstance(holder, list | dict):
            holder[place.key] = value
        else:
            object.__setattr__(holder, place.key, value)

    def changes(self) -> Changes:
        places: list[Place] = []
        appended, reshaped = {}, False
        for identity, (holder, old) in self._holders.items():
            new = _contents(holder)
            changed = [key for key in old if not is_same(old[key], new.get(key, MISSING))]
            if type(holder) is CellType:
                changed = changed or [key for key in new if key not in old]
            elif type(holder) is list and len(new) > len(old) and not changed:
                appended[identity] = holder[len(old) :]
            elif list(new) != list(old) or (changed and isinstance(holder, set | deque)):
                reshaped = True
            places += (Place(identity, key) for key in changed)
        return Changes(places, appended, reshaped)

    def restore(self) -> None:
        for holder, old in self._holders.values():
            new = _contents(holder)
            if list(new) != list(old) or any(new[key] is not old[key] for key in old):
                _refill(holder, old)

    def substitute(self, replacement: Callable[[Any], Any]) -> None:
        """Replaces values wherever they are held, in tuples too."""

        def replaced(value: Any) -> Any:
            if not isinstance(value, tuple):
                return replacement(value)
            items = list(map(replaced, value))
            is_unchanged = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_unchanged else tuple.__new__(type(value), items)

        for holder, _ in self._holders.values():
            old = _contents(holder)
            new = {key: replaced(value) for key, value in old.items()}
            if any(new[key] is not old[key] for key in old):
                _refill(holder, new)


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is HostNumber:
        return bool(a._slot == b._slot)
    return is_immutable(a) and bool(by_value(a) == by_value(b))


def _contents(holder: Any) -> dict[Any, Any]:
    if type(holder) is CellType:
        with suppress(ValueError):
            return {None: holder.cell_contents}
        return {}
    if isinstance(holder, list | set | deque):
        return dict(enumerate(holder))
    if isinstance(holder, dict):
        return dict(holder)
    if isinstance(holder, MethodType | BuiltinMethodType | partial | tuple | frozenset | slice):
        return {}
    return trees.attributes(holder)


def _fixed_parts(value: Any) -> list[Any]:
    if isinstance(value, tuple | frozenset | dict):
        return list(value)
    if isinstance(value, FunctionType):
        return [value.__closure__, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, MethodType | BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    return [value.func, value.args, value.keywords] if isinstance(value, partial) else []


def _refill(holder: Any, contents: dict[Any, Any]) -> None:
    if type(holder) is CellType:
        holder.cell_contents = contents.get(None)
        if not contents:
            del holder.cell_contents
    elif isinstance(holder, list | deque):
        holder.clear()
        holder.extend(contents.values())
    elif isinstance(holder, set | dict):
        holder.clear()
        holder.update(contents if isinstance(holder, dict) else contents.values())
    else:
        for name in trees.attributes(holder).keys() - contents.keys():
            object.__delattr__(holder, name)
        for name, value in contents.items():
            object.__setattr__(holder, name, value)
