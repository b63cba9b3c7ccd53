"""The values of a trace that serves only one call, worked out when Python asks for them."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fusegl.ir.calculus import is_inexact
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Constant, Input, Mapped, Variable
from fusegl.ir.rewriter import Rewriter
from fusegl.transforms.program import reached

Run = Callable[[Graph, list[np.ndarray]], list[np.ndarray]]  # from a graph's inputs to its outputs

_RECENT = 4096  # nodes, among which a variable's value may be waiting to be computed


class Demand:
    def __init__(self, graph: Graph, inputs: list[Any], run: Run) -> None:
        self._graph, self._inputs, self._run = graph, inputs, run
        self.storages: weakref.WeakSet[Any] = weakref.WeakSet()  # what the function still holds
        self._known: dict[Node, np.ndarray] = {}
        self._active: set[Node] = set()  # those that have a derivative
        self._mapped: set[Node] = set()
        self._sorted = 0  # so many nodes are in those two, if they belong there
        self.written: dict[Node, None] = {}  # active nodes that have become text or bytes, which may be read
        self.results: list[Any] = []  # what has been differentiated: nodes, and real numbers and arrays
        self.has_shown_variables = False  # whether Python has been given values that may come from them
        self._leaks: list[Node] | None = None

    def _sort(self) -> None:
        for node in self._graph.nodes[self._sorted :]:
            passing = (arg for i, arg in enumerate(node.args) if node.op.passes_derivative(i))
            if is_inexact(node) and (isinstance(node.op, Variable) or not self._active.isdisjoint(passing)):
                self._active.add(node)
            if isinstance(node.op, Mapped) or not self._mapped.isdisjoint(node.args):
                self._mapped.add(node)
        self._sorted = len(self._graph.nodes)

    def is_active(self, node: Node) -> bool:
        self._sort()
        return node in self._active

    def has(self, node: Node) -> bool:
        """Whether it has one value. That in a loop's body has many, and so has a row of a batch."""
        self._sort()
        return not node.loop and node not in self._mapped

    def may_give(self, node: Node) -> bool:
        """Whether its values can be taken for constants, and no derivative be lost."""
        return self.has(node) and (self._leaks is not None or node not in self._active)

    def given(self, node: Node) -> np.ndarray:
        if self._leaks is not None and self.is_active(node):
            self._leaks.append(node)
        return self.values([node])[0]

    @contextmanager
    def leaking(self, is_harmless: bool = False) -> Iterator[list[Node]]:
        """Meanwhile it gives any values, and lists the nodes whose derivatives are lost by that."""
        before, leaks = self._leaks, list[Node]()
        self._leaks = leaks
        try:
            yield leaks
        finally:
            self._leaks = before
            if before is not None and not is_harmless:
                before += leaks

    def values(self, nodes: Sequence[Node], checks: Sequence[Node] = ()) -> list[np.ndarray]:
        """They are read-only."""
        self.has_shown_variables |= any(node.varies for node in nodes)
        if checks or not all(node in self._known for node in nodes):
            self._compute(nodes, checks)
        return [self._known[node] for node in nodes]

    def _sources(self, node: Node) -> tuple[Node, ...]:
        if node in self._known:
            return ()
        return node.args[:1] if node.op.is_marker else node.args

    def _compute(self, wanted: Sequence[Node], checks: Sequence[Node]) -> None:
        """It keeps what the function holds, so that each stretch of a loop starts where the last ended."""
        held = {memory.held for memory in self.storages} - {None}
        needed = reached([*wanted, *checks], self._sources)
        kept = {
            *wanted,
            *(node for node in held & needed if node.args and not node.loop),
        } - self._known.keys()
        outputs, b, arrays = sorted(kept, key=lambda node: node.id), Rewriter(), list[np.ndarray]()
        for node in sorted(needed, key=lambda node: node.id):
            b.line = node.line
            if (array := self._at_hand(node)) is not None:
                b.new[node] = b.add(Input(len(arrays)), (), node.shape, node.dtype)
                b.graph.names[len(arrays)] = self._graph.names.get(getattr(node.op, "position", -1), "value")
                arrays.append(array)
            else:
                b.new[node] = b.new[node.args[0]] if node.op.is_marker else b.copy(node)
        b.graph.outputs = [b.new[node] for node in outputs]
        for node, array in zip(outputs, self._run(b.graph, arrays), strict=True):
            array.flags.writeable = False
            self._known[node] = array
        first = len(self._graph.nodes) - _RECENT
        useful = reached([*held, *wanted], lambda node: self._sources(node) if node.id > first else ())
        self._known = {node: array for node, array in self._known.items() if node in useful}

    def _at_hand(self, node: Node) -> np.ndarray | None:
        """Constants are inputs too, as they come from this call's data, and the next may share the plan."""
        if isinstance(node.op, Constant):
            return node.op.values
        return self._inputs[node.op.position] if isinstance(node.op, Input) else self._known.get(node)
