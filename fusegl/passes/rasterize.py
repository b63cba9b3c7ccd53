"""Rewrites a graph into what fragment shaders can do: each pixel writes only its own 16 bytes."""

import math

import numpy as np

from fusegl.fusion.cost import is_rolled, iterations, unrolled
from fusegl.fusion.loops import chunks
from fusegl.fusion.reuse import product_of
from fusegl.ir.access import ignores_axis, last_axis
from fusegl.ir.dtypes import BOOL, FLOAT32, INT32
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Index, axes, flatten, unflatten
from fusegl.ir.loops import carries_needed, ends, nexts_of
from fusegl.ir.primitives import (
    Carry,
    Check,
    Combine,
    DynamicIota,
    Loop,
    LoopEnd,
    LoopIndex,
    Reduce,
    Scatter,
    Stack,
)
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import TEXEL, Limits

_WORTH_SHARING = 1 << 20  # the steps of a reduction that repay another draw


def rasterized(graph: Graph, limits: Limits) -> Graph:
    rewriter = Rewriter()
    return rewriter.rewrite(graph, _Rasterizer(rewriter, graph, limits).rule)


class _Rasterizer:
    def __init__(self, b: Rewriter, old: Graph, limits: Limits) -> None:
        self._b, self._old, self._limits = b, old, limits
        self._chunks, self._ends = chunks(old, limits), ends(old)
        self._nested: dict[Loop, tuple[Node, Node]] = {}  # the outer and the inner index of a chunked loop

    def rule(self, b: Rewriter, node: Node) -> Node:
        if isinstance(node.op, LoopEnd):
            end = self._end_chunked if node.op.loop in self._chunks else self._end
            end(node.op.loop, self._ends[node.op.loop])
            return b.new[node]
        args = b.args(node)
        if isinstance(node.op, Check) and node.shape:  # the host reads one flag
            anywhere = b.reduce("bitwise_or", b.reshape(args[0], (node.size,)), False)
            return b.add(node.op, (anywhere,), (), BOOL)
        if isinstance(node.op, Scatter):
            return self._scatter(*args)
        if isinstance(node.op, LoopIndex | Carry) and node.op.loop in self._chunks:
            return self._chunked(node.op, args)
        same = b.copy(node)
        if not isinstance(node.op, Reduce) and iterations(node) and node.dtype.itemsize < 4 and node.size > 4:
            reason = "a pixel's 8 or 16 loops for it would be very slow to compile"
            return b.cast(b.materialize(b.cast(same, _widened(node.dtype)), reason), node.dtype)
        axis = self._shared_axis(node)
        return same if axis is None else self._in_parts(same, axis)

    def _scatter(self, base: Node, positions: Node, values: Node) -> Node:
        """As a run of whole texels if it is one; otherwise as points, drawn in order, a word or two each."""
        b, lanes = self._b, TEXEL // base.dtype.itemsize
        if isinstance(positions.op, DynamicIota) and values.size % lanes == 0:
            extents = positions.op.extents
            own = axes((*extents, *values.shape))[len(extents) :]
            start = positions.op.expression - flatten(own, values.shape)
            is_run = start.variables <= {f"i{axis}" for axis in range(len(extents))}
            if is_run and start.step % lanes == start.constant % lanes == 0:
                return self._run(base, b.slot((), start, positions.args, extents), values)
        wide = _widened(base.dtype)
        target, values = b.cast(base, wide), b.cast(values, wide)
        args = target, *(b.materialize(each, "a scatter draws it as points") for each in (positions, values))
        return b.cast(b.add(Scatter(Combine.SET), args, base.shape, wide), base.dtype)

    def _run(self, base: Node, start: Node, values: Node) -> Node:
        args = base, self._b.materialize(start, "it says where a slot is drawn"), values
        return self._b.add(Scatter(Combine.RUN), args, base.shape, base.dtype)

    def _shared_axis(self, node: Node) -> int | None:
        """An axis along which a long reduction's elements have work in common, and a texel's don't lie."""
        if not is_rolled(node) or node.nbytes * 4 > self._limits.array_bytes:
            return None
        product, last = node.args[0], last_axis(node.shape)
        if product.size * unrolled(product) < _WORTH_SHARING or last < 1:
            return None
        if any(isinstance(user.op, Reduce) for user in self._old.users(node)):
            return None
        if node.shape[last] <= self._limits.targets and node.shape[last] * node.dtype.itemsize % TEXEL:
            return last
        if not (factors := product_of(node)):
            return None
        rank = len(factors.shape)
        along = [arg for arg in factors.args if not ignores_axis(arg, last - rank)]
        if len(along) != 1:
            return None
        shared = (
            axis for axis in range(last) if node.shape[axis] > 1 and ignores_axis(along[0], axis - rank)
        )
        return max(shared, key=node.shape.__getitem__, default=None)

    def _in_parts(self, node: Node, axis: int) -> Node:
        """A pixel computes a texel of each part, which makes a matmul's tile. Its readers join them."""
        extent, last, lanes = node.shape[axis], last_axis(node.shape), TEXEL // node.dtype.itemsize
        shape = list(node.shape)
        shape[last] = -(-shape[last] // lanes) * lanes  # so that no texel spans two rows
        shape[axis] = block = -(-extent // self._limits.targets)
        b, own = self._b, axes(tuple(shape))
        whole, starts = b.full(node.shape, 0, node.dtype), range(0, extent, block)
        views = (
            b.view(node, tuple(shape), (*own[:axis], own[axis] + start, *own[axis + 1 :])) for start in starts
        )
        parts = [b.materialize(view, "a pixel computes it for several rows at once") for view in views]
        for start, part in zip(starts, parts, strict=True):
            box = [range(each) for each in node.shape]
            box[axis] = range(start, min(start + block, extent))
            size = tuple(map(len, box))
            whole = b.update(whole, box, b.view(part, size, axes(size)))
        return whole

    def _end(self, loop: Loop, nodes: list[Node]) -> None:
        """A stack becomes a carry with a row of whole texels for each iteration."""
        b = self._b
        endings = {node: Ending.of(b.args(node)) for node in nodes}
        stacks = [node for node in nodes if isinstance(node.op, Stack)]
        for node in stacks:
            value, step, control, nexts = endings[node]
            lanes, trips = TEXEL // node.dtype.itemsize, node.shape[0]
            row = -(-value.size // lanes) * lanes
            rows = b.carry(loop, -node.id, b.full((trips, row), 0, node.dtype))
            padded = b.view(value, (row,), unflatten(axes((row,))[0], value.shape))
            start = b.slot((), axes((trips,))[0] * row, (step,), (trips,))
            endings[node] = Ending(rows, step, control, nexts | {rows: self._run(rows, start, padded)})
        b.new |= {node: b.final(loop, ending) for node, ending in endings.items()}
        for node in stacks:
            number, *inside = axes(node.shape)
            b.new[node] = b.view(b.new[node], node.shape, (number, flatten(inside, node.shape[1:])))

    def _chunked(self, op: LoopIndex | Carry, args: tuple[Node, ...]) -> Node:
        """A long elementwise loop becomes one of the host's around one that a shader can finish."""
        b, chunk = self._b, self._chunks[op.loop]
        if isinstance(op, Carry):
            (value,) = args
            for index in self._nested[op.loop]:
                value = b.carry(index.op_as(LoopIndex).loop, op.number, value)
            return value
        rounds = math.ceil((op.loop.trips or 0) / chunk)
        outer = Loop(op.loop.parent, rounds, b.line)
        indices = self._nested[op.loop] = b.loop_index(outer), b.loop_index(Loop(outer, chunk, b.line))
        big, small = axes((rounds, chunk))
        return b.slot((), big * chunk + small, indices, (rounds, chunk))

    def _end_chunked(self, loop: Loop, nodes: list[Node]) -> None:
        b, (outer, inner), chunk, trips = self._b, self._nested[loop], self._chunks[loop], loop.trips or 0
        outer_loop, inner_loop = outer.op_as(LoopIndex).loop, inner.op_as(LoopIndex).loop
        rounds = math.ceil(trips / chunk)
        count = b.slot((), (Index(trips) - axes((rounds,))[0] * chunk).min(chunk), (outer,), (rounds,))
        nexts = {b.new[carry]: b.new[value] for carry, value in nexts_of(nodes).items()}
        needed = carries_needed(b.graph.nodes[inner.id :], nexts)
        finals = {
            carry.args[0]: b.final(inner_loop, Ending(carry, inner, count, needed(carry))) for carry in nexts
        }
        control = b.integer(rounds)
        for node in nodes:
            b.new[node] = b.final(outer_loop, Ending(b.new[node.args[0]].args[0], outer, control, finals))


def _widened(dtype: np.dtype) -> np.dtype:
    """One that holds the same values in whole words."""
    if dtype.itemsize >= 4:
        return dtype
    return FLOAT32 if dtype.kind == "f" else INT32
