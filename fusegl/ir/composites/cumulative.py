"""Cumulative sums and their kin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite, prefixes, scaled
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS, Op
from fusegl.ir.primitives.base import Typed, same_type
from fusegl.ir.shape import Shape
from fusegl.limits import Limits


@dataclass(frozen=True)
class Cumulative(Composite):
    """Each element of the last axis, combined with all before it."""

    function: Op
    kind = "cumulative"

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


def cumulative(b: Builder, name: str, node: Node) -> Node:
    if node.shape[-1] <= 1 or not node.size:
        return node
    return b.add(Cumulative(OPS[name]), (node,), node.shape, node.dtype)
