"""Sums of products: matmul, einsum and convolution."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, real_of
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import Constant, View
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Bounded, Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
Labels = Sequence[Hashable]
Term = tuple[Node, Labels]  # an operand, and a label for each of its axes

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

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        return b.product_rule(node, tangents)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        arg, own, outer = node.args[position], self.labels[position], range(self.rank)
        terms = [term for i, term in enumerate(zip(node.args, self.labels, strict=True)) if i != position]
        if b.may_be_masked(cotangent):
            terms = [(_where_used(b, *term, cotangent), term[1]) for term in terms]
        extents = {label: extent for label, extent in zip(own, arg.shape, strict=True) if extent > 1}
        kept = [label for label in extents if label in outer or any(label in each for _, each in terms)]
        # A batch is often the shortest axis, and has the longest stride.
        product = contract(b, [(cotangent, outer), *terms], kept, self.dtype, keeps_order=True)
        # It may have been summed alone along some labels, and it may be a diagonal.
        shape = tuple(extents.values())
        coords = dict(zip(extents, axes(shape), strict=True))
        sizes = dict(zip(kept, product.shape, strict=True))
        whole = b.broadcast_to(b.reshape(product, tuple(sizes.get(label, 1) for label in extents)), shape)
        whole = b.unview(whole, tuple(coords.get(label, Index()) for label in own), arg.shape)
        return b.fitted(whole, arg)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        labels = [(-1, *own) if batch.has(i) else own for i, own in enumerate(self.labels)]
        return contract(b, list(zip(batch.args, labels, strict=True)), range(-1, self.rank), self.dtype)


def contract(
    b: Builder, terms: Sequence[Term], result: Labels, dtype: np.dtype, keeps_order: bool = False
) -> Node:
    """The product of the terms, summed over the labels that `result` lacks. Extents of 1 broadcast.

    The shortest sum is the innermost, unless it `keeps_order`: then they nest as the terms' axes do.
    """
    extents: dict[Hashable, int] = {}
    for node, labels in terms:
        for label, extent in zip(labels, node.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
    summed = [label for label in extents if label not in result]
    if not keeps_order:
        summed.sort(key=lambda label: -extents[label])
    order = [*result, *summed]
    op = Contraction(tuple(tuple(map(order.index, labels)) for _, labels in terms), len(result), dtype)
    args = tuple(node for node, _ in terms)
    if not summed or len(args) == 1:  # only a product, or only a sum
        return op.summed_product(b, args)
    return b.add(op, args, op.extents(args)[: len(result)], dtype)


def _where_used(b: Calculus, factor: Node, labels: tuple[int, ...], cotangent: Node) -> Node:
    """It has 0 for a NaN or an infinity in a row that only unused results have read."""
    rank = len(cotangent.shape)
    shared = {
        label for label, extent in zip(labels, factor.shape, strict=True) if label < rank and extent > 1
    }
    if not shared or factor.dtype.kind not in "fc" or _is_known_finite(factor):
        return factor
    shape = tuple(extent if label in shared else 1 for label, extent in enumerate(cotangent.shape))
    uses = b.summed_to(b.cast(cotangent, BOOL), shape)
    narrow = tuple(
        extent if label in shared else 1 for label, extent in zip(labels, factor.shape, strict=True)
    )
    own = dict(zip(labels, axes(narrow), strict=True))
    is_used = b.view(uses, narrow, [own[label] if label in shared else Index() for label in range(rank)])
    if isinstance(factor.op, View) and factor.size > factor.args[0].size:  # windows must stay a view
        source = _finite_unless(b, factor.args[0], _is_read(b, factor, is_used))
        return b.view(source, factor.shape, factor.op.coords)
    return _finite_unless(b, factor, is_used)


def _is_known_finite(node: Node) -> bool:
    """As a model's weights are."""
    while isinstance(node.op, View):
        node = node.args[0]
    return isinstance(node.op, Constant) and bool(np.isfinite(node.op.values).all())


def _is_read(b: Calculus, view: Node, is_used: Node) -> Node:
    """For each element of a view's source, or once for an axis along which they are all alike."""
    deciding = {f"i{axis}" for axis, extent in enumerate(is_used.shape) if extent > 1}
    coords = tuple(coord if coord.variables & deciding else Index() for coord in view.op_as(View).coords)
    read = deciding.union(*(coord.variables for coord in coords))
    shape = tuple(extent if f"i{axis}" in read else 1 for axis, extent in enumerate(view.shape))
    extents = zip(coords, view.args[0].shape, strict=True)
    source = tuple(extent if coord.variables else 1 for coord, extent in extents)
    is_used = b.materialize(is_used, "each element asks all the windows that read it")
    return b.cast(b.unview(b.cast(is_used, FLOAT32, shape), coords, source), BOOL)


def _finite_unless(b: Calculus, node: Node, is_used: Node) -> Node:
    is_kept = b.apply("bitwise_or", is_used, b.compare("isfinite", node))
    return b.apply("where", is_kept, node, b.constant(0, node.dtype))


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
