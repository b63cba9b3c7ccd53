"""Sums into bins that one invocation has to itself."""

from fusegl.codegen.reductions import Emitter
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, call, element, infix, select, uint
from fusegl.codegen.ssa.statements import Assign, DeclareArray
from fusegl.codegen.tiles import Tiles, span
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords
from fusegl.ir.primitives.rowwise import Tally


class LocalBins:
    """A local array, with one more bin for what is left out. Floats carry their rounding errors along."""

    def __init__(self, node: Node, tiles: Tiles, body: Body) -> None:
        self._node, self._points, self._body = node, [lane.coords for lane in tiles.lanes], body
        self._walk = span(body, body.root, node.args[0].shape[1], Tally.STEP)
        self._turns = [(self._points[0][0], position) for position in self._walk.unrolled]
        self._sums = Variable(body.name("sums"))
        self._lost = Variable(body.name("lost")) if node.dtype.kind == "f" else None

    def operands(self) -> list[tuple[Node, Coords]]:
        return [(arg, coords) for arg in self._node.args for coords in self._turns]

    def emit(self, out: Emitter) -> dict[Coords, Expression]:
        body, loop, (slots, values) = self._body, self._walk.loop, self._node.args
        assert loop
        glsl_type, size = out.glsl_type(self._node), self._node.shape[1]
        self._clear(glsl_type, size + 1)
        for coords in self._turns:
            slot = body.assign(
                "uint", "slot", call("min", call("uint", out.value(slots, coords)), uint(size))
            )
            self._add(glsl_type, slot, out.value(values, coords))
        body.close(loop)
        return {coords: self._result(out, coords) for coords in self._points}

    def _clear(self, glsl_type: str, size: int) -> None:
        body = self._body
        loop, counter = body.open(body.root, size)
        for array in filter(None, (self._sums, self._lost)):
            body.do(DeclareArray(glsl_type, array, size), body.root)
            body.do(Assign(element(array, Variable(counter)), call(glsl_type, 0)), loop)
        body.close(loop)

    def _add(self, glsl_type: str, slot: Expression, term: Expression) -> None:
        body, loop, own = self._body, self._walk.loop, element(self._sums, slot)
        if not self._lost:
            body.do(Assign(own, term, "+="), loop)
            return

        def declared(name: str, value: Expression) -> Variable:
            return body.declare(glsl_type, body.name(name), value, loop)

        total = declared("total", own)
        rounded = declared("rounded", infix(total, "+", term))
        taken = declared("taken", infix(rounded, "-", total))
        kept = declared("kept", infix(rounded, "-", taken))
        errors = declared("error", infix(total, "-", kept)), declared("error", infix(term, "-", taken))
        error = declared("error", infix(errors[0], "+", errors[1]))
        body.do(Assign(element(self._lost, slot), error, "+="), loop)
        body.do(Assign(own, rounded), loop)

    def _result(self, out: Emitter, coords: Coords) -> Expression:
        body, glsl_type = self._body, out.glsl_type(self._node)
        total = body.assign(glsl_type, "total", element(self._sums, coords[1]))
        if not self._lost:
            return total
        lost = body.assign(glsl_type, "lost", element(self._lost, coords[1]))
        overflowed = body.assign("bool", "overflowed", out.is_nan(self._node, lost))
        return body.assign(glsl_type, "total", select(overflowed, total, infix(total, "+", lost)))
