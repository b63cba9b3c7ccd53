"""Rewrites a graph into what fragment shaders can do: each pixel writes only its own 16 bytes."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from fusegl.fusion.cost import is_loop, passes, unrolled
from fusegl.fusion.loops import chunks
from fusegl.ir.access import carries_needed, ignores_axis, last_axis
from fusegl.ir.dtypes import BOOL, FLOAT32, INT32
from fusegl.ir.graph import Ending, Graph, Line, Loop, Node, Shape
from fusegl.ir.index import Index, axes, flatten, unflatten
from fusegl.ir.ops import OPS
from fusegl.limits import TEXEL, Limits

_WORTH_SHARING = 1 << 20  # the steps of a reduction that repay another draw


def rasterized(graph: Graph, limits: Limits) -> Graph:
    rewriter = _Rewriter(graph, limits)
    result = rewriter.graph
    result.outputs = [rewriter.new[node] for node in graph.outputs]
    result.succeed(graph, rewriter.new)
    return result


class _Rewriter:
    def __init__(self, old: Graph, limits: Limits) -> None:
        self.graph = Graph()
        self.new: dict[Node, Node] = {}
        self._old, self._limits = old, limits
        self._line: Line | None = None
        self._chunks = chunks(old, limits)
        self._nested: dict[Loop, tuple[Node, Node]] = {}  # the outer and the inner step of a chunked loop
        ends: dict[Loop, list[Node]] = defaultdict(list)
        for node in old.nodes:
            if node.ends_loop:
                ends[node.attr].append(node)
        for node in old.nodes:
            self._line = node.line
            if not node.ends_loop:
                self.new[node] = self._rewritten(node, tuple(self.new[arg] for arg in node.args))
            elif node not in self.new:
                (self._end_chunked if node.attr in self._chunks else self._end)(node.attr, ends[node.attr])

    def _add(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: np.dtype, attr: Any = None) -> Node:
        return self.graph.add(op, args, shape, dtype, attr, self._line)

    def _number(self, value: int, dtype: np.dtype = INT32, shape: Shape = ()) -> Node:
        return self._add("const", (), shape, dtype, dtype.type(value))

    def _view(self, node: Node, shape: Shape, coords: Any) -> Node:
        """Here one may run past the end, for elements that nothing uses."""
        return self._add("view", (node,), shape, node.dtype, tuple(coords))

    def _flat(self, node: Node, length: int) -> Node:
        return self._view(node, (length,), unflatten(axes((length,))[0], node.shape))

    def _stored(self, node: Node, reason: str) -> Node:
        return self._add("stored", (node,), node.shape, node.dtype, reason)

    def _rewritten(self, node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "check" and node.shape:  # the host reads one flag
            flags = self._flat(args[0], node.size)
            anywhere = OPS["bitwise_or"], np.False_
            return self._add(
                "check", (self._add("reduce", (flags,), (), BOOL, anywhere),), (), BOOL, node.attr
            )
        if node.op == "scatter":
            return self._scatter(*args)
        if node.op in ("step", "carry") and node.loop in self._chunks:
            return self._chunked(node, args)
        same = self._add(node.op, args, node.shape, node.dtype, node.attr)
        if node.op != "reduce" and passes(node) and node.dtype.itemsize < 4 and node.size > 4:
            wide = self._add("cast", (same,), node.shape, _widened(node.dtype))
            wide = self._stored(wide, "a pixel's 8 or 16 loops for it would be very slow to compile")
            return self._add("cast", (wide,), node.shape, node.dtype)
        axis = self._shared_axis(node)
        return same if axis is None else self._in_parts(same, axis)

    def _scatter(self, base: Node, positions: Node, values: Node) -> Node:
        """As a run of whole texels if it is one; otherwise as points, drawn in order, a word or two each."""
        lanes = TEXEL // base.dtype.itemsize
        if positions.op == "slot" and values.size % lanes == 0:
            expression, extents = positions.attr
            start = expression - flatten(axes((*extents, *values.shape))[len(extents) :], values.shape)
            is_run = start.variables <= {f"i{axis}" for axis in range(len(extents))}
            if is_run and start.step % lanes == start.constant % lanes == 0:
                return self._run(base, self._add("slot", positions.args, (), INT32, (start, extents)), values)
        wide = _widened(base.dtype)
        target, values = (self._add("cast", (each,), each.shape, wide) for each in (base, values))
        args = target, *(self._stored(each, "a scatter draws it as points") for each in (positions, values))
        return self._add(
            "cast", (self._add("scatter", args, base.shape, wide, "set"),), base.shape, base.dtype
        )

    def _run(self, base: Node, start: Node, values: Node) -> Node:
        args = base, self._stored(start, "it says where a slot is drawn"), values
        return self._add("scatter", args, base.shape, base.dtype, "run")

    def _shared_axis(self, node: Node) -> int | None:
        """An axis along which a long reduction's elements have work in common, and a texel's don't lie."""
        if not is_loop(node) or node.nbytes * 4 > self._limits.array_bytes:
            return None
        product, last = node.args[0], last_axis(node.shape)
        if product.size * unrolled(product) < _WORTH_SHARING or last < 1:
            return None
        if any(user.op == "reduce" for user in self._old.users(node)):
            return None
        if node.shape[last] <= self._limits.targets and node.shape[last] * node.dtype.itemsize % TEXEL:
            return last
        while product.op == "reduce":
            product = product.args[0]
        rank = len(product.shape)
        along = [arg for arg in product.args if not ignores_axis(arg, last - rank)]
        if product.op != "multiply" or len(along) != 1:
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
        whole, starts = self._number(0, node.dtype, node.shape), range(0, extent, block)
        own = axes(tuple(shape))
        views = (
            self._view(node, tuple(shape), (*own[:axis], own[axis] + start, *own[axis + 1 :]))
            for start in starts
        )
        parts = [self._stored(view, "a pixel computes it for several rows at once") for view in views]
        for start, part in zip(starts, parts, strict=True):
            box = [range(each) for each in node.shape]
            box[axis] = range(start, min(start + block, extent))
            size = tuple(map(len, box))
            whole = self._add(
                "update", (whole, self._view(part, size, axes(size))), node.shape, node.dtype, tuple(box)
            )
        return whole

    def _ending(self, node: Node) -> Ending:
        return Ending.of(tuple(self.new[arg] for arg in node.args))

    def _final(self, loop: Loop, ending: Ending) -> Node:
        return self._add("final", ending.args, ending.subject.shape, ending.subject.dtype, loop)

    def _end(self, loop: Loop, ends: list[Node]) -> None:
        """A stack becomes a carry with a row of whole texels for each pass."""
        endings = {node: self._ending(node) for node in ends}
        stacks = [node for node in ends if node.op == "stack"]
        for node in stacks:
            value, step, control, nexts = endings[node]
            lanes, trips = TEXEL // node.dtype.itemsize, node.shape[0]
            shape = trips, -(-value.size // lanes) * lanes
            rows = self._add(
                "carry", (self._number(0, node.dtype, shape),), shape, node.dtype, (loop, -node.id)
            )
            start = self._add("slot", (step,), (), INT32, (axes((trips,))[0] * shape[1], (trips,)))
            endings[node] = Ending(
                rows, step, control, nexts | {rows: self._run(rows, start, self._flat(value, shape[1]))}
            )
        self.new |= {node: self._final(loop, ending) for node, ending in endings.items()}
        for node in stacks:
            row, *inside = axes(node.shape)
            self.new[node] = self._view(self.new[node], node.shape, (row, flatten(inside, node.shape[1:])))

    def _chunked(self, node: Node, args: tuple[Node, ...]) -> Node:
        """A long elementwise loop becomes one of the host's around one that a shader can finish."""
        assert node.loop and node.loop.trips
        chunk = self._chunks[node.loop]
        if node.op == "step":
            outer = Loop(node.loop.parent, -(-node.loop.trips // chunk), node.line)
            steps = (
                self._add("step", (), (), INT32, each) for each in (outer, Loop(outer, chunk, node.line))
            )
            self._nested[node.loop] = first, second = next(steps), next(steps)
            big, small = axes((outer.trips or 0, chunk))
            return self._add("slot", (first, second), (), INT32, (big * chunk + small, (outer.trips, chunk)))
        for step in self._nested[node.loop]:
            args = (self._add("carry", args, node.shape, node.dtype, (step.loop, node.attr[1])),)
        return args[0]

    def _end_chunked(self, loop: Loop, ends: list[Node]) -> None:
        (outer, inner), chunk, trips = self._nested[loop], self._chunks[loop], loop.trips or 0
        rounds = math.ceil(trips / chunk)
        left = (Index(trips) - axes((rounds,))[0] * chunk).min(chunk)
        count = self._add("slot", (outer,), (), INT32, (left, (rounds,)))
        nexts = {carry: value for node in ends for carry, value in self._ending(node).nexts.items()}
        needed = carries_needed(self.graph.nodes[inner.id :], nexts)
        finals = {
            carry.args[0]: self._final(inner.attr, Ending(carry, inner, count, needed(carry)))
            for carry in nexts
        }
        control = self._number(rounds)
        for node in ends:
            self.new[node] = self._final(
                outer.attr, Ending(self.new[node.args[0]].args[0], outer, control, finals)
            )


def _widened(dtype: np.dtype) -> np.dtype:
    """One that holds the same values in whole words."""
    return dtype if dtype.itemsize >= 4 else FLOAT32 if dtype.kind == "f" else INT32
