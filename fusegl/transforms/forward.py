"""Forward mode: each node's tangent is built beside it."""

from collections.abc import Iterable, Sequence

from fusegl.ir.calculus import Calculus
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.transforms.masks import Masks, everywhere, holds, nonzero
from fusegl.transforms.program import Nest, Program, Step, Values, replay, zipped
from fusegl.transforms.singular import JUMPS, Singularities, level_at_minimum, operand, position_of


def push_forward(
    b: Calculus, program: Program, values: Values, tangents: Sequence[Node], results: Sequence[Node]
) -> list[Node]:
    """The tangents of these results. `values` has the variables and the free nodes, and gets the rest."""
    active, changes = program.active(results), zipped(program.variables, tangents)
    _run(b, program.steps, values, changes, Singularities(program, active, b.is_nested))
    return [changes[node] if node in active else b.zeros_like(node) for node in results]


def _run(
    b: Calculus, steps: Iterable[Step], values: Values, tangents: Values, singular: Singularities
) -> None:
    masks = Masks(b, singular, values, tangents)
    for step in steps:
        if isinstance(step, Nest):
            _loop(b, step, values, tangents, singular)
            continue
        replay(b, [step], values)
        if step in singular.active:
            given = [
                tangents.get(arg) if step.op.passes_derivative(i) else None for i, arg in enumerate(step.args)
            ]
            tangents[step] = _tangent(b, step, values[step], given, masks)


def _tangent(b: Calculus, step: Node, node: Node, given: list[Node | None], masks: Masks) -> Node:
    singular = masks.singular
    if step in singular.strict_forward:
        change = _keeping_nan(b, step, node, given, masks)
    else:
        change = step.op.tangent(b, node, given)
    if step in singular.minima and given[0]:
        change = level_at_minimum(b, node, given[0], change)
    if step not in singular.nodes:
        return change
    if not step.op.is_pointwise:
        is_reached = everywhere(b, step)
    elif step.op.name in JUMPS:
        is_reached = masks.moving(step)
    elif step in singular.steep:
        is_reached = masks.moving(operand(step))
    else:
        is_reached = nonzero(b, given[position_of(step)] or change)
    return b.nan_where(masks.reached_points(step, node, is_reached), change)


def _keeping_nan(b: Calculus, step: Node, node: Node, given: list[Node | None], masks: Masks) -> Node:
    """Each argument of a pointwise step has a gate of its own."""
    if not step.op.is_pointwise:
        with b.keeping_nan(b.constant(True, BOOL)):
            return step.op.tangent(b, node, given)
    terms = []
    for position, change in enumerate(given):
        if change:
            alone = [change if i == position else None for i in range(len(given))]
            with b.keeping_nan(holds(b, masks.gate(step, position))):
                terms.append(step.op.tangent(b, node, alone))
    return b.sum_of(terms)


def _loop(b: Calculus, nest: Nest, values: Values, tangents: Values, singular: Singularities) -> None:
    """The tangents are more carries, and more stacks."""
    active = singular.active
    carries, stacked = ([node for node in nodes if node in active] for nodes in (nest.nexts, nest.stacked))
    count, width = len(nest.nexts), len(nest.stacked)

    def tangent(node: Node, known: Values) -> Node:
        return known.get(node) or b.zeros_like(node)

    def body(index: Node, own: list[Node]) -> tuple[list[Node], list[Node]]:
        inner = nest.entered(values, index, own)
        changes = {node: tangents[node] for node in nest.outer if node in active}
        changes |= zipped(carries, own[count:])
        _run(b, nest.steps, inner, changes, singular)
        nexts = [inner[node] for node in nest.nexts.values()]
        nexts += [tangent(nest.nexts[carry], changes) for carry in carries]
        return nexts, [*(inner[node] for node in nest.stacked), *(changes[node] for node in stacked)]

    firsts = [*nest.firsts(values), *(tangent(carry.args[0], tangents) for carry in carries)]
    finals, stacks = nest.repeat(b, values, firsts, body)
    values |= nest.ended(zipped(nest.nexts, finals[:count]), zipped(nest.stacked, stacks[:width]))
    tangents |= nest.ended(zipped(carries, finals[count:]), zipped(stacked, stacks[width:]))
