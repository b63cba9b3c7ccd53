"""Reverse mode: the steps are built again, and then their cotangents, from the last to the first."""

from collections.abc import Sequence
from typing import NamedTuple

from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Final, Variable
from fusegl.transforms import checkpoints
from fusegl.transforms.masks import Masks, everywhere, holds, in_full, is_everywhere, nonzero, nowhere
from fusegl.transforms.program import Nest, Program, Step, Values, reached, reads, replay, zipped
from fusegl.transforms.singular import JUMPS, Singularities, level_at_minimum, position_of

_SMALL_SHARE = 4


def pull_back(
    b: Calculus, program: Program, values: Values, results: Sequence[Node], cotangents: Sequence[Node]
) -> list[Node]:
    """The variables' cotangents. `values` has the variables and the free nodes, and gets the rest."""
    active, totals = program.active(results), Values()
    masks = Masks(b, Singularities(program, active, b.is_nested), values)
    for node, cotangent in zip(results, cotangents, strict=True):
        _add(b, totals, node, cotangent, active)
        if node in masks.singular.watched:
            masks.use(node, nonzero(b, cotangent))
    _sweep(b, program.steps, values, totals, masks)
    return [totals.get(node) or b.zeros_like(node) for node in program.variables]


def _add(b: Calculus, totals: Values, node: Node, cotangent: Node, active: set[Node]) -> None:
    if node in active:
        totals[node] = b.plus(totals.get(node), cotangent)


def _sweep(b: Calculus, steps: list[Step], values: Values, totals: Values, masks: Masks) -> None:
    active, loops = masks.singular.active, {}
    for step in steps:
        if isinstance(step, Nest) and not active.isdisjoint(step.ends):
            loops[step] = _Reversal(b, step, values, masks.singular)
        else:
            replay(b, [step], values)
    for step in reversed(steps):
        if step in loops:
            loops[step].backward(totals, masks)
        elif isinstance(step, Node) and step in totals:
            b.line, node = step.line, values[step]
            if node.op is not step.op:  # a loop has kept it
                node = b.add(step.op, tuple(values[arg] for arg in step.args), step.shape, step.dtype)
            for position, arg in enumerate(step.args):
                if arg in active and step.op.passes_derivative(position):
                    _add(b, totals, arg, _cotangent(b, step, node, totals[step], position, masks), active)
                    masks.pass_back(step, node, position)


def _cotangent(b: Calculus, step: Node, node: Node, total: Node, own: int, masks: Masks) -> Node:
    singular, gate = masks.singular, None
    is_singular = step in singular.nodes and (own == position_of(step) or step.op.name in JUMPS)
    if is_singular:
        found = masks.reached_points(step, node, masks.used[step])
        if step not in singular.steep:  # a cotangent that isn't 0 becomes infinite, which shows
            found = (b.value(found) & (b.value(total) == 0)).node
        total = b.nan_where(found, total)
    if step in singular.strict_backward or (is_singular and step.op.name in JUMPS):
        gate = holds(b, masks.gate(step, own))
    with b.keeping_nan(gate):
        change = step.op.cotangent(b, node, total, own)
    return level_at_minimum(b, node, total, change) if step in singular.minima else change


class _Rows(NamedTuple):
    """For what one iteration has stacked."""

    cotangents: Values
    used: Values


class _Reversal:
    """A loop, which keeps what its way back will read. `checkpoints.py` decides how."""

    def __init__(self, b: Calculus, nest: Nest, values: Values, singular: Singularities) -> None:
        active = singular.active
        self._b, self._nest, self._values, self._singular = b, nest, values, singular
        self._carries = [carry for carry in nest.nexts if carry in active]
        self._sums = [node for node in nest.outer if node in active]  # to which each iteration adds
        self._watched = [node for node in (*self._carries, *self._sums) if node in singular.watched]
        self._way_back = checkpoints.forward(b, nest, values, self._kept())

    def backward(self, totals: Values, masks: Masks) -> None:
        b, tracked = self._b, self._tracked(masks)
        cotangents, stacks = self._by_subject(totals)
        used, used_stacks = self._by_subject(masks.used)
        state = [cotangents.get(node) or b.zeros_like(node) for node in (*self._carries, *self._sums)]
        count, width = len(self._carries), len(state)
        state += [in_full(b, used.get(node) or nowhere(b, node), node) for node in tracked]

        def step(index: Node, kept: Values, state: list[Node]) -> list[Node]:
            rows = _Rows({end.args[0]: b.row(stack, index) for end, stack in stacks.items()}, {})
            for end, mask in used_stacks.items():
                rows.used[end.args[0]] = mask if is_everywhere(mask) else b.row(in_full(b, mask, end), index)
            return self._step_back(b, index, kept, state, rows, tracked)

        state = self._way_back(state, step)
        totals |= zipped(self._sums, state[count:width])
        masks.used |= zipped(tracked, state[width:])
        for carry, cotangent in zip(self._carries, state, strict=False):
            _add(b, totals, carry.args[0], cotangent, self._singular.active)
            masks.use(carry.args[0], masks.used.get(carry) or everywhere(b, carry))

    def _by_subject(self, known: Values) -> tuple[Values, Values]:
        """What is known of its carries and sums after the last iteration; and of its stacks."""
        ends = [end for end in self._nest.ends if end in known]
        last = {end.args[0]: known[end] for end in ends if isinstance(end.op, Final)}
        last |= {node: known[node] for node in self._sums if node in known}
        return last, {end: known[end] for end in ends if not isinstance(end.op, Final)}

    def _tracked(self, masks: Masks) -> list[Node]:
        """Those whose masks are carries too. If all of one end is used, all of each carry counts as used."""
        ends = [masks.used[end] for end in self._nest.ends if end in masks.used]
        if any(map(is_everywhere, ends)):
            return [node for node in self._watched if node in self._sums]
        return self._watched

    def _step_back(
        self, b: Calculus, index: Node, kept: Values, state: list[Node], rows: _Rows, tracked: list[Node]
    ) -> list[Node]:
        """From the cotangents and masks after an iteration to those before. The rest comes from `kept`."""
        nest, count = self._nest, len(self._carries)
        unread = [b.zeros_like(carry) for carry in nest.nexts]
        width = count + len(self._sums)
        values = nest.entered(self._values, index, unread) | kept
        totals, used = zipped(self._sums, state[count:width]), zipped(tracked, state[width:])
        masks = Masks(b, self._singular, values)
        masks.used = {node: used[node] for node in self._sums if node in used}
        for carry in self._carries:
            masks.use(nest.nexts[carry], used.get(carry) or everywhere(b, carry))
        for node, mask in rows.used.items():
            masks.use(node, mask)
        nexts = (nest.nexts[carry] for carry in self._carries)
        for node, cotangent in [*zip(nexts, state, strict=False), *rows.cotangents.items()]:
            _add(b, totals, node, cotangent, self._singular.active)
        _sweep(b, nest.steps, values, totals, masks)
        state = [totals.get(node) or b.zeros_like(node) for node in (*self._carries, *self._sums)]
        return state + [in_full(b, masks.used.get(node) or nowhere(b, node), node) for node in tracked]

    def _kept(self) -> list[Node]:
        """The carries that a step back reads. Of one that it reads only a row of, it is that row."""
        nest, b = self._nest, Calculus(Graph(), None)

        def stand_in(node: Node) -> Node:
            return b.add(Variable(), (), node.shape, node.dtype)

        def read(candidates: list[Node]) -> list[Node]:
            kept = {node: stand_in(node) for node in candidates}
            state = [stand_in(node) for node in (*self._carries, *self._sums)]
            state += [stand_in(in_full(b, everywhere(b, node), node)) for node in self._watched]
            used_rows = {node: stand_in(everywhere(b, node)) for node in nest.stacked}
            rows = _Rows({node: stand_in(node) for node in nest.stacked}, used_rows)
            start = len(b.graph.nodes)
            results = self._step_back(b, stand_in(nest.index), kept, state, rows, self._watched)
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
