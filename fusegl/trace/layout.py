"""Where a view's elements lie in its base: an offset and strides, as in NumPy, but counted in elements.

A view of a view is one more `Layout` over the same base, so a chain of any length costs what one view does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, axes, unflatten
from fusegl.ir.shape import Shape
from fusegl.trace.recording import builder


class Shift(NamedTuple):
    """What a traced index adds to the offset."""

    pick: Node  # an int32 in `range(extent)`
    extent: int
    stride: int


@dataclass(frozen=True, slots=True)
class Layout:
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    shifts: tuple[Shift, ...] = ()

    @staticmethod
    @lru_cache(maxsize=1024)
    def whole(shape: Shape) -> "Layout":
        return Layout(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    def with_axes(self, pairs: Sequence[tuple[int, int]]) -> "Layout":
        """From the same first element, with an extent and a stride for each axis."""
        shape, strides = zip(*pairs, strict=True) if pairs else ((), ())
        return Layout(shape, strides, self.offset, self.shifts)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    @property
    def is_ordered(self) -> bool:
        """Whether NumPy's order "K" is "C" for it."""
        steps = [abs(stride) for n, stride in self.pairs if n > 1 and stride]
        return steps == sorted(steps, reverse=True)

    @property
    def is_contiguous(self) -> bool:
        return not all(self.shape) or self.merged().strides in ((), (1,))

    @property
    def memory_order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    def transposed(self, order: Sequence[int]) -> "Layout":
        pairs = self.pairs
        return self.with_axes([pairs[axis] for axis in order])

    def merged(self) -> "Layout":
        """The same elements in the same order, on as few axes as can be."""
        runs: list[tuple[int, int]] = []
        for extent, stride in self.pairs:
            if extent != 1:
                continues = runs and runs[-1][1] == extent * stride
                runs.append((extent * runs.pop()[0] if continues else extent, stride))
        return self.with_axes(runs)

    def split(self, shape: Shape) -> "Layout | None":
        """Reshaped, if that only takes splitting axes, and adding or dropping those of length 1."""
        if not all(shape):
            return Layout.whole(shape)
        unused = [pair for pair in reversed(self.pairs) if pair[0] != 1]
        pairs, left, stride = [], 1, 0
        for extent in shape:
            if left == 1 and extent != 1:
                left, stride = unused.pop()
            if left % extent:
                return None
            left //= extent
            pairs.append((extent, left * stride))
        return self.with_axes(pairs)

    def positions(self) -> Node:
        """The flat position of each element."""
        return self._slot(self._unshifted()._flat())

    def read(self, base: Node) -> Node:
        if not all(self.shape) or not base.size:
            return builder().full(self.shape, 0, base.dtype)
        whole = self._unshifted()
        coords = _linear(whole.shape, whole.strides, whole.offset, base.shape) or unflatten(
            whole._flat(), base.shape
        )
        if self.shifts and base.shape:
            return builder().gather(base, [self._slot(coord) for coord in coords])
        return builder().view(base, self.shape, coords)

    def _unshifted(self) -> "Layout":
        """With a leading axis for each traced index."""
        pairs = [(shift.extent, shift.stride) for shift in self.shifts] + self.pairs
        return replace(self, shifts=()).with_axes(pairs) if self.shifts else self

    def _slot(self, expression: Index) -> Node:
        indices, extents = [shift.pick for shift in self.shifts], [shift.extent for shift in self.shifts]
        return builder().slot(self.shape, expression, indices, extents)

    def write(self, base: Node, value: Node) -> Node:
        """`base` with `value`, which has this shape, in these elements. No two of them may be one."""
        if not value.size:
            return base
        if not self.is_ordered:
            order = self.memory_order
            return self.transposed(order).write(base, builder().transpose(value, order))
        if box := self._box(base.shape):
            return _update(base, box, value)
        # A slice of a reshaped array is a box in some other shape of the base.
        merged = self.merged()
        sizes = [*accumulate(merged.strides[:-1], math.gcd, initial=base.size), 1]
        for shape in (base.shape, tuple(outer // inner for outer, inner in pairwise(sizes))):
            if box := merged._box(shape):
                return builder().reshape(_update(builder().reshape(base, shape), box, value), base.shape)
        return builder().scatter(base, self.positions(), value)

    def _flat(self) -> Index:
        steps = (coord * stride for coord, stride in zip(axes(self.shape), self.strides, strict=True))
        return sum(steps, Index(self.offset))

    def _box(self, base: Shape) -> list[range] | None:
        coords = None if self.shifts else _linear(self.shape, self.strides, self.offset, base)
        if coords is None or any(len(coord.terms) > 1 for coord in coords):
            return None
        box = []
        for coord in coords:
            count, step = (coord.terms[0][0].high + 1, coord.terms[0][1]) if coord.terms else (1, 1)
            box.append(range(coord.constant, coord.constant + count * step, step))
        return box if math.prod(map(len, box)) == math.prod(self.shape) else None


@lru_cache(maxsize=1024)
def _linear(shape: Shape, strides: tuple[int, ...], offset: int, base: Shape) -> Coords | None:
    """The coordinates in the base, if they need no division: no axis runs on past the end of a row."""
    first = _unravel(offset, base)
    coords = [Index(start) for start in first]
    for own, stride in zip(axes(shape), strides, strict=True):
        if own.terms:
            second = _unravel(offset + stride, base)
            coords = [
                c + own * (b - a) if a != b else c for c, a, b in zip(coords, first, second, strict=True)
            ]
    inside = all(coord.low >= 0 and coord.high < n for coord, n in zip(coords, base, strict=True))
    return tuple(coords) if inside else None


def _unravel(position: int, shape: Shape) -> list[int]:
    coords = []
    for extent in reversed(shape):
        position, coord = divmod(position, extent)
        coords.append(coord)
    return coords[::-1]


def _update(base: Node, box: list[range], value: Node) -> Node:
    return builder().update(base, box, builder().reshape(value, tuple(map(len, box))))
