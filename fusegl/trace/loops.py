"""Records a loop, by tracing its body on stand-ins for any iteration."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.errors import LimitError
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Ending, Node
from fusegl.ir.index import Index
from fusegl.ir.loops import carries_needed
from fusegl.ir.primitives import Carry, Final, Loop, LoopEnd, LoopIndex, Stack
from fusegl.ir.shape import Shape
from fusegl.trace import carries, recording, storage, tracer, weak
from fusegl.trace.carries import Kind
from fusegl.trace.operands import as_node, assigned
from fusegl.trace.recording import OpenLoop, PendingCheck, apply, builder, constant
from fusegl.trace.storage import Storage
from fusegl.trace.tracer import Tracer

MOST_ITERATIONS = (1 << 31) - 1
_TOO_LONG = f"a loop can make at most {MOST_ITERATIONS:,} iterations. Nest two of them"

Body = Callable[[Node, Any], tuple[Any, Any]]  # from the step and the carry, to the carry and the output


def record(body: Body, init: Any, control: int | Node | Callable[[Any], Any]) -> tuple[Any, Any]:
    """The last carry and the stacked outputs. `control` is the number of iterations, or a condition."""
    current, first = recording.active(), carries.leaves(init, "carry")
    if current.conditions and callable(control):
        raise recording.refuse("A while_loop might never end on the side of a branch that isn't taken.")
    kinds = {name: Kind.of(leaf) for name, leaf in first.items()}
    scalars = [tracer.is_scalar(leaf) for leaf in first.values()]
    shared: dict[Storage, Node] = {}  # the arrays from outside that the body writes to
    began = next(storage.clock)
    while True:
        starts = [_node(leaf, kind) for leaf, kind in zip(first.values(), kinds.values(), strict=True)]

        def state(nodes: list[Node], kinds: dict[str, Kind] = kinds) -> Any:
            return carries.filled(init, map(_stand_in, nodes, kinds.values(), scalars))

        going = _truth(control, state(starts)) if callable(control) else None
        loop = Loop(current.loop, control if type(control) is int else None, recording.user_line())
        wiring, opened = Wiring(loop), OpenLoop(loop, began)
        own = [wiring.carry(node) for node in starts]
        outside = {memory: wiring.carry(memory.node) for memory in shared}
        current.loops.append(opened)
        try:
            for memory, carry in outside.items():
                memory.reset(carry)
            result, output = body(wiring.step, state(own))
            returned, common = carries.matched(kinds, result)
            if common == kinds and opened.written.keys() <= shared.keys():
                nexts = [_node(leaf, kind) for leaf, kind in zip(returned, kinds.values(), strict=True)]
                stacked = [as_node(leaf) for leaf in carries.leaves(output, "the output").values()]
                goes_on = _truth(control, state(nexts)) if callable(control) else None
                wiring.nexts |= zip(own, nexts, strict=True)
                wiring.nexts |= {carry: memory.node for memory, carry in outside.items()}
                break
        finally:
            current.loops.pop()
            shared = opened.written | {memory: carry.args[0] for memory, carry in outside.items()}
            for memory, node in shared.items():
                memory.reset(node)
        # Once more, now that a Python number has met a dtype, or an array is known to change.
        kinds = common
    if control == 0:
        return state(starts), carries.filled(output, (_no_rows(node) for node in stacked))
    failures = wiring.watch(opened.checks)
    if going and goes_on:
        wiring.go_while(going, goes_on, list(failures))
    else:
        wiring.control = control if type(control) is Node else builder().parameter(loop.trips or 0)
    ends = wiring.end([*own, *outside.values()], failures, stacked)
    for memory, carry in outside.items():
        memory.replace(ends[Final, carry])
    scalars = [tracer.is_scalar(leaf) for leaf in returned]
    rows = (Tracer(ends[Stack, node]) for node in stacked)
    return state([ends[Final, carry] for carry in own]), carries.filled(output, rows)


def as_bound(bound: Any) -> Any:
    """A Python int, traced if it has to be."""
    if type(bound) is not Tracer or not tracer.read(bound).varies:
        return operator.index(bound)
    if bound.shape or bound.dtype.kind not in "iu":
        raise TypeError(f"the bounds of a loop must be integers, and one is {Kind.of(bound)}")
    if bound._weak:
        return bound
    node, limits = tracer.read(bound), np.iinfo(bound.dtype)
    if bound.dtype.itemsize < 8:
        return weak.between(node, limits.min, limits.max)
    recording.require_between(node, -(1 << 61), 1 << 61, OverflowError, "a bound of a loop is too large")
    return weak.number(node, Index.variable(f"n{node.id}", 1 << 62) - (1 << 61))


def most_iterations(length: Any) -> int | None:
    """For a Python int, which may be traced. None if only the device knows."""
    if type(length) is int and length > MOST_ITERATIONS:
        raise LimitError(f"{_TOO_LONG}\n  at {recording.user_line()}")
    known = weak.bounds(length)
    return known.high if known and known.high < MOST_ITERATIONS + (type(length) is int) else None


def count_of(length: Any) -> Node:
    """The control of a loop of so many iterations, or of none if that is negative."""
    if type(length) is int:
        return builder().parameter(length)
    known = weak.bounds(length)
    if not known or known.high > MOST_ITERATIONS:
        recording.require_none(as_node(length > MOST_ITERATIONS), LimitError, _TOO_LONG)
        length = np.where(length > MOST_ITERATIONS, 0, length)
    count = as_node(length if known and known.low >= 0 else np.maximum(length, 0), INT32)
    for condition in recording.active().conditions:
        count = apply("where", condition.holds, count, builder().integer(0))
    return count


def _node(leaf: Any, kind: Kind) -> Node:
    weak.require_in_range(leaf)
    return assigned(leaf, kind.dtype) if weak.is_number(leaf) else as_node(leaf)


def _stand_in(node: Node, kind: Kind, scalar: bool) -> Tracer:
    return weak.number(node) if kind.weak else Tracer(node, scalar=scalar)


def _no_rows(row: Node) -> Tracer:
    return Tracer(builder().full((0, *row.shape), 0, row.dtype))


def _truth(condition: Callable[[Any], Any], carry: Any) -> Node:
    current = recording.active()
    before, current.read_only_before = current.read_only_before, next(storage.clock)
    try:
        node = as_node(condition(carry), BOOL)
    finally:
        current.read_only_before = before
    if node.size != 1:
        raise ValueError(
            f"a loop's condition must be one value, and has shape {node.shape}. Use any() or all()"
        )
    return builder().reshape(node, ())


class Wiring:
    """A loop's step and carries, and the nodes that end it."""

    control: Node

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.step = builder().add(LoopIndex(loop), (), (), INT32)
        self.nexts: dict[Node, Node] = {}

    def carry(self, first: Node) -> Node:
        node = builder().add(Carry(self._loop, len(self.nexts)), (first,), first.shape, first.dtype)
        self.nexts[node] = node
        return node

    def watch(self, checks: list[PendingCheck]) -> dict[Node, list[PendingCheck]]:
        """For each shape a carry that holds the number of the first check to fail, or 0."""
        by_shape: dict[Shape, list[PendingCheck]] = defaultdict(list)
        for check in checks:
            by_shape[check.bad.shape].append(check)
        failures = {}
        for shape, each in by_shape.items():
            dtype = np.min_scalar_type(len(each))
            carry, number = self.carry(builder().full(shape, 0, dtype)), constant(0, dtype)
            for position in reversed(range(len(each))):
                number = apply("where", each[position].bad, constant(position + 1, dtype), number)
            self.nexts[carry] = apply("where", recording.cast(carry, BOOL), carry, number)
            failures[carry] = each
        return failures

    def go_while(self, first: Node, then: Node, failures: list[Node]) -> None:
        """A failed check ends the loop, as the exception would."""
        for carry in failures:
            fine = apply("invert", recording.cast(self.nexts[carry], BOOL))
            everywhere = builder().reduce("bitwise_and", builder().reshape(fine, (fine.size,)), True)
            then = apply("bitwise_and", then, everywhere)
        self.control = self.carry(first)
        self.nexts[self.control] = then

    def end(
        self, finals: list[Node], failures: dict[Node, list[PendingCheck]], stacks: list[Node]
    ) -> dict[tuple[type[LoopEnd], Node], Node]:
        """Each lists only the carries that it depends on, so that the others can be dropped."""
        needed = carries_needed(recording.active().graph.nodes[self.step.id :], self.nexts)

        def ending(kind: type[LoopEnd], subject: Node) -> Node:
            shape = (self._loop.trips or 0, *subject.shape) if kind is Stack else subject.shape
            args = Ending(subject, self.step, self.control, needed(subject, self.control)).args
            return builder().add(kind(self._loop), args, shape, subject.dtype)

        wanted: list[tuple[type[LoopEnd], Node]] = [(Final, node) for node in (*finals, *failures)]
        wanted += [(Stack, node) for node in stacks]
        ends = {key: ending(*key) for key in dict.fromkeys(wanted)}
        for carry, checks in failures.items():
            for number, check in enumerate(checks, start=1):
                failed = apply("equal", ends[Final, carry], constant(number, carry.dtype), dtype=BOOL)
                recording.require_none(failed, *check[1:])
        return ends
