"""A GPU's large matrix product, whose operands pass through shared memory."""

from collections.abc import Callable

from fusegl.codegen.glsl.library import suits_gpu_code
from fusegl.codegen.reductions import Emitter, Reduction, barrier
from fusegl.codegen.schedule import STAGE_DEPTH, STAGE_SIDE, STAGE_TILE
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, call, element, infix
from fusegl.codegen.ssa.statements import Assign, Scope
from fusegl.codegen.tiles import MEMBER
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, broadcast

_SLABS = "slab_a", "slab_b"  # in the order of the factors


class StagedMatmul(Reduction):
    """A work group computes a square block. Each iteration puts a slab of both operands in shared memory."""

    def __init__(self, node: Node, points: list[Coords], body: Body, corner: list[Index]) -> None:
        super().__init__(node, points, body, body.root, STAGE_DEPTH, 1)
        self._member = Index.variable(MEMBER, STAGE_SIDE**2)
        self._corner = corner
        self._fetched: dict[Expression, Variable] = {}

    def _slabs(self) -> list[tuple[str, Index, Node, Coords]]:
        """What this invocation fetches: four neighbours of each operand, and their places in the slabs."""
        product, side = self._node.args[0], STAGE_SIDE * STAGE_TILE
        *batch, top, left = self._corner
        slabs = []
        for i in range(STAGE_TILE if self._span.loop else 0):
            depth, number = self._span.unrolled[0], self._member * STAGE_TILE + i
            row, step = divmod(number, STAGE_DEPTH)
            slabs.append(
                ("slab_a", step * side + row, product.args[0], (*batch, top + row, Index(), depth + step))
            )
            step, column = divmod(number, side)
            slabs.append(("slab_b", number, product.args[1], (*batch, Index(), left + column, depth + step)))
        return [
            (name, at, arg, broadcast(coords, product.shape, arg.shape)) for name, at, arg, coords in slabs
        ]

    def operands(self) -> list[tuple[Node, Coords]]:
        rest = [
            (self._node.args[0], (*coords, position))
            for coords in self._points
            for position, _ in self._span.rest
        ]
        return rest + [(arg, coords) for *_, arg, coords in self._slabs()]

    def emit(self, out: Emitter) -> dict[Coords, Expression]:
        if loop := self._span.loop:
            out.shared["slab_a"] = out.shared["slab_b"] = "float", STAGE_SIDE * STAGE_TILE * STAGE_DEPTH
            barrier(out.body, loop)  # until all have done with the slabs of the iteration before
            for name, position, arg, coords in self._slabs():
                value = out.watcher.factor(
                    self._node.args[0], _SLABS.index(name), coords, out.value(arg, coords)
                )
                out.body.do(Assign(element(Variable(name), position), value), loop)
            barrier(out.body, loop)
        return super().emit(out)

    def _accumulate(self, out: Emitter, coords: Coords, loop: Scope) -> Callable[[], Expression]:
        body = out.body
        total = body.declare("float", body.name("total"), out.identity(self._node), body.root)
        row, column = coords[-2] - self._corner[-2], coords[-1] - self._corner[-1]
        for offset in range(0, STAGE_DEPTH * STAGE_SIDE * STAGE_TILE, STAGE_SIDE * STAGE_TILE):
            factors = element(Variable("slab_a"), row + offset), element(Variable("slab_b"), column + offset)
            for each in factors:
                if each not in self._fetched:
                    self._fetched[each] = body.declare("float", body.name("factor"), each, loop)
            a, b = (self._fetched[each] for each in factors)
            if suits_gpu_code(body.limits):
                body.do(Assign(total, call("fma", a, b, total)), loop)
            else:
                body.do(Assign(total, infix(a, "*", b), "+="), loop)
        return lambda: total
