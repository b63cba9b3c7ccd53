"""What a rolled loop has appended to a list. One `Rows` in the list stands for all of those items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.graph import Node
from fusegl.trace import either, recording, trees
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder, refuse
from fusegl.trace.storage import Storage
from fusegl.trace.tracer import Tracer


@dataclass(frozen=True, eq=False)
class Column:
    """One number or array from each iteration. Its nodes have a leading axis for each `Rows` around it."""

    nodes: list[Node]  # for numbers, as in `either.nodes_of`
    types: either.Types  # empty for arrays
    aliases: dict[Storage, Node] = field(default_factory=dict)  # the memory of some items, as it was
    _rows: dict[int, "Column"] = field(default_factory=dict, init=False)  # so that an item stays one object

    def checked(self) -> list[Node]:
        if any(memory.node is not node for memory, node in self.aliases.items()):
            raise refuse("An array that a rolled loop has appended is changed later. Append a copy.")
        return self.nodes

    def row(self, position: int) -> "Column":
        if position not in self._rows:
            nodes = [as_node(Tracer(node)[position]) for node in self.nodes]
            self._rows[position] = replace(self, nodes=nodes)
        return self._rows[position]

    def item(self) -> Any:
        """Once it has no leading axis."""
        nodes = self.checked()
        return either.from_nodes(nodes, self.types) if self.types else self._array

    @cached_property
    def _array(self) -> Tracer:
        array = Tracer(self.nodes[0], contiguous=False)
        array._storage.is_captured = True  # a write would have to show in the other copies of this row
        array._storage.aliases = self.aliases
        return array


@dataclass(frozen=True, eq=False)
class Rows:
    count: int
    items: list[Any]  # of one iteration: more `Rows`, and trees with a `Column` for each leaf that varies

    def __len__(self) -> int:
        return self.count * length(self.items)

    def iteration(self, position: int) -> list[Any]:
        return mapped(self.items, lambda column: column.row(position))


# While the body is traced, this stands for all but the last few items of a list that it appends to.
EARLIER = Rows(0, [])


def mapped(items: list[Any], function: Callable[[Any], Any]) -> list[Any]:
    """With each column replaced."""

    def leaf(value: Any) -> Any:
        if type(value) is Rows:
            return Rows(value.count, mapped(value.items, function))
        return function(value) if type(value) is Column else value

    return [trees.rebuild(item, leaf) for item in items]


def has_rows(value: Any) -> bool:
    return type(value) is list and Rows in map(type, value)


def length(items: list[Any]) -> int:
    _require_whole(items)
    return sum(len(item) if type(item) is Rows else 1 for item in items)


def _require_whole(items: list[Any]) -> None:
    if any(item is EARLIER for item in items):
        raise refuse("A rolled loop can read only the last few items of a list that it appends to.")


def reversed_items(items: list[Any]) -> list[Any]:
    _require_whole(items)
    return [_reversed_rows(item, 0) if type(item) is Rows else item for item in reversed(items)]


def _reversed_rows(rows: Rows, axis: int) -> Rows:
    def flipped(column: Column) -> Column:
        return replace(column, nodes=[as_node(np.flip(Tracer(node), axis)) for node in column.nodes])

    items = [_reversed_rows(item, axis + 1) if type(item) is Rows else item for item in rows.items[::-1]]
    return Rows(rows.count, mapped(items, flipped))


def from_the_end(items: list[Any]) -> Iterator[Any]:
    """The real items, the last first. They are made only as they are asked for."""
    for item in reversed(items):
        if type(item) is not Rows:
            yield item
            continue
        _require_whole([item])
        for position in reversed(range(item.count)):
            recording.active().spend(1)
            for inner in from_the_end(item.iteration(position)):
                yield trees.rebuild(inner, lambda leaf: leaf.item() if type(leaf) is Column else leaf)


def expand(items: list[Any]) -> None:
    """Puts the real items in the list, which takes time for each."""
    items[:] = reversed(list(from_the_end(items)))


def listed(rows: Rows, values_of: Callable[[Column], Any]) -> list[Any]:
    """The items in a call's result, given each column's array."""
    arrays: dict[Column, Any] = {}
    mapped(rows.items, lambda column: arrays.setdefault(column, values_of(column)))
    if len(rows.items) == 1 and type(rows.items[0]) is Column:
        return list(arrays[rows.items[0]])
    return _at([rows], (), arrays)


def _at(items: Any, position: tuple[int, ...], arrays: dict[Column, Any]) -> Any:
    if type(items) is not list:
        swaps = {
            id(each): _at(each, position, arrays) for each in trees.branches(items) if type(each) is list
        }
        return trees.rebuild(
            items, lambda leaf: arrays[leaf][position] if type(leaf) is Column else leaf, swaps
        )
    found = []
    for item in items:
        if type(item) is Rows:
            for number in range(item.count):
                found += _at(item.items, (*position, number), arrays)
        else:
            found.append(_at(item, position, arrays))
    return found


def stacked(items: list[Any]) -> Tracer:
    """`np.array(items)`, with no work for each item."""
    _require_whole(items)
    return _stacked(items, ())


def _stacked(value: Any, leading: tuple[int, ...]) -> Any:
    axis = len(leading)
    if type(value) is Column:
        return _column(value)
    if not isinstance(value, list | tuple):
        array = Tracer(as_node(either.settled(value)))
        return np.broadcast_to(array, (*leading, *array.shape))
    parts: list[Any] = []
    for item in value:
        if type(item) is Rows:
            part = _stacked(item.items, (*leading, item.count))
            parts.append(
                Tracer(builder().reshape(as_node(part), (*leading, len(item), *part.shape[axis + 2 :])))
            )
        else:
            parts.append(np.expand_dims(_stacked(item, leading), axis))
    return np.concatenate(parts, axis)


def _column(column: Column) -> Tracer:
    values, *flags = column.checked()
    if len({np.dtype(kind) for kind in column.types}) > 1:  # one item of the wider type decides
        recording.require_none(as_node(Tracer(flags[0]).all()), TraceError, either.MESSAGE)
    return Tracer(values)
