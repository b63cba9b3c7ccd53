"""Writes out the graph of scalars that an `Unrolled` primitive stands for."""

from fusegl.codegen.arithmetic import Arithmetic
from fusegl.codegen.iteration import Iteration
from fusegl.codegen.reductions import Emitter
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, infix, select, variables_in
from fusegl.codegen.watcher import Watcher
from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, Index, flatten
from fusegl.ir.primitives import Carry, Final, Full, Input, LoopIndex
from fusegl.ir.unrolled import Algorithm, Precision, Unrolled
from fusegl.limits import Workaround


def reads(node: Node, points: list[Coords]) -> list[tuple[Node, Coords]]:
    """All that the rows of these elements need."""
    op = node.op_as(Unrolled)
    rows = dict.fromkeys(coords[: op.rank] for coords in points)
    return [(arg, coords) for row in rows for arg in node.args for coords in op.row(arg, row)]


class Runs:
    """A shader's runs of algorithms. It makes each once, however many nodes take results from it."""

    def __init__(self, body: Body, arithmetic: Arithmetic, watcher: Watcher) -> None:
        self._watcher = watcher
        self._body, self._arithmetic, self._scalars = body, arithmetic, arithmetic.scalars
        self._dtype = FLOAT64 if self._scalars.doubles else FLOAT32
        self._results: dict[tuple[Algorithm, tuple[Node, ...], Coords], list[Expression]] = {}

    def element(self, out: Emitter, node: Node, coords: Coords) -> Expression:
        op = node.op_as(Unrolled)
        key = op.algorithm, node.args, coords[: op.rank]
        if key not in self._results:
            numbers = [out.value(*read) for read in reads(node, [coords])]
            self._results[key] = self._run(op.algorithm, numbers, node, next(op.row(node, coords)))
        position = flatten(coords[op.rank :], node.shape[op.rank :])
        return self._picked([self._results[key][each] for each in op.outputs], position, out.glsl_type(node))

    def _picked(self, values: list[Expression], position: Index, glsl_type: str) -> Expression:
        """Any of them for a position past their end."""
        step = position.step or len(values)
        picked = values[min(position.low, len(values) - 1)]
        for each in range(position.low + step, min(position.high + 1, len(values)), step):
            is_wanted = self._body.assign("bool", "wanted", infix(position, "==", each))
            picked = self._body.assign(glsl_type, "picked", select(is_wanted, values[each], picked))
        return picked

    def _run(
        self, algorithm: Algorithm, numbers: list[Expression], node: Node, first: Coords
    ) -> list[Expression]:
        """`first` is where the node has the first result of this run."""
        body, scalars = self._body, self._scalars
        flushes = any(
            body.limits.needs(Workaround.SUBNORMAL, scalars.suffix(each))
            for each in (node.dtype, self._dtype)
        )
        entries: list[Expression] = [
            body.assign(scalars.glsl_type(self._dtype), "entry", scalars.cast(each, node.dtype, self._dtype))
            for each in numbers
        ]
        results = []
        for each in self._written_out(algorithm.graph(Precision(self._dtype, flushes)), entries, node, first):
            cast = scalars.cast(each, self._dtype, node.dtype)
            result: Expression = body.assign(scalars.glsl_type(node.dtype), node.op.name, cast)
            if self._dtype.itemsize > node.dtype.itemsize:
                result = self._watcher.narrowed(node, first, result, each)
            results.append(result)
        return results

    def _written_out(
        self, graph: Graph, inputs: list[Expression], run: Node, first: Coords
    ) -> list[Expression]:
        body, arithmetic, scalars = self._body, self._arithmetic, self._scalars
        values: dict[Node, Expression] = {}
        for node in graph.nodes:
            args = [] if node.ends_loop else [values[arg] for arg in node.args]
            match node.op:
                case Input(position):
                    values[node] = inputs[position]
                case Full(value):
                    values[node] = scalars.literal(value)
                case LoopIndex(loop):
                    iteration = Iteration(loop, body, body.scope_of(variables_in(*inputs)), scalars, None)
                case Carry():
                    values[node] = iteration.carry(node, (), args[0])
                case Final():
                    if iteration.is_open:
                        _close(iteration, Ending.of(node.args), values)
                    values[node] = iteration.final(node.args[0], ())
                case _:
                    expression = arithmetic.compute(node, arithmetic.kept_apart(node, args))
                    value = body.assign(scalars.glsl_type(node.dtype), node.op.name, expression)
                    values[node] = self._watcher.step(run, first, node, value, args)
        return [values[node] for node in graph.outputs]


def _close(iteration: Iteration, ending: Ending, values: dict[Node, Expression]) -> None:
    nexts = {iteration.carries[carry, ()]: values[value] for carry, value in ending.nexts.items()}
    iteration.close(nexts, iteration.carries[ending.control, ()], is_counted=False)
