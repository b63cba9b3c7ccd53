"""Reverse mode: the steps are built again, and then their cotangents, from the last to the first."""

from collections.abc import Sequence

from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Final, Variable
from fusegl.transforms import checkpoints
from fusegl.transforms.program import Nest, Program, Step, Values, reached, reads, replay, zipped

_SMALL_SHARE = 4


def pull_back(
    b: Calculus, program: Program, values: Values, results: Sequence[Node], cotangents: Sequence[Node]
) -> list[Node]:
    """The variables' cotangents. `values` has the variables and the free nodes, and gets the rest."""
    active, totals = program.active(results), Values()
    for node, cotangent in zip(results, cotangents, strict=True):
        _add(b, totals, node, cotangent, active)
    _sweep(b, program.steps, values, totals, active)
    return [totals.get(node) or b.zeros_like(node) for node in program.variables]


def _add(b: Calculus, totals: Values, node: Node, cotangent: Node, active: set[Node]) -> None:
    if node in active:
        totals[node] = b.plus(totals.get(node), cotangent)


def _sweep(b: Calculus, steps: list[Step], values: Values, totals: Values, active: set[Node]) -> None:
    loops = {}
    for step in steps:
        if isinstance(step, Nest) and not active.isdisjoint(step.ends):
            loops[step] = _Reversal(b, step, values, active)
        else:
            replay(b, [step], values)
    for step in reversed(steps):
        if step in loops:
            loops[step].backward(totals)
        elif isinstance(step, Node) and step in totals:
            b.line, node = step.line, values[step]
            if node.op is not step.op:  # a loop has kept it
                node = b.add(step.op, tuple(values[arg] for arg in step.args), step.shape, step.dtype)
            for position, arg in enumerate(step.args):
                if arg in active and step.op.passes_derivative(position):
                    _add(b, totals, arg, step.op.cotangent(b, node, totals[step], position), active)


class _Reversal:
    """A loop, which keeps what its way back will read. `checkpoints.py` decides how."""

    def __init__(self, b: Calculus, nest: Nest, values: Values, active: set[Node]) -> None:
        self._b, self._nest, self._values, self._active = b, nest, values, active
        self._carries = [carry for carry in nest.nexts if carry in active]
        self._sums = [node for node in nest.outer if node in active]  # to which each iteration adds
        self._way_back = checkpoints.forward(b, nest, values, self._kept())

    def backward(self, totals: Values) -> None:
        b, nest = self._b, self._nest
        finals = {end.args[0]: totals.get(end) for end in nest.ends if isinstance(end.op, Final)}
        stacks = {
            end.args[0]: totals[end] for end in nest.ends if end in totals and not isinstance(end.op, Final)
        }
        state = [finals.get(carry) or b.zeros_like(carry) for carry in self._carries]
        state += [totals.get(node) or b.zeros_like(node) for node in self._sums]

        def step(index: Node, kept: Values, state: list[Node]) -> list[Node]:
            rows = {node: b.row(stack, index) for node, stack in stacks.items()}
            return self._step_back(b, index, kept, state, rows)

        state, count = self._way_back(state, step), len(self._carries)
        totals |= zipped(self._sums, state[count:])
        for carry, cotangent in zip(self._carries, state, strict=False):
            _add(b, totals, carry.args[0], cotangent, self._active)

    def _step_back(
        self, b: Calculus, index: Node, kept: Values, state: list[Node], rows: Values
    ) -> list[Node]:
        """From the cotangents after an iteration to those before it. It computes the rest from `kept`."""
        nest, count = self._nest, len(self._carries)
        unread = [b.zeros_like(carry) for carry in nest.nexts]
        values, totals = nest.entered(self._values, index, unread) | kept, zipped(self._sums, state[count:])
        nexts = (nest.nexts[carry] for carry in self._carries)
        for node, cotangent in [*zip(nexts, state, strict=False), *rows.items()]:
            _add(b, totals, node, cotangent, self._active)
        _sweep(b, nest.steps, values, totals, self._active)
        return [totals.get(node) or b.zeros_like(node) for node in (*self._carries, *self._sums)]

    def _kept(self) -> list[Node]:
        """The carries that a step back reads. Of one that it reads only a row of, it is that row."""
        nest, b = self._nest, Calculus(Graph(), None)

        def stand_in(node: Node) -> Node:
            return b.add(Variable(), (), node.shape, node.dtype)

        def read(candidates: list[Node]) -> list[Node]:
            kept = {node: stand_in(node) for node in candidates}
            state = [stand_in(node) for node in (*self._carries, *self._sums)]
            rows = {node: stand_in(node) for node in nest.stacked}
            start = len(b.graph.nodes)
            results = self._step_back(b, stand_in(nest.index), kept, state, rows)
            built = set(b.graph.nodes[start:])
            used = reached(results, lambda node: node.args if node in built else ())
            return [node for node in candidates if kept[node] in used]

        sources = {carry: {carry} for carry in nest.nexts}  # the carries that each is computed from
        parts = []
        for step in nest.steps:
            found = set().union(*(sources.get(arg, ()) for arg in reads(step)))
            sources |= dict.fromkeys(step.ends if isinstance(step, Nest) else [step], found)
            if isinstance(step, Node) and any(sources.get(arg) and _is_part(step, arg) for arg in step.args):
                parts.append(step)
        kept = read([*nest.nexts, *parts])
        whole = {node for node in kept if node in nest.nexts}
        return [node for node in kept if node in whole or not sources[node] <= whole]


def _is_part(node: Node, whole: Node) -> bool:
    return 0 < node.size * _SMALL_SHARE <= whole.size
