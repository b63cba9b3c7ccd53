"""Combines integers into bins with atomics, whose order can't show in the result."""

import math

from fusegl.ir.builder import Builder
from fusegl.ir.composites.duplicates import is_within, only
from fusegl.ir.composites.keys import from_words, to_words
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes, flatten
from fusegl.ir.ops import identity
from fusegl.ir.primitives import Combine
from fusegl.limits import Limits

_SHARE = 16  # a copy of the bins takes at least this many values for each
_NEIGHBOURS = 256  # on a GPU, these many values in a row go to one copy


class Bins:
    """`slots` holds a bin in `range(size)` for each value. Those with any other number are left out.

    Atomics on one cache line wait for each other. So a small table has several copies, which are then merged.
    """

    def __init__(self, b: Builder, slots: Node, size: int, limits: Limits) -> None:
        self._b, self._slots, self._size, self._limits = b, slots, size, limits

    def sums(self, values: Node) -> Node:
        """Of int32 or int64 values, which have a row for each slot."""
        return self._combined("add", Combine.ADD, values)

    def maxima(self, values: Node) -> Node:
        """Likewise, of int32 values. An empty bin has the least int32."""
        return self._combined("maximum", Combine.MAX, values)

    def spread(self, table: Node) -> Node:
        """For each slot, its bin's row of a matrix."""
        b = self._b
        return b.gather(
            table, [b.reshape(self._slots, (self._slots.size, 1)), b.positions((1, table.shape[1]))]
        )

    def _combined(self, name: str, combine: Combine, values: Node) -> Node:
        b, (length, *row) = self._b, values.shape
        copies, neutral = self._copies(values), identity(name, values.dtype)
        turn, *inner = axes(values.shape)
        shape = (copies, self._size, *row)
        first = b.index(values.shape, flatten([self._copy(turn, length, copies), Index(), *inner], shape))
        slots = b.reshape(self._slots, (length, *[1] * len(row)))
        positions = b.apply("add", b.apply("multiply", slots, b.integer(math.prod(row))), first)
        positions = only(b, is_within(b, slots, self._size), positions)
        tables = b.scatter(b.full(shape, neutral, values.dtype), positions, values, combine)
        return b.reduce(name, b.transpose(tables, [*range(1, len(shape)), 0]), neutral)

    def _copies(self, values: Node) -> int:
        length = values.shape[0]
        table_bytes = self._size * values.nbytes // length
        most = 8 if self._limits.software else 64
        return max(
            1, min(most, length // (_SHARE * self._size), self._limits.block_bytes // 2 // table_bytes)
        )

    def _copy(self, turn: Index, length: int, copies: int) -> Index:
        """A CPU's threads each take a long stretch of the values, and a GPU's work side by side."""
        if self._limits.software:
            return turn // -(-length // copies)
        return turn // _NEIGHBOURS % copies


def extremes(b: Builder, name: str, bins: Bins, values: Node) -> Node:
    """Each bin's maximum or minimum, a word at a time. NaN wins, and an empty bin has the op's identity."""
    dtype = values.dtype
    mirror = "negative" if dtype.kind == "f" else "invert"
    first, *others = to_words(b, b.apply(mirror, values) if name == "minimum" else values)
    found = [bins.maxima(first)]
    for word in others:
        is_best = b.compare("equal", bins.spread(found[0]), first)
        found.append(bins.maxima(b.apply("where", is_best, word, b.integer(identity("maximum", INT32)))))
    if dtype.kind != "f" and dtype.itemsize < 4:
        found = [b.apply("maximum", found[0], b.integer(identity("maximum", dtype)))]
    best = from_words(b, found, dtype)
    return b.apply(mirror, best) if name == "minimum" else best
