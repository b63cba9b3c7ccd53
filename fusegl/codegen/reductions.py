"""Reductions. Each says first where it needs its operands, and then combines their values.

All the elements of a tile share one loop, which is what makes a matmul's register tile.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Protocol

from fusegl.codegen.products import contracts, terms_of
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, call, element, infix, select
from fusegl.codegen.ssa.statements import Assign, Declare, Evaluate, If, Scope
from fusegl.codegen.tiles import MEMBER, bounded_span, span
from fusegl.codegen.watcher import Watcher
from fusegl.fusion.cost import UNROLL, is_rolled
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index
from fusegl.ir.primitives import Reduce

_PLAIN_TRIPS = 16  # a float sum of more iterations carries its rounding errors along
_RADIX = 8  # the values that a member combines between two barriers
_SHARED = 512  # values of one type; with those of all others, they fit the 16 KiB of OpenGL ES


class Emitter(Protocol):
    body: Body
    watcher: Watcher
    shared: dict[str, tuple[str, int]]  # the work group's arrays, with their types and lengths

    def value(self, node: Node, coords: Coords) -> Expression: ...
    def glsl_type(self, node: Node) -> str: ...
    def combine(self, node: Node, a: Expression, b: Expression) -> Expression: ...
    def identity(self, node: Node) -> Expression: ...
    def is_nan(self, node: Node, value: Expression) -> Expression: ...


class Reduction:
    """One loop for the node at all these `points`. With several `members`, the work group shares it."""

    def __init__(
        self, node: Node, points: list[Coords], body: Body, parent: Scope, unroll: int, members: int
    ) -> None:
        self._op = node.op_as(Reduce)
        members = 1 if self._op.is_ordered else members
        self._node, self._points, self._parent, self._members = node, points, parent, members
        extent = node.args[0].shape[-1]
        if self._op.length is None:
            self._span = span(body, parent, extent, unroll if is_rolled(node) else extent, members)
            if self._span.loop and len(points) > 1 and not body.limits.software:
                # A GPU's compiler would unroll it, start all its loads at once, and run out of registers.
                body.hide_count(self._span.loop)
        else:  # what is left over takes as much code as an iteration
            self._span = bounded_span(body, parent, extent, self._op.length, min(unroll, UNROLL), members)
        # A matmul has no time for that, and BLAS doesn't do it either.
        is_long = extent // (unroll * members) > _PLAIN_TRIPS and len(points) <= 16
        self._compensates = is_long and self._op.function.name == "add" and node.dtype.kind == "f"
        self._contracts = contracts(node, body.limits)

    def operands(self) -> list[tuple[Node, Coords]]:
        positions = [*self._span.unrolled, *(position for position, _ in self._span.rest)]
        return [
            (self._node.args[0], (*coords, position)) for coords in self._points for position in positions
        ]

    def emit(self, out: Emitter) -> dict[Coords, Expression]:
        node, loop = self._node, self._span.loop
        totals = {coords: [self._accumulate(out, coords, loop)] if loop else [] for coords in self._points}
        if loop:
            out.body.close(loop)
        results = []
        for coords, parts in totals.items():
            values = [finish() for finish in parts]
            for position, guard in self._span.rest:
                value = out.value(node.args[0], (*coords, position))
                if guard is not None:
                    value = self._assign(out, select(guard, value, out.identity(node)))
                values.append(value)
            results.append(self._combined(out, values))
        if self._members > 1:
            width = min(self._members, _RADIX, _SHARED // self._members)
            for start in range(0, len(results), width):
                results[start : start + width] = self._across_members(out, results[start : start + width])
        return dict(zip(totals, results, strict=True))

    def _assign(self, out: Emitter, expression: Expression) -> Expression:
        return out.body.assign(out.glsl_type(self._node), self._op.function.name, expression)

    def _combined(self, out: Emitter, values: list[Expression]) -> Expression:
        if not self._contracts:
            return self._tree(out, values)
        products, others = terms_of(self._node, values, out.body)
        if not others:
            a, b = products.pop(0)
            others = [self._assign(out, infix(a, "*", b))]
        total = self._tree(out, others)
        for a, b in products:
            total = self._assign(out, call("fma", a, b, total))
        return total

    def _tree(self, out: Emitter, values: list[Expression]) -> Expression:
        """Pairwise, which is more accurate than in a row, and makes no long chain of dependencies."""
        if len(values) == 1:
            return values[0]
        if self._op.is_ordered:
            return reduce(lambda a, b: self._assign(out, out.combine(self._node, a, b)), values)
        half = len(values) // 2
        first, second = self._tree(out, values[:half]), self._tree(out, values[half:])
        return self._assign(out, out.combine(self._node, first, second))

    def _accumulate(self, out: Emitter, coords: Coords, loop: Scope) -> Callable[[], Expression]:
        """Adds an iteration to the loop. The function returned gives the result once the loop is closed."""
        node, body, glsl_type = self._node, out.body, out.glsl_type(self._node)
        values = [out.value(node.args[0], (*coords, position)) for position in self._span.unrolled]
        parts = values if self._op.is_ordered else [self._combined(out, values)]
        total = body.declare(glsl_type, body.name("total"), out.identity(node), self._parent)
        if not self._compensates:
            for part in parts:
                body.do(Assign(total, out.combine(node, total, part)), loop)
            return lambda: total
        (part,) = parts
        lost = body.declare(glsl_type, body.name("lost"), out.identity(node), self._parent)
        rounded = body.declare(glsl_type, body.name("rounded"), infix(total, "+", part), loop)
        taken = body.declare(glsl_type, body.name("taken"), infix(rounded, "-", total), loop)
        kept = self._assign(out, infix(rounded, "-", taken))
        errors = self._assign(out, infix(total, "-", kept)), self._assign(out, infix(part, "-", taken))
        body.do(Assign(lost, self._assign(out, infix(errors[0], "+", errors[1])), "+="), loop)
        body.do(Assign(total, rounded), loop)

        def finish() -> Expression:
            overflowed = body.assign("bool", "overflowed", out.is_nan(node, lost))
            return self._assign(out, select(overflowed, total, infix(total, "+", lost)))

        return finish

    def _across_members(self, out: Emitter, values: list[Expression]) -> list[Expression]:
        """Ever fewer members combine the others' values, and then every member combines the last few.

        Each round has its own array. A barrier then lies between its reads and the next reduction's writes.
        """
        body, member = out.body, Index.variable(MEMBER, self._members)
        width, count, rounds = len(values), self._members, 0
        array = self._shared_array(out, rounds, count * width)
        for column, value in enumerate(values):
            body.do(Assign(element(array, member * width + column), value), body.root)
        barrier(body, body.root)
        while not rounds or count > _RADIX:
            few, rounds = -(-count // _RADIX), rounds + 1
            parts = [element(array, member + row * width) for row in range(0, count, few)]
            declarations = self._declarations(out, parts)
            array, count = self._shared_array(out, rounds, few * width), few
            store = Assign(element(array, member), declarations[-1].variable)
            body.do(If(infix(member, "<", few * width), (*declarations, store)), body.root)
            barrier(body, body.root)
        totals: list[Expression] = []
        for column in range(width):
            parts = [element(array, row * width + column) for row in range(count)]
            for declaration in self._declarations(out, parts):
                body.do(declaration, body.root)
            totals.append(declaration.variable)
        return totals

    def _shared_array(self, out: Emitter, number: int, length: int) -> Variable:
        glsl_type = out.glsl_type(self._node)
        name = f"partial{number}_{glsl_type}"
        _, longest = out.shared.get(name, (glsl_type, 0))
        out.shared[name] = glsl_type, max(length, longest)
        return Variable(name)

    def _declarations(self, out: Emitter, values: Sequence[Expression]) -> list[Declare]:
        """As `_tree`, for values that a barrier changes: the caller places these. The last is the result."""
        glsl_type = out.glsl_type(self._node)
        if len(values) == 1:
            return [Declare(glsl_type, Variable(out.body.name("part")), values[0])]
        half = len(values) // 2
        first, second = self._declarations(out, values[:half]), self._declarations(out, values[half:])
        combined = out.combine(self._node, first[-1].variable, second[-1].variable)
        return [*first, *second, Declare(glsl_type, Variable(out.body.name("total")), combined)]


def barrier(body: Body, scope: Scope) -> None:
    for function in ("memoryBarrierShared", "barrier"):
        body.do(Evaluate(call(function)), scope)
