"""Makes real the stand-ins that a function has left in its surroundings, as in `history.append(loss)`."""

from collections import deque
from types import CellType, ModuleType
from typing import Any

from fusegl.live.members import is_ours
from fusegl.live.whole.outside import content
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import trees
from fusegl.trace.arguments import CODE
from fusegl.trace.tracer import Tracer


class Escaped:
    def __init__(self, stores: list[tuple[Any, Any]]) -> None:
        self._places: list[tuple[Any, Any, Any]] = []  # a holder, a key, and a stand-in or a tuple with some
        self._stored = {id(each) for _, value in stores for each in _with_items(value)}
        self._seen: set[int] = set()
        for holder, _ in stores:
            self._search(holder, is_new=False)

    def _search(self, holder: Any, is_new: bool) -> None:
        if id(holder) in self._seen:
            return
        self._seen.add(id(holder))
        for key, item in _entries(holder):
            if not is_new and id(item) not in self._stored and type(item) is not Tracer:
                continue
            parts = _in_tuples(item)
            if any(type(part) is Tracer for part in parts):
                self._places.append((holder, key, item))
            for part in parts:
                if not (is_stand_in(part) or is_immutable(part) or isinstance(part, CODE) or is_ours(part)):
                    self._search(part, is_new=True)

    @property
    def tracers(self) -> list[Tracer]:
        return [part for *_, item in self._places for part in _in_tuples(item) if type(part) is Tracer]

    def settle(self, reals: dict[int, Any]) -> None:
        """`reals` are by the tracers' ids."""

        def real(item: Any) -> Any:
            if type(item) is not Tracer and isinstance(item, tuple):
                return tuple.__new__(type(item), map(real, item))
            return reals.get(id(item), item)

        for holder, key, item in self._places:
            if isinstance(holder, dict | list | deque):
                holder[key] = real(item)
            elif isinstance(holder, type | ModuleType | CellType):
                setattr(holder, key, real(item))
            else:
                object.__setattr__(holder, key, real(item))


def _entries(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, dict):
        return list(holder.items())
    if isinstance(holder, list | deque):
        return list(enumerate(holder))
    if type(holder) is CellType:
        return [("cell_contents", content(holder))]
    return list(trees.attributes(holder).items())


def _in_tuples(value: Any) -> list[Any]:
    if type(value) is not Tracer and isinstance(value, tuple):
        return [part for item in value for part in _in_tuples(item)]
    return [value]


def _with_items(values: Any) -> list[Any]:
    """`append` stores its argument, and `extend` and `update` that one's items."""
    return [*trees.branches(values), *trees.leaves(values)]
