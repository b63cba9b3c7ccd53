"""Gives each complex node two real ones. They are interleaved only where memory has to be NumPy's."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import (
    AsComplex,
    AsPairs,
    CallArray,
    Carry,
    Cast,
    ComplexElementwise,
    Constant,
    Full,
    Input,
    LoopEnd,
    Reduce,
    Scatter,
    Update,
    View,
)
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.snapshots import snapshot
from fusegl.ir.value import Value
from fusegl.library_call import as_pairs
from fusegl.passes.complex.arithmetic import ARITHMETIC
from fusegl.passes.complex.formulas import FORMULAS
from fusegl.passes.complex.formulas.powers import MULTIPLIED, whole_power
from fusegl.passes.prune import live


class Parts(NamedTuple):
    real: Node
    imag: Node
    pairs: Node | None = None  # both, interleaved, if they are at hand like that


def in_reals(graph: Graph) -> Graph:
    """The same graph if it has no complex numbers. Its complex inputs and outputs get a last axis of 2."""
    if not any(node.dtype.kind == "c" for node in graph.nodes):
        return graph
    lowering = _Lowering(graph)
    lowered = lowering.rewrite(graph, lowering.rule, live(graph))
    for position, node in enumerate(graph.outputs):
        if node.dtype.kind == "c":
            lowering.line = node.line
            lowered.outputs[position] = lowering.pairs(node)
    return lowered


class _Lowering(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._parts: dict[Node, Parts] = {}  # of the old complex nodes
        self._in_place = graph.updates_of_arguments()

    def rule(self, _: Rewriter, node: Node) -> Node | None:
        if node.dtype.kind == "c":
            parts = self._parts[node] = self._complex(node)
            return parts.pairs or parts.real
        if isinstance(node.op, AsPairs):
            return self.pairs(node.args[0])
        if isinstance(node.op, ComplexElementwise):
            return self._applied(node)[0]
        if isinstance(node.op, Carry | LoopEnd):
            return self._of_loop(node)[0]
        if isinstance(node.op, Cast) and node.args[0].dtype.kind == "c":  # to bool
            real, imag = (self.cast(each, node.dtype, node.shape) for each in self._reals(node.args[0]))
            return self.apply("bitwise_or", real, imag)
        return None

    def pairs(self, node: Node) -> Node:
        real, imag, pairs = self._parts[node]
        return pairs or self.stack([real, imag])

    def _reals(self, node: Node) -> tuple[Node, ...]:
        """What has become of an old node: its two parts, or itself."""
        return self._parts[node][:2] if node in self._parts else (self.new[node],)

    def _unpacked(self, pairs: Node) -> Parts:
        real, imag = self.unstack(pairs)
        return Parts(real, imag, pairs)

    def _complex(self, node: Node) -> Parts:
        if pairs := self._interleaved(node):
            return self._unpacked(pairs)
        op, shape, dtype = node.op, node.shape, real_of(node.dtype)
        if isinstance(op, ComplexElementwise):
            real, imag = self._applied(node)
        elif isinstance(op, Carry | LoopEnd):
            real, imag = self._of_loop(node)
        elif isinstance(op, Contraction | Correlation):
            real, imag = self._product(node)
        elif isinstance(op, Cast):
            parts = *self._reals(node.args[0]), self.constant(0, dtype)
            real, imag = (self.cast(each, dtype, shape) for each in parts[:2])
        else:  # it moves or adds, and so does the same to both parts
            assert op.takes_complex, op
            if isinstance(op, Reduce):
                op = replace(op, identity=dtype.type(0))
            args = [self._reals(arg) for arg in node.args]
            real, imag = (self.add(op, tuple(each[i] for each in args), shape, dtype) for i in (0, -1))
        return Parts(real, imag)

    def _interleaved(self, node: Node) -> Node | None:
        """Its pairs, if it lies in memory so, or has to."""
        op, shape, dtype = node.op, (*node.shape, 2), real_of(node.dtype)
        if isinstance(op, Input | CallArray):
            return self.add(op, (), shape, dtype)
        if isinstance(op, Constant):
            return self.add(Constant(snapshot(as_pairs(op.values))), (), shape, dtype)
        if isinstance(op, AsComplex):
            return self.new[node.args[0]]
        if not isinstance(op, View | Update | Scatter) or not (base := self._parts[node.args[0]].pairs):
            return None
        if isinstance(op, View):
            return self.view(base, shape, [*op.coords, axes(shape)[-1]])
        if node not in self._in_place:
            return None
        values = self.pairs(node.args[-1])
        if isinstance(op, Update):
            return self.update(base, [*op.box, range(2)], values)
        first = 2 * Value(self, self.new[node.args[1]])
        return self.scatter(base, self.stack([first.node, (first + 1).node]), values)

    def _applied(self, node: Node) -> list[Node]:
        name = node.label
        values = [Value(self, each) for arg in node.args for each in self._reals(arg)]
        exponent = _whole_number(*self._reals(node.args[1])) if name == "power" else None
        if exponent is None:
            results = (ARITHMETIC.get(name) or FORMULAS[name])(*values)
        else:
            results = whole_power(values[0], values[1], exponent)
        results = results if isinstance(results, tuple) else (results,)
        return [self.broadcast_to(each.node, node.shape) for each in results]

    def _of_loop(self, node: Node) -> list[Node]:
        op, dtype = node.op, real_of(node.dtype)
        if isinstance(op, Carry):
            firsts = enumerate(self._reals(node.args[0]))
            return [self.carry(op.loop, 2 * op.number + part, first) for part, first in firsts]
        subject, step, control, old = Ending.of(node.args)
        nexts: dict[Node, Node] = {}
        for carry, value in old.items():
            nexts.update(zip(self._reals(carry), self._reals(value), strict=True))
        endings = (Ending(each, self.new[step], self.new[control], nexts) for each in self._reals(subject))
        return [self.add(op, ending.args, node.shape, dtype) for ending in endings]

    def _product(self, node: Node) -> list[Node]:
        """A real product for each choice of the factors' parts, times i for each imaginary one."""
        op, dtype = node.op, real_of(node.dtype)
        if isinstance(op, Contraction):
            op = replace(op, dtype=dtype)
        sums: dict[int, Node] = {}
        for chosen in product(*(enumerate(self._reals(arg)) for arg in node.args)):
            term = self.add(op, tuple(self.cast(part, dtype) for _, part in chosen), node.shape, dtype)
            turns, part = divmod(sum(is_imaginary for is_imaginary, _ in chosen), 2)
            if part in sums:
                term = self.apply("subtract" if turns % 2 else "add", sums[part], term)
            sums[part] = term
        return [sums[0], sums.get(1) or self.full(node.shape, 0, dtype)]


def _whole_number(real: Node, imag: Node) -> int | None:
    if not isinstance(real.op, Full) or not isinstance(imag.op, Full) or imag.op.value != 0:
        return None
    number = real.op.value
    return int(number) if abs(number) < MULTIPLIED and number == np.rint(number) else None
