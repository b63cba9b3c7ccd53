"""Sums of products: matmul, einsum and convolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, real_of
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Bounded, Shape
from fusegl.limits import Limits

_FEW_PRODUCTS = 1 << 15  # they take less time than einsum's search for the best way


class Matrices(NamedTuple):
    """A contraction's labels, as the axes of a stack of matrix products."""

    left: int  # the position of the factor that has the rows
    batch: range
    rows: range
    inner: range
    columns: range


@dataclass(frozen=True)
class Contraction(Composite):
    """The product of its arguments, summed over the labels from `rank` on. Extents of 1 broadcast."""

    labels: tuple[tuple[int, ...], ...]  # for each axis of each argument; one that is repeated is a diagonal
    rank: int
    dtype: np.dtype
    kind = "contraction"
    takes_complex = True

    @property
    def detail(self) -> str:
        """As einsum would have it."""
        operands = ",".join(map(_letters, self.labels))
        return f"'{operands}->{_letters(range(self.rank))}'"

    @property
    def _wide(self) -> np.dtype:
        return FLOAT32 if self.dtype == FLOAT16 else self.dtype

    def extents(self, args: Sequence[Typed]) -> Shape:
        """For each label."""
        found: dict[int, int] = {}
        for arg, labels in zip(args, self.labels, strict=True):
            for label, extent in zip(labels, arg.shape, strict=True):
                if found.get(label, 1) == 1:
                    found[label] = extent
        return tuple(found[label] for label in range(len(found)))

    def as_matrices(self, args: Sequence[Typed]) -> Matrices | None:
        """As BLAS can write it straight into the result, if it can."""
        if len(args) != 2 or real_of(self.dtype) not in (FLOAT32, FLOAT64):
            return None
        extents = self.extents(args)
        first, second = (
            {label for label, extent in zip(labels, arg.shape, strict=True) if extent > 1}
            for arg, labels in zip(args, self.labels, strict=True)
        )
        inner = range(self.rank, len(extents))
        if not (first ^ second).isdisjoint(inner):
            return None
        last = max((label for label in range(self.rank) if extents[label] > 1), default=-1)
        position, left, right = (0, first, second) if last in second else (1, second, first)
        columns = _run_before(self.rank, left, extents)
        rows = _run_before(columns.start, right, extents)
        return Matrices(position, range(rows.start), rows, inner, columns)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return (result.shape, result.dtype) == (self.extents(args)[: self.rank], self.dtype)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        """einsum hands it to BLAS, and never stores the products."""
        operands: list[Any] = []
        for arg, labels in zip(args, self.labels, strict=True):
            values = arg.astype(self.dtype, copy=False).astype(self._wide, copy=False)
            long = [label for label, extent in zip(labels, arg.shape, strict=True) if extent != 1]
            operands += values.squeeze(), long
        kept = [label for label, extent in enumerate(shape) if extent != 1]
        is_large = math.prod(self.extents(args)) > _FEW_PRODUCTS
        return np.einsum(*operands, kept, optimize=is_large).reshape(shape)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        return self.summed_product(b, args)

    def summed_product(self, b: Builder, args: Sequence[Node]) -> Node:
        """Fusion never stores the product, and a tile shares its factors."""
        count = len(self.extents(args))
        factors = [
            _aligned(b, b.cast(b.cast(arg, self.dtype), self._wide), labels, count)
            for arg, labels in zip(args, self.labels, strict=True)
        ]
        product = factors[0]
        for other in factors[1:]:
            product = b.apply("multiply", product, other)
        for _ in range(self.rank, count):
            product = b.reduce("add", product, 0)
        return b.cast(product, self.dtype)


def _run_before(stop: int, others: set[int], extents: Shape) -> range:
    """The labels before `stop` that can merge into one axis, and that are not among the others."""
    start = stop
    while start and start - 1 not in others:
        start -= 1
        if isinstance(extents[start], Bounded):
            break
    return range(start, stop)


def _aligned(b: Builder, node: Node, labels: tuple[int, ...], count: int) -> Node:
    """With an axis for each label."""
    extents = dict(zip(labels, node.shape, strict=True))
    shape = tuple(extents.get(label, 1) for label in range(count))
    return b.view(node, shape, [axes(shape)[label] for label in labels])


def _letters(labels: Sequence[int]) -> str:
    return "".join(chr(ord("a") + label) for label in labels)
