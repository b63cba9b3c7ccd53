"""Scatter-adds and their kin: `ufunc.at`, `bincount` and histograms.

Invocations run in any order, and that must not show in the result. So the values for one position are
combined before it is written: in bins, by comparing all pairs, or after a sort.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite, local_bins, scatter_partials
from fusegl.ir.composites.bins import Bins, extremes
from fusegl.ir.composites.duplicates import (
    SPARSE,
    are_last,
    ends_of_runs,
    is_one_value,
    matches,
    only,
    representatives,
)
from fusegl.ir.composites.fixed_point import float_sums
from fusegl.ir.composites.scaled import Scaled, scaled
from fusegl.ir.composites.sort import SHORT, sort
from fusegl.ir.dtypes import BOOL, INT32, INT64
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.ops import OPS, Op, identity
from fusegl.ir.primitives import Change, Constant, Full
from fusegl.ir.primitives.base import Typed, same_type
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
_FEW_PAIRS = 1 << 22  # comparing this many pairs takes less time than a sort's kernels
_WITHOUT_ATOMICS = 1 << 31  # the same where a sort has to draw points
_FEW_BINS = 16  # comparing each position with this many is faster than atomics
_MANY_PARTNERS, _MANY_WIDE_PAIRS = 128, 1 << 26  # past both it is slower, even if columns share the tests
_DENSE = 4  # rows of the base for each value, up to which all rows have bins
_BIN_BYTES = 32  # at most


@dataclass(frozen=True)
class ScatterReduce(Composite, Change):
    """Its arguments are a base, a vector of its rows, and values with a column for each of those.

    Each row is combined with its columns, in the values' dtype. Rows out of range are left out.
    """

    function: Op
    kind = "scatter_reduce"
    keeps_bits = False

    @property
    def label(self) -> str:
        return f"scatter_{self.function.name}"

    @property
    def takes_complex(self) -> bool:  # type: ignore[override]
        return self.function.name == "add"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        base, rows, values = args
        return same_type(base, result) and (rows.shape, rows.dtype) == (values.shape[1:], INT32)

    def make_in(self, base: np.ndarray, args: Sequence[np.ndarray]) -> np.ndarray:
        rows, values = args
        table = base.reshape(-1, len(values))
        inside = (rows >= 0) & (rows < len(table))
        ufunc: Any = self.function.reference
        if values.dtype == base.dtype:
            for column, each in zip(table.T, values, strict=True):
                ufunc.at(column, rows[inside], each[inside])
            return base
        distinct, numbers = np.unique(rows[inside], return_inverse=True)
        changed = table[distinct].astype(values.dtype)
        ufunc.at(changed, numbers, values.T[inside])
        table[distinct] = changed
        return base

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        base, rows, values = args
        name, width = self.function.name, values.shape[0]
        size = base.size // width
        is_tally = name == "add" and base.dtype == values.dtype and base.op == Full(base.dtype.type(0))
        if is_tally and size <= _FEW_BINS:
            sums = _by_pairs(b, name, b.positions((size,)), rows, values)
            return b.reshape(b.transpose(sums, (1, 0)), base.shape)
        if not limits.fragment and _suits_local_bins(name, values, size, limits):
            return _through_local_bins(b, args)
        if not limits.fragment and _suits_bins(name, values, size, is_tally, limits):
            return _through_bins(b, name, args, is_tally, limits)

        def old(positions: Node) -> Node:
            return b.cast(b.take(b.reshape(base, (base.size,)), positions), values.dtype)

        if name == "multiply" and values.dtype.kind == "f":
            rows, factors = _products(b, rows, values)
            positions = flat_positions(b, rows, width)
            new = scaled(b, old(positions)).times(b, factors).value(b)
        else:
            rows, new = _combined(b, name, rows, values, size, limits)
            positions = flat_positions(b, rows, width)
            if not is_tally:
                new = b.apply(name, old(positions), new)
        if width == 1:
            positions, new = rows, b.reshape(new, rows.shape)
        return b.scatter(base, positions, b.cast(new, base.dtype))

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        base, rows, values = b.with_tangents(node.args, tangents)
        if self.function.name != "add":
            of_base, of_values = scatter_partials.of(b, node)
            base, values = b.times(base, of_base), b.times(values, of_values)
        return b.add(ScatterReduce(OPS["add"]), (base, rows, values), node.shape, node.dtype)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        if self.function.name != "add":
            return b.transposed_tangent(node, cotangent, position)
        return b.fitted(scatter_partials.met(b, node, cotangent), node.args[2]) if position else cotangent

    def batched(self, b: Calculus, batch: Batch) -> Node:
        base, rows, values = batch.stacked()
        _, width, count = values.shape
        rows = b.reshape(batch.in_own_rows(rows, batch.node.size // width), (rows.size,))
        return batch.add(
            self, (base, rows, b.reshape(b.transpose(values, (1, 0, 2)), (width, batch.size * count)))
        )


def flat_positions(b: Builder, rows: Node, width: int) -> Node:
    """Of these rows' elements, column by column."""
    if width == 1:
        return b.reshape(rows, (1, rows.size))
    column = b.index((width, 1), axes((width, 1))[0])
    return b.apply("add", b.apply("multiply", rows, b.integer(width)), column)


def _suits_local_bins(name: str, values: Node, size: int, limits: Limits) -> bool:
    """For floats only: an integer takes just one atomic, which is quicker to compile."""
    width, length = values.shape
    has_many_pairs = size > _FEW_BINS and size * values.size > _FEW_PAIRS
    is_float_sum = name == "add" and values.dtype.kind == "f" and not is_one_value(values)
    return is_float_sum and has_many_pairs and local_bins.suits((width, length), values.dtype, size, limits)


def _through_local_bins(b: Builder, args: Sequence[Node]) -> Node:
    base, rows, values = args
    sums = local_bins.sums(b, b.reshape(rows, (1, rows.size)), values, base.size // values.shape[0])
    sums = b.reshape(b.transpose(sums, (1, 0)), base.shape)
    new = b.cast(b.apply("add", b.cast(base, sums.dtype), sums), base.dtype)
    return b.apply("where", b.cast(b.bitcast(sums), BOOL), new, base)  # so that a -0.0 with no terms stays


def _suits_bins(name: str, values: Node, size: int, is_tally: bool, limits: Limits) -> bool:
    """Whether atomics can combine the values, and are better than comparing all pairs."""
    length, dtype = values.shape[1], values.dtype
    if name not in ("add", "maximum", "minimum") or dtype == BOOL or size <= _FEW_BINS:
        return False
    is_short, is_dense = length <= min(size, SHORT), _is_dense(name, values, size, is_tally)
    if _takes_one_add(name, values) and is_dense and (is_tally or not is_short):
        return True
    if (size if is_dense else length) * values.shape[0] * _BIN_BYTES > limits.array_bytes:
        return False
    partners = min(size, length)
    has_wide_pairs = partners > _MANY_PARTNERS and partners * values.size > _MANY_WIDE_PAIRS
    return has_wide_pairs or (not is_short and size * length > _FEW_PAIRS)


def _takes_one_add(name: str, values: Node) -> bool:
    is_narrow = values.dtype.kind != "f" and values.dtype.itemsize <= 4
    return name == "add" and (is_narrow or is_one_value(values))


def _is_dense(name: str, values: Node, size: int, is_tally: bool) -> bool:
    """Whether it pays to have a bin for every row of the base."""
    if _takes_one_add(name, values):
        return is_tally or size <= SPARSE * values.shape[1]
    return size <= _DENSE * values.shape[1]


def _through_bins(b: Builder, name: str, args: Sequence[Node], is_tally: bool, limits: Limits) -> Node:
    base, rows, values = args
    (width, length), terms = values.shape, b.transpose(values, (1, 0))
    size = base.size // width

    def updated(old: Node, bins: Bins) -> Node:
        occurs, new = _binned(b, name, bins, terms)
        if is_tally and occurs is None:
            return new
        if not is_tally:
            new = b.cast(b.apply(name, b.cast(old, new.dtype), new), base.dtype)
        return new if occurs is None else b.apply("where", occurs, new, old)

    if _is_dense(name, values, size, is_tally):
        return b.reshape(updated(b.reshape(base, (size, width)), Bins(b, rows, size, limits)), base.shape)
    # With a bin for each value, there is no pass over all of the base.
    slots, distinct = representatives(b, rows, size)
    positions = b.transpose(flat_positions(b, distinct, width), (1, 0))
    old = b.take(b.reshape(base, (base.size,)), positions)
    return b.scatter(base, positions, updated(old, Bins(b, slots, length, limits)))


def _binned(b: Builder, name: str, bins: Bins, terms: Node) -> tuple[Node | None, Node]:
    """Which bins have terms, or None if the others' results change nothing; and the results."""
    dtype = terms.dtype
    if name != "add":
        return None, extremes(b, name, bins, terms)
    if is_one_value(terms):
        counts = bins.sums(b.full((terms.shape[0], 1), 1, INT32))
        sums = b.apply("multiply", b.cast(counts, dtype), b.part(terms, [range(1), range(terms.shape[1])]))
        return b.cast(counts, BOOL), sums
    if dtype.kind == "f":
        return float_sums(b, bins, terms)
    return None, b.cast(bins.sums(b.cast(terms, INT64 if dtype.itemsize == 8 else INT32)), dtype)


def _combined(
    b: Builder, name: str, positions: Node, values: Node, size: int, limits: Limits
) -> tuple[Node, Node]:
    """Combines, in each row of `values`, those whose positions in `range(size)` are equal.

    It gives the distinct positions, among some that a scatter leaves out, and their results.
    """
    width, length = values.shape
    if length <= min(size, SHORT):
        known = positions.op.values if isinstance(positions.op, Constant) else None
        last = are_last(b, positions, size, known)
        distinct = positions if last is None else only(b, last, positions)
        return distinct, _by_pairs(b, name, positions, positions, values)
    if limits.fragment:
        has_few_pairs = size * length * width <= _WITHOUT_ATOMICS
    else:
        has_few_pairs = size <= SHORT or size * length <= _FEW_PAIRS
    if not has_few_pairs:
        return _by_sorting(b, name, positions, values)
    every = b.positions((size,))
    if limits.fragment or size <= _FEW_BINS:
        # In int32, as a texel holds fewer of those.
        occurs = b.reduce("maximum", b.cast(matches(b, every, positions), INT32), 0)
    else:
        occurs = b.scatter(b.full((size,), 0, INT32), positions, b.integer(1))
    return only(b, b.cast(occurs, BOOL), every), _by_pairs(b, name, every, positions, values)


def _by_pairs(b: Builder, name: str, targets: Node, positions: Node, values: Node) -> Node:
    """A result for each target, from comparing it with every position."""
    (width, length), neutral = values.shape, identity(name, values.dtype)
    is_own = matches(b, targets, positions)
    terms = b.apply("where", is_own, b.reshape(values, (width, 1, length)), b.constant(neutral, values.dtype))
    return b.reduce(name, terms, neutral)


def _by_sorting(b: Builder, name: str, positions: Node, values: Node) -> tuple[Node, Node]:
    positions, values = _sorted(b, positions, values)
    for earlier, same in _doublings(b, positions, values.shape):
        values = b.apply("where", same, b.apply(name, b.take(values, earlier), values), values)
    return only(b, ends_of_runs(b, positions), positions), values


def _products(b: Builder, positions: Node, values: Node) -> tuple[Node, Scaled]:
    """Like `_combined`, for factors whose product may be out of range until it meets the base's element."""
    positions, values = _sorted(b, positions, values)
    factors = scaled(b, values)
    for earlier, same in _doublings(b, positions, values.shape):
        combined = Scaled(*(b.take(part, earlier) for part in factors)).times(b, factors)
        factors = Scaled(*(b.apply("where", same, *pair) for pair in zip(combined, factors, strict=True)))
    return only(b, ends_of_runs(b, positions), positions), factors


def _sorted(b: Builder, positions: Node, values: Node) -> tuple[Node, Node]:
    positions, turns = sort(b, positions, b.positions(positions.shape))
    return positions, b.take(values, b.broadcast_to(turns, values.shape))


def _doublings(b: Builder, ordered: Node, shape: Shape) -> Iterator[tuple[Node, Node]]:
    """The values 1, 2, 4 and more before each, and whether they are in its run of equal positions.

    Combined with each of them in turn, the last of a run has it all.
    """
    for power in range((ordered.size - 1).bit_length()):
        earlier = b.apply("subtract", b.positions(ordered.shape), b.parameter(2**power))
        same = b.compare("equal", b.take(ordered, earlier), ordered)
        same = b.apply("bitwise_and", same, b.compare("greater_equal", earlier, b.integer(0)))
        yield b.broadcast_to(earlier, shape), same
