"""Forward mode: each node's tangent is built beside it."""

from collections.abc import Iterable, Sequence

from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Node
from fusegl.transforms.program import Nest, Program, Step, Values, replay, zipped


def push_forward(
    b: Calculus, program: Program, values: Values, tangents: Sequence[Node], results: Sequence[Node]
) -> list[Node]:
    """The tangents of these results. `values` has the variables and the free nodes, and gets the rest."""
    active, changes = program.active(results), zipped(program.variables, tangents)
    _run(b, program.steps, values, changes, active)
    return [changes[node] if node in active else b.zeros_like(node) for node in results]


def _run(b: Calculus, steps: Iterable[Step], values: Values, tangents: Values, active: set[Node]) -> None:
    for step in steps:
        if isinstance(step, Nest):
            _loop(b, step, values, tangents, active)
            continue
        replay(b, [step], values)
        if step in active:
            given = [
                tangents.get(arg) if step.op.passes_derivative(i) else None for i, arg in enumerate(step.args)
            ]
            tangents[step] = step.op.tangent(b, values[step], given)


def _loop(b: Calculus, nest: Nest, values: Values, tangents: Values, active: set[Node]) -> None:
    """The tangents are more carries, and more stacks."""
    carries, stacked = ([node for node in nodes if node in active] for nodes in (nest.nexts, nest.stacked))
    count, width = len(nest.nexts), len(nest.stacked)

    def tangent(node: Node, known: Values) -> Node:
        return known.get(node) or b.zeros_like(node)

    def body(index: Node, own: list[Node]) -> tuple[list[Node], list[Node]]:
        inner = nest.entered(values, index, own)
        changes = {node: tangents[node] for node in nest.outer if node in active}
        changes |= zipped(carries, own[count:])
        _run(b, nest.steps, inner, changes, active)
        nexts = [inner[node] for node in nest.nexts.values()]
        nexts += [tangent(nest.nexts[carry], changes) for carry in carries]
        return nexts, [*(inner[node] for node in nest.stacked), *(changes[node] for node in stacked)]

    firsts = [*nest.firsts(values), *(tangent(carry.args[0], tangents) for carry in carries)]
    finals, stacks = nest.repeat(b, values, firsts, body)
    values |= nest.ended(zipped(nest.nexts, finals[:count]), zipped(nest.stacked, stacks[:width]))
    tangents |= nest.ended(zipped(carries, finals[count:]), zipped(stacked, stacks[width:]))
