"""Runs a loop so that it can be gone through backwards.

It stacks what each step back will read. Past `BUDGET`, it stacks the carries only at the start of each of
some √N segments, and the way back runs each segment again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Parameter
from fusegl.transforms.program import Nest, Values, iteration, reached, replay, zipped

BUDGET = 128 << 20  # bytes, for each loop
_LOOSE = 1 << 20  # a bound on a count that is larger than this says little
_FEWEST_SLOTS, _MOST_SLOTS, _SLOT_BYTES = 32, 1024, 16 << 20  # at each level, for a loop of any length

# From an iteration's index, what was kept of it and the cotangents after it, to those before it.
StepBack = Callable[[Node, Values, list[Node]], list[Node]]
WayBack = Callable[[list[Node], StepBack], list[Node]]  # the same for many iterations


@dataclass(frozen=True)
class _Span:
    """Some iterations in a row. `first` is a `Value`."""

    first: Any
    count: Node
    most: int | None
    carries: list[Node]


class _Run(NamedTuple):
    carries: list[Node]
    stacks: list[Node]
    way_back: WayBack


def forward(b: Calculus, nest: Nest, values: Values, kept: list[Node]) -> WayBack:
    """It puts the loop's ends in `values`."""
    b.line, most = nest.loop.line, nest.loop.trips
    count = values[nest.control] if nest.is_counted else _counted(b, nest, values)
    span = _Span(b.value(b.integer(0)), count, most, nest.firsts(values))
    runner = _Runner(b, nest, values, kept)
    row = sum(node.nbytes for node in kept)
    state = sum(node.nbytes for node in _carries_behind(nest, kept))
    may_be_loose = not (isinstance(count.op, Parameter) or nest.stacked)
    if not row:
        run = runner.stacking(span)
    elif most is None or (may_be_loose and most > _LOOSE):
        slots = min(max(_SLOT_BYTES // state, _FEWEST_SLOTS), _MOST_SLOTS)
        run = runner.in_slots(slots, partial(runner.in_slots, slots, runner.recomputing), span)
    elif most * row > BUDGET and (length := _segment(most, row, state)):
        run = runner.in_segments(b.parameter(length), length, -(-most // length), runner.stacking, span)
    else:
        run = runner.stacking(span)
    values |= nest.ended(zipped(nest.nexts, run.carries), zipped(nest.stacked, run.stacks))
    return run.way_back


def _carries_behind(nest: Nest, nodes: list[Node]) -> list[Node]:
    """Those that it takes to compute these in later iterations."""

    def sources(node: Node) -> tuple[Node, ...]:
        if node in nest.nexts:
            return (nest.nexts[node],)
        return () if node in nest.outer else node.args

    found = reached(nodes, sources)
    return [carry for carry in nest.nexts if carry in found]


def _segment(count: int, row: int, state: int) -> int | None:
    """The length that takes the least memory; None if that saves little. Equal segments run faster."""
    best = max(1, round(math.sqrt(count * state / row)))
    if 4 * best > count:
        return None
    near = sorted(range(-(-best * 2 // 3), best * 3 // 2 + 1), key=lambda length: abs(length - best))
    return next((length for length in near if count % length == 0), best)


def _counted(b: Calculus, nest: Nest, values: Values) -> Node:
    """How many iterations a loop with a condition makes."""

    def body(index: Node, carries: list[Node]) -> tuple[list[Node], list[Node]]:
        nexts, _ = iteration(b, nest, values)(index, carries)
        return [*nexts, (b.value(carries[-1]) + 1).node], []  # a shader keeps no index for such a loop

    return nest.repeat(b, values, [*nest.firsts(values), b.integer(0)], body)[0][-1]


class _Runner:
    def __init__(self, b: Calculus, nest: Nest, values: Values, kept: list[Node]) -> None:
        self._b, self._nest, self._values, self._kept = b, nest, values, kept

    def _advance(self, span: _Span, stacked: list[Node]) -> tuple[list[Node], list[Node]]:
        b, nest = self._b, self._nest

        def body(index: Node, carries: list[Node]) -> tuple[list[Node], list[Node]]:
            inner = nest.entered(self._values, (span.first + b.value(index)).node, carries)
            replay(b, nest.steps, inner)
            return [inner[node] for node in nest.nexts.values()], [inner[node] for node in stacked]

        return b.repeat(span.count, span.most, span.carries, body, nest.loop.is_rolled)

    def _backwards(
        self, count: Node, most: int | None, state: list[Node], step: Callable[[Any, list[Node]], list[Node]]
    ) -> list[Node]:
        b = self._b
        b.line = self._nest.loop.line
        if isinstance(count.op, Parameter):
            last = b.integer(int(count.op.value) - 1)
        else:
            last = (b.value(count) - 1).node
        return b.repeat(count, most, state, lambda i, own: (step(b.value(last) - b.value(i), own), []))[0]

    def stacking(self, span: _Span) -> _Run:
        b, width = self._b, len(self._kept)
        carries, stacks = self._advance(span, [*self._kept, *self._nest.stacked])

        def way_back(state: list[Node], step_back: StepBack) -> list[Node]:
            def step(number: Any, state: list[Node]) -> list[Node]:
                kept = zipped(self._kept, (b.row(stack, number.node) for stack in stacks[:width]))
                return step_back((span.first + number).node, kept, state)

            return self._backwards(span.count, span.most, state, step)

        return _Run(carries, stacks[width:], way_back)

    def recomputing(self, span: _Span) -> _Run:
        """Each step back runs up to its iteration again, so this is for few."""

        def way_back(state: list[Node], step_back: StepBack) -> list[Node]:
            def step(number: Any, state: list[Node]) -> list[Node]:
                carries, _ = self._advance(replace(span, count=number.node), [])
                return step_back((span.first + number).node, zipped(self._nest.nexts, carries), state)

            return self._backwards(span.count, span.most, state, step)

        return _Run(self._advance(span, [])[0], [], way_back)

    def in_slots(self, slots: int, inner: Callable[[_Span], _Run], span: _Span) -> _Run:
        """In at most so many segments, however long those have to be."""
        length = (np.maximum(self._b.value(span.count), 1) - 1) // slots + 1
        return self.in_segments(length.node, None, slots, inner, span)

    def in_segments(
        self, length: Node, longest: int | None, most: int, inner: Callable[[_Span], _Run], span: _Span
    ) -> _Run:
        b, width = self._b, len(span.carries)
        is_fixed = longest is not None and isinstance(span.count.op, Parameter)
        total, each = b.value(span.count), b.value(b.integer(longest) if longest else length)
        count = b.parameter(most) if is_fixed else ((total - 1) // each + 1).node

        def segment(number: Any, carries: list[Node]) -> _Span:
            is_even = is_fixed and span.most == most * (longest or 0)
            own = length if is_even else np.minimum(each, total - number * each).node
            return _Span(span.first + number * each, own, longest, carries)

        def body(index: Node, carries: list[Node]) -> tuple[list[Node], list[Node]]:
            nexts, stacks = self._advance(segment(b.value(index), carries), self._nest.stacked)
            return nexts, [*carries, *stacks]

        def way_back(state: list[Node], step_back: StepBack) -> list[Node]:
            def step(number: Any, state: list[Node]) -> list[Node]:
                carries = [b.row(stack, number.node) for stack in stacks[:width]]
                return inner(segment(number, carries)).way_back(state, step_back)

            return self._backwards(count, most, state, step)

        carries, stacks = b.repeat(count, most, span.carries, body)
        return _Run(carries, [_joined(b, stack, span.most or 0) for stack in stacks[width:]], way_back)


def _joined(b: Calculus, stacks: Node, count: int) -> Node:
    segments, length, *shape = stacks.shape
    return b.part(b.reshape(stacks, (segments * length, *shape)), [range(count), *map(range, shape)])
