"""The builder that the primitives' rules for derivatives and batches are written with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir import transposes
from fusegl.ir.builder import Builder
from fusegl.ir.composites.cumulative import cumulative
from fusegl.ir.dtypes import BOOL, FLOAT16, FLOAT32, real_of
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, axes
from fusegl.ir.loops import carries_needed
from fusegl.ir.primitives import Change, Loop, Opaque, Stack, UserGLSL, Variable, View
from fusegl.ir.shape import Shape
from fusegl.ir.value import Value

# From the index and the carries, to the next carries and what is to be stacked.
Body = Callable[[Node, list[Node]], tuple[list[Node], list[Node]]]

_FARTHEST_MASK = 64  # nodes


class Calculus(Builder):
    def __init__(self, graph: Graph, loop: Loop | None, is_nested: bool = False) -> None:
        """It adds to this graph, inside this loop. If it `is_nested`, what it adds will be differentiated."""
        super().__init__()
        self.graph, self.loop, self.is_nested = graph, loop, is_nested
        self._nan_gate: Node | None = None

    def apply(self, name: str, *args: Node, dtype: np.dtype | None = None) -> Node:
        node = super().apply(name, *args, dtype=dtype)
        if name != "chain" or self._nan_gate is None:
            return node
        return self.nan_where(self.apply("bitwise_and", self.compare("isnan", args[0]), self._nan_gate), node)

    @contextmanager
    def keeping_nan(self, gate: Node | None) -> Iterator[None]:
        """Meanwhile, where the gate is true, a change that is NaN beats a partial that is 0."""
        before, self._nan_gate = self._nan_gate, gate
        try:
            yield
        finally:
            self._nan_gate = before

    def nan_where(self, condition: Node, change: Node) -> Node:
        """It subtracts, so that it has the change's derivatives, and isn't taken for a mask."""
        number = complex(np.nan, np.nan) if change.dtype.kind == "c" else np.nan
        nan, zero = self.constant(number, change.dtype), self.constant(0, change.dtype)
        return self.apply("subtract", change, self.apply("where", condition, nan, zero))

    def value(self, node: Node) -> Any:
        return Value(self, node)

    def zeros_like(self, node: Node) -> Node:
        return self.full(node.shape, 0, node.dtype)

    def clamped(self, index: Node, extent: int) -> Node:
        return self.apply("minimum", self.apply("maximum", index, self.integer(0)), self.integer(extent - 1))

    def flipped(self, node: Node) -> Node:
        """Along the last axis, as the next two are."""
        return self.part(node, [*map(range, node.shape[:-1]), range(node.shape[-1])[::-1]])

    def shifted(self, node: Node, distance: int, fill: Any) -> Node:
        *outer, extent = node.shape
        box = [*map(range, outer)]
        kept = self.part(node, [*box, range(extent - distance)])
        return self.update(self.full(node.shape, fill, node.dtype), [*box, range(distance, extent)], kept)

    def products_of_others(self, node: Node) -> Node:
        """It divides by nothing, so zeros do no harm."""

        def earlier(factors: Node) -> Node:
            return cumulative(self, "multiply", self.shifted(factors, 1, 1))

        return self.apply("chain", earlier(node), self.flipped(earlier(self.flipped(node))))

    def row(self, stack: Node, index: Node) -> Node:
        shape, extents = stack.shape[1:], stack.shape[:1]
        coords = [self.slot(shape, coord, [index], extents) for coord in axes(stack.shape)]
        return self.gather(stack, coords)

    def repeat(
        self,
        count: Node | None,
        most: int | None,
        firsts: Sequence[Node],
        body: Body,
        is_rolled: bool = False,
    ) -> tuple[list[Node], list[Node]]:
        """A loop's last carries and its stacks. With no count, it goes on while its first carry is true."""
        outer, line = self.loop, self.line
        loop = self.loop = Loop(outer, most, line, is_rolled)
        index = self.loop_index(loop)
        carries = [self.carry(loop, number, first) for number, first in enumerate(firsts)]
        nexts, rows = body(index, carries)
        self.loop, self.line, control = outer, line, count or carries[0]
        needed = carries_needed(self.graph.nodes[index.id :], dict(zip(carries, nexts, strict=True)))

        def ending(subject: Node) -> Ending:
            return Ending(subject, index, control, needed(subject, control))

        finals = [self.final(loop, ending(each)) for each in carries]
        stacks = [self.add(Stack(loop), ending(row).args, (most or 0, *row.shape), row.dtype) for row in rows]
        return finals, stacks

    # Tangents

    def no_derivative(self, node: Node) -> TraceError:
        what = f"the GLSL of {node.label}" if isinstance(node.op, UserGLSL) else node.label
        advice = "Write that part with other NumPy functions, or keep it from depending on the variables."
        if isinstance(node.op, Opaque) and node.op.advice:
            advice = node.op.advice
        error = TraceError(
            f"A derivative would pass through {what}, which can't be differentiated. {advice}"
            f"\n  at {node.line}"
        )
        error.line = node.line
        return error

    def with_tangents(self, args: Sequence[Node], tangents: Sequence[Node | None]) -> tuple[Node, ...]:
        """The arguments for a linear primitive's tangent. Integers stay as they are."""
        found = []
        for arg, tangent in zip(args, tangents, strict=True):
            found.append(tangent or (self.zeros_like(arg) if is_inexact(arg) else arg))
        return tuple(found)

    def times(self, change: Node, partial: Any) -> Node:
        """For `partial`, see `partials.py`."""
        if type(partial) is int:
            return change if partial == 1 else (self.value(change) * partial).node
        if partial.dtype == BOOL:
            return self.apply("where", partial.node, change, self.constant(0, change.dtype))
        return self.apply("chain", change, partial.node)

    def sum_of(self, terms: Sequence[Node]) -> Node:
        return reduce(lambda total, term: self.apply("add", total, term), terms)

    def product_rule(self, node: Node, tangents: Sequence[Node | None]) -> Node:
        """For a primitive that is linear in each of its arguments."""
        args = node.args
        changed = [(*args[:i], tangent, *args[i + 1 :]) for i, tangent in enumerate(tangents) if tangent]
        return self.sum_of([self.add(node.op, each, node.shape, node.dtype) for each in changed])

    # Cotangents

    def transposed_tangent(self, node: Node, cotangent: Node, position: int) -> Node:
        """Builds the node's tangent for a stand-in, and goes back through that."""
        source = node.args[position]
        seed = self.add(Variable(), (source,), source.shape, source.dtype)
        seeds = [seed if i == position else None for i in range(len(node.args))]
        with self.keeping_nan(None):  # it has to be linear
            result = node.op.tangent(self, node, seeds)
        linear = {seed: None}
        for each in self.graph.nodes[seed.id + 1 :]:
            if any(arg in linear for arg in each.args):
                linear[each] = None
        totals = {result: cotangent}
        for each in reversed(list(linear)[1:]):
            for i, arg in enumerate(each.args if each in totals else ()):
                if arg in linear:
                    totals[arg] = self.plus(totals.get(arg), each.op.cotangent(self, each, totals[each], i))
        return totals.get(seed) or self.zeros_like(seed)

    def summed_to(self, node: Node, shape: Shape) -> Node:
        """The transpose of broadcasting. Of bools, it is `any`."""
        full = (1,) * (len(node.shape) - len(shape)) + shape
        over = [axis for axis, extent in enumerate(node.shape) if extent != full[axis]]
        if not over:
            return self.reshape(node, shape)
        wide = self.cast(node, FLOAT32) if node.dtype == FLOAT16 else node
        total = self.fold("bitwise_or" if node.dtype == BOOL else "add", wide, over)
        return self.reshape(self.cast(total, node.dtype), shape)

    def fitted(self, cotangent: Node, arg: Node) -> Node:
        """The transpose of a cast from `arg`."""
        if cotangent.dtype.kind == "c" and arg.dtype.kind != "c":
            cotangent = self.apply("real", cotangent, dtype=real_of(cotangent.dtype))
        wide = np.promote_types(cotangent.dtype, arg.dtype)
        return self.cast(self.summed_to(self.cast(cotangent, wide), arg.shape), arg.dtype)

    def may_be_masked(self, cotangent: Node) -> bool:
        """Whether some of it may be 0 because the function leaves those elements out."""
        pending = [cotangent]
        for node in pending:
            if node.applies("where") or isinstance(node.op, Change):
                return True
            if len(pending) < _FARTHEST_MASK and (node.op.is_pointwise or isinstance(node.op, View)):
                pending += node.args if node.applies("add") else node.args[:1]  # the rest are partials
        return False

    def unview(self, cotangent: Node, coords: Coords, shape: Shape) -> Node:
        return transposes.of_view(self, cotangent, coords, shape)

    def ungather(self, cotangent: Node, coords: Sequence[Node], shape: Shape) -> Node:
        return transposes.of_gather(self, cotangent, coords, shape)

    def picked(self, array: Node, positions: Node) -> Node:
        return transposes.picked(self, array, positions)

    def plus(self, total: Node | None, term: Node) -> Node:
        return transposes.plus(self, total, term) if total else term


def is_inexact(node: Node) -> bool:
    return node.dtype.kind in "fc"
