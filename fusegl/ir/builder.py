"""Adds nodes to a graph, working out their shapes and dtypes."""

import math
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.ir.complex_ops import COMPLEX_OPS
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Index, axes, flatten, unflatten
from fusegl.ir.line import Line
from fusegl.ir.ops import OPS, identity
from fusegl.ir.primitives import (
    AsComplex,
    AsPairs,
    Bitcast,
    Carry,
    Cast,
    Combine,
    ComplexElementwise,
    Constant,
    DynamicIota,
    Elementwise,
    Final,
    Full,
    Gather,
    Iota,
    Loop,
    LoopIndex,
    Materialize,
    Parameter,
    Primitive,
    Reduce,
    Scatter,
    Update,
    View,
)
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.snapshots import snapshot

_LONGEST_LOOP = 1 << 31  # its counter is an int


class Builder:
    def __init__(self) -> None:
        self.graph = Graph()
        self.line: Line | None = None  # of the user's source, for the nodes that are added next

    def add(self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: np.dtype) -> Node:
        """Every other method goes through this one."""
        return self.graph.add(op, args, shape, dtype, self.line)

    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Node:
        number = _converted(value, dtype).flat[0]
        if dtype.kind == "c":  # so that either part can become a uniform
            return self.complex(*(self.full(shape, part, part.dtype) for part in (number.real, number.imag)))
        return self.add(Full(number), (), shape, dtype)

    def constant(self, value: Any, dtype: np.dtype) -> Node:
        """A number or an array, as it is now: its owner may go on to change it."""
        array = _converted(value, dtype)
        if array.size <= 1:
            return self.full(array.shape, array.flat[0] if array.size else 0, dtype)
        return self.add(Constant(snapshot(array)), (), array.shape, dtype)

    def integer(self, number: int) -> Node:
        return self.constant(number, INT32)

    def apply(self, name: str, *args: Node, dtype: np.dtype | None = None) -> Node:
        """A function from `ops.py`. Its result has the last argument's dtype, unless another is given."""
        shape = broadcast_shape(*[arg.shape for arg in args])
        op = _elementwise(name, args[-1].dtype.kind == "c")
        return self.add(op, args, shape, args[-1].dtype if dtype is None else dtype)

    def compare(self, name: str, *args: Node) -> Node:
        return self.apply(name, *args, dtype=BOOL)

    def cast(self, node: Node, dtype: np.dtype, shape: Shape | None = None) -> Node:
        shape = node.shape if shape is None else shape
        return node if (node.dtype, node.shape) == (dtype, shape) else self.add(Cast(), (node,), shape, dtype)

    def bitcast(self, node: Node) -> Node:
        """A float's bits as a signed integer, or the other way round."""
        return self.add(Bitcast(), (node,), node.shape, Bitcast.counterpart(node.dtype))

    def complex(self, real: Node, imag: Node) -> Node:
        shape = broadcast_shape(real.shape, imag.shape)
        return self.add(_elementwise("complex", True), (real, imag), shape, dtypes.complex_of(real.dtype))

    def as_pairs(self, node: Node) -> Node:
        """Complex numbers as reals, with their two parts on a new last axis."""
        if isinstance(node.op, AsComplex):
            return node.args[0]
        return self.add(AsPairs(), (node,), (*node.shape, 2), dtypes.real_of(node.dtype))

    def as_complex(self, pairs: Node) -> Node:
        """The reverse."""
        return self.add(AsComplex(), (pairs,), pairs.shape[:-1], dtypes.complex_of(pairs.dtype))

    def positions(self, shape: Shape) -> Node:
        """Each element's coordinate on the last axis."""
        return self.index(shape, axes(shape)[-1])

    def take(self, node: Node, where: Node) -> Node:
        """`node` at these positions: a vector anywhere, and otherwise each row at a row of them."""
        rows = (self.index(where.shape, coord) for coord in axes(where.shape)[: len(node.shape) - 1])
        return self.gather(node, [*rows, where])

    def index(self, shape: Shape, expression: Index) -> Node:
        """An int32 array that holds an expression over `axes(shape)`."""
        return self.add(Iota(expression), (), shape, INT32)

    def slot(self, shape: Shape, expression: Index, indices: Sequence[Node], extents: Sequence[int]) -> Node:
        """Like `index`, over `axes((*extents, *shape))`. The int32 scalars give the first coordinates."""
        if not indices:
            return self.index(shape, expression)
        return self.add(DynamicIota(expression, tuple(extents)), tuple(indices), shape, INT32)

    def parameter(self, number: int) -> Node:
        """An int32 that reaches the shader at run time, so that kernels which differ only in it are one."""
        return self.add(Parameter(np.int32(number)), (), (), INT32)

    def view(self, node: Node, shape: Shape, coords: Sequence[Index]) -> Node:
        """`node` at `coords`, expressions over `axes(shape)`. What lies outside it must go unused."""
        if shape == node.shape and tuple(coords) == axes(shape):
            return node
        return self.add(View(tuple(coords)), (node,), shape, node.dtype)

    def reshape(self, node: Node, shape: Shape) -> Node:
        if not node.size:
            return self.full(shape, 0, node.dtype)
        if shape == node.shape:
            return node
        return self.view(node, shape, unflatten(flatten(axes(shape), shape), node.shape))

    def transpose(self, node: Node, order: Sequence[int]) -> Node:
        shape = tuple(node.shape[axis] for axis in order)
        return self.view(node, shape, [axes(shape)[list(order).index(axis)] for axis in range(len(shape))])

    def broadcast_to(self, node: Node, shape: Shape) -> Node:
        own = axes(shape)[len(shape) - len(node.shape) :]
        coords = [Index() if n == 1 else coord for coord, n in zip(own, node.shape, strict=True)]
        return self.view(node, shape, coords)

    def part(self, node: Node, box: Sequence[range]) -> Node:
        """A slice, with a range for each axis."""
        shape = tuple(map(len, box))
        coords = [coord * each.step + each.start for coord, each in zip(axes(shape), box, strict=True)]
        return self.view(node, shape, coords)

    def update(self, base: Node, box: Sequence[range], value: Node) -> Node:
        """`base` with `value`, of the same dtype, broadcast into `part(base, box)`."""
        shape = tuple(map(len, box))
        if not math.prod(shape):
            return base
        value = self.broadcast_to(value, shape)
        value = self.part(value, [range(len(each))[:: 1 if each.step > 0 else -1] for each in box])
        if shape == base.shape:
            return value
        return self.add(Update(tuple(map(_rising, box))), (base, value), base.shape, base.dtype)

    def stack(self, nodes: Sequence[Node]) -> Node:
        """A few nodes of one shape and dtype, along a new last axis."""
        first, *others = (self.reshape(node, (*node.shape, 1)) for node in nodes)
        whole = self.broadcast_to(first, (*nodes[0].shape, len(nodes)))
        for position, node in enumerate(others, start=1):
            whole = self.update(whole, [*map(range, nodes[0].shape), range(position, position + 1)], node)
        return whole

    def unstack(self, node: Node) -> list[Node]:
        """The reverse."""
        shape = node.shape[:-1]
        return [self.view(node, shape, [*axes(shape), Index(position)]) for position in range(node.shape[-1])]

    def gather(self, source: Node, coords: Sequence[Node]) -> Node:
        """`source` at the int32 `coords`, one for each axis, which broadcast. They are clamped."""
        shape = broadcast_shape(*(coord.shape for coord in coords))
        if not source.size:
            return self.full(shape, 0, source.dtype)
        return self.add(Gather(), (source, *coords), shape, source.dtype)

    def scatter(self, base: Node, positions: Node, values: Node, combine: Combine = Combine.SET) -> Node:
        """`base` with `values` put at the flat int32 `positions`. Those out of range are left out."""
        shape = broadcast_shape(positions.shape, values.shape)
        if not base.size or not math.prod(shape):
            return base
        args = base, self.broadcast_to(positions, shape), self.broadcast_to(values, shape)
        return self.add(Scatter(combine), args, base.shape, base.dtype)

    def materialize(self, node: Node, reason: str) -> Node:
        """The same values, which fusion has to put in a buffer."""
        return self.add(Materialize(reason), (node,), node.shape, node.dtype)

    def reduce(self, name: str, node: Node, identity: Any) -> Node:
        """Combines the last axis with an associative and commutative op that keeps the dtype.

        The order is free, unless the node `is_ordered`; then the axis is at most `LONGEST_REDUCTION` long.
        """
        shape, extent = node.shape[:-1], node.shape[-1]
        if extent == 0:
            return self.full(shape, identity, node.dtype)
        if extent == 1:
            return self.reshape(node, shape)
        return self.add(Reduce(OPS[name], node.dtype.type(identity)), (node,), shape, node.dtype)

    def fold(self, name: str, node: Node, over: Collection[int]) -> Node:
        """The same for these axes. Neighbours share a loop, since their flat index needs no division."""
        shape = tuple(extent for axis, extent in enumerate(node.shape) if axis not in over)
        long = [axis for axis, extent in enumerate(node.shape) if extent != 1]
        loops: list[int] = []
        for before, axis in pairwise([-1, *long]):
            if axis in over and before in over and loops[-1] * node.shape[axis] < _LONGEST_LOOP:
                loops[-1] *= node.shape[axis]
            elif axis in over:
                loops.append(node.shape[axis])
        order = sorted(range(len(node.shape)), key=lambda axis: axis in over)
        node = self.reshape(self.transpose(node, order), (*shape, *loops))
        for _ in loops:
            node = self.reduce(name, node, identity(name, node.dtype))
        return node

    def loop_index(self, loop: Loop) -> Node:
        return self.add(LoopIndex(loop), (), (), INT32)

    def carry(self, loop: Loop, number: int, first: Node) -> Node:
        return self.add(Carry(loop, number), (first,), first.shape, first.dtype)

    def final(self, loop: Loop, ending: Ending) -> Node:
        return self.add(Final(loop), ending.args, ending.subject.shape, ending.subject.dtype)


@cache
def _elementwise(name: str, is_complex: bool) -> Primitive:
    if is_complex and name in COMPLEX_OPS:
        return ComplexElementwise(COMPLEX_OPS[name])
    return Elementwise(OPS[name])


def _rising(side: range) -> range:
    """The same positions, in the one form that equal updates share."""
    first, last = sorted((side[0], side[-1]))
    return range(first, last + 1, abs(side.step) if len(side) > 1 else 1)


def _converted(value: Any, dtype: np.dtype) -> np.ndarray:
    if type(value) in (int, float) and dtype.kind == "f" and 1e-4 < abs(value) < 1e4:  # any float holds it
        return np.array(value, dtypes.native(dtype))
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtypes.native(dtype), copy=False)
