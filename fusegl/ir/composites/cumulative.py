"""Cumulative sums and their kin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite, prefixes, scaled
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS, Op, identity
from fusegl.ir.primitives.base import Typed, same_type
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus


@dataclass(frozen=True)
class Cumulative(Composite):
    """Each element of the last axis, combined with all before it."""

    function: Op
    kind = "cumulative"
    takes_stacks = True

    @property
    def label(self) -> str:
        return f"cumulative_{self.function.name}"

    @property
    def takes_complex(self) -> bool:  # type: ignore[override]
        return self.function.name == "add"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and same_type(args[0], result)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        ufunc: Any = self.function.reference
        return ufunc.accumulate(args[0], axis=-1, dtype=args[0].dtype)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        name, levels = self.function.name, list(args)
        if name == "multiply" and args[0].dtype.kind == "f":
            return scaled.cumulative_product(b, args[0])
        while levels[-1].shape[-1] > prefixes.BLOCK:
            levels.append(prefixes.totals(b, name, levels[-1]))
        return prefixes.prefixes(b, name, levels)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        """A change is the one before times a factor, plus a term. Doubling solves that with no division."""
        (change,), name = b.with_tangents(node.args, tangents), self.function.name
        if name == "add":
            return cumulative(b, name, change)
        is_first = b.value(b.positions(node.shape)) == 0
        # A shader's hypot drops the first's sign.
        totals = b.apply("where", is_first.node, node.args[0], node)
        operands = node, b.shifted(totals, 1, identity(name, node.dtype)), node.args[0]
        factors, own = (
            partial(*map(b.value, operands)) for partial in self.function.partials or () if partial
        )
        change = b.apply("where", is_first.node, change, b.times(change, own))
        factors, distance = factors.astype(node.dtype).node, 1
        while distance < node.shape[-1]:
            change = b.apply("add", change, b.apply("chain", b.shifted(change, distance, 0), factors))
            factors = b.apply("chain", factors, b.shifted(factors, distance, 0))
            distance *= 2
        return change

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        if self.function.name != "add":
            return b.transposed_tangent(node, cotangent, position)
        return b.flipped(cumulative(b, "add", b.flipped(cotangent)))


def cumulative(b: Builder, name: str, node: Node) -> Node:
    if node.shape[-1] <= 1 or not node.size:
        return node
    return b.add(Cumulative(OPS[name]), (node,), node.shape, node.dtype)
