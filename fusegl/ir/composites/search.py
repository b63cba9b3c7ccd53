"""Binary search, in the order in which NumPy sorts: NaN comes last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus


@dataclass(frozen=True)
class Search(Composite):
    """Where the second argument's values belong in the first, which is a sorted vector."""

    right: bool  # of the elements that they equal
    kind = "searchsorted"

    @property
    def detail(self) -> str:
        return "'right'" if self.right else "'left'"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        table, values = args
        fit = len(table.shape) == 1 and table.dtype == values.dtype
        return fit and (result.shape, result.dtype) == (values.shape, INT32)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return np.searchsorted(args[0], args[1], "right" if self.right else "left")

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        table, values = args

        def holds(probe: Node) -> Node:
            return precedes(b, b.take(table, probe), values, self.right)

        start = b.full(values.shape, 0, INT32)
        return bisect(b, holds, start, b.integer(table.size), table.size.bit_length())

    def batched(self, b: Calculus, batch: Batch) -> Node:
        if not batch.has(0):
            return batch.add(self, batch.args)
        tables, values = batch.stacked()
        rows, length = batch.numbers(len(batch.node.shape)), tables.shape[1]

        def holds(probe: Node) -> Node:
            return precedes(b, b.gather(tables, [rows, probe]), values, self.right)

        return bisect(b, holds, b.full(values.shape, 0, INT32), b.integer(length), length.bit_length())


def precedes(b: Builder, x: Node, y: Node, on_tie: Node | bool) -> Node:
    """Whether `x` is sorted before `y`."""
    if isinstance(on_tie, Node):
        return b.apply("where", on_tie, precedes(b, x, y, True), precedes(b, x, y, False))
    before = b.compare("less_equal" if on_tie else "less", x, y)
    if x.dtype.kind != "f":
        return before
    if on_tie:
        return b.apply("bitwise_or", before, b.compare("isnan", y))
    return b.apply("bitwise_or", before, b.compare("less", b.compare("isnan", x), b.compare("isnan", y)))


def bisect(b: Builder, holds: Callable[[Node], Node], start: Node, stop: Node, steps: int) -> Node:
    """The first of `range(start, stop)`, fewer than 2**steps, where `holds` fails; else `stop`."""
    found = start
    for power in reversed(range(steps)):
        probe = b.apply("add", found, b.integer(2**power - 1))
        passed = b.apply("bitwise_and", b.compare("less", probe, stop), holds(probe))
        found = b.apply("where", passed, b.apply("add", found, b.integer(2**power)), found)
    return found
