"""Order statistics, partitions and the top k, along the rows of a matrix. NaN counts as the largest value.

Long rows need no sort: `radix_select.py` finds the values at the ranks that matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir import networks
from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite, radix_select
from fusegl.ir.composites.cumulative import cumulative
from fusegl.ir.composites.duplicates import only
from fusegl.ir.composites.keys import from_key, from_words, to_key, to_tying_words, to_words
from fusegl.ir.composites.sort import by_keys, order_of, unsorted
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives.base import Typed
from fusegl.ir.primitives.rowwise import is_within_reach
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
_FEW_RANKS = 8  # for more, a sort is faster than a network, or than NumPy's partition
_SHORT = 32  # the longest row for a network
_MANY_PAIRS = 1 << 24  # with fewer to compare, a network wouldn't repay its longer compile


@dataclass(frozen=True)
class Select(Composite):
    """The values that the rows of its first argument would have at some ranks, if they were sorted.

    The ranks are int32, and in range. They have a row for each, or one for all.
    """

    kind = "select"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (values, ranks), (rows, count) = args, result.shape
        fit = (
            len(values.shape) == 2 and values.shape[0] == rows and ranks.shape in ((rows, count), (1, count))
        )
        return fit and (values.dtype, ranks.dtype) == (result.dtype, INT32)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        values, ranks = args
        distinct = np.unique(ranks)
        ordered = np.partition(values, distinct) if len(distinct) <= _FEW_RANKS else np.sort(values)
        return np.take_along_axis(ordered, ranks, -1)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        values, ranks = args
        length, count = values.shape[1], ranks.shape[1]
        if length <= _SHORT and count <= _FEW_RANKS and values.size * length > _MANY_PAIRS:
            return _by_network(b, values, ranks)
        ranks = b.broadcast_to(ranks, (values.shape[0], ranks.shape[1]))
        if not radix_select.pays(values.shape, ranks.shape[1], limits):
            return b.take(by_keys(b, values, values, stable=False), ranks)
        return from_words(b, radix_select.select(b, to_words(b, values), ranks, limits), values.dtype)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        (values, ranks), (change, _) = node.args, b.with_tangents(node.args, tangents)
        return b.take(change, b.take(order_of(b, values), b.broadcast_to(ranks, node.shape)))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        values, ranks = batch.stacked()
        is_shared = not batch.has(1) and ranks.shape[1] == 1
        ranks = batch.args[1] if is_shared else _in_rows(b, b.broadcast_to(ranks, batch.shape))
        return _of_all_rows(b, batch, _in_rows(b, values), ranks)


@dataclass(frozen=True)
class Partition(Composite):
    """As `np.partition` of each row, or `np.argpartition` in int32."""

    ranks: tuple[int, ...]  # rising, and in range
    gives_positions: bool
    kind = "partition"

    @property
    def label(self) -> str:
        return "argpartition" if self.gives_positions else self.kind

    @property
    def detail(self) -> str:
        return str(list(self.ranks))

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (values,) = args
        dtype = INT32 if self.gives_positions else values.dtype
        return len(values.shape) == 2 and (result.shape, result.dtype) == (values.shape, dtype)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return (np.argpartition if self.gives_positions else np.partition)(args[0], self.ranks)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        (keys,) = args
        moved = b.positions(keys.shape) if self.gives_positions else keys
        if len(self.ranks) > 1 or not _suits_a_pivot(keys, limits):
            return by_keys(b, keys, moved, stable=False)
        places = _places(b, to_words(b, keys), self.ranks[0], limits)
        return _moved(b, moved, places, keys.shape[1])

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        """Its order is its own affair, so each element is found again by its rank."""
        (change,) = b.with_tangents(node.args, tangents)
        return unsorted(b, b.take(change, order_of(b, node.args[0])), order_of(b, node))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        return _of_all_rows(b, batch, _in_rows(b, batch.args[0]))


@dataclass(frozen=True)
class TopK(Composite):
    """The int32 positions of each row's least or largest values, in order. Ties go to the first."""

    count: int
    largest: bool
    kind = "top_k"

    @property
    def detail(self) -> str:
        return f"{self.count} {'largest' if self.largest else 'least'}"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        ((rows, length),) = (arg.shape for arg in args)
        return self.count <= length and (result.shape, result.dtype) == ((rows, self.count), INT32)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return self.positions(args[0])

    def positions(self, keys: np.ndarray) -> np.ndarray:
        """Along the last axis. Reversing twice keeps the order of ties, where negating would overflow."""
        if not self.largest:
            return np.argsort(keys, stable=True)[..., : self.count]
        return keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], stable=True)[..., ::-1][..., : self.count]

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        (keys,) = args
        (rows, length), positions = keys.shape, b.positions(keys.shape)
        if 2 * self.count <= length and _suits_a_pivot(keys, limits):
            words = [b.apply("invert", word) if self.largest else word for word in to_tying_words(b, keys)]
            positions = _moved(b, positions, _places(b, words, self.count - 1, limits), self.count)
            keys = b.take(keys, positions)
        box = [range(rows), range(keys.shape[1])[:: -1 if self.largest else 1]]
        ordered = b.part(by_keys(b, b.part(keys, box), b.part(positions, box)), box)
        return b.part(ordered, [range(rows), range(self.count)])

    def batched(self, b: Calculus, batch: Batch) -> Node:
        return _of_all_rows(b, batch, _in_rows(b, batch.args[0]))


def _in_rows(b: Builder, matrices: Node) -> Node:
    count, rows, length = matrices.shape
    return b.reshape(matrices, (count * rows, length))


def _of_all_rows(b: Builder, batch: Batch, *args: Node) -> Node:
    node = batch.node
    return b.reshape(b.add(node.op, args, (args[0].shape[0], node.shape[1]), node.dtype), batch.shape)


def _by_network(b: Builder, values: Node, ranks: Node) -> Node:
    """It is all elementwise, so it fuses, and constant ranks leave only the steps that they need."""
    wires = b.unstack(to_key(b, values))
    for low, high in networks.sorting(len(wires)):
        wires[low], wires[high] = (b.apply(name, wires[low], wires[high]) for name in ("minimum", "maximum"))
    picked = []
    for rank in b.unstack(ranks):
        key = wires[0]
        for position, wire in enumerate(wires[1:], start=1):
            key = b.apply("where", b.compare("equal", rank, b.integer(position)), wire, key)
        picked.append(from_key(b, key, values.dtype))
    return b.stack(picked)


def _suits_a_pivot(keys: Node, limits: Limits) -> bool:
    fits = is_within_reach(2 * keys.size * INT32.itemsize, limits)
    return fits and radix_select.pays(keys.shape, 1, limits)


def _places(b: Builder, words: Sequence[Node], rank: int, limits: Limits) -> Node:
    """Where each record goes: first those below the one of this rank, then its equals. It is stable."""
    shape = rows, length = words[0].shape
    pivots = radix_select.select(b, words, b.full((rows, 1), rank, INT32), limits)
    is_less, is_equal = b.full((), False, BOOL), b.full((), True, BOOL)
    for word, pivot in zip(words, pivots, strict=True):
        is_less = b.apply("where", is_equal, b.compare("less", word, pivot), is_less)
        is_equal = b.apply("bitwise_and", is_equal, b.compare("equal", word, pivot))
    # One running count for both, as a second would double the time to compile.
    halves = [range(rows), range(length)], [range(rows), range(length, 2 * length)]
    flags = b.full((rows, 2 * length), False, BOOL)
    flags = b.update(b.update(flags, halves[0], is_less), halves[1], is_equal)
    counts = cumulative(b, "add", b.cast(b.materialize(flags, "a running count reads it often"), INT32))
    less, equal = (b.part(counts, half) for half in halves)
    all_less, both = (b.part(each, [range(rows), range(length - 1, length)]) for each in (less, equal))
    others = b.apply("add", less, b.apply("subtract", equal, all_less))
    greater = b.apply("add", both, b.apply("subtract", b.index(shape, axes(shape)[1] + 1), others))
    place = b.apply("where", is_less, less, b.apply("where", is_equal, equal, greater))
    return b.apply("subtract", place, b.integer(1))


def _moved(b: Builder, values: Node, places: Node, kept: int) -> Node:
    """The first `kept` of each row, once its values are in these places."""
    flat = b.apply("add", b.index(places.shape, axes(places.shape)[0] * kept), places)
    flat = only(b, b.compare("less", places, b.integer(kept)), flat)
    return b.scatter(b.full((places.shape[0], kept), 0, values.dtype), flat, values)
