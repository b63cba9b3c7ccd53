"""Views that see complex numbers as reals, or reals as complex numbers. A layout counts its own elements."""

from dataclasses import replace

import numpy as np

from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Node
from fusegl.trace.layout import Layout
from fusegl.trace.recording import apply, builder

_PARTS = ("real", "imag")


def differs(dtype: np.dtype, other: np.dtype) -> bool:
    return (dtype.kind == "c") != (other.kind == "c")


def in_reals(layout: Layout) -> Layout:
    """That of complex numbers, for their parts, which are on a new last axis."""
    shifts = tuple(each._replace(stride=2 * each.stride) for each in layout.shifts)
    return Layout((*layout.shape, 2), (*(2 * each for each in layout.strides), 1), 2 * layout.offset, shifts)


def in_pairs(layout: Layout) -> Layout | None:
    """That of reals, for the complex numbers that they lie in. None unless they are all the same part."""
    steps = [stride for extent, stride in layout.pairs if extent > 1]
    if any(step % 2 for step in (*steps, *(each.stride for each in layout.shifts))):
        return None
    shifts = tuple(each._replace(stride=each.stride // 2) for each in layout.shifts)
    return Layout(layout.shape, tuple(each // 2 for each in layout.strides), layout.offset // 2, shifts)


def part(layout: Layout, which: int) -> Layout:
    """From that of complex numbers, that of their real parts for 0, and of the imaginary ones for 1."""
    both = in_reals(layout)
    return replace(both.with_axes(both.pairs[:-1]), offset=both.offset + which)


def read(layout: Layout, base: Node) -> Node:
    if base.dtype.kind != "c":
        return builder().as_complex(in_reals(layout).read(base))
    if numbers := in_pairs(layout):
        return _part_of(numbers.read(base), layout.offset % 2)
    return layout.read(builder().as_pairs(base))


def write(layout: Layout, base: Node, value: Node) -> Node:
    if base.dtype.kind != "c":
        return in_reals(layout).write(base, builder().as_pairs(value))
    if numbers := in_pairs(layout):
        which = layout.offset % 2
        kept = _part_of(numbers.read(base), 1 - which)
        return numbers.write(
            base, builder().complex(kept, value) if which else builder().complex(value, kept)
        )
    return builder().as_complex(layout.write(builder().as_pairs(base), value))


def _part_of(numbers: Node, which: int) -> Node:
    return apply(_PARTS[which], numbers, dtype=real_of(numbers.dtype))
