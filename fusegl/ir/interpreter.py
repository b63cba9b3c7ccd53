"""Runs a traced graph in NumPy, for the calls that a device can't get right.

Calling the user's function again would be simpler, but would repeat its side effects.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import (
    CallArray,
    CallNumber,
    Carry,
    Change,
    Check,
    Constant,
    Final,
    Input,
    Loop,
    LoopEnd,
    LoopIndex,
    Stack,
    UserGLSL,
)

Shader = Callable[[Node, list[np.ndarray]], np.ndarray]  # runs a user's GLSL, which only a device can
_FEW_VALUES = 256


class Override(NamedTuple):
    """Another way to get a node's values, from those of earlier ones."""

    function: Callable[..., Any]
    args: tuple[Node, ...]


@dataclass(eq=False)
class _Step:
    """A node, or a whole loop with all the nodes that end it."""

    results: list[Node]
    args: Sequence[Node]
    body: "list[_Step] | None" = None
    frees: list[Node] = field(default_factory=list)  # the values that nothing later needs


class Interpreter:
    def __init__(self, graph: Graph, shader: Shader, overrides: dict[Node, Override] | None = None) -> None:
        self._graph, self._shader, self._overrides = graph, shader, overrides or {}
        self._live: dict[Loop | None, list[Node]] = defaultdict(list)  # by their loops
        needed = {*graph.outputs, *graph.checks}
        for node in reversed(graph.nodes):
            if node in needed:
                needed.update(self._args(node))
        for node in sorted(needed, key=lambda node: node.id):
            self._live[node.loop].append(node)
        self._steps = self._planned(None, set(graph.outputs))
        self._writes = _writes_in_place(graph)

    def _args(self, node: Node) -> tuple[Node, ...]:
        return self._overrides.get(node, node).args

    def _planned(self, loop: Loop | None, kept: set[Node]) -> list[_Step]:
        steps, ended = [], set()
        for node in self._live[loop]:
            if isinstance(node.op, LoopEnd) and node.op.loop not in ended:
                ended.add(node.op.loop)
                steps.append(self._loop_step(node.op.loop))
            elif not node.ends_loop and not isinstance(node.op, LoopIndex | Carry):
                steps.append(_Step([node], self._args(node)))
        last_use = {node: step for step in steps for node in (*step.args, *step.results)}
        for node, step in last_use.items():
            if node.loop is loop and node not in kept:
                step.frees.append(node)
        return steps

    def _loop_step(self, loop: Loop) -> _Step:
        ends = [
            node for node in self._live[loop.parent] if isinstance(node.op, LoopEnd) and node.op.loop is loop
        ]
        nexts = nexts_of(ends)
        kept = {*nexts.values(), *(node.args[0] for node in ends if isinstance(node.op, Stack))}
        body = self._planned(loop, kept)
        used = [*(arg for step in body for arg in step.args), *(arg for node in ends for arg in node.args)]
        used += (carry.args[0] for carry in nexts)
        return _Step(ends, [node for node in used if node.loop is not loop], body)

    def run(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[np.ndarray]:
        """The graph's outputs, as new arrays, or arguments changed in place."""
        run = _Run(self._overrides, self._writes, self._shader, arrays, numbers)
        with np.errstate(all="ignore"):
            run.take(self._steps)
        results: list[np.ndarray] = []
        for position, node in enumerate(self._graph.outputs):
            value, argument = run.values[node], self._graph.overwrites.get(position)
            if node in self._writes and argument is not None and value is run.given.get(argument):
                results.append(arrays[argument])
                continue
            is_new = _is_changeable(value) and not any(value is other for other in results)
            results.append(value if is_new else value.copy())
        return results


def _writes_in_place(graph: Graph) -> set[Node]:
    """The updates of an argument that come after all that can fail, which must leave it as it was."""
    failing = (node.id for node in graph.nodes if isinstance(node.op, Check | UserGLSL))
    last, found = max(failing, default=0), set()
    for node, argument in reversed(graph.updates_of_arguments().items()):
        base = node.args[0]
        if node.id > last and (base in found or base.op == Input(argument)):
            found.add(node)
    return found


def _is_changeable(value: np.ndarray) -> bool:
    """The caller's arrays and the graph's are held only through views."""
    flags = value.flags
    return flags.owndata and flags.writeable and flags.c_contiguous


class _Run:
    def __init__(
        self,
        overrides: dict[Node, Override],
        writes: set[Node],
        shader: Shader,
        arrays: Sequence[Any],
        numbers: Sequence[Any],
    ) -> None:
        self.values: dict[Node, np.ndarray] = {}
        # By position, the arguments that can be changed where they lie.
        self.given: dict[int, np.ndarray] = {}
        self._writes = writes
        self._overrides, self._shader, self._arrays, self._numbers = overrides, shader, arrays, numbers

    def take(self, steps: list[_Step]) -> None:
        for step in steps:
            if step.body is not None:
                self._repeat(step.results, step.body)
            else:
                node = step.results[0]
                computed = self._compute(node, step) if node.size else 0
                value = np.asarray(computed).astype(node.dtype, copy=False)
                self.values[node] = value if value.shape == node.shape else np.broadcast_to(value, node.shape)
            for node in step.frees:
                del self.values[node]

    def _compute(self, node: Node, step: _Step) -> Any:
        args = [self.values[arg] for arg in step.args]
        if node in self._overrides:
            return self._overrides[node].function(*args)
        match node.op:
            case Input(position):
                given = self._arrays[position]
                view = np.asarray(given).view()
                if type(given) is np.ndarray and given.flags.c_contiguous:
                    self.given[position] = view
                return view
            case Constant(values):
                return values.view()
            case CallNumber(position):
                return self._numbers[position]
            case CallArray(position):
                return self._numbers[position].view()
            case UserGLSL():
                return self._shader(node, args)
            case Check(error, message) if args[0].any():
                raise error(f"{message}\n  at {node.line}")
            case Change() as change if self._is_spare(step.args[0], step):
                return change.make_in(args[0], args[1:])
        if node.applies("power") and node.dtype.kind == "i":
            return np.power(args[0], np.maximum(args[1], 0))  # a check refuses the negative ones that count
        return node.op.evaluate(args, node.shape)

    def _is_spare(self, node: Node, step: _Step) -> bool:
        """Whether the step may change this value where it lies."""
        value = self.values[node]
        is_written = step.results[0] in self._writes and any(value is each for each in self.given.values())
        if node not in step.frees or not (is_written or _is_changeable(value)):
            return False
        if len(self.values) > max(_FEW_VALUES, value.size // _FEW_VALUES):  # a copy is faster than the search
            return False
        others = (other for each, other in self.values.items() if each not in step.frees)
        return not any(np.may_share_memory(value, other) for other in others)

    def _repeat(self, ends: list[Node], body: list[_Step]) -> None:
        values, nexts = self.values, nexts_of(ends)
        _, number, control, _ = Ending.of(ends[0].args)
        stacks = {node: np.empty(node.shape, node.dtype) for node in ends if isinstance(node.op, Stack)}
        values.update({carry: values[carry.args[0]] for carry in nexts})
        for turn in count() if control in nexts else range(values[control]):
            if control in nexts and not values[control]:
                break
            values[number] = np.asarray(turn, number.dtype)
            self.take(body)
            for node, rows in stacks.items():
                rows[turn] = values[node.args[0]]
            carried = {carry: values[value] for carry, value in nexts.items()}
            for value in nexts.values():
                if value.loop is number.loop:
                    values.pop(value, None)
            values.update(carried)
        values.update(stacks | {node: values[node.args[0]] for node in ends if isinstance(node.op, Final)})
        for carry in nexts:
            del values[carry]
