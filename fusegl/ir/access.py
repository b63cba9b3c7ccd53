"""Where a node reads its arguments, for the element at given coordinates.

The side of an `update` that isn't chosen is computed all the same, at coordinates that may lie outside
it. That is harmless, as loads are safe anywhere, and it keeps neighbouring indices neighbours.
"""

from functools import lru_cache
from typing import NamedTuple

from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, at, broadcast
from fusegl.ir.primitives import Join, Stack, Update, View
from fusegl.ir.shape import Shape
from fusegl.ir.unrolled import Unrolled


class Between(NamedTuple):
    """Whether an index is from `low` to `high`. None is a side that needs no test."""

    value: Index
    low: int | None
    high: int | None


def operands(node: Node, coords: Coords) -> list[tuple[Node, Coords]]:
    """All but a `reduce`'s argument and the `tables`, whose coordinates the caller makes up."""
    if not node.args:
        return []
    if isinstance(node.op, View):
        return [(node.args[0], at(node.op.coords, coords))]
    if isinstance(node.op, Update):
        tests, inner = in_box(node.op.box, node.shape, coords)
        base, value = (node.args[0], coords), (node.args[1], inner)
        if tests is None:
            return [base]
        return [base, value] if tests else [value]
    shape = computed_shape(node)
    reads: list[tuple[Node, Coords]] = []
    for arg in node.args[node.op.table_count :]:
        if arg.shape == shape:
            reads.append((arg, coords))
        else:
            reads.append((arg, broadcast(coords, shape, arg.shape) if arg.shape else ()))
    return reads


def tables(node: Node) -> tuple[Node, ...]:
    """The arguments that it reads at positions that depend on the data."""
    return node.args[: node.op.table_count]


def computed_shape(node: Node) -> Shape:
    """A stack is computed a row at a time, a join's planes together, and so an algorithm's results."""
    if isinstance(node.op, Unrolled) and node.op.result is not None:
        return node.shape[: node.op.rank]
    if isinstance(node.op, Join):
        return node.args[0].shape
    return node.shape[1:] if isinstance(node.op, Stack) else node.shape


@lru_cache(maxsize=1 << 14)
def in_box(box: tuple[range, ...], shape: Shape, coords: Coords) -> tuple[tuple[Between, ...] | None, Coords]:
    """The tests for whether `coords` lie in the box, or None if they can't; and their place in it."""
    tests, inner = [], []
    for coord, side, extent in zip(coords, box, shape, strict=True):
        position, between = divmod(coord - side.start, side.step)
        if coord.high < side.start or coord.low > side[-1] or between.low:
            return None, ()
        below = side.start > 0 and coord.low < side.start
        above = side[-1] < extent - 1 and coord.high > side[-1]
        if below or above:
            tests.append(Between(coord, side.start if below else None, side[-1] if above else None))
        if between.terms:
            tests.append(Between(between, 0, 0))
        inner.append(position if len(side) > 1 else Index())
    return tuple(tests), tuple(inner)


@lru_cache(maxsize=1 << 14)
def variables(coords: Coords) -> frozenset[str]:
    return frozenset().union(*(coord.variables for coord in coords))


def last_axis(shape: Shape) -> int:
    """The innermost axis that is longer than 1; -1 if there is none."""
    return max((axis for axis, extent in enumerate(shape) if extent > 1), default=-1)


def ignores_axis(node: Node, axis: int) -> bool:
    """Whether the node is the same all along an axis, counted from the end."""
    if -axis > len(node.shape) or node.shape[axis] == 1:
        return True
    return isinstance(node.op, View) and f"i{len(node.shape) + axis}" not in variables(node.op.coords)
