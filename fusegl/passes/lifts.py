"""Rounds a twin's underflows up to a small normal number, and leaves its true zeros."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from fusegl.fusion.growth import hides_underflows, is_gradual, may_vanish, scatters_wider_values
from fusegl.fusion.subnormals import EXPONENTIALS, IN_BASE_2, PRODUCTS, may_give_subnormals, multiplies_many
from fusegl.ir.builder import Builder
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.composites.cumulative import Cumulative
from fusegl.ir.composites.keys import to_words
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.dtypes import FLOAT32
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import Reduce
from fusegl.ir.value import Value

_SUM = 2.0**26  # far above a lifted product, so that a step of decay doesn't take it past zero
_GOLDEN = 0x61C88647  # Fibonacci hashing


class Lifts:
    def __init__(self, b: Builder, product: float, doubles: bool) -> None:
        """`product` is the height of a lifted one. Heights are in multiples of the least normal number."""
        self._b, self._product, self._doubles = b, product, doubles

    def lifted(self, node: Node) -> Node:
        value, height, causes = Value(self._b, node), self._product, node.args
        if may_vanish(node):
            is_nonzero = self._is_truly_nonzero(node)
        elif multiplies_many(node):
            is_nonzero, causes = self._has_no_zero_factor(node), (self._sum_of_factors(node),)
        elif scatters_wider_values(node):
            wide = self._widened(node)
            is_nonzero, height, causes = ~self._is_zero(wide), _SUM, (wide,)
        elif hides_underflows(node):
            is_nonzero, causes = np.isfinite(value), ()
        elif isinstance(node.op, Contraction | Correlation) and node.dtype in [a.dtype for a in node.args]:
            scaled, scale = self._scaled_up(node)
            value, height, causes = Value(self._b, scaled) * (1 / scale), _SUM, (scaled,)
            is_nonzero = ~self._is_zero(scaled)
        else:
            # A given subnormal has to be compared by its bits, and a computed one is zero already.
            is_nonzero = value != 0 if may_give_subnormals(node) else ~self._is_zero(node)
            height, causes = _SUM, (node,)
        floor = value.like(self.info(node).tiny * height)
        is_lost = (abs(value) < floor) & is_nonzero
        if causes and not (node.loop and is_gradual(node)):
            floor = floor * self._jitter(causes).astype(node.dtype)
        return self._b.apply("where", is_lost.node, floor.apply("copysign", value).node, value.node)

    def _jitter(self, causes: Sequence[Node]) -> Value:
        """A hash from 1 to 2, so that two lifts cancel only where the true values would."""
        sizes = (abs(Value(self._b, cause)).node for cause in causes)
        words = [Value(self._b, word) for size in sizes for word in to_words(self._b, size)]
        return ((reduce(add, words) * _GOLDEN) >> 16).astype(FLOAT32) * 2.0**-16 + 1.5

    def _has_no_zero_factor(self, node: Node) -> Value:
        args = [self._as_ones(arg) if arg.dtype.kind == "f" else arg for arg in node.args]
        return ~self._is_zero(self._b.add(node.op, tuple(args), node.shape, node.dtype))

    def _as_ones(self, factors: Node) -> Node:
        """Its zeros stay."""
        return (~self._is_zero(factors)).astype(factors.dtype).node

    def _widened(self, scatter: Node) -> Node:
        base, rows, values = scatter.args
        wide = self._b.cast(base, values.dtype)
        return self._b.add(scatter.op, (wide, rows, values), wide.shape, wide.dtype)

    def _sum_of_factors(self, node: Node) -> Node:
        op = node.op
        if isinstance(op, Reduce):
            op = replace(op, identity=node.dtype.type(0))
        assert isinstance(op, Reduce | Cumulative | ScatterReduce)
        return self._b.add(replace(op, function=OPS["add"]), node.args, node.shape, node.dtype)

    def _is_truly_nonzero(self, node: Node) -> Value:
        """Whether these operands give NumPy a result other than zero, if it is small."""
        first, last = Value(self._b, node.args[0]), Value(self._b, node.args[-1])
        if node.applies(*EXPONENTIALS):
            logarithm = np.log2 if node.applies(*IN_BASE_2) else np.log
            least = first.apply("minimum", last) if node.args[1:] else first
            return (least < -1) & (least > float(logarithm(self.info(node).smallest_subnormal)) - 1)
        if node.applies(*PRODUCTS):
            return ~(self._is_zero(first.node) | self._is_zero(last.node))
        return ~self._is_zero(first.node) & np.isfinite(first) & np.isfinite(last)

    def _scaled_up(self, node: Node) -> tuple[Node, float]:
        """A sum of products, times a scale that keeps those from vanishing which don't in NumPy."""
        args, scale = [*node.args], 2 / float(self.info(node).eps)
        first = [arg.dtype for arg in args].index(node.dtype)
        args[first] = (Value(self._b, args[first]) * scale).node
        return self._b.add(node.op, tuple(args), node.shape, node.dtype), scale

    def _is_zero(self, node: Node) -> Value:
        return abs(Value(self._b, node)) < float(self.info(node).tiny)

    def info(self, node: Node) -> np.finfo:
        return np.finfo(node.dtype if self._doubles else FLOAT32)
