"""One node's arguments under `vmap`, as its primitive's rule sees them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fusegl.ir.composites.duplicates import is_within, only
from fusegl.ir.graph import Node
from fusegl.ir.index import at, axes
from fusegl.ir.primitives import DynamicIota, Primitive
from fusegl.ir.shape import Shape

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus


class Batch(NamedTuple):
    b: Calculus
    node: Node  # for one row
    args: tuple[Node, ...]  # those that differ from row to row have a new first axis
    size: int

    @property
    def shape(self) -> Shape:
        return (self.size, *self.node.shape)

    def has(self, position: int) -> bool:
        """Whether that argument has the axis."""
        return len(self.args[position].shape) > len(self.node.args[position].shape)

    def stacked(self) -> tuple[Node, ...]:
        """The arguments, all with the axis."""
        pairs = zip(self.args, self.node.args, strict=True)
        return tuple(self.b.broadcast_to(arg, (self.size, *own.shape)) for arg, own in pairs)

    def aligned(self, first: int = 0) -> tuple[Node, ...]:
        """The arguments from this one on, which broadcast to the node, as they broadcast to the result."""
        args = list(self.args)
        for position in range(first, len(args)):
            own = self.node.args[position].shape
            if self.has(position):
                ones = (1,) * (len(self.node.shape) - len(own))
                args[position] = self.b.reshape(args[position], (self.size, *ones, *own))
        return tuple(args[first:])

    def numbers(self, rank: int) -> Node:
        """Each row's number, before so many axes of length 1."""
        shape = (self.size,) + (1,) * rank
        return self.b.index(shape, axes(shape)[0])

    def in_own_rows(self, positions: Node, length: int) -> Node:
        """From positions in each row of this length, to those in all rows. Those out of range stay so."""
        b = self.b
        starts = b.value(self.numbers(len(positions.shape) - 1)) * length
        return only(b, is_within(b, positions, length), b.apply("add", starts.node, positions))

    def slot(self, own: Node, keeps: int, stride: int) -> Node:
        """For every row, a `DynamicIota` that they share times `keeps`, plus the row's number times `stride`.

        It stays one, so that the compiler still knows its neighbours to be neighbours.
        """
        op, shape = own.op_as(DynamicIota), (self.size, *own.shape)
        coords = list(axes((*op.extents, *shape)))
        row = coords.pop(len(op.extents))
        return self.b.slot(
            shape, at(op.indices, tuple(coords))[0] * keeps + row * stride, own.args, op.extents
        )

    def add(self, op: Primitive, args: tuple[Node, ...]) -> Node:
        return self.b.add(op, args, self.shape, self.node.dtype)

    def in_a_loop(self) -> Node:
        """Row by row, for a primitive that has no better way."""
        b, node = self.b, self.node

        def body(index: Node, _: list[Node]) -> tuple[list[Node], list[Node]]:
            args = tuple(b.row(arg, index) if self.has(i) else arg for i, arg in enumerate(self.args))
            return [], [b.add(node.op, args, node.shape, node.dtype)]

        return b.repeat(b.parameter(self.size), self.size, [], body)[1][0]
