"""Sorts along the last axis. Compute shaders have `merge_sort.py` for all but short rows.

Otherwise each element counts the ones that precede it and is scattered to that position: first within a short
run, by comparing it with all of them, then within runs of twice the length, by a binary search of the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.keys import from_words, to_tying_words, to_words
from fusegl.ir.composites.merge_sort import fits, merge_sort
from fusegl.ir.composites.search import bisect, precedes
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes, flatten
from fusegl.ir.primitives.base import Typed, same_type
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus
SHORT = 512  # up to this length, comparing all pairs beats the kernels that merging takes
_MANY_PAIRS = 1 << 26  # unless there are this many in all, which repays the longer compile
_RUN = 64  # the first runs of a longer axis; a power of two
_STEPS = 4  # searches are rounded up to a multiple of this many steps, so that merges share shaders


@dataclass(frozen=True)
class Sort(Composite):
    """Its last argument, in the order of its first. That may be the only one. NaN comes last."""

    stable: bool = True  # else equal keys may come in any order
    kind = "sort"
    takes_stacks = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) <= 2 and args[0].shape == result.shape and same_type(args[-1], result)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        if len(args) == 1:
            return np.sort(args[0], stable=self.stable)
        return np.take_along_axis(args[1], np.argsort(args[0], stable=self.stable), axis=-1)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        """Sorts by the same keys build the same nodes for them, which `simplify` then shares."""
        keys = args[0]
        # Floats that tie may differ in their bits.
        needs_order = len(args) == 2 or (self.stable and keys.dtype.kind == "f")
        if not _suits_networks(keys, needs_order, limits):
            return _by_counting(b, args)
        if not needs_order:
            return from_words(b, merge_sort(b, to_words(b, keys), limits), keys.dtype)
        positions = b.positions(keys.shape)
        order = merge_sort(b, [*to_tying_words(b, keys), positions], limits)[-1]
        return order if args[-1].op == positions.op else b.take(args[-1], order)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        change = tangents[-1]
        return b.take(change, order_of(b, node.args[0])) if change else b.zeros_like(node)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        if position < len(node.args) - 1:  # only keys
            return b.zeros_like(node.args[0])
        return unsorted(b, cotangent, order_of(b, node.args[0]))


def order_of(b: Builder, keys: Node) -> Node:
    return by_keys(b, keys, b.positions(keys.shape))


def unsorted(b: Builder, values: Node, order: Node) -> Node:
    """The reverse of `b.take(values, order)`."""
    starts = b.index(order.shape, flatten((*axes(order.shape)[:-1], Index()), order.shape))
    return b.scatter(b.full(values.shape, 0, values.dtype), b.apply("add", starts, order), values)


def sort(b: Builder, keys: Node, *others: Node) -> list[Node]:
    """`keys` in order, and arrays of the same shape moved along with them."""
    return [by_keys(b, keys, each) for each in (keys, *others)]


def by_keys(b: Builder, keys: Node, values: Node, stable: bool = True) -> Node:
    if keys.shape[-1] <= 1 or not keys.size:
        return values
    return b.add(Sort(stable), (keys,) if values is keys else (keys, values), keys.shape, values.dtype)


def _suits_networks(keys: Node, needs_order: bool, limits: Limits) -> bool:
    key_words, length = -(-keys.dtype.itemsize // 4), keys.shape[-1]
    words = key_words + needs_order
    has_many_pairs = length * key_words > _RUN * words and keys.size * length > _MANY_PAIRS
    return not limits.fragment and (length > SHORT or has_many_pairs) and fits(keys.shape, words, limits)


def _by_counting(b: Builder, args: Sequence[Node]) -> Node:
    length = args[0].shape[-1]
    run = length if length <= SHORT else _RUN
    arrays = _move(b, args, _rank(b, args[0], run))
    while run < length:
        arrays = _move(b, arrays, _merge(b, arrays[0], run))
        run *= 2
    return arrays[-1]


def _rank(b: Builder, keys: Node, run: int) -> Node:
    """Each element's position once every `run` elements are sorted."""
    length, pairs = keys.shape[-1], (*keys.shape, run)
    *rows, own, offset = axes(pairs)
    other = own // run * run + offset
    mine, theirs = (b.view(keys, pairs, [*rows, at]) for at in (own, other.min(length - 1)))
    position = b.index(pairs, other)
    before = precedes(b, theirs, mine, b.compare("less", position, b.index(pairs, own)))
    if length % run:
        before = b.apply("bitwise_and", before, b.compare("less", position, b.integer(length)))
    count = b.reduce("add", b.cast(before, INT32), 0)
    return b.apply("add", b.index(keys.shape, own // run * run), count)


def _merge(b: Builder, keys: Node, run: int) -> Node:
    """Each element's position once the sorted runs are merged in twos."""
    own, width = b.positions(keys.shape), b.parameter(run)
    start = b.apply("bitwise_and", b.apply("bitwise_xor", own, width), b.apply("negative", width))
    stop = b.apply("minimum", b.apply("add", start, width), b.integer(keys.shape[-1]))
    is_second = b.compare("less", start, own)
    steps = -(-run.bit_length() // _STEPS) * _STEPS
    steps = min(steps, (keys.shape[-1] - 1).bit_length())
    found = bisect(b, lambda probe: precedes(b, b.take(keys, probe), keys, is_second), start, stop, steps)
    first = b.apply("bitwise_and", own, b.apply("invert", width))
    return b.apply("add", first, b.apply("subtract", found, start))


def _move(b: Builder, arrays: Sequence[Node], to: Node) -> list[Node]:
    row_start = flatten([*axes(to.shape)[:-1], Index()], to.shape)
    positions = b.apply("add", b.index(to.shape, row_start), to)
    return [b.scatter(b.full(to.shape, 0, each.dtype), positions, each) for each in arrays]
